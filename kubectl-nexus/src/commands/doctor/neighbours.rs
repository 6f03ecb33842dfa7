//! Checks of the platform, and of what a GitOps tool is about to undo.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use nexus_shared::{fleet::Scope, model::names::annotation};

use super::{
    finding::{Check, Inside, serious},
    sources::Sources,
};
use crate::{connection::Connection, failure::Failure, fleet::Fleet, setup::Foundation};

/// Each cluster, with what messages call it and our Deployment in it.
fn clusters<'a>(
    fleet: &'a Fleet,
    inside: Option<&'a Inside>,
) -> impl Iterator<Item = (&'a Connection, &'a str, &'a str)> {
    let shard = inside.map(|inside| (&inside.connection, "shard", "agent"));
    [(&fleet.connection, "controller", "coordinator")].into_iter().chain(shard)
}

pub async fn kubernetes(fleet: &Fleet, inside: Option<&Inside>) -> Check {
    let mut findings = Vec::new();
    for (connection, side, _) in clusters(fleet, inside) {
        let too_old = connection.cluster.obsolescence().await?;
        findings.extend(
            too_old.map(|why| serious(format!("the {side} cluster {why}"), "until then, agents refuse to sync")),
        );
    }
    Ok(findings)
}

pub async fn namespaces(fleet: &Fleet, inside: Option<&Inside>) -> Check {
    let mut findings = Vec::new();
    for (connection, side, component) in clusters(fleet, inside) {
        let foundation = Foundation::of(connection, component).await.map_err(Failure::into_message)?;
        let fix = if side == "shard" { "join NAME --shard-context CONTEXT" } else { "install" };
        findings.extend(foundation.endangered.iter().map(|(namespace, keeper)| {
            let what =
                format!("in the {side} cluster, {keeper} could prune namespace {} with all in it", namespace.name());
            serious(what, format!("kubectl nexus {fix} --prepare"))
        }));
    }
    Ok(findings)
}

/// The managers of one annotation.
pub fn writers<'a>(meta: &'a ObjectMeta, name: &str) -> impl Iterator<Item = &'a ManagedFieldsEntry> + use<'a> {
    let field = format!("f:{name}");
    meta.managed_fields.iter().flatten().filter(move |entry| {
        entry.fields_v1.as_ref().is_some_and(|fields| fields.0["f:metadata"]["f:annotations"].get(&field).is_some())
    })
}

/// Flux removes what only kubectl wrote.
pub async fn annotations(fleet: &Fleet, sources: &Sources) -> Check {
    let mut findings = Vec::new();
    for key in sources.of_flux_and_kubectl().take(super::finding::MOST_SHOWN * 2) {
        let scope = Scope::Object(key.clone());
        let (collection, name) = fleet.locate(&scope).await.map_err(Failure::into_message)?;
        let meta = fleet.connection.cluster.find(&collection, name).await?.unwrap_or_default();
        let ours =
            meta.annotations.iter().flatten().map(|(name, _)| name).filter(|name| name.starts_with(annotation::PREFIX));
        for name in
            ours.filter(|name| *name != annotation::RESYNC && !name.starts_with(&format!("{}-", annotation::PAUSED)))
        {
            if writers(&meta, name).all(|entry| entry.manager.as_ref().is_some_and(|it| it.starts_with("kubectl"))) {
                let fix = match name.as_str() {
                    annotation::PAUSED => format!("kubectl nexus pause {key}"),
                    _ => "put it in Git, or remove it and set it again with --field-manager=nexus".into(),
                };
                findings.push(serious(format!("Flux will remove {name} from {key}, since kubectl wrote it"), fix));
            }
        }
    }
    Ok(findings)
}
