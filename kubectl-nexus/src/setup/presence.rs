//! What a cluster already is to the fleet, so that no command acts on the wrong one.

use std::collections::BTreeSet;

use nexus_shared::{
    api::{Ledger, stored},
    cluster::Detail,
    fleet::View,
    model::names,
};

use super::{Deployed, Side};
use crate::{
    connection::Connection,
    failure::{Doing, Failure, Outcome},
    fleet::Fleet,
};

pub struct Presence {
    /// The UID of the fleet's namespace there, as in heartbeats.
    pub cluster: Option<String>,
    /// The same UID in the controller cluster.
    pub(super) controller: Option<String>,
    /// The Shard that its agent syncs.
    pub shard: Option<String>,
    pub ledger: Ledger,
    pub deployed: Deployed,
}

impl Presence {
    /// For a cluster that is not looked at.
    pub fn unseen(host: &str) -> Self {
        Self {
            cluster: None,
            controller: None,
            shard: None,
            ledger: Ledger::default(),
            deployed: Deployed::new(Side::Shard, host, None),
        }
    }

    /// Fails if `shard` is the controller cluster itself.
    pub async fn find(fleet: &Fleet, shard: &Connection) -> Outcome<Self> {
        let presence = Self::read(fleet, shard).await?;
        if presence.controller.is_none() {
            return Err(Failure::Error(format!(
                "there is no {}; run `kubectl nexus install`, or correct -n",
                fleet.connection.place
            )));
        } else if presence.cluster == presence.controller {
            return Err(Failure::Error(
                "--shard-context names the controller cluster itself; name the shard's context".into(),
            ));
        }
        Ok(presence)
    }

    /// Also for a fleet that is not installed yet.
    pub async fn read(fleet: &Fleet, shard: &Connection) -> Outcome<Self> {
        let controller =
            fleet.connection.namespace_uid().await.doing(format_args!("see {}", fleet.connection.place))?;
        let cluster = shard.namespace_uid().await.doing(format_args!("see {}", shard.place))?;
        // It only refines what a viewer without access to it is shown.
        let lease =
            shard.cluster.get(&shard.collection("Lease"), names::AGENT_LEASE, Detail::Metadata).await.ok().flatten();
        let mut deployed = Deployed::read(shard, Side::Shard).await?;
        // The RoleBinding that names the host has gone with the namespace.
        let hosts = fleet.view.members(None).filter(|_| cluster.is_none()).filter_map(|it| it.host(&shard.namespace));
        for host in BTreeSet::from_iter(hosts).into_iter().filter(|host| *host != shard.namespace) {
            let other = Deployed::of_host(shard, Side::Shard, host).await?;
            if !deployed.exists() && other.fleets().contains(&shard.namespace) {
                deployed = other;
            }
        }

        let ledger = lease.map(|lease| stored::ledger(&lease.meta.annotations));
        let ledger: Ledger = ledger.unwrap_or_default();
        let by_ledger = fleet.view.catalog.topology.shards.values().find(|member| member.uid == ledger.shard_uid);
        let shard = by_ledger.map(|member| member.name.clone()).or_else(|| deployed.variable("NEXUS_SHARD"));

        Ok(Self { cluster, controller, shard, ledger, deployed })
    }

    /// The owner name of the copies there.
    pub fn owner(&self, fleet: &Fleet, shard: &str) -> String {
        let beating =
            || fleet.view.heartbeats.get(shard).and_then(|heartbeat| names::parse_owner(&heartbeat.beat.owner).ok());
        self.deployed.variable("NEXUS_OWNER").or_else(beating).unwrap_or_else(|| names::DEFAULT_OWNER.into())
    }

    /// Whether some other cluster than this one is at work as `shard` right now.
    pub fn is_replaced(&self, fleet: &Fleet, shard: &str) -> bool {
        // An agent whose namespace was deleted goes on saying so, under the UID that it had.
        let is_homeless = self.cluster.is_none() && self.shard.as_deref() == Some(shard);
        let heartbeat = fleet.view.heartbeats.get(shard).filter(|it| !is_homeless || it.beat.problem.is_none());
        let is_beating = heartbeat.is_some_and(|heartbeat| heartbeat.is_fresh(fleet.now()));
        is_beating && self.is_other_than(&fleet.view, shard)
    }

    /// Whether the heartbeat of `shard` comes from some other cluster than this one.
    pub fn is_other_than(&self, view: &View, shard: &str) -> bool {
        view.heartbeats.get(shard).is_some_and(|heartbeat| heartbeat.is_of_another_than(self.cluster.as_deref()))
    }
}
