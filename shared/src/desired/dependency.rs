//! What is kept of a Secret or ConfigMap in the controller cluster: never its body.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Guard, Guards, Pause, Routing, controls, slip};
use crate::model::{
    Digest, Key, Kind, Object, Tags, Version,
    names::{self, annotation},
};

/// A Secret or ConfigMap. This is also the form in which the coordinator publishes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
    /// Its `accept-older`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub accepted_at: Option<Timestamp>,
}

impl Dependency {
    /// One of which there is nothing to say but its version.
    pub fn plain(resource_version: Version) -> Self {
        Self { resource_version, ..Self::default() }
    }

    pub fn pause(&self, now: Timestamp) -> Option<&Pause> {
        self.pause.as_deref().filter(|pause| pause.holds_at(now))
    }

    pub fn may_leave(&self) -> bool {
        self.withheld.is_none() && self.unreadable.is_none()
    }
}

/// A source as one version of it reads. Only [`crate::placement::Book`] knows what is in force on it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    pub(crate) dependency: Dependency,
    pub(crate) routing: Option<Box<Routing>>,
    pub(crate) said: Guards,
    /// Its text, if it is a page of the record of guards.
    pub(crate) page: Option<Box<str>>,
}

impl Reading {
    /// `object` may be metadata alone.
    pub fn new(kind: &Kind, object: &Object) -> Self {
        let meta = &object.meta;
        let mut reading = Self::of_annotations(&meta.name, &meta.annotations);
        let is_page = *kind == Kind::ConfigMap && names::is_guards_page(&meta.name);
        let credential = || cluster_credential(kind, object).filter(|_| !reading.said.releases(Guard::Export));
        let barred = match () {
            () if names::of_revision(&meta.name).is_some() => Some("is a revision".into()),
            () if is_page => Some("is the record of guards".into()),
            () => untouchable(kind, object).map(|what| format!("is {what}")).or_else(|| {
                credential().map(|what| format!("is {what} and is not annotated {}=true", annotation::EXPORT))
            }),
        };
        let dependency = &mut reading.dependency;
        dependency.resource_version = meta.resource_version;
        dependency.withheld = barred.map(Into::into).or(dependency.withheld.take());
        dependency.unreadable = slip(meta).map(|slip| slip.0.into()).or(dependency.unreadable.take());
        if is_page || names::of_revision(&meta.name).is_some() {
            reading.said = Guards::default();
        }
        reading.page = is_page.then(|| meta.annotation(annotation::GUARDS).unwrap_or_default().into());
        reading
    }

    fn of_annotations(name: &str, annotations: &Tags) -> Self {
        let (routing, problem) = Routing::read(name, annotations);
        let (pause, export) = (Pause::read(annotations), controls::may_export(annotations));
        let accepted_at = controls::accepted_at(annotations);
        let problem =
            pause.as_ref().err().or(export.as_ref().err()).or(problem.as_ref()).or(accepted_at.as_ref().err());
        let dependency = Dependency {
            resource_version: Version::default(),
            unreadable: problem.map(|error| error.0.as_str().into()),
            accepted_at: accepted_at.unwrap_or_default(),
            pause: pause.ok().flatten().map(Box::new),
            withheld: (export == Ok(false)).then(|| format!("is annotated {}=false", annotation::EXPORT).into()),
        };
        Self { dependency, routing, said: Guards::read(annotations), page: None }
    }

    pub(crate) fn plain(version: Version) -> Self {
        Self { dependency: Dependency::plain(version), ..Self::default() }
    }

    pub(crate) fn is_plain(&self) -> bool {
        *self == Self::plain(self.version())
    }

    pub(crate) fn version(&self) -> Version {
        self.dependency.resource_version
    }

