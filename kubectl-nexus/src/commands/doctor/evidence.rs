//! All that `doctor` asks the clusters besides the view of the fleet, and the checks that it makes of that.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use nexus_shared::{fleet::Scope, model::Key};

use super::{
    access, agents,
    finding::{Check, Gathered, Inside},
    ncc, neighbours, rollouts, schemas,
    sources::{self, Sources},
    states, surroundings, workgroups,
};
use crate::{
    fleet::Fleet,
    setup::{Foundation, Side},
};

pub struct Evidence {
    sources: Sources,
    /// `None` unless a shard is looked inside.
    surroundings: Option<Gathered<surroundings::Present>>,
    too_old: Gathered<Vec<(Side, Option<String>)>>,
    foundations: Gathered<Vec<(Side, Foundation)>>,
    under_flux: Gathered<Vec<(Key, ObjectMeta)>>,
    schemas: Gathered<schemas::Schemas>,
    denied_to_caller: Gathered<Vec<String>>,
    rights_of_shards: Gathered<access::Shards>,
    denied_to_coordinator: Gathered<Vec<String>>,
    paused_since: BTreeMap<Scope, Timestamp>,
    ncc: Gathered<ncc::Traces>,
}

impl Evidence {
    pub async fn gather(fleet: &Fleet, inside: Option<&Inside>) -> Self {
        let sources = Sources::read(fleet).await;
        Self {
            surroundings: match inside {
                Some(inside) => Some(surroundings::gather(fleet, &sources, inside).await),
                None => None,
            },
            too_old: neighbours::too_old(fleet, inside).await,
            foundations: neighbours::foundations(fleet, inside).await,
            under_flux: neighbours::under_flux(fleet, &sources).await,
            schemas: schemas::Schemas::gather(fleet, inside).await,
            denied_to_caller: access::denied_to_caller(fleet).await,
            rights_of_shards: access::Shards::gather(fleet).await,
            denied_to_coordinator: access::denied_to_coordinator(fleet).await,
            paused_since: states::paused_since(fleet).await,
            ncc: ncc::Traces::gather(fleet, inside).await,
            sources,
        }
    }

    /// Each check with its name.
    pub fn weigh(self, fleet: &Fleet, inside: Option<&Inside>) -> Vec<(&'static str, Check)> {
        let (sources, presence) = (&self.sources, inside.map(|inside| &inside.presence));
        let membership = inside.map(|inside| ("the shard's membership", Ok(agents::membership(fleet, inside))));
        let needs = presence.zip(self.surroundings).map(|(presence, present)| {
            ("what Jobs need on the shard", present.and_then(|it| surroundings::check(fleet, sources, presence, &it)))
        });
        let checks = [
            ("Kubernetes versions", self.too_old.map(neighbours::kubernetes)),
            ("namespaces under GitOps", self.foundations.map(neighbours::namespaces)),
            ("annotations under Flux", self.under_flux.map(neighbours::annotations)),
            ("CRDs and schemas", self.schemas.map(|it| it.check())),
            ("your permissions", self.denied_to_caller.map(access::of_caller)),
            ("the shards' permissions", self.rights_of_shards.map(|it| it.check(&fleet.view))),
            ("the coordinator's permissions", self.denied_to_coordinator.map(access::of_coordinator)),
            ("reports", Ok(agents::reports(fleet))),
            ("heartbeats", Ok(agents::heartbeats(fleet))),
            ("the coordinator", Ok(agents::coordinator(fleet))),
            ("versions", Ok(agents::versions(fleet))),
            ("credentials", Ok(agents::credentials(fleet))),
            ("algorithms", Ok(states::failures(fleet, sources))),
            ("annotations", sources.annotations(fleet)),
            ("references and keys", sources.references(fleet)),
            ("pauses", Ok(states::pauses(fleet, &self.paused_since))),
            ("rollouts", rollouts::check(fleet)),
            ("rules", Ok(rollouts::rules(fleet))),
            ("workgroups", Ok(workgroups::check(fleet))),
            ("holds", Ok(states::holds(fleet))),
            ("NCC", self.ncc.map(|it| it.check(fleet, sources.last_write_by_ncc(), presence))),
            ("owners of source Secrets", sources::garbage_collection(fleet)),
            ("kubeconfig Secrets", sources.kubeconfigs(fleet)),
        ];
        membership.into_iter().chain(needs).chain(checks).collect()
    }
}
