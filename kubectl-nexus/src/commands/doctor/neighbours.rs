//! Checks of the platform, and of what a GitOps tool is about to undo.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use nexus_shared::{
    fleet::Scope,
    model::{Key, names::annotation},
};

use super::{
    finding::{Finding, Gathered, Inside, MOST_SHOWN, serious},
    sources::Sources,
};
use crate::{
    connection::Connection,
    failure::Failure,
    fleet::Fleet,
    setup::{Foundation, Side},
};

fn clusters<'a>(fleet: &'a Fleet, inside: Option<&'a Inside>) -> impl Iterator<Item = (Side, &'a Connection)> {
    [(Side::Controller, &fleet.connection)].into_iter().chain(inside.map(|inside| (Side::Shard, &inside.connection)))
}

pub async fn too_old(fleet: &Fleet, inside: Option<&Inside>) -> Gathered<Vec<(Side, Option<String>)>> {
    let mut all = Vec::new();
    for (side, connection) in clusters(fleet, inside) {
        all.push((side, connection.cluster.obsolescence().await?));
    }
    Ok(all)
}

pub fn kubernetes(too_old: Vec<(Side, Option<String>)>) -> Vec<Finding> {
    let objections = too_old.into_iter().filter_map(|(side, why)| side.objection(why.as_deref()));
    objections.map(|what| serious(what, "until then, agents refuse to sync")).collect()
}

pub async fn foundations(fleet: &Fleet, inside: Option<&Inside>) -> Gathered<Vec<(Side, Foundation)>> {
    let mut all = Vec::new();
    for (side, connection) in clusters(fleet, inside) {
        all.push((side, Foundation::read(connection, side).await.map_err(Failure::into_message)?));
    }
    Ok(all)
}

pub fn namespaces(foundations: Vec<(Side, Foundation)>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (side, foundation) in foundations {
        let fix = if side == Side::Shard { "join NAME --shard-context CONTEXT" } else { "install" };
        findings.extend(foundation.endangered.iter().map(|(namespace, keeper)| {
            let what =
                format!("in the {side} cluster, {keeper} could prune namespace {} with all in it", namespace.name());
            serious(what, format!("kubectl nexus {fix} --prepare"))
        }));
    }
    findings
}

/// The managers of one annotation.
pub fn writers<'a>(meta: &'a ObjectMeta, name: &str) -> impl Iterator<Item = &'a ManagedFieldsEntry> + use<'a> {
    let field = format!("f:{name}");
    meta.managed_fields.iter().flatten().filter(move |entry| {
        entry.fields_v1.as_ref().is_some_and(|fields| fields.0["f:metadata"]["f:annotations"].get(&field).is_some())
    })
}

/// Some of the sources that Flux keeps and kubectl has written to.
pub async fn under_flux(fleet: &Fleet, sources: &Sources) -> Gathered<Vec<(Key, ObjectMeta)>> {
    let mut all = Vec::new();
    for key in sources.of_flux_and_kubectl().take(MOST_SHOWN * 2) {
        let scope = Scope::Object(key.clone());
        let (collection, name) = fleet.locate(&scope).await.map_err(Failure::into_message)?;
        all.push((key.clone(), fleet.connection.cluster.find(&collection, name).await?.unwrap_or_default()));
    }
    Ok(all)
}

/// Flux removes what only kubectl wrote.
pub fn annotations(under_flux: Vec<(Key, ObjectMeta)>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (key, meta) in under_flux {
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
    findings
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::finding::assert_findings, *};
    use crate::fixtures::key;

    #[test]
    fn flux_is_expected_to_remove_only_lasting_annotations_that_kubectl_alone_wrote() {
        for (name, managers, expected) in [
            ("export", &["kubectl-annotate"][..], &["from secret/db, since kubectl wrote it; fix: put it in Git"][..]),
            ("paused", &["kubectl-annotate"], &["fix: kubectl nexus pause secret/db"]),
            ("export", &["kubectl-annotate", "kustomize-controller"], &[]),
            ("paused-reason", &["kubectl-annotate"], &[]),
            ("resync", &["kubectl-annotate"], &[]),
        ] {
            let name = format!("{}{name}", annotation::PREFIX);
            let fields = json!({"f:metadata": {"f:annotations": {format!("f:{name}"): {}}}});
            let managers = Vec::from_iter(managers.iter().map(|it| json!({"manager": it, "fieldsV1": fields})));
            let meta = serde_json::from_value(json!({"annotations": {&name: "x"}, "managedFields": managers})).unwrap();
            assert_findings(&annotations(vec![(key("secret/db"), meta)]), expected, &name);
        }
    }
}
