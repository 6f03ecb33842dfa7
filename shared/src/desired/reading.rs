//! What is kept of a Secret or ConfigMap in the controller cluster: never its body.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Dependency, Guard, Guards, controls,
    controls::Token,
    dependency::{Distribution, noting},
    slip,
    values::{flag, read},
};
use crate::model::{
    Key, Kind, Object, Version, is_default,
    names::{self, annotation},
};

/// One version of a Secret or ConfigMap. This is also the form in which the coordinator publishes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Reading {
    pub resource_version: Version,
    /// Why it never leaves the controller cluster.
    #[serde(skip_serializing_if = "is_default")]
    withheld: Option<Box<str>>,
    /// Which of its annotations cannot be read.
    #[serde(skip_serializing_if = "is_default")]
    unreadable: Option<Box<str>>,
    /// The guards that it has, releases included.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) guards: Guards,
    /// Its `accept-older`.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    accepted_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    bypass_pauses: bool,
    /// What counts if it is distributed.
    #[serde(skip_serializing_if = "is_default")]
    distribution: Distribution,
    /// It has `shard-selector`, which does nothing on a dependency.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) misplaced_selector: bool,
    /// It has `paused-on`, with or without a pause.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) narrows_pauses: bool,
    /// Its text, if it is a page of the record of guards.
    #[serde(skip)]
    pub(crate) page: Option<Box<str>>,
}

impl Reading {
    /// `object` may be metadata alone.
    pub fn new(kind: &Kind, object: &Object) -> Self {
        let (meta, annotations) = (&object.meta, &object.meta.annotations);
        let is_page = *kind == Kind::ConfigMap && names::is_guards_page(&meta.name);
        let is_revision = names::of_revision(&meta.name).is_some();
        let guards = if is_page || is_revision { Guards::default() } else { Guards::read(annotations) };
        let credential = || cluster_credential(kind, object).filter(|_| !guards.releases(Guard::Export));
        let barred = match () {
            () if is_revision => Some("is a revision".into()),
            () if is_page => Some("is the record of guards".into()),
            () => untouchable(kind, object).map(|what| format!("is {what}")).or_else(|| {
                credential().map(|what| format!("is {what} and is not annotated {}=true", Guard::Export.annotation()))
            }),
        };
        let (guarded, mut problem) = (Dependency::guarded(&meta.name, annotations), slip(meta));
        Self {
            resource_version: meta.resource_version,
            withheld: barred.map(Into::into).or(guarded.withheld),
            guards,
            accepted_at: noting(&mut problem, controls::accepted_at(annotations)).flatten(),
            bypass_pauses: noting(&mut problem, read(annotations, annotation::BYPASS_PAUSES, flag)) == Some(Some(true)),
            distribution: Distribution {
                resync: Token::read(annotations),
                adopt: read(annotations, annotation::ADOPT, flag) == Ok(Some(true)),
            },
            unreadable: problem.map(|problem| problem.0.into()).or(guarded.unreadable),
            misplaced_selector: annotations.contains_key(annotation::SHARD_SELECTOR),
            narrows_pauses: annotations.contains_key(annotation::PAUSED_ON),
            page: is_page.then(|| meta.annotation(annotation::GUARDS).unwrap_or_default().into()),
        }
    }

    /// One of which there is nothing to say but its version.
    pub(crate) fn plain(resource_version: Version) -> Self {
        Self { resource_version, ..Self::default() }
    }

    pub(crate) fn is_withheld(&self) -> bool {
        self.withheld.is_some()
    }

    pub(crate) fn is_plain(&self) -> bool {
        *self == Self::plain(self.resource_version)
    }

    /// What is in force on it, if it has these guards too.
    pub(crate) fn under(&self, name: &str, remembered: &Guards) -> Dependency {
        let guards = remembered.over(&self.guards);
        let guarded = Dependency::guarded(name, &guards.annotations());
        Dependency {
            is_policy_ruled: guarded.rollout.is_some() && guards.rule(Guard::Rollout).is_some(),
            withheld: self.withheld.clone().or(guarded.withheld),
            unreadable: self.unreadable.clone().or(guarded.unreadable),
            accepted_at: self.accepted_at,
            distribution: guarded.distribution.as_ref().map(|_| self.distribution.clone()),
            bypass_pauses: self.bypass_pauses,
            ..guarded
        }
    }
}

/// Kubernetes and OpenShift publish these ConfigMaps in every namespace; a shard uses its own.
pub(crate) const SHARD_LOCAL: [&str; 2] = ["kube-root-ca.crt", "openshift-service-ca.crt"];

pub fn is_shard_local(key: &Key) -> bool {
    key.kind == Kind::ConfigMap && SHARD_LOCAL.contains(&&*key.name)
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::object;

    #[test]
    fn tokens_and_helm_releases_never_leave_and_cluster_credentials_only_when_they_say_so() {
        let leaves = |secret: &Value| Reading::new(&Kind::Secret, &object(secret.clone())).withheld.is_none();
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
            secret["metadata"]["annotations"][Guard::Export.annotation()] = "true".into();
            assert_eq!([as_it_is, leaves(&secret)], expected, "{secret}");
        }
    }
}
