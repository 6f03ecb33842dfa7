//! What we store in clusters: our own custom resources, the heartbeat and the ledger.
//!
//! The CRDs in `manifests/crds/` are generated from these types.

mod fleet;
pub mod heartbeat;
mod index;
pub mod ledger;
mod partition;
mod report;
mod shard;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, JSON};
use kube::CustomResourceExt;

pub use self::{fleet::*, heartbeat::*, index::*, ledger::*, partition::*, report::*, shard::*};

/// The version of the reports, marks, heartbeats and ledgers that this release writes.
pub const FORMAT: u32 = 1;

pub fn crds() -> Vec<CustomResourceDefinition> {
    let mut crds = vec![
        Fleet::crd(),
        Shard::crd(),
        ShardReport::crd(),
        PartitionSet::crd(),
        Partition::crd(),
        DependencyIndex::crd(),
    ];
    // A Shard or Fleet that is only a name with labels or annotations is a whole one.
    for version in crds[..2].iter_mut().flat_map(|crd| &mut crd.spec.versions) {
        if let Some(schema) = version.schema.as_mut().and_then(|schema| schema.open_api_v3_schema.as_mut()) {
            schema.required = None;
            if let Some(spec) = schema.properties.as_mut().and_then(|properties| properties.get_mut("spec")) {
                spec.default = Some(JSON(serde_json::json!({})));
            }
        }
    }
    crds
}
