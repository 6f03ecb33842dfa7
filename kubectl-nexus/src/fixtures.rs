//! Builders that the unit tests share.

use jiff::Timestamp;
use nexus_shared::{
    api::PROTOCOL,
    cluster::Source,
    fleet::{Among, Scope, Seen, View},
    model::{
        Change, Digest, Key, Kind, Object, Stream, Tags, Version, limits,
        names::{self, annotation},
    },
};
use serde_json::{Value, json};

use crate::{
    connection::{Connection, ConnectionArgs},
    failure::Outcome,
    fleet::Fleet,
};

pub type Annotations<'a> = &'a [(&'a str, &'a str)];

pub fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + seconds).unwrap()
}

pub fn scope(name: &str) -> Scope {
    name.parse().unwrap()
}

/// Every shard, if none is named.
pub fn among(names: &str) -> Among {
    if names.is_empty() { Among::default() } else { names.split(' ').map(String::from).collect() }
}

/// The shards `eu` and `us`, and `mla/a`, which uses `secret/db`. The scope called `name` has these annotations.
pub fn view(name: &str, annotations: Annotations<'_>) -> View {
    let object = |own: &str, spec| {
        let annotations = annotations.iter().filter(|_| own == name);
        let annotations: Tags =
            annotations.map(|(key, value)| (format!("{}{key}", annotation::PREFIX), (*value).into())).collect();
        let scope = scope(own);
        let (stream, name) = scope.carrier();
        let metadata = json!({"name": name, "resourceVersion": "1", "annotations": annotations});
        (stream, json!({"metadata": metadata, "spec": spec}).to_string())
    };
    let objects = [
        object("fleet", json!({})),
        object("shard/eu", json!({})),
        object("shard/us", json!({})),
        object("secret/db", json!(null)),
        object("mla/a", json!({"envFrom": [{"secretRef": {"name": "db"}}]})),
    ];
    let mut view = View::default();
    for stream in [Stream::Fleet, Stream::Shards, Stream::Sources(Kind::Secret), Stream::Sources(Kind::Mla)] {
        let own = objects.iter().filter(|(of, _)| *of == stream);
        let seen =
            own.map(|(_, json)| Seen::new(&stream, serde_json::from_str(json).unwrap(), &Default::default())).collect();
        view.observe(&stream, Change::Listed(seen, Version(1)));
    }
    view
}

pub fn key(name: &str) -> Key {
    name.parse().unwrap()
}

pub fn feed(view: &mut View, stream: &Stream, object: &Value) {
    view.observe(stream, Change::Applied(Seen::new(stream, self::object(object), &Default::default())));
}

/// A heartbeat at second 0, from the cluster with this UID.
pub fn beat(view: &mut View, shard: &str, cluster: &str) {
    beat_with(view, shard, json!({"cluster": cluster}));
}

pub fn beat_with(view: &mut View, shard: &str, mut beat: Value) {
    beat["format"] = json!(PROTOCOL);
    let annotations = json!({annotation::HEARTBEAT: beat.to_string()});
    let managers = json!([{"manager": names::AGENT_MANAGER, "time": at(0)}]);
    let metadata = json!({"name": names::heartbeat(shard), "annotations": annotations, "managedFields": managers});
    feed(view, &Stream::Leases, &json!({"metadata": metadata}));
}

/// The shard is online, and reports this of the present version of an algorithm, or of a copy that has no source.
pub fn report(view: &mut View, shard: &str, name: &str, mut entry: Value) {
    beat(view, shard, shard);
    entry["name"] = json!(name);
    if let Some(source) = view.algorithms.get(&key(name)) {
        (entry["version"], entry["inputs"]) = (json!(source.algorithm.version), json!(Digest::of(&[Version(1)])));
    }
    let metadata = json!({"name": names::report(shard, key(name).slice(limits::REPORT_SLICES))});
    feed(view, &Stream::Reports, &json!({"metadata": metadata, "spec": {"entries": [entry]}}));
}

/// `secret/db` has a Rollout that has seen its present version, and whose spec has these fields besides.
pub fn roll_out(view: &mut View, phase: &str, newest: u32, mut spec: Value) {
    spec["source"] = json!("secret/db");
    spec["assignment"] = json!({"phase": phase, "newest": newest, "floor": 1, "sourceVersion": "1"});
    feed(view, &Stream::rollouts(), &json!({"metadata": {"name": "secret.db"}, "spec": spec}));
}

pub fn object(json: &Value) -> Object {
    serde_json::from_str(&json.to_string()).unwrap()
}

/// It is never used for a request.
pub fn connection(namespace: &str) -> Connection {
    ConnectionArgs::default().connect(Source::InCluster, Some(namespace), None)
}

/// In the namespace `nexus`, at second 1.
pub fn fleet(view: View) -> Fleet {
    Fleet::of(connection("nexus"), view, at(1))
}

/// The arguments of one command, as they are typed after its name.
pub fn args<T: clap::Args>(typed: &str) -> T {
    let command = T::augment_args(clap::Command::new("test").no_binary_name(true));
    T::from_arg_matches(&command.try_get_matches_from(typed.split_whitespace()).unwrap()).unwrap()
}

/// `expected` is a part of the refusal, or `None` if there must be none.
#[track_caller]
pub fn assert_refusal<T>(outcome: Outcome<T>, expected: Option<&str>, case: &str) {
    let found = outcome.err().map(|failure| failure.into_message());
    assert_eq!(found.is_some(), expected.is_some(), "{case}: {found:?}");
    assert!(found.iter().zip(expected).all(|(found, words)| found.contains(words)), "{case}: {found:?}");
}

/// Each of `expected` is part of a line, in that order. With `!` before it, it is part of none.
#[track_caller]
pub fn assert_lines(lines: &[String], expected: &[&str], case: &str) {
    let mut rest = lines.iter();
    for words in expected {
        let holds = match words.strip_prefix('!') {
            Some(words) => lines.iter().all(|line| !line.contains(words)),
            None => rest.any(|line| line.contains(words)),
        };
        assert!(holds, "{case}: expected {words:?} in {lines:#?}");
    }
}
