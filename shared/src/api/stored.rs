//! Reads what earlier releases stored in another shape than this one does.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{JSONSchemaProps, JSONSchemaPropsOrArray};
use serde::{Deserialize, de::DeserializeOwned};

use super::{Entry, Holding, Ledger, Run, ShardReportSpec, Staged, State};
use crate::model::{Digest, Key, Object, Tags, names::annotation};

fn json_in<T: DeserializeOwned>(annotations: &Tags, name: &str) -> Option<T> {
    serde_json::from_str(annotations.get(name)?).ok()
}

/// From the annotations of an agent's Lease. Format 2 has the definitions in an annotation of their own.
pub fn ledger(annotations: &Tags) -> Ledger {
    #[derive(Deserialize)]
    struct Definitions {
        epoch: Digest,
        uids: BTreeMap<String, String>,
    }
    let mut ledger: Ledger = json_in(annotations, annotation::LEDGER).unwrap_or_default();
    let earlier = json_in::<Definitions>(annotations, "nexus.sneaksanddata.com/definitions");
    for (kind, uid) in earlier.filter(|it| it.epoch == ledger.epoch).into_iter().flat_map(|it| it.uids) {
        ledger.definitions.entry(kind).or_insert(uid);
    }
    ledger
}

/// One slice of a report, with its entries sorted by name. Format 2 has part of each entry in a list `addenda`.
pub fn report(object: &Object) -> Option<ShardReportSpec> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Addenda {
        addenda: Vec<Addendum>,
    }
    #[derive(Deserialize)]
    struct Addendum {
        name: Key,
        /// Of the tentative references.
        inputs: Option<Digest>,
        delivered: Option<Digest>,
        #[serde(default)]
        failed: bool,
        holding: Option<Holding>,
        #[serde(default)]
        absent: bool,
    }
    let mut spec: ShardReportSpec = object.spec().ok()?;
    spec.entries.sort_by(|a, b| a.name.cmp(&b.name));
    for Addendum { name, inputs, delivered, failed, holding, absent } in
        object.spec_part::<Addenda>("addenda").ok()?.addenda
    {
        let index = spec.entries.binary_search_by(|entry| entry.name.cmp(&name)).unwrap_or_else(|index| {
            spec.entries.insert(index, Entry::new(name, State::Synced));
            index
        });
        let entry = &mut spec.entries[index];
        entry.inputs = entry.inputs.map(|firm| inputs.map_or(firm, |tentative| Digest::of(&(firm, tentative))));
        entry.run = delivered.map(|delivered| Box::new(Run { delivered, failed }));
        entry.staged = (holding.is_some() || absent).then(|| Box::new(Staged { holding, absent, ..Staged::default() }));
    }
    Some(spec)
}

/// What the CRD must name for [`report`] to be given it.
pub(super) fn report_fields() -> Vec<(String, JSONSchemaProps)> {
    let of_type = |name: &str| JSONSchemaProps { type_: Some(name.into()), ..JSONSchemaProps::default() };
    let item = JSONSchemaProps { x_kubernetes_preserve_unknown_fields: Some(true), ..of_type("object") };
    let addenda = JSONSchemaProps {
        description: Some("Part of each entry, as release 0.1.0 stored it.".into()),
        items: Some(JSONSchemaPropsOrArray::Schema(Box::new(item))),
        ..of_type("array")
    };
    vec![("addenda".into(), addenda)]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{at, object, ours};

    #[test]
    fn the_addenda_of_format_2_become_part_of_the_entries() {
        let holding = json!({"source": "secret/db", "revision": 3, "since": at(0)});
        let spec = json!({
            "entries": [{"name": "mla/a", "state": "Failed", "version": "1", "inputs": "2"}],
            "addenda": [
                {"name": "mla/a", "inputs": "3", "delivered": "4", "failed": true},
                {"name": "secret/db", "holding": holding},
            ],
        });
        let entries = report(&object(json!({"metadata": {}, "spec": spec}))).unwrap().entries;
        let entry = |name: &str| entries.iter().find(|entry| entry.name.to_string() == name).unwrap();
        let digest = |hex: &str| hex.parse::<Digest>().unwrap();
        assert_eq!(entry("mla/a").run.as_deref(), Some(&Run { delivered: digest("4"), failed: true }));
        assert_eq!(entry("mla/a").inputs, Some(Digest::of(&(digest("2"), digest("3")))));
        assert_eq!(json!(entry("secret/db").staged), json!({"holding": holding}));
        assert_eq!(["mla/a", "secret/db"].map(|name| entry(name).has_state()), [true, false]);
    }

    #[test]
    fn the_definitions_of_format_2_count_only_in_their_own_epoch() {
        for (epoch, expected) in [("a", Some("uid")), ("b", None)] {
            let definitions = format!(r#"{{"epoch":"{epoch}","uids":{{"mla":"uid"}}}}"#);
            let read = ledger(&ours(&[("ledger", r#"{"epoch":"a"}"#), ("definitions", &definitions)]));
            assert_eq!(read.definitions.get("mla").map(String::as_str), expected);
        }
    }
}
