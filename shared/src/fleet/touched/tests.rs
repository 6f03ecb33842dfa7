//! Answers that are kept up to date from what was touched, against the same worked out from nothing.

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;
use crate::{
    api::{Access, Bits, PROTOCOL},
    catalog::Presence,
    fixtures::{at, mla_object, object, ours, shard_object},
    fleet::{Grants, Indexed, Seen, guards::tests::record, rollup::tests::feed},
    model::{Change, Digest, Kind, Object, Stream, Version, limits::INDEX_SLICES, names::annotation},
    resolve::{Wanted, resolve},
};

const SECRETS: Stream = Stream::Sources(Kind::Secret);
const SHARDS: [&str; 3] = ["a", "b", "c"];

fn secret(name: &str) -> Key {
    Key::new(Kind::Secret, name)
}

fn pick<T: Clone>(rng: &mut Rng, all: &[T]) -> T {
    all[rng.usize(..all.len())].clone()
}

fn source_name(rng: &mut Rng) -> String {
    match rng.u8(..12) {
        0 => names::by_labels("tls.org", ["eu"]),
        1 => "x".repeat(230),
        _ => pick(rng, &["db", "db", "db", "db.eu", "db.us", "db.eu.eu", "tls.org", "tls.org.eu", "plain"]).into(),
    }
}

fn source(rng: &mut Rng) -> Object {
    let guards = [
        ("export", "false"),
        ("export", "true"),
        ("export", "true"),
        ("export-to", "region=eu"),
        ("export-to", "none"),
        ("variant-by", "region"),
        ("variant-by", "region"),
        ("variant-by", "none"),
        ("rollout", "careful"),
        ("rollout", "none"),
        ("distribute", "true"),
        ("distribute", "false"),
    ];
    let annotations = ours(&Vec::from_iter((0..rng.u8(..3)).map(|_| pick(rng, &guards))));
    let version = rng.u32(..).to_string();
    object(json!({"metadata": {"name": source_name(rng), "resourceVersion": version, "annotations": annotations}}))
}

fn rollout(source: &Key, floor: u32, pins: Value) -> Object {
    let spec = json!({"source": source, "assignment": {"newest": 2, "floor": floor, "pins": pins}});
    object(json!({"metadata": {"name": names::rollout(source)}, "spec": spec}))
}

fn shard(name: &str, region: &str, access: Access) -> Object {
    shard_object(name, &[("region", region)], json!({"access": access}))
}

fn step(rng: &mut Rng, view: &mut View) {
    let (key, member) = (secret(&source_name(rng)), pick(rng, &SHARDS));
    let (stream, object) = match rng.u8(..30) {
        0..10 => (SECRETS, source(rng)),
        10..15 => (SECRETS, Object::named(&names::revision(&key, rng.u32(1..3)).name)),
        15..19 => (Stream::rollouts(), rollout(&key, rng.u32(..3), json!({Digest::of(&member).to_string(): 2}))),
        19..26 => {
            let selector = pick(rng, &["region", "region=eu", "region=us", "(("]);
            let uses = [&*key.name, &source_name(rng)];
            (Stream::Sources(Kind::Mla), mla_object(member, &[("shard-selector", selector)], &uses))
        }
        26 => {
            let access = pick(rng, &[Access::Referenced, Access::Referenced, Access::Namespace]);
            (Stream::Shards, shard(member, pick(rng, &["eu", "us", "eu.eu"]), access))
        }
        27 => {
            let beat = json!({"format": PROTOCOL - rng.u32(..2)}).to_string();
            let metadata = json!({"name": names::heartbeat(member), "annotations": {annotation::HEARTBEAT: beat}});
            (Stream::Leases, object(json!({"metadata": metadata})))
        }
        28 => {
            let rules = Vec::from_iter(rng.bool().then(|| json!({"match": "secret/db.*", "set": {"rollout": "a"}})));
            (Stream::Fleet, object(json!({"metadata": {"name": names::FLEET}, "spec": {"rules": rules}})))
        }
        _ => {
            let slice = key.slice(INDEX_SLICES);
            let spec = view
                .index_slice(&Vec::from_iter(view.indexed().into_iter().filter(|it| it.slice(INDEX_SLICES) == slice)));
            (Stream::Index, object(json!({"metadata": {"name": crate::api::index_name(slice)}, "spec": spec})))
        }
    };
    let seen = Seen::new(&stream, object, &Default::default());
    view.observe(&stream, if rng.u8(..6) == 0 { Change::Deleted(seen) } else { Change::Applied(seen) });
}

