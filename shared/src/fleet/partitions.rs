//! The Partitions that a PartitionSet calls for.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    api::{PartitionSetSpec, PartitionSpec},
    catalog::Topology,
    model::{
        Digest, Selector, Tags, names,
        selector::{is_label_key, is_label_value},
    },
};

/// By name.
#[derive(Debug, PartialEq)]
pub struct Partitioning(pub BTreeMap<String, PartitionSpec>);

impl Partitioning {
    pub fn new(set: &str, spec: &PartitionSetSpec, topology: &Topology) -> Result<Self, String> {
        let base = spec.shard_selector.clone().unwrap_or_default();
        let selector =
            Selector::try_from(&base).map_err(|error| format!("spec.shardSelector cannot be read: {error}"))?;
        let dimensions: BTreeSet<_> = spec.dimensions.iter().map(|dimension| dimension.trim()).collect();
        if let Some(bad) = dimensions.iter().find(|dimension| !is_label_key(dimension)) {
            return Err(format!("spec.dimensions cannot be read: {bad:?} is not a label key"));
        }
        let shards = topology.shards.values().filter(|shard| selector.matches(&shard.labels));
        let combinations = shards.filter_map(|shard| {
            dimensions
                .iter()
                .map(|key| Some(((*key).to_owned(), shard.labels.get(*key)?.clone())))
                .collect::<Option<Tags>>()
        });
        let partition = |values: Tags| {
            let (name, mut selector) = (names::by_labels(set, values.values().map(String::as_str)), base.clone());
            selector.match_labels.get_or_insert_default().extend(values);
            selector.match_labels.take_if(|labels| labels.is_empty());
            (name, PartitionSpec { selector })
        };
        Ok(Self(combinations.map(partition).collect()))
    }
}

/// The value of the label that ties a Partition to its set.
pub fn partition_set_label(set: &str) -> String {
    if is_label_value(set) { set.into() } else { Digest::of(&set).to_string() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        fixtures::shard_object,
        model::{Change, Stream, names::is_object_name},
    };

    fn names(spec: serde_json::Value, shards: &[&[(&str, &str)]]) -> Result<Vec<String>, String> {
        let mut topology = Topology::default();
        for (index, labels) in shards.iter().enumerate() {
            topology.observe(&Stream::Shards, Change::Applied(shard_object(&format!("s{index}"), labels, json!({}))));
        }
        Partitioning::new("set", &serde_json::from_value(spec).unwrap(), &topology)
            .map(|found| found.0.into_keys().collect())
    }

    #[test]
    fn there_is_one_partition_for_each_combination_in_use() {
        let shards: [&[_]; 5] = [
            &[("region", "eu"), ("cloud", "aws")],
            &[("region", "eu"), ("cloud", "aws")],
            &[("region", "us"), ("cloud", "gcp")],
            &[("region", "asia")],
            &[("region", "mars"), ("cloud", "aws"), ("retired", "")],
        ];
        let selector = json!({"matchExpressions": [{"key": "retired", "operator": "DoesNotExist"}]});
        let spec = json!({"dimensions": ["region", "cloud", "region"], "shardSelector": selector});
        assert_eq!(names(spec, &shards).unwrap(), ["set.aws.eu", "set.gcp.us"]);
    }

    #[test]
    fn values_that_spell_alike_get_distinct_valid_names() {
        let shards: [&[_]; 5] = [&[("k", "a-b")], &[("k", "a_b")], &[("k", "a.b")], &[("k", "A-b")], &[("k", "")]];
        let names = names(json!({"dimensions": ["k"]}), &shards).unwrap();
        assert!(names.len() == 5 && names.iter().all(|name| is_object_name(name)), "{names:?}");
    }

    #[test]
    fn an_invalid_selector_is_an_error_and_not_an_empty_set() {
        let spec = json!({"shardSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}});
        assert_eq!(names(spec, &[]).unwrap_err(), "spec.shardSelector cannot be read: operator In needs values");
    }
}
