//! `Shard`: one member of the fleet.

use k8s_openapi::api::rbac::v1::Subject;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::LabelSelector;

/// What the shard may read and what it takes.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nexus.sneaksanddata.com", version = "v1", kind = "Shard", namespaced, category = "nexus")]
#[kube(
    doc = "A cluster that receives algorithms. Its labels decide placement; its annotations pause, resync or prune it."
)]
#[kube(validation = kube::core::Rule::new("size(self.metadata.name) <= 63").message("a Shard's name has at most 63 characters"))]
#[kube(printcolumn = r#"{"name":"Access","type":"string","jsonPath":".spec.access"}"#)]
#[kube(
    printcolumn = r#"{"name":"Paused","type":"string","jsonPath":".metadata.annotations.nexus\\.sneaksanddata\\.com/paused"}"#
)]
#[kube(printcolumn = r#"{"name":"Online","type":"string","jsonPath":".status.conditions[0].status"}"#)]
#[kube(
    printcolumn = r#"{"name":"Since","type":"date","priority":1,"jsonPath":".status.conditions[0].lastTransitionTime"}"#
)]
#[kube(printcolumn = r#"{"name":"Problem","type":"string","priority":1,"jsonPath":".status.conditions[0].message"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
pub struct ShardSpec {
    /// `Referenced`: the coordinator grants the shard just the Secrets and ConfigMaps of what is placed on it.
    /// `Namespace`: its credential may read all of them, and it needs no coordinator.
    #[serde(default)]
    pub access: Access,
    /// Take only the algorithms whose labels match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
    /// Who receives the grants of `access: Referenced`. If empty: the service account
    /// `<namespace>-shard-<name>` in `nexus-system`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subjects: Vec<Subject>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Access {
    Referenced,
    #[default]
    Namespace,
}