fn fleet() -> View {
    let mut view = View::default();
    view.observe(&SECRETS, Change::Listed(Vec::new(), Version(1)));
    for (name, region) in SHARDS.into_iter().zip(["eu", "us", "eu"]) {
        feed(&mut view, Stream::Shards, shard(name, region, Access::Referenced));
    }
    view
}

/// By asking `resolve` about every reference of every algorithm on the shard.
fn due_to(view: &View, shard: &str) -> BTreeSet<String> {
    let (shard, topology) = (&view.catalog.topology.shards[shard], &view.catalog.topology);
    let users = view.algorithms.values().map(|it| &it.algorithm);
    let users = users.filter(|user| topology.place(user).is_ok_and(|target| target.entitles(shard)));
    let presence = |key: &Key| Presence::known(view.dependencies.get(key).map(|found| found.version));
    let objects = users.flat_map(|user| user.references.iter()).filter_map(|reference| {
        let it = resolve(&view.catalog, &reference.key, shard, presence);
        let is_due = it.wanted == Wanted::Copy && view.outdated_for(&reference.key, shard).is_none();
        is_due.then(|| it.object(&reference.key).unwrap().name.to_string())
    });
    objects.collect()
}

fn granted_to(grants: &Grants, place: usize) -> BTreeSet<String> {
    let rules = grants.rules(place).into_values().flatten();
    rules.flat_map(|rule| serde_json::from_value::<Vec<String>>(json!(rule)["resourceNames"].take()).unwrap()).collect()
}

fn is_in(touched: &Touched, key: &Key) -> bool {
    !matches!(touched, Touched::Only(keys) if !keys.contains(key))
}

#[test]
fn grants_follow_any_news_as_if_they_were_worked_out_anew() {
    let mut revisions = 0;
    for seed in 0..60 {
        let (mut rng, mut view, mut grants) = (Rng::with_seed(seed), fleet(), Grants::default());
        let sources = BTreeSet::from_iter((0..100).map(|_| secret(&source_name(&mut rng))));
        for turn in 0..60 {
            (0..rng.u8(1..4)).for_each(|_| step(&mut rng, &mut view));
            let (before, touched) =
                (Vec::<Bits>::from_iter(sources.iter().map(|it| grants.readers(it))), view.take_touched());
            let (changed, fresh) = (grants.update(&view, &touched), Grants::new(&view));
            assert_eq!(grants.shards(), fresh.shards(), "seed {seed}, turn {turn}");
            for (place, shard) in grants.shards().iter().enumerate() {
                let granted = granted_to(&grants, place);
                assert_eq!(granted, due_to(&view, shard), "seed {seed}, turn {turn}, {touched:?}");
                assert_eq!(grants.roles(place), fresh.roles(place), "seed {seed}, turn {turn}");
                revisions += granted.iter().filter_map(|name| names::of_revision(name)).count();
            }
            for (source, before) in sources.iter().zip(before) {
                assert!(grants.readers(source) == before || is_in(&changed, source), "seed {seed}, turn {turn}");
            }
        }
    }
    assert!(revisions > 300, "only {revisions} grants were of revisions");
}