    /// As if the source had these annotations too.
    pub(crate) fn under(self, name: &str, guards: &Guards) -> (Dependency, Option<Box<Routing>>) {
        let Self { mut dependency, routing, .. } = self;
        if guards.is_empty() {
            return (dependency, routing);
        }
        let more = Self::of_annotations(name, &guards.annotations());
        let (mut routing, added) = (routing.unwrap_or_default(), more.routing.unwrap_or_default());
        dependency.withheld = dependency.withheld.or(more.dependency.withheld);
        dependency.unreadable = dependency.unreadable.or(more.dependency.unreadable);
        routing.export_to = added.export_to.or(routing.export_to);
        routing.variant_by = added.variant_by.or(routing.variant_by);
        routing.rollout = added.rollout.or(routing.rollout);
        if guards.has(Guard::Paused) {
            (dependency.pause, routing.paused_on) = (more.dependency.pause, added.paused_on);
        }
        (dependency, (*routing != Routing::default()).then_some(routing))
    }
}

/// Kubernetes and OpenShift publish these ConfigMaps in every namespace; a shard uses its own.
pub fn is_shard_local(key: &Key) -> bool {
    key.kind == Kind::ConfigMap && matches!(&*key.name, "kube-root-ca.crt" | "openshift-service-ca.crt")
}

fn secret_type(object: &Object) -> String {
    object.content.parse("type").unwrap_or_default()
}

/// What `object` is, if it is one of those that must never be copied or overwritten.
pub(crate) fn untouchable(kind: &Kind, object: &Object) -> Option<&'static str> {
    let meta = &object.meta;
    if meta.name.starts_with("sh.helm.release.")
        || secret_type(object).starts_with("helm.sh/release")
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

/// What `object` is, if it opens a cluster. Any author could otherwise have it copied by naming it.
fn cluster_credential(kind: &Kind, object: &Object) -> Option<&'static str> {
    let meta = &object.meta;
    if *kind != Kind::Secret {
        None
    } else if matches!(&*meta.name, names::NCC_SHARDS | "ncc-shards-kube-config") {
        Some("the kubeconfigs of the shards")
    } else if meta.label("cluster.x-k8s.io/cluster-name").is_some() || secret_type(object) == "cluster.x-k8s.io/secret"
    {
        Some("a cluster's credential in Cluster API")
    } else {
        (meta.label("argocd.argoproj.io/secret-type") == Some("cluster")).then_some("a cluster's credential in Argo CD")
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
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::object;

    #[test]
    fn tokens_and_helm_releases_never_leave_and_cluster_credentials_only_when_they_say_so() {
        let leaves = |secret: &Value| Reading::new(&Kind::Secret, &object(secret.clone())).dependency.may_leave();
        let labelled = |name: &str, value| json!({"metadata": {"name": "c", "labels": {name: value}}});
        for (mut secret, expected) in [
            (
                json!({"metadata": {"name": "t", "annotations": {"kubernetes.io/service-account.name": "a"}}}),
                [false; 2],
            ),
            (json!({"metadata": {"name": "sh.helm.release.v1.app.v3"}}), [false; 2]),
            (json!({"metadata": {"name": "renamed"}, "type": "helm.sh/release.v1"}), [false; 2]),
            (json!({"metadata": {"name": "nexus-shards"}}), [false, true]),
            (json!({"metadata": {"name": "ncc-shards-kube-config"}}), [false, true]),
            (json!({"metadata": {"name": "c"}, "type": "cluster.x-k8s.io/secret"}), [false, true]),
            (labelled("cluster.x-k8s.io/cluster-name", "eu"), [false, true]),
            (labelled("argocd.argoproj.io/secret-type", "cluster"), [false, true]),
            (labelled("argocd.argoproj.io/secret-type", "repository"), [true; 2]),
            (json!({"metadata": {"name": "db"}}), [true; 2]),
        ] {
            let as_it_is = leaves(&secret);
            secret["metadata"]["annotations"][annotation::EXPORT] = "true".into();
            assert_eq!([as_it_is, leaves(&secret)], expected, "{secret}");
        }
    }
}
