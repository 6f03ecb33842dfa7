//! What is kept of an algorithm in the controller cluster: never its body.

use std::sync::Arc;

use jiff::Timestamp;

pub use super::tags::copied;
use crate::{
    desired::{
        Controls, DataKeys, Needs, Pause, PausedOn, References, Terms, Token, Unreadable, is_shard_local, slip,
        tags::copied_at_first,
    },
    model::{Digest, Key, Kind, Object, Tags, Version, names::annotation},
};

#[derive(Clone, Debug)]
pub struct Algorithm {
    pub key: Key,
    pub resource_version: Version,
    /// All of them, since `Shard.spec.selector` may look at any.
    pub labels: Tags,
    /// Those that are copied.
    pub annotations: Tags,
    pub references: References,
    /// What each shard has its own of. None of it is among its `references`.
    pub provided: References,
    pub controls: Result<Arc<Controls>, Unreadable>,
    pub resync: Option<Token>,
    /// It has the annotation `paused`, with whatever value.
    pub(crate) says_paused: bool,
    pub(crate) data_keys: DataKeys,
    /// Sorted.
    pub(crate) tentative: Box<[Key]>,
    /// A name in its spec that an operator fills in.
    templated: Option<Box<str>>,
    /// Under `run-once`: a digest of the UID and the whole spec, which names the run.
    pub(crate) run: Option<Digest>,
    /// A digest of its UID.
    pub(crate) identity: Digest,
    /// Without the fields that belong to the shard.
    pub(crate) content: Digest,
    /// Changes with anything that a copy takes from the source.
    pub(crate) shape: Digest,
    /// Changes with the shape, the UID and our annotations, but not with the status. Reports quote it.
    pub version: Digest,
}

impl Algorithm {
    pub fn new(kind: &Kind, object: &Object) -> Self {
        let meta = &object.meta;
        let controls = Controls::read(&meta.annotations);
        let terms = controls.as_ref().ok().map(|controls| &controls.terms);
        let Needs { references, keys: data_keys, tentative, provided, templated, problem } =
            Needs::of(Some(kind), &object.content, &meta.annotations, terms);
        let runs_once = controls.as_ref().is_ok_and(|controls| controls.runs_once);
        let (annotations, whole) = (copied(&meta.annotations), object.content.digest());
        let content = terms.and_then(|terms| terms.digest(&object.content)).unwrap_or(whole);
        let shape = Digest::of(&(content, copied(&meta.labels), &annotations));
        // Stored reports quote the version, so what it covers is fixed.
        let quoted = Digest::of(&(whole, copied_at_first(&meta.labels), copied_at_first(&meta.annotations)));
        let steering: Vec<_> = meta.annotations.iter().filter(|(name, _)| name.contains(annotation::PREFIX)).collect();
        Self {
            key: Key::new(kind.clone(), &meta.name),
            resource_version: meta.resource_version,
            labels: meta.labels.clone(),
            annotations,
            references,
            provided,
            controls: slip(meta).or(problem).map_or(controls, Err),
            resync: Token::read(&meta.annotations),
            says_paused: meta.annotations.contains_key(annotation::PAUSED),
            data_keys,
            tentative,
            templated: templated.map(Into::into),
            run: runs_once.then(|| Digest::of(&(&meta.uid, &object.content))),
            identity: Digest::of(&meta.uid),
            content,
            shape,
            version: Digest::of(&(&meta.uid, quoted, &meta.labels, steering)),
        }
    }

    pub fn pause(&self, now: Timestamp) -> Option<&Pause> {
        self.controls.as_ref().ok()?.pause.as_ref().filter(|pause| pause.holds_at(now))
    }

    /// Gives it the pause that the plugin keeps for it, or none, unless it has its own word on that.
    pub(crate) fn keep_pause(&mut self, kept: &Tags) {
        if let (Ok(controls), false) = (&mut self.controls, self.says_paused) {
            let controls = Arc::make_mut(controls);
            (controls.pause, controls.paused_on) = (Pause::kept(kept), PausedOn::read(kept).unwrap_or_default());
        }
    }

    /// Where its pause holds, if not everywhere.
    pub fn paused_on(&self) -> Option<&PausedOn> {
        self.controls.as_ref().ok()?.paused_on.as_ref()
    }

    /// Whether it names this dependency only in a field that may mean something else, so that a lack of it is a warning.
    pub fn is_tentative(&self, dependency: &Key) -> bool {
        self.tentative.binary_search(dependency).is_ok()
    }

    pub fn runs_once(&self) -> bool {
        self.run.is_some()
    }

    /// What its author should know of its references.
    pub fn caution(&self) -> Option<String> {
        let name = self
            .templated
            .as_ref()
            .filter(|_| self.terms().is_none_or(|it| it.uses.is_empty() && it.provided.is_empty()))?;
        Some(format!(
            "{} refers to {name}, a template, which is not synced; name what it stands for in {}",
            self.key,
            annotation::USES
        ))
    }

    pub(crate) fn terms(&self) -> Option<&Terms> {
        self.controls.as_ref().ok().map(|controls| &controls.terms).filter(|terms| **terms != Terms::default())
    }

    /// A digest of the versions of its dependencies. Reports quote it, so it is part of the stored format.
    pub(crate) fn inputs<T: serde::Serialize>(&self, input: impl Fn(&Key) -> T) -> Digest {
        let keys = self.references.iter().map(|reference| &reference.key).filter(|key| !is_shard_local(key));
        let (tentative, firm): (Vec<_>, Vec<_>) = keys.partition(|key| self.is_tentative(key));
        let digest = |keys: Vec<&Key>| Digest::of(&Vec::from_iter(keys.into_iter().map(&input)));
        if tentative.is_empty() { digest(firm) } else { Digest::of(&(digest(firm), digest(tentative))) }
    }

    pub(crate) fn keys_of(&self, dependency: &Key) -> impl Iterator<Item = &Box<str>> {
        let first = self.data_keys.partition_point(|(other, _)| other < dependency);
        self.data_keys[first..].iter().take_while(move |(other, _)| other == dependency).map(|(_, name)| name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::object;

    #[test]
    fn a_status_change_is_no_new_version() {
        let version = |rv: &str, tag: &str, status: &str| {
            let json =
                json!({"metadata": {"name": "a", "resourceVersion": rv}, "spec": {"imageTag": tag}, "status": status});
            Algorithm::new(&Kind::Mla, &object(json)).version
        };
        assert_eq!(version("1", "v1", "old"), version("2", "v1", "new"));
        assert_ne!(version("1", "v1", "old"), version("2", "v2", "old"));
    }
}
