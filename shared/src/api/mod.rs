//! What we store in clusters: our own custom resources, the heartbeat and the ledger.
//!
//! The CRDs in `manifests/crds/` are generated from these types.

mod exposure;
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
mod staged;
mod stale;
pub mod stored;

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionVersion, JSON, JSONSchemaProps,
};
use kube::CustomResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    exposure::*,
    fleet::*,
    guards::*,
    heartbeat::*,
    index::*,
    ledger::*,
    partition::*,
    report::*,
    revision::Record,
    rollout::{Assignment, Outcome, Past, Phase, RolloutSpec, StageProgress, StageState},
    shard::*,
    staged::*,
    stale::*,
};

/// The version of the reports, marks and ledgers that this release writes.
pub const FORMAT: u32 = 1;

/// What an agent must state in its heartbeat to be trusted with guards. Raise it when an older one would get them wrong.
pub const PROTOCOL: u32 = 3;

/// Written by the coordinator.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Conditions {
    /// `Ready`: whether a shard is online, or a policy can be used.
    pub conditions: Vec<k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition>,
}

/// Gives a type the status of a policy.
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

/// The API server drops what the schema does not name, also on reading.
fn keeping(mut crd: CustomResourceDefinition, fields: Vec<(String, JSONSchemaProps)>) -> CustomResourceDefinition {
    let spec = crd.spec.versions.first_mut().and_then(properties).and_then(|fields| fields.get_mut("spec"));
    spec.into_iter().zip([fields]).for_each(|(spec, fields)| spec.properties.get_or_insert_default().extend(fields));
    crd
}

pub fn crds() -> Vec<CustomResourceDefinition> {
    let mut crds = vec![
        Fleet::crd(),
        with_status(Shard::crd()),
        policy::RolloutPolicy::crd(),
        rollout::Rollout::crd(),
        keeping(ShardReport::crd(), stored::report_fields()),
        PartitionSet::crd(),
        Partition::crd(),
        DependencyIndex::crd(),
        Exposure::crd(),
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

/// One of our objects as it is sent. A large spec in `json!` would take many times its room.
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope<'a, Spec: ?Sized> {
    api_version: &'static str,
    kind: &'static str,
    metadata: serde_json::Value,
    spec: &'a Spec,
}

impl<'a, Spec: ?Sized> Envelope<'a, Spec> {
    pub fn new(kind: &'static str, metadata: serde_json::Value, spec: &'a Spec) -> Self {
        Self { api_version: crate::model::names::API_VERSION, kind, metadata, spec }
    }
}
