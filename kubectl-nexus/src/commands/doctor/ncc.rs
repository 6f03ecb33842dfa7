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

use super::finding::{Finding, Gathered, Inside, serious, warning};
use crate::{
    fleet::Fleet,
    setup::{Presence, crds},
};

const LATELY: SignedDuration = SignedDuration::from_mins(5);
const TAKE_OUT: &str = "remove every joined shard from NCC's kubeconfig Secret and restart it, or uninstall it";

#[derive(Default)]
pub struct Traces {
    deployment: Option<String>,
    /// On the shard: how many objects have NCC's labels, by their owner name, and when NCC last wrote to one.
    owners: BTreeMap<String, usize>,
    last_write: Option<Timestamp>,
}

impl Traces {
    pub async fn gather(fleet: &Fleet, inside: Option<&Inside>) -> Gathered<Self> {
        let mut traces = Self { deployment: deployment(fleet).await, ..Self::default() };
        let Some(Inside { connection: shard, .. }) = inside else { return Ok(traces) };
        let dependencies = Kind::DEPENDENCIES.map(|kind| cluster::resource(kind.name()));
        for resource in crds::served(shard, &fleet.view.catalog.topology).await?.into_iter().chain(dependencies) {
            let labelled = Filter::Labelled(format!("{}={NCC}", label::APP));
            for meta in shard.metadata(&resource.within(&shard.namespace), &labelled).await? {
                *traces.owners.entry(meta.label(label::OWNER).unwrap_or_default().into()).or_default() += 1;
                traces.last_write = traces.last_write.max(meta.written(|manager| manager == NCC));
            }
        }
        Ok(traces)
    }

    /// `to_a_source` is when NCC last wrote to an algorithm in the controller cluster.
    pub fn check(self, fleet: &Fleet, to_a_source: Option<Timestamp>, shard: Option<&Presence>) -> Vec<Finding> {
        let ago = |at: Timestamp| Some(fleet.now().duration_since(at)).filter(|age| *age < LATELY).map(text::span);
        let wrote = || to_a_source.and_then(ago).map(|ago| format!("it wrote to an algorithm {ago} ago"));
        let running = self.deployment.map(|name| format!("Deployment {name}")).or_else(wrote);
        let running = running.map(|sign| warning(format!("NCC is still running ({sign})"), TAKE_OUT));
        let ours = shard.map(|it| it.owner(fleet, it.shard.as_deref().unwrap_or_default())).unwrap_or_default();
        let others = self.owners.into_iter().filter(|(owner, _)| *owner != ours).map(|(owner, count)| {
            let objects = text::count(count, "object");
            let what =
                format!("the shard has {objects} with the owner name \"{owner}\", and the agent's is \"{ours}\"");
            serious(what, format!("to take them over, run `kubectl nexus join` with --owner {owner}"))
        });
        // Its last write before a takeover looks the same as one after it, so this cannot be certain.
        let serving = self.last_write.and_then(ago);
        let serving = serving
            .map(|ago| warning(format!("NCC wrote to this shard {ago} ago and may still be serving it"), TAKE_OUT));
        running.into_iter().chain(others).chain(serving).collect()
    }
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

#[cfg(test)]
mod tests {
    use nexus_shared::model::names::DEFAULT_OWNER;

    use super::{super::finding::assert_findings, *};
    use crate::fixtures::{at, fleet, view};

    #[test]
    fn only_recent_traces_and_other_owner_names_count() {
        let owned = |owner: &str| Traces { owners: [(owner.into(), 2)].into(), ..Traces::default() };
        for (case, traces, to_a_source, expected) in [
            (
                "taken over long ago",
                Traces { last_write: Some(at(-600)), ..owned(DEFAULT_OWNER) },
                Some(at(-600)),
                &[][..],
            ),
            ("deployed", Traces { deployment: Some("ncc".into()), ..Traces::default() }, None, &["(Deployment ncc)"]),
            ("elsewhere", Traces::default(), Some(at(-59)), &["it wrote to an algorithm 1m ago"]),
            (
                "serving",
                Traces { last_write: Some(at(-59)), ..Traces::default() },
                None,
                &["wrote to this shard 1m ago"],
            ),
            ("its alias", owned("alias"), None, &["problem: the shard has 2 objects with the owner name \"alias\""]),
        ] {
            let findings = traces.check(&fleet(view("fleet", &[])), to_a_source, Some(&Presence::unseen("nexus")));
            assert_findings(&findings, expected, case);
        }
    }
}
