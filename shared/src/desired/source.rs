//! What is kept of an algorithm in the controller cluster: never its body.

use jiff::Timestamp;

pub use super::tags::copied;
use crate::{
    desired::{
        AlgorithmControls, DataKeys, Extras, Input, Needs, Pause, PausedOn, Reference, References, Terms, Token,
        Unreadable, is_shard_local, slip, tags::copied_at_first,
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
    pub controls: Result<AlgorithmControls, Unreadable>,
    pub resync: Option<Token>,
    /// It has the annotation `paused`, with whatever value.
    pub(crate) says_paused: bool,
    pub(crate) data_keys: DataKeys,
    pub(crate) extras: Option<Box<Extras>>,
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
        let (extras, unreadable) =
            Extras::read(object).map_or_else(|it| (Extras::default(), Some(it)), |it| (it, None));
        let Needs { references, keys: data_keys, tentative, provided, templated, problem } =
            Needs::of(Some(kind), &object.content, &meta.annotations, Some(&extras.terms));
        let (extras, problem) =
            (Extras { tentative, provided, templated, ..extras }, slip(meta).or(problem).or(unreadable));
        let (annotations, whole) = (copied(&meta.annotations), object.content.digest());
        let content = extras.terms.digest(&object.content).unwrap_or(whole);
        let shape = Digest::of(&(content, copied(&meta.labels), &annotations));
        // Agents and plugins of every release must agree on the version, so it covers what format 1 copied.
        let quoted = Digest::of(&(whole, copied_at_first(&meta.labels), copied_at_first(&meta.annotations)));
        let steering: Vec<_> = meta.annotations.iter().filter(|(name, _)| name.contains(annotation::PREFIX)).collect();
        Self {
            key: Key::new(kind.clone(), &meta.name),
            resource_version: meta.resource_version,
            labels: meta.labels.clone(),
            annotations,
            references,
            controls: problem.map_or_else(|| AlgorithmControls::read(&meta.annotations), Err),
            resync: Token::read(&meta.annotations),
            says_paused: meta.annotations.contains_key(annotation::PAUSED),
            data_keys,
            extras: (!extras.is_empty()).then(|| Box::new(extras)),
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
        let (Ok(controls), false) = (&mut self.controls, self.says_paused) else { return };
        controls.pause = Pause::kept(kept);
        let paused_on = PausedOn::read(kept).unwrap_or_default();
        if paused_on.is_some() || self.extras.is_some() {
            self.extras.get_or_insert_default().paused_on = paused_on;
        }
    }

    /// Where its pause holds, if not everywhere.
    pub fn paused_on(&self) -> Option<&PausedOn> {
        self.extras.as_ref()?.paused_on.as_ref()
    }

    /// What each shard has its own of. None of it is among its `references`.
    pub fn provided(&self) -> &[Reference] {
        self.extras.as_ref().map_or(&[], |extras| &extras.provided)
    }

    /// Whether it names this dependency only in a way that format 1 did not follow, so that a lack of it is a warning.
    pub fn is_tentative(&self, dependency: &Key) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.tentative.binary_search(dependency).is_ok())
    }

    pub fn runs_once(&self) -> bool {
        self.run().is_some()
    }

    /// What its author should know of its references.
    pub fn caution(&self) -> Option<String> {
        let Extras { templated, terms, .. } = &**self.extras.as_ref()?;
        let name = templated.as_ref().filter(|_| terms.uses.is_empty() && terms.provided.is_empty())?;
        Some(format!(
            "{} refers to {name}, a template, which is not synced; name what it stands for in {}",
            self.key,
            annotation::USES
        ))
    }

    pub(crate) fn run(&self) -> Option<Digest> {
        self.extras.as_ref()?.run
    }

    pub(crate) fn terms(&self) -> Option<&Terms> {
        self.extras.as_ref().map(|extras| &extras.terms).filter(|terms| **terms != Terms::default())
    }

    /// Digests of the versions of its dependencies: of those that format 1 knows, and of the tentative ones if any.
    pub(crate) fn inputs(&self, input: impl Fn(&Key) -> Input) -> (Digest, Option<Digest>) {
        let keys = self.references.iter().map(|reference| &reference.key).filter(|key| !is_shard_local(key));
        let (tentative, firm): (Vec<_>, Vec<_>) = keys.partition(|key| self.is_tentative(key));
        let digest = |keys: Vec<&Key>| Digest::of(&Vec::from_iter(keys.into_iter().map(&input)));
        (digest(firm), (!tentative.is_empty()).then(|| digest(tentative)))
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
