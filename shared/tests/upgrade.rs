//! Today's code gives the digests that the first release stored, from the same objects with their UIDs and versions.

use jiff::Timestamp;
use nexus_shared::{
    api::{State, ledger::Ledger},
    fleet::{Seen, View},
    model::{
        Change, Object, Stream, Version,
        key::{Key, Kind},
        names::{self, annotation},
    },
    ownership::copy::{Observed, Ownership},
};

const CONTROLLER: &str = include_str!("../../tests/e2e/upgrade/fixtures/controller.jsonl");
const SHARD: &str = include_str!("../../tests/e2e/upgrade/fixtures/shard.jsonl");

fn objects(cluster: &str, kind: &str) -> Vec<Object> {
    let is_of_kind = |line: &&str| serde_json::from_str::<serde_json::Value>(line).unwrap()["kind"] == kind;
    cluster.lines().filter(is_of_kind).map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// With the time of the last heartbeat.
fn view() -> (View, Timestamp) {
    let mut view = View::default();
    for stream in view.streams() {
        let seen = objects(CONTROLLER, stream.kind_name()).into_iter().map(|object| Seen::new(&stream, object));
        view.observe(&stream, Change::Listed(seen.collect(), Version(1)));
    }
    // An agent that stops says so in its heartbeat, which would hide every state.
    let heartbeat = view.heartbeats.get_mut("eu").unwrap();
    heartbeat.beat.problem = None;
    let at = heartbeat.at.unwrap();
    (view, at)
}

#[test]
fn each_entry_still_speaks_of_the_current_version_and_inputs() {
    let (view, now) = view();
    assert_eq!(view.listing(&Stream::Sources(Kind::Secret)), Some(Ok(())));
    for (name, state) in
        [("forecast", State::Synced), ("keyed", State::Synced), ("leaving", State::Synced), ("frozen", State::Paused)]
    {
        let item = view.item(&Key::new(Kind::Mla, name), None, now);
        assert_eq!((item.state, item.shards[0].entry.is_some()), (state, true), "{name}");
    }
}

#[test]
fn each_copy_is_still_ours_in_the_ledgers_epoch_and_the_hold_keeps_its_id() {
    let (view, _) = view();
    let ledger = objects(SHARD, "Lease")[0].meta.annotation(annotation::LEDGER).map(serde_json::from_str::<Ledger>);
    let (ledger, shard) = (ledger.unwrap().unwrap(), &view.topology.shards["eu"]);
    assert!(ledger.continues(&shard.uid, view.heartbeats.get("eu")));
    let mut holds = 0;
    for kind in [Kind::Mla, Kind::Secret, Kind::ConfigMap] {
        for copy in objects(SHARD, kind.name()) {
            let (key, observed) =
                (Key::new(kind.clone(), &copy.meta.name), Observed::new(&copy.meta, names::DEFAULT_OWNER));
            assert_eq!(observed.ownership, Ownership::Ours, "{key}");
            assert_eq!(observed.marks.as_ref().unwrap().epoch, Some(ledger.epoch), "{key}");
            assert_eq!(observed.hold_id(), view.entry(shard, &key).and_then(|entry| entry.hold), "{key}");
            holds += observed.hold_id().iter().count();
        }
    }
    assert_eq!(holds, 1);
}
