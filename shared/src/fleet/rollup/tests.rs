//! Tests of the roll-up, and the small fleet that the tests of this folder share.

use serde_json::json;

use super::*;
use crate::{
    api::Summary,
    fixtures::{at, mla_object, object, ours, shard_object},
    fleet::{Scope, Seen},
    model::{Change, Object, Stream, Version, names},
};

pub fn feed(view: &mut View, stream: Stream, object: Object) {
    view.observe(&stream, Change::Applied(Seen::new(&stream, object, &Default::default())));
}

pub fn key() -> Key {
    Key::new(Kind::Mla, "a")
}

fn secret(view: &mut View, version: &str) {
    let stream = Stream::Sources(Kind::Secret);
    let secret = Seen::new(
        &stream,
        object(json!({"metadata": {"name": "db", "resourceVersion": version}})),
        &Default::default(),
    );
    view.observe(&stream, Change::Listed(vec![secret], Version(1)));
}

pub fn report(view: &mut View, shard: &str, state: State, message: Option<&str>) {
    report_as(view, shard, |entry, _| (entry.state, entry.message) = (state, message.map(Into::into)));
}

/// Has a shard report `mla/a` as Synced in its current version, but for what `change` alters.
pub fn report_as(view: &mut View, shard: &str, change: impl FnOnce(&mut Entry, &mut Summary)) {
    let algorithm = &view.algorithms[&key()].algorithm;
    let (version, inputs) = (Some(algorithm.version), view.inputs(algorithm, None, at(0)));
    let (mut entry, mut summary) = (Entry { version, inputs, ..Entry::new(key(), State::Synced) }, Summary::default());
    change(&mut entry, &mut summary);
    let spec = json!({"shardUid": format!("uid-{shard}"), "entries": [entry], "summary": summary});
    for slice in [0, key().slice(limits::REPORT_SLICES)] {
        feed(view, Stream::Reports, object(json!({"metadata": {"name": names::report(shard, slice)}, "spec": spec})));
    }
}

/// From the name that it is shown by.
pub fn scope(name: &str) -> Scope {
    match name.strip_prefix("shard/") {
        Some(shard) => Scope::Shard(shard.into()),
        None if name == "fleet" => Scope::Fleet,
        None => Scope::Object(name.parse().unwrap()),
    }
}

/// Gives a scope exactly these annotations, in this version.
pub fn annotate(view: &mut View, name: &str, annotations: &[(&str, &str)], version: u64) {
    let scope = scope(name);
    let (stream, name) = scope.carrier();
    let mut carrier = match stream {
        Stream::Sources(Kind::Mla) => mla_object(name, &[], if name == "a" { &["db"] } else { &[] }),
        _ => shard_object(name, &[], json!({})),
    };
    (carrier.meta.annotations, carrier.meta.resource_version) = (ours(annotations), Version(version));
    feed(view, stream, carrier);
}

/// Two shards that last beat at second 0 and have `mla/a` with its Secret.
pub fn synced_fleet() -> View {
    let mut view = View::default();
    feed(&mut view, Stream::Sources(Kind::Mla), mla_object("a", &[], &["db"]));
    secret(&mut view, "1");
    for shard in ["eu", "us"] {
        feed(&mut view, Stream::Shards, shard_object(shard, &[], json!({})));
        let lease = json!({
            "metadata": {
                "name": names::heartbeat(shard),
                "annotations": {names::annotation::HEARTBEAT: json!({"format": crate::api::PROTOCOL}).to_string()},
                "managedFields": [{"manager": names::AGENT_MANAGER, "time": at(0)}],
            },
            "spec": {"renewTime": at(86_400)},
        });
        feed(&mut view, Stream::Leases, object(lease));
        report(&mut view, shard, State::Synced, None);
    }
    view
}

fn states(view: &View, now: i64) -> (State, Vec<State>) {
    let item = view.item(&key(), None, at(now));
    (item.state, item.shards.iter().map(|shard| shard.state).collect())
}

#[test]
fn synced_needs_the_current_version_of_the_algorithm_and_of_its_dependencies() {
    let mut view = synced_fleet();
    assert_eq!(states(&view, 1).0, State::Synced);
    secret(&mut view, "2");
    report(&mut view, "eu", State::Synced, None);
    assert_eq!(states(&view, 1), (State::Pending, vec![State::Synced, State::Pending]));
    feed(&mut view, Stream::Sources(Kind::Mla), mla_object("a", &[("adopt", "true")], &["db"]));
    assert_eq!(states(&view, 1).1, [State::Pending; 2]);
}

#[test]
fn a_stale_heartbeat_is_unknown_whatever_the_agents_clock_says() {
    assert_eq!(states(&synced_fleet(), 30).0, State::Synced);
    assert_eq!(states(&synced_fleet(), 31).0, State::Unknown);
}

#[test]
fn a_malformed_report_affects_only_its_own_shard() {
    let mut view = synced_fleet();
    let name = names::report("us", key().slice(limits::REPORT_SLICES));
    feed(&mut view, Stream::Reports, object(json!({"metadata": {"name": name}, "spec": {"entries": 7}})));
    assert_eq!(states(&view, 1), (State::Unknown, vec![State::Synced, State::Unknown]));
}

#[test]
fn the_report_of_an_earlier_shard_of_that_name_is_ignored() {
    let mut view = synced_fleet();
    feed(&mut view, Stream::Shards, object(json!({"metadata": {"name": "us", "uid": "new"}})));
    assert_eq!(states(&view, 1).1, [State::Synced, State::Pending]);
}
