//! `PartitionSet` and `Partition`: groups of shards.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::LabelSelector;

/// How to group shards.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nexus.sneaksanddata.com", version = "v1", kind = "PartitionSet", namespaced, category = "nexus")]
#[kube(
    doc = "Makes one Partition for each combination of label values that shards have.",
    status = "PartitionSetStatus"
)]
#[kube(printcolumn = r#"{"name":"Dimensions","type":"string","jsonPath":".spec.dimensions"}"#)]
#[kube(printcolumn = r#"{"name":"Count","type":"integer","jsonPath":".status.count"}"#)]
#[kube(printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[0].status"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct PartitionSetSpec {
    /// Label keys to group by. A shard that lacks one of them is in no Partition.
    #[serde(default)]
    pub dimensions: Vec<String>,
    /// Consider only these shards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard_selector: Option<LabelSelector>,
}

/// What the coordinator made of the set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PartitionSetStatus {
    /// How many Partitions the set has.
    pub count: u32,
    /// `Ready`: whether the Partitions are as the spec asks.
    pub conditions: Vec<Condition>,
}

/// Which shards belong.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nexus.sneaksanddata.com", version = "v1", kind = "Partition", namespaced, category = "nexus")]
#[kube(doc = "A named group of shards, for the partition annotation of algorithms.")]
#[kube(printcolumn = r#"{"name":"Labels","type":"string","jsonPath":".spec.selector.matchLabels"}"#)]
#[kube(printcolumn = r#"{"name":"Set","type":"string","jsonPath":".metadata.ownerReferences[0].name"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
pub struct PartitionSpec {
    /// Matched against the labels of Shards.
    pub selector: LabelSelector,
}
