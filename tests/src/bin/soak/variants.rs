//! A Secret with a variant for each zone. Each shard moves between two zones that no other is ever in.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use fastrand::Rng;
use nexus_tests::{Client, objects::*};
use serde_json::json;

use crate::member::Member;

pub const VARIED: &str = "varied";

pub struct Variants {
    client: Client,
    /// By shard.
    zones: BTreeMap<String, String>,
    serial: u64,
}

impl Variants {
    pub async fn create(client: Client, members: &[Member]) -> Self {
        let mut variants = Self { client, zones: BTreeMap::new(), serial: 0 };
        for member in members {
            for side in ["a", "b"] {
                variants.write(&member.name, side).await;
            }
            variants.label(&member.name, "a").await;
        }
        variants.client.apply(&annotated(secret(VARIED, "base"), "variant-by", "zone")).await;
        variants
    }

    pub async fn change(&mut self, shard: &str, rng: &mut Rng) -> &'static str {
        let side = if rng.bool() { "a" } else { "b" };
        if rng.bool() {
            self.label(shard, side).await;
            return "shards relabelled";
        }
        self.write(shard, side).await;
        "rotations of a variant"
    }

    /// The source that a shard's copy must equal in the end.
    pub fn source_of(&self, shard: &str) -> String {
        format!("{VARIED}.{}", self.zones[shard])
    }

    pub async fn check(member: &Member) -> Result<()> {
        let held = member.client.secret_value(VARIED).await;
        let is_own = held.as_ref().is_none_or(|value| value.starts_with(&member.name) || value == "drift");
        ensure!(is_own, "{} has the value {held:?}, which is not its own", member.name);
        Ok(())
    }

    async fn label(&mut self, shard: &str, side: &str) {
        let zone = format!("{shard}-{side}");
        self.client.patch(SHARD, shard, &json!({"metadata": {"labels": {"zone": zone}}})).await;
        self.zones.insert(shard.into(), zone);
    }

    async fn write(&mut self, shard: &str, side: &str) {
        self.serial += 1;
        self.client
            .apply(&secret(&format!("{VARIED}.{shard}-{side}"), &format!("{shard}-{side}-{}", self.serial)))
            .await;
    }
}
