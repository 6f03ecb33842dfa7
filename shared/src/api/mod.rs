//! What we store in clusters: our own custom resources, the heartbeat and the ledger.
//!
//! The CRDs in `manifests/crds/` are generated from these types.

mod addendum;
mod fleet;
mod guards;
pub mod heartbeat;
mod index;
pub mod ledger;
mod partition;
pub(crate) mod policy;
mod report;
pub mod revision;
mod rollout;
mod shard;

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionVersion, JSON, JSONSchemaProps,
};
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    addendum::*, fleet::*, guards::*, heartbeat::*, index::*, ledger::*, partition::*, report::*, shard::*,
};
pub use self::{
    revision::Record,
    rollout::{Assignment, Outcome, Past, Phase, RolloutSpec, StageProgress, StageState},
};

/// The version of the reports, marks and ledgers that this release writes.
pub const FORMAT: u32 = 1;

/// In a heartbeat, the format says which annotations the agent knows.
pub const AGENT_FORMAT: u32 = 2;

/// The spec of a slice as it is stored: what format 1 has, and beside it what its readers pass over.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Extended<T, More> {
    #[serde(flatten)]
    pub spec: T,
    #[serde(flatten)]
    pub more: More,
}

impl<T, More> Extended<T, More> {
    pub fn new(spec: T, more: More) -> Self {
        Self { spec, more }
    }
}

/// Written by the coordinator.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Conditions {
    /// `Ready`: whether a shard is online, or a policy can be used.
    pub conditions: Vec<k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition>,
}

/// Gives a released type the status of a policy.
fn with_status(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    for (version, mut model) in crd.spec.versions.iter_mut().zip(policy::RolloutPolicy::crd().spec.versions) {
        let status = properties(&mut model).and_then(|fields| fields.remove_entry("status"));
        properties(version).into_iter().zip([status]).for_each(|(fields, status)| fields.extend(status));
        version.subresources = model.subresources;
    }
    crd
}

fn properties(version: &mut CustomResourceDefinitionVersion) -> Option<&mut BTreeMap<String, JSONSchemaProps>> {
    version.schema.as_mut()?.open_api_v3_schema.as_mut()?.properties.as_mut()
}

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nexus.sneaksanddata.com", version = "v1", kind = "Extensions")]
struct ExtensionsSpec {
    #[serde(flatten)]
    of_a_report: Addenda,
    #[serde(flatten)]
    of_the_index: IndexRoutes,
}

/// Gives the spec of `crd` one field of [`ExtensionsSpec`].
fn extended(mut crd: CustomResourceDefinition, field: &str) -> CustomResourceDefinition {
    fn fields(crd: &mut CustomResourceDefinition) -> Option<&mut BTreeMap<String, JSONSchemaProps>> {
        properties(crd.spec.versions.first_mut()?)?.get_mut("spec")?.properties.as_mut()
    }
    let more = fields(&mut Extensions::crd()).and_then(|fields| fields.remove_entry(field));
    fields(&mut crd).into_iter().zip([more]).for_each(|(fields, more)| fields.extend(more));
    crd
}

pub fn crds() -> Vec<CustomResourceDefinition> {
    let mut crds = vec![
        Fleet::crd(),
        with_status(Shard::crd()),
        policy::RolloutPolicy::crd(),
        rollout::Rollout::crd(),
        extended(ShardReport::crd(), "addenda"),
        PartitionSet::crd(),
        Partition::crd(),
        extended(DependencyIndex::crd(), "routes"),
    ];
    // A Shard, Fleet or policy that is only a name with labels or annotations is a whole one.
    for version in crds[..3].iter_mut().flat_map(|crd| &mut crd.spec.versions) {
        if let Some(schema) = version.schema.as_mut().and_then(|schema| schema.open_api_v3_schema.as_mut()) {
            schema.required = None;
            if let Some(spec) = schema.properties.as_mut().and_then(|properties| properties.get_mut("spec")) {
                spec.default = Some(JSON(serde_json::json!({})));
            }
        }
    }
    crds
}
