//! Builders that the unit tests share.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    desired::Algorithm,
    model::{Kind, Object, Tags, names::annotation},
};

pub fn object(json: Value) -> Object {
    serde_json::from_str(&json.to_string()).unwrap()
}

pub fn tags(pairs: &[(&str, &str)]) -> Tags {
    pairs.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect()
}

/// Annotations given by their short names.
pub fn ours(pairs: &[(&str, &str)]) -> Tags {
    pairs.iter().map(|(key, value)| (format!("{}{key}", annotation::PREFIX), (*value).into())).collect()
}

pub fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + seconds).unwrap()
}

pub fn mla_object(name: &str, annotations: &[(&str, &str)], secrets: &[&str]) -> Object {
    let env_from: Vec<_> = secrets.iter().map(|name| json!({"secretRef": {"name": name}})).collect();
    object(json!({"metadata": {"name": name, "annotations": ours(annotations)}, "spec": {"envFrom": env_from}}))
}

pub fn mla(name: &str, annotations: &[(&str, &str)], secrets: &[&str]) -> Algorithm {
    Algorithm::new(&Kind::Mla, &mla_object(name, annotations, secrets), &Default::default())
}

pub fn shard_object(name: &str, labels: &[(&str, &str)], spec: Value) -> Object {
    object(json!({"metadata": {"name": name, "uid": format!("uid-{name}"), "labels": tags(labels)}, "spec": spec}))
}
