//! The digests of a report's entries as format 1 defines them, written without the product's code.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::stored::{Stored, json_in, ours};
use crate::sync::scene::list;

fn digest(value: Value) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, value.to_string().as_bytes());
    hash.as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn tags<'a>(object: &'a Value, field: &str, keep: impl Fn(&str) -> bool) -> BTreeMap<&'a String, &'a Value> {
    object["metadata"][field].as_object().into_iter().flatten().filter(|(name, _)| keep(name)).collect()
}

fn shape(algorithm: &Value, keep: impl Fn(&str) -> bool) -> String {
    let content = digest(json!({"spec": algorithm["spec"]}));
    digest(json!([content, tags(algorithm, "labels", &keep), tags(algorithm, "annotations", &keep)]))
}

/// Secrets first. No algorithm of the fixtures has two of one kind.
fn dependencies(spec: &Value) -> Vec<String> {
    let places = [
        ("secret", "env", "/valueFrom/secretKeyRef/name"),
        ("secret", "envFrom", "/secretRef/name"),
        ("configmap", "envFrom", "/configMapRef/name"),
    ];
    let named = places.into_iter().flat_map(|(kind, field, pointer)| {
        list(&spec[field]).filter_map(move |item| Some(format!("{kind}/{}", item.pointer(pointer)?.as_str()?)))
    });
    named.collect()
}

/// The entry, with each digest that it has made from the objects in `stored`.
pub fn recomputed(entry: &Value, stored: &Stored) -> Value {
    let (source, copy) = stored.pair(entry["name"].as_str().unwrap());
    let (source, copy, mut entry) = (source.unwrap_or(&Value::Null), copy.unwrap(), entry.clone());
    let is_ours = |name: &str| name.starts_with(&ours(""));
    let source_shape = shape(source, |name| !is_ours(name));
    let steering = Vec::from_iter(tags(source, "annotations", is_ours));
    let version = |object: Option<&Value>| object.map(|object| object["metadata"]["resourceVersion"].clone());
    let pairs = dependencies(&source["spec"]).into_iter().map(|key| stored.pair(&key));
    let versions = Vec::from_iter(pairs.map(|(source, copy)| (version(source), version(copy))));
    let (copy_shape, behind) = (shape(copy, |name| name != ours("marks")), Vec::from_iter(list(&entry["behind"])));
    for (field, covered) in [
        ("version", json!([source["metadata"]["uid"], source_shape, tags(source, "labels", |_| true), steering])),
        ("inputs", json!(Vec::from_iter(versions.iter().map(|(source, _)| source)))),
        ("proof", json!([stored.epoch(), source_shape, copy_shape, versions, behind])),
        ("hold", json!([copy["metadata"]["uid"], json_in(copy, "marks")["held"]["since"]])),
    ] {
        if let Some(value) = entry.get_mut(field) {
            *value = json!(digest(covered));
        }
    }
    entry
}

#[track_caller]
pub fn assert_format_1(stored: &Stored) {
    for field in ["version", "inputs", "proof", "hold"] {
        assert!(stored.entries().any(|entry| entry[field].is_string()), "no entry has a {field}");
    }
    for entry in stored.entries() {
        assert_eq!(*entry, recomputed(entry, stored));
    }
}
