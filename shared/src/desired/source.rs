//! What is kept of an algorithm or a dependency in the controller cluster: never its body.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use super::tags::copied;
use crate::{
    desired::{
        AlgorithmControls, DataKeys, Extras, Needs, Pause, PausedOn, Reference, References, Routing, Terms, Token,
        Unreadable, controls, tags::copied_at_first,
    },
    model::{
        Digest, Key, Kind, Object, Tags, Version,
        names::{self, annotation},
    },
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
        let (extras, problem) = (Extras { tentative, provided, templated, ..extras }, problem.or(unreadable));
        let (annotations, whole) = (copied(&meta.annotations), object.content.digest());
        let content = extras.terms.digest(&object.content).unwrap_or(whole);
        let shape = Digest::of(&(content, copied(&meta.labels), &annotations));
        // Agents and plugins of every release must agree on the version, so it covers what format 1 copied.
        let quoted = Digest::of(&(whole, copied_at_first(&meta.labels), copied_at_first(&meta.annotations)));
        let steering: Vec<_> =
            meta.annotations.iter().filter(|(name, _)| name.starts_with(annotation::PREFIX)).collect();
        Self {
            key: Key::new(kind.clone(), &meta.name),
            resource_version: meta.resource_version,
            labels: meta.labels.clone(),
            annotations,
            references,
            controls: problem.map_or_else(|| AlgorithmControls::read(&meta.annotations), Err),
            resync: Token::read(&meta.annotations),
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

/// A Secret or ConfigMap. This is also the form in which the coordinator publishes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Dependency {
    pub resource_version: Version,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pause: Option<Box<Pause>>,
    /// Why it never leaves the controller cluster. Its copies are withdrawn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub withheld: Option<Box<str>>,
    /// Which of its annotations cannot be read. Its copies stay as they are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unreadable: Option<Box<str>>,
}

impl Dependency {
    /// `object` may be metadata alone.
    pub fn new(kind: &Kind, object: &Object) -> Self {
        Self::with_routing(kind, object).0
    }

    pub(crate) fn with_routing(kind: &Kind, object: &Object) -> (Self, Option<Box<Routing>>) {
        let (annotations, (routing, problem)) = (&object.meta.annotations, Routing::read(&object.meta));
        let (pause, export) = (Pause::read(annotations), controls::may_export(annotations));
        let withheld = match export {
            _ if names::of_revision(&object.meta.name).is_some() => Some("is a revision".into()),
            Ok(false) => Some(format!("is annotated {}=false", annotation::EXPORT)),
            _ => cluster_credential(kind, object).map(|what| format!("is {what}")),
        };
        let problem = pause.as_ref().err().or(export.as_ref().err()).or(problem.as_ref());
        let dependency = Self {
            resource_version: object.meta.resource_version,
            unreadable: problem.map(|error| error.0.as_str().into()),
            pause: pause.ok().flatten().map(Box::new),
            withheld: withheld.map(Into::into),
        };
        (dependency, routing)
    }

    pub fn pause(&self, now: Timestamp) -> Option<&Pause> {
        self.pause.as_deref().filter(|pause| pause.holds_at(now))
    }

    pub fn may_leave(&self) -> bool {
        self.withheld.is_none() && self.unreadable.is_none()
    }
}

/// Kubernetes and OpenShift publish these ConfigMaps in every namespace; a shard uses its own.
pub fn is_shard_local(key: &Key) -> bool {
    key.kind == Kind::ConfigMap && matches!(&*key.name, "kube-root-ca.crt" | "openshift-service-ca.crt")
}

pub(crate) fn is_helm_release_name(name: &str) -> bool {
    name.starts_with("sh.helm.release.")
}

/// What `object` is, if it is one of those that must never be copied or overwritten.
pub(crate) fn cluster_credential(kind: &Kind, object: &Object) -> Option<&'static str> {
    let meta = &object.meta;
    let secret_type: String = object.content.parse("type").unwrap_or_default();
    if is_helm_release_name(&meta.name)
        || secret_type.starts_with("helm.sh/release")
        || meta.label("owner") == Some("helm")
    {
        Some("a Helm release")
    } else if *kind == Kind::Secret && meta.annotation("kubernetes.io/service-account.name").is_some() {
        // The API server accepts no token Secret without this annotation, so metadata is enough to tell.
        Some("a service-account token")
    } else {
        None
    }
}

/// Which version of a dependency a report speaks of.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(crate) enum Input {
    /// Of the source with its own name; `None` if that does not exist.
    Own(Option<Version>),
    /// A digest of its route, and of the version of each source on it.
    Routed(Digest),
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

    #[test]
    fn tokens_and_helm_releases_never_leave() {
        for secret in [
            json!({"metadata": {"name": "t", "annotations": {"kubernetes.io/service-account.name": "admin"}}}),
            json!({"metadata": {"name": "sh.helm.release.v1.app.v3"}}),
            json!({"metadata": {"name": "renamed"}, "type": "helm.sh/release.v1"}),
        ] {
            assert!(!Dependency::new(&Kind::Secret, &object(secret)).may_leave());
        }
        assert!(Dependency::new(&Kind::Secret, &object(json!({"metadata": {"name": "db"}}))).may_leave());
    }
}
