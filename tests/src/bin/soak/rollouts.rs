//! A staged Secret. `eu` is its canary, and `us` may have only what was approved.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use fastrand::Rng;
use nexus_tests::{Client, SECRET, objects::*};
use serde_json::{Value, json};

use crate::member::Member;

pub const STAGED: &str = "staged";
const NAME: &str = "secret.staged";

pub struct Rollouts {
    client: Client,
    serial: u64,
    approved: BTreeSet<String>,
}

fn policy() -> Value {
    careful(stage("canary", "eu", json!({"soak": "1s"})))
}

impl Rollouts {
    pub async fn create(client: Client) -> Self {
        client.apply(&policy()).await;
        client.apply(&staged(STAGED, "r0")).await;
        Self { client, serial: 0, approved: ["r0".into(), "drift".into()].into() }
    }

    pub async fn change(&mut self, rng: &mut Rng) -> &'static str {
        let Some(rollout) = self.client.get(ROLLOUT, NAME).await else { return "steps that found no Rollout" };
        let newest = &rollout["spec"]["assignment"]["newest"];
        match rng.u8(..40) {
            0..5 => self.rotate().await,
            5 => {
                self.client.delete(SECRET, STAGED).await;
                self.rotate().await;
                return "staged sources recreated";
            }
            6 | 7 => {
                self.client.delete(ROLLOUT, NAME).await;
                return "Rollouts deleted";
            }
            8 => {
                self.client.delete(POLICY, "careful").await;
                self.client.apply(&policy()).await;
                return "policies recreated";
            }
            9 | 10 => return self.ask("undo", newest.to_string(), "undos").await,
            _ if rollout["spec"]["assignment"]["phase"] == "AwaitingApproval" => {
                self.approved.extend(self.client.secret_value(&format!("nexus-revision.{STAGED}.{newest}")).await);
                return self.ask("promote", newest.to_string(), "approvals").await;
            }
            _ => return "steps that found nothing to approve",
        }
        "staged rotations"
    }

    async fn ask(&self, name: &str, value: String, step: &'static str) -> &'static str {
        self.client.patch(ROLLOUT, NAME, &annotated(json!({}), name, &value)).await;
        step
    }

    async fn rotate(&mut self) {
        self.serial += 1;
        self.client.apply(&staged(STAGED, &format!("r{}", self.serial))).await;
    }

    /// New content ends any undo. The caller must then promote it.
    pub async fn wind_up(&mut self) {
        self.rotate().await;
    }

    pub async fn check(&self, member: &Member) -> Result<()> {
        let held = member.client.secret_value(STAGED).await.filter(|_| member.region != "eu");
        ensure!(held.as_ref().is_none_or(|it| self.approved.contains(it)), "{} has {held:?} unapproved", member.name);
        Ok(())
    }
}
