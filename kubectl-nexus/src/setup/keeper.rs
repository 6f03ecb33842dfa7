//! Which tool keeps an object, by the marks that it leaves.

use std::fmt;

use nexus_shared::{
    cluster::{Collection, Detail, Error},
    model::Meta,
};

use crate::{
    connection::Connection,
    failure::{Doing, Outcome},
};

pub const RELEASE: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
pub const HELM_MANAGER: &str = "helm";
/// With these, neither Flux nor Argo CD deletes an object.
pub const NEVER_PRUNE: [(&str, &str); 2] = [
    ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
];

#[derive(Clone, PartialEq)]
pub enum Keeper {
    Helm { release: String, namespace: String },
    Flux(String),
    Argo(String),
}

impl Keeper {
    pub fn of(meta: &Meta) -> Option<Self> {
        let helm = meta.annotation(RELEASE).zip(meta.annotation(RELEASE_NAMESPACE));
        let helm = helm.map(|(release, namespace)| Self::Helm { release: release.into(), namespace: namespace.into() });
        let flux = meta.label("kustomize.toolkit.fluxcd.io/name").map(|name| Self::Flux(name.into()));
        let tracked = meta.annotation("argocd.argoproj.io/tracking-id").and_then(|id| id.split(':').next());
        let labelled = meta.label("app.kubernetes.io/instance");
        let labelled = labelled.filter(|_| meta.written(|manager| manager.starts_with("argocd")).is_some());
        helm.or(flux).or(tracked.or(labelled).map(|name| Self::Argo(name.into())))
    }

    /// Whether it deletes this object of its own once that is no longer listed.
    pub fn would_prune(&self, meta: &Meta) -> bool {
        let [argo, flux] = NEVER_PRUNE.map(|(name, _)| meta.annotation(name).unwrap_or_default());
        match self {
            Self::Helm { .. } => meta.annotation("helm.sh/resource-policy") != Some("keep"),
            Self::Flux(_) => flux != "disabled",
            Self::Argo(_) => !argo.contains("Prune=false"),
        }
    }
}

impl fmt::Display for Keeper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Helm { release, .. } => write!(f, "the Helm release {release}"),
            Self::Flux(name) => write!(f, "the Flux Kustomization {name}"),
            Self::Argo(name) => write!(f, "the Argo CD application {name}"),
        }
    }
}

impl Connection {
    /// `None` if there is no such object or kind, or the caller may not look.
    pub async fn glance(&self, collection: &Collection, name: &str) -> Outcome<Option<Meta>> {
        match self.cluster.get(collection, name, Detail::Metadata).await {
            Err(Error::Forbidden(_) | Error::NotServed(_)) => Ok(None),
            found => Ok(found.doing(format_args!("see {}", self.place))?.map(|object| object.meta)),
        }
    }
}