#[test]
fn the_index_follows_any_news_as_if_it_were_worked_out_anew() {
    for seed in 0..60 {
        let (mut rng, mut view, mut indexed) = (Rng::with_seed(seed), fleet(), Indexed::default());
        let mut published = vec![Default::default(); INDEX_SLICES];
        for turn in 0..60 {
            (0..rng.u8(1..4)).for_each(|_| step(&mut rng, &mut view));
            let touched = view.take_touched();
            let mut stale = indexed.update(&view, &touched);
            let wanted = view.indexed();
            assert_eq!(indexed.count(), wanted.len(), "seed {seed}, turn {turn}, {touched:?}");
            stale.extend(rng.bool().then(|| indexed.tidy()).into_iter().flatten());
            stale.into_iter().for_each(|slice| published[slice] = view.index_slice(indexed.slice(slice)));
            if indexed.is_tidy() {
                let mut entries = Vec::from_iter(published.iter().flat_map(|slice| slice.entries.clone()));
                entries.sort_by_key(|entry| entry.name.clone());
                assert_eq!(entries, view.index_slice(&wanted).entries, "seed {seed}, turn {turn}, {touched:?}");
            }
        }
    }
}

#[test]
fn a_version_of_a_source_that_gives_the_record_nothing_new_calls_for_no_write() {
    let mut quiet = 0;
    for seed in 0..60 {
        let (mut rng, mut view) = (Rng::with_seed(seed), fleet());
        for turn in 0..60 {
            step(&mut rng, &mut view);
            record(&mut view, at(0));
            let source = source(&mut rng);
            let key = secret(&source.meta.name);
            let (before, seen) = (view.to_record(&key), Seen::new(&SECRETS, source, &Default::default()));
            view.observe(&SECRETS, if rng.u8(..6) == 0 { Change::Deleted(seen) } else { Change::Applied(seen) });
            if view.to_record(&key) == before {
                assert!(view.record_writes(at(0), Digest::random).is_empty(), "seed {seed}, turn {turn}");
                quiet += usize::from(before.is_some());
            }
        }
    }
    assert!(quiet > 100, "only {quiet} versions of a guarded source were of no concern");
}

#[test]
fn an_edit_touches_only_what_it_bears_on() {
    let (mut view, mlas) = (fleet(), Stream::Sources(Kind::Mla));
    let varied = object(json!({"metadata": {"name": "db", "annotations": ours(&[("variant-by", "region")])}}));
    [varied, Object::named("db.eu"), Object::named("one"), Object::named("two")]
        .into_iter()
        .for_each(|it| feed(&mut view, SECRETS, it));
    feed(&mut view, mlas.clone(), mla_object("a", &[], &["db", "one"]));
    feed(&mut view, mlas.clone(), mla_object("b", &[], &["two"]));
    let mut paused = shard("a", "eu", Access::Referenced);
    paused.meta.annotations = ours(&[("paused", "true")]);
    for (case, stream, object, expected) in [
        ("a rotation", SECRETS, Object::named("one"), Some("one")),
        ("of a variant", SECRETS, Object::named("db.eu"), Some("db db.eu")),
        ("a step", Stream::rollouts(), rollout(&secret("two"), 1, json!({})), Some("two")),
        ("a revision", SECRETS, Object::named("nexus-revision.two.1"), Some("nexus-revision.two.1 two")),
        ("a new spec", mlas.clone(), mla_object("b", &[("adopt", "true")], &["two"]), Some("")),
        ("a new reference", mlas.clone(), mla_object("b", &[], &["one"]), Some("one two")),
        ("a pause of a Shard", Stream::Shards, paused, Some("")),
        ("its labels", Stream::Shards, shard("a", "us", Access::Referenced), None),
    ] {
        view.take_touched();
        feed(&mut view, stream, object);
        let kin = if let Touched::Only(keys) = view.take_touched() { Some(view.kin(&keys)) } else { None };
        let kin = kin.map(|kin| Vec::from_iter(kin.iter().map(|key| &*key.name)).join(" "));
        assert_eq!(kin.as_deref(), expected, "{case}");
    }
}
