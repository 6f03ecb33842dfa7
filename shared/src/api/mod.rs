//! Our own custom resources. The CRDs in `manifests/crds/` are generated from these types.

mod fleet;
mod index;
mod partition;
mod report;
mod shard;

pub use fleet::*;
pub use index::*;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, JSON};
use kube::CustomResourceExt;
pub use partition::*;
pub use report::*;
pub use shard::*;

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

/// Stores a type as the string that its `Display` writes and its `FromStr` reads.
macro_rules! stored_as_string {
    ($type:ident) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string"})
            }
        }
    };
}
pub(crate) use stored_as_string;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
