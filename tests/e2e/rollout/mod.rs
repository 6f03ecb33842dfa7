//! `eu` has `access: Namespace`, and `us` has `Referenced`. The algorithm `a` uses the Secret `db` on both.

mod faults;
mod gates;
mod neighbours;
mod stages;

use nexus_tests::{Fleet, Running, eventually, objects::*};
use serde_json::{Value, json};

use crate::{
    common::{installed, joined},
    coordinator::support::*,
};

struct Staged {
    fleet: Fleet,
    coordinator: Running,
    /// Of `eu` and `us`.
    agents: [Running; 2],
}

impl Staged {
    /// `db` had the value `one` on both shards before it was staged under this policy.
    async fn under(policy: Value) -> Self {
        let fleet = installed();
        let coordinator = coordinating(&fleet, "").await;
        let agents = [joined(&fleet, "eu").await, referenced(&fleet, "us").await];
        for object in [secret("db", "one"), mla("a", "v1", &["secret/db"]), policy] {
            fleet.controller.client.apply(&object).await;
        }
        fleet.nexus("wait a --timeout 80s").success();
        fleet.controller.client.apply(&staged("db", "one")).await;
        fleet.nexus("rollout status secret/db --wait --timeout 80s").success();
        fleet.nexus("wait a --timeout 80s").success();
        Self { fleet, coordinator, agents }
    }

    async fn with_canary(shard: &str) -> Self {
        Self::under(careful(stage("canary", shard, json!({})))).await
    }

    async fn rotate(&self, value: &str) {
        self.fleet.controller.client.apply(&staged("db", value)).await;
    }

    /// Waits for the rollout of `db`, and returns its entry of `rollout status`.
    async fn reaches(&self, phase: &str, revision: u32) -> Value {
        eventually(&format!("revision {revision} to be {phase}"), async || {
            let item = self.fleet.nexus("rollout status secret/db -o json").success().json()["items"][0].take();
            if item["phase"] == phase && item["revision"] == revision { Ok(item) } else { Err(item.to_string()) }
        })
        .await
    }

    async fn values(&self) -> [String; 2] {
        let value = async |shard| self.fleet.shard(shard).client.secret_value("db").await.unwrap_or_default();
        [value("eu").await, value("us").await]
    }

    /// After this, each agent has acted on all that it can see.
    async fn assert_settled_on(&self, values: [&str; 2]) {
        self.fleet.nexus("resync a --timeout 80s").success();
        assert_eq!(self.values().await, values);
    }

    async fn restart_coordinator(&mut self) {
        self.coordinator.terminate();
        self.coordinator = coordinating(&self.fleet, "").await;
    }
}
