//! What is kept of an algorithm in the controller cluster: never its body.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

pub use super::tags::copied;
use super::{dependency::Distribution, references::Reference};
use crate::{
    desired::{
        Controls, DataKeys, Needs, Pause, PausedOn, Profile, References, Terms, Token, Unreadable,
        fields::{FieldPath, taken_from},
        gist, is_queued, is_shard_local,
        queue::{self, Own},
        slip,
        tags::copied_at_first,
    },
    model::{Content, Digest, Key, Kind, Object, Tags, Version, names::annotation},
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
    /// A template's workgroup, or a workgroup's cluster.
    pub runs_on: Option<Box<str>>,
    /// A name in its spec that an operator fills in.
    pub(super) templated: Option<Box<str>>,
    /// `None` for one of a Nexus kind that does not run once.
    pub(crate) outline: Option<Box<Outline>>,
    /// A digest of its UID.
    pub(crate) identity: Digest,
    pub(crate) content: Digest,
    /// Changes with anything that a copy takes from the source.
    pub(crate) shape: Digest,
    /// Changes with the shape, the UID and our annotations, but not with the status. Reports quote it.
    pub version: Digest,
}

/// Digests of an algorithm's content, for an operator that acts on the copy and writes to it.
#[derive(Clone, Debug)]
pub(crate) struct Outline {
    /// What the [`gist`] of its copy must be: of one that is not in a queue, and of one that is.
    pub gists: [Digest; 2],
    /// Of the UID and the spec but for its live fields. It names a run.
    pub essence: Digest,
    /// The same with them. Stored reports may name a run so.
    pub whole: Digest,
}

