//! `RolloutPolicy`: the stages in which a change of a dependency reaches the shards.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Conditions;
use crate::model::LabelSelector;

const DURATION: &str = "^ *([0-9]{1,6} ?(ms|s|m|h|d) *)+$";

/// The stages, and what happens when one fails.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nexus.sneaksanddata.com", version = "v1", kind = "RolloutPolicy", namespaced, category = "nexus")]
#[kube(doc = "How a Secret or ConfigMap that names it in its rollout annotation reaches the shards.")]
#[kube(plural = "rolloutpolicies", status = "Conditions")]
#[kube(printcolumn = r#"{"name":"On failure","type":"string","jsonPath":".spec.onFailure"}"#)]
#[kube(printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[0].status"}"#)]
#[kube(printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.conditions[0].message"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct RolloutPolicySpec {
    /// In order. A shard is in the first that matches, and shards in none come last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub stages: Vec<StageSpec>,
    /// How long each stage may take, such as `2h`, not counting the wait for approval. Without it, for ever.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = DURATION), length(max = 32))]
    pub deadline: Option<String>,
    /// `Halt` leaves every shard where it is. `Undo` moves all back.
    #[serde(default)]
    pub on_failure: OnFailure,
    /// How many revisions to keep, besides those that a shard may hold or an undo would go to. The default is 10.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 20))]
    pub history: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StageSpec {
    #[schemars(regex(pattern = "^[A-Za-z0-9][-_.A-Za-z0-9]*$"), length(max = 63))]
    pub name: String,
    /// Matched against the labels of Shards. Without it, all that remain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard_selector: Option<LabelSelector>,
    /// How long to wait, such as `10m`, once the whole stage holds the revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = DURATION), length(max = 32))]
    pub soak: Option<String>,
    /// Counts the stage's Jobs that refer to the dependency and were created after the revision arrived.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jobs: Option<JobGate>,
    /// Wait for `kubectl nexus rollout promote` before the stage begins.
    #[serde(default)]
    pub approval: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct JobGate {
    /// This many must succeed.
    #[schemars(range(max = 50))]
    pub succeeded: u32,
    /// More failures than this fail the stage.
    #[schemars(range(max = 50))]
    pub max_failed: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    #[default]
    Halt,
    Undo,
}
