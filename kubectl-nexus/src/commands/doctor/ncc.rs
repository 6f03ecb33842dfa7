//! Checks for NCC, which ignores pauses and placement and so must not serve a shard beside an agent.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use nexus_shared::{
    cluster::{self, Detail, Filter},
    model::{
        Kind, Object,
        names::{NCC, label},
        text,
    },
};
use serde_json::Value;

use super::{
    finding::{Check, Inside, serious, warning},
    sources::Sources,
};
use crate::{fleet::Fleet, setup::crds};

const LATELY: SignedDuration = SignedDuration::from_mins(5);
const TAKE_OUT: &str = "remove every joined shard from NCC's kubeconfig Secret and restart it, or uninstall it";

pub async fn check(fleet: &Fleet, sources: &Sources, inside: Option<&Inside>) -> Check {
    let ago = |at: Timestamp| Some(fleet.now().duration_since(at)).filter(|age| *age < LATELY).map(text::span);
    let wrote = || sources.last_write_by_ncc().and_then(ago).map(|ago| format!("it wrote to an algorithm {ago} ago"));
    let running = deployment(fleet).await.map(|name| format!("Deployment {name}")).or_else(wrote);
    let mut findings: Vec<_> =
        running.map(|sign| warning(format!("NCC is still running ({sign})"), TAKE_OUT)).into_iter().collect();
    if let Some(inside) = inside {
        findings.extend(on_shard(fleet, inside, ago).await?);
    }
    Ok(findings)
}

/// Anywhere in the controller cluster if the caller may look, else in the fleet's namespace.
async fn deployment(fleet: &Fleet) -> Option<String> {
    let is_ncc = |object: Object| {
        let spec: Value = object.spec().unwrap_or_default();
        let mut containers = spec["template"]["spec"]["containers"].as_array().into_iter().flatten();
        let runs_it = containers.any(|container| container["image"].as_str().is_some_and(|image| image.contains(NCC)));
        ((runs_it || object.meta.name.contains(NCC)) && spec["replicas"] != 0).then_some(object.meta.name)
    };
    for deployments in [cluster::resource("Deployment").cluster_wide(), fleet.connection.collection("Deployment")] {
        if let Ok((found, _)) = fleet.connection.cluster.list(&deployments, &Filter::All, Detail::Whole, is_ncc).await {
            return found.into_iter().flatten().next();
        }
    }
    None
}

async fn on_shard(fleet: &Fleet, inside: &Inside, ago: impl Fn(Timestamp) -> Option<String>) -> Check {
    let Inside { connection: shard, presence } = inside;
    let (mut owners, mut last_write) = (BTreeMap::<String, usize>::new(), None);
    let dependencies = Kind::DEPENDENCIES.map(|kind| cluster::resource(kind.name()));
    for resource in crds::served(shard, &fleet.view.catalog.topology).await?.into_iter().chain(dependencies) {
        let labelled = Filter::Labelled(format!("{}={NCC}", label::APP));
        for meta in shard.metadata(&resource.within(&shard.namespace), &labelled).await? {
            *owners.entry(meta.label(label::OWNER).unwrap_or_default().into()).or_default() += 1;
            last_write = last_write.max(meta.written(|manager| manager == NCC));
        }
    }
    let ours = presence.owner(fleet, presence.shard.as_deref().unwrap_or_default());
    let others = owners.into_iter().filter(|(owner, _)| *owner != ours).map(|(owner, count)| {
        let what = format!(
            "the shard has {} with the owner name \"{owner}\", and the agent's is \"{ours}\"",
            text::count(count, "object")
        );
        serious(what, format!("to take them over, run `kubectl nexus join` with --owner {owner}"))
    });
    // Its last write before a takeover looks the same as one after it, so this cannot be certain.
    let wrote = last_write
        .and_then(ago)
        .map(|ago| warning(format!("NCC wrote to this shard {ago} ago and may still be serving it"), TAKE_OUT));
    Ok(others.chain(wrote).collect())
}