impl Algorithm {
    pub fn new(kind: &Kind, object: &Object, profile: &Arc<Profile>) -> Self {
        let meta = &object.meta;
        let controls = Controls::read(kind, object, profile);
        let terms = controls.as_ref().ok().map(|controls| &controls.terms);
        let Needs { references, keys: data_keys, tentative, provided, templated, problem } =
            Needs::of(Some(kind), profile, &object.content, &meta.annotations, terms);
        let runs_once = controls.as_ref().is_ok_and(|controls| controls.runs_once);
        let (annotations, whole) = (copied(&meta.annotations), object.content.digest());
        let outline = (kind.is_custom() || runs_once).then(|| {
            let lasting = taken_from(&object.content, &Value::Null, &profile.live_fields, &profile.list_keys);
            Box::new(Outline {
                gists: [false, true].map(|is_queued| gist(kind, &object.content, terms, is_queued)),
                essence: Digest::of(&(&meta.uid, lasting)),
                whole: Digest::of(&(&meta.uid, &object.content)),
            })
        });
        // An edit of what is the shard's changes nothing there, unless the field is a live one too.
        let content = match terms.map_or(&[][..], |terms| &terms.shard_owned) {
            owned if owned.is_empty() || !profile.live_fields.is_empty() => whole,
            owned => taken_from(&object.content, &Value::Null, owned, &profile.list_keys).digest(),
        };
        let shape = Digest::of(&(content, copied(&meta.labels), &annotations));
        // Stored reports quote the version, so what it covers is fixed.
        let quoted = Digest::of(&(whole, copied_at_first(&meta.labels), copied_at_first(&meta.annotations)));
        let steering: Vec<_> = meta.annotations.iter().filter(|(name, _)| name.contains(annotation::PREFIX)).collect();
        let version = Digest::of(&(&meta.uid, quoted, &meta.labels, steering));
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
            runs_on: runs_on(kind, object),
            templated: templated.map(Into::into),
            outline,
            identity: Digest::of(&meta.uid),
            content,
            shape,
            version: profile.digest.map_or(version, |profile| Digest::of(&(version, profile))),
        }
    }

    /// The user of a source that is distributed. A shard that may not have the source does without it.
    pub fn distributing(source: &Key, Distribution { resync, adopt }: &Distribution) -> Self {
        let key = source.distribution();
        Self {
            references: [Reference { key: source.clone(), optional: true }].into(),
            controls: Ok(Arc::new(Controls { adopt: *adopt, ..Controls::default() })),
            resync: resync.clone(),
            version: Digest::of(&(&key, resync, adopt)),
            ..Self::new(&key.kind, &Object::named(&key.name), &Arc::default())
        }
    }

    /// Whether both need the same dependencies on the same shards.
    pub fn has_the_needs_of(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|it| {
            let placement = it.controls.as_ref().ok().map(|controls| (&controls.shard_selector, &controls.partition));
            (&it.references, &it.runs_on, &it.labels, placement)
        });
        own == others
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
        self.controls.as_ref().is_ok_and(|controls| controls.runs_once)
    }

    /// Under `run-once`: what names its run.
    pub(crate) fn run(&self) -> Option<Digest> {
        self.outline.as_ref().filter(|_| self.runs_once()).map(|outline| outline.essence)
    }

    pub(crate) fn is_run(&self, run: Digest) -> bool {
        self.runs_once() && self.outline.as_ref().is_some_and(|outline| [outline.essence, outline.whole].contains(&run))
    }

    /// The keys that it cannot do without, each with its dependency.
    pub fn required_keys(&self) -> impl Iterator<Item = (&Key, &str)> {
        self.data_keys.iter().map(|(dependency, key)| (dependency, &**key))
    }

    /// Whether the shard has any part in the content of its copy.
    pub(crate) fn shares_content(&self, is_queued: bool) -> bool {
        is_queued || self.terms().is_some_and(|terms| !terms.shard_owned.is_empty())
    }

    /// `content`, which is its own, with what belongs to the shard as `copy` has it.
    pub(crate) fn keeping_owned(&self, content: &Content, copy: &Object, has_changed: bool) -> Content {
        let Ok(controls) = &self.controls else { return content.clone() };
        let (theirs, keys) = (Value::Object(copy.content.to_map()), &controls.profile.list_keys);
        let mut fields = taken_from(content, &theirs, &controls.terms.shard_owned, keys).to_map();
        if let Some(spec) = fields.get_mut("spec").filter(|_| is_queued(&self.key.kind, &copy.meta.labels)) {
            let own = match has_changed {
                false => Own::Delivered,
                true if queue::is_suspended(&theirs["spec"]) => Own::Replace,
                true => Own::Added,
            };
            queue::keep(spec, &theirs["spec"], own, keys, 0);
        }
        Content::from_map(&fields)
    }

    /// The content of `copy` with the live fields of `content`, but for those that are the shard's by name or by a queue.
    pub(crate) fn with_live_fields(&self, content: &Content, copy: &Object) -> Content {
        let Ok(controls) = &self.controls else { return copy.content.bare() };
        let is_queued = is_queued(&self.key.kind, &copy.meta.labels);
        let is_shards = |path: &FieldPath| {
            controls.terms.shard_owned.contains(path) || is_queued && path.to_string().ends_with(".suspend")
        };
        let live = Vec::from_iter(controls.profile.live_fields.iter().filter(|path| !is_shards(path)).cloned());
        taken_from(&copy.content, &Value::Object(content.to_map()), &live, &controls.profile.list_keys)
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

fn runs_on(kind: &Kind, object: &Object) -> Option<Box<str>> {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        cluster: Option<Box<str>>,
        workgroup_ref: Option<Named>,
    }
    #[derive(Deserialize)]
    struct Named {
        name: Box<str>,
    }

    match kind {
        Kind::Template => object.spec::<Spec>().ok()?.workgroup_ref.map(|workgroup| workgroup.name),
        Kind::Workgroup => object.spec::<Spec>().ok()?.cluster,
        _ => None,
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
            Algorithm::new(&Kind::Mla, &object(json), &Default::default()).version
        };
        assert_eq!(version("1", "v1", "old"), version("2", "v1", "new"));
        assert_ne!(version("1", "v1", "old"), version("2", "v2", "old"));
    }
}
