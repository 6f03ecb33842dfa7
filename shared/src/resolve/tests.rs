//! What each of three shards should have.

use serde_json::json;

use super::*;
use crate::{
    api::Assignment,
    desired::Reading,
    fixtures::{object, ours, shard_object},
    model::{Change, Kind, Stream, names},
};

type Annotations<'a> = &'a [(&'a str, &'a str)];

const SHARDS: [(&str, Annotations); 3] = [
    ("eu", &[("region", "eu"), ("cloud", "AWS"), ("zone", "West_1")]),
    ("us", &[("region", "us"), ("site", "us.east"), ("zone", "")]),
    ("bare", &[]),
];

fn secret(name: &str) -> Key {
    Key::new(Kind::Secret, name)
}

/// Each source is written with these annotations, in this order.
fn catalog(sources: &[(&str, Annotations)]) -> Catalog {
    let mut catalog = Catalog::default();
    for (name, labels) in SHARDS {
        catalog.observe(&Stream::Shards, Change::Applied(shard_object(name, labels, json!({}))));
    }
    for (name, annotations) in sources {
        let source = object(json!({"metadata": {"name": name, "annotations": ours(annotations)}}));
        catalog.book.note(&secret(name), Some(Reading::new(&Kind::Secret, &source)));
        catalog.refresh(&secret(name), Presence::At(Version(1)));
    }
    catalog
}

/// For `eu`, `us` and `bare`: the object to copy, or why there is none. Everything exists but `absent`.
fn answers(catalog: &Catalog, name: &str, absent: &[&str]) -> [String; 3] {
    let key = secret(name);
    let presence = |source: &Key| Presence::known((!absent.contains(&&*source.name)).then_some(Version(1)));
    SHARDS.map(|(shard, _)| {
        let resolution = resolve(catalog, &key, &catalog.topology.shards[shard], presence);
        let answer = match &resolution.wanted {
            Wanted::Copy => resolution.object(&key).unwrap().name.to_string(),
            Wanted::Withdraw(_) => "withdraw".into(),
            Wanted::Unreadable(_) => "unreadable".into(),
            other => format!("{other:?}").to_lowercase(),
        };
        if resolution.pause.is_some() { answer + ", paused" } else { answer }
    })
}

fn wanted(name: &str, sources: &[(&str, Annotations)]) -> [String; 3] {
    answers(&catalog(sources), name, &[])
}

#[test]
fn each_shard_gets_what_the_guards_say_also_once_they_are_erased() {
    let rows: &[(Annotations, _)] = &[
        (&[], ["db", "db", "db"]),
        (&[("shard-selector", "region=eu")], ["db", "db", "db"]),
        (&[("export", "false")], ["withdraw"; 3]),
        (&[("export", "flase")], ["unreadable"; 3]),
        (&[("export-to", "region = eu,")], ["db", "withdraw", "withdraw"]),
        (&[("export-to", "region=ue")], ["unreadable"; 3]),
        (&[("export-to", "none")], ["db", "db", "db"]),
        (&[("variant-by", "region")], ["db.eu", "db.us", "db"]),
        (&[("variant-by", " region, cloud, ")], ["db.aws.eu", "db", "db"]),
        (&[("variant-by", "regoin")], ["unreadable"; 3]),
        (&[("variant-by", "region=eu")], ["unreadable"; 3]),
        (&[("export-to", "region"), ("variant-by", "region")], ["db.eu", "db.us", "withdraw"]),
        (&[("export-to", "region=us"), ("variant-by", "region")], ["withdraw", "db.us", "withdraw"]),
        (&[("export", "false"), ("variant-by", "region")], ["withdraw"; 3]),
        (&[("rollout", "careful")], ["unreleased"; 3]),
        (&[("paused", "true"), ("variant-by", "region")], ["db.eu, paused", "db.us, paused", "db, paused"]),
        (&[("paused", "true"), ("paused-on", "region=us")], ["db", "db, paused", "db"]),
    ];
    for (annotations, expected) in rows {
        assert_eq!(wanted("db", &[("db", annotations)]), *expected, "{annotations:?}");
        assert_eq!(wanted("db", &[("db", annotations), ("db", &[])]), *expected, "{annotations:?}, erased");
    }
}

#[test]
fn only_the_absence_of_the_source_itself_counts_as_its_absence() {
    let rows: [(Annotations, &[&str], _); 4] = [
        (&[], &["db"], ["absent"; 3]),
        (&[("variant-by", "region")], &["db.us"], ["db.eu", "lacking", "db"]),
        (&[("variant-by", "region")], &["db"], ["db.eu", "db.us", "absent"]),
        (&[("rollout", "careful")], &["db"], ["deleted"; 3]),
    ];
    for (annotations, absent, expected) in rows {
        assert_eq!(answers(&catalog(&[("db", annotations)]), "db", absent), expected, "{annotations:?} {absent:?}");
    }
}

#[test]
fn a_staged_source_stands_for_the_revision_that_is_assigned() {
    let mut catalog = catalog(&[("db", &[("rollout", "careful")])]);
    let pins = [(catalog.topology.shards["eu"].id(), 2)].into();
    catalog.assign(&secret("db"), Some(&Assignment { newest: 2, floor: 1, pins, ..Assignment::default() }));
    let [first, second] = ["nexus-revision.db.1", "nexus-revision.db.2"];
    assert_eq!(answers(&catalog, "db", &[]), [second, first, first]);
    assert_eq!(answers(&catalog, "db", &[first]), [second, "lacking", "lacking"]);
}

#[test]
fn a_value_that_no_name_can_hold_is_spelled_as_in_a_partition() {
    let [eu, us, _] = wanted("db", &[("db", &[("variant-by", "zone")])]);
    assert!(eu.starts_with("db.west-1-") && names::is_object_name(&eu) && us == "unreadable", "{eu} {us}");
    let base: (_, Annotations) = ("tls.example", &[("variant-by", "zone")]);
    let [eu, ..] = wanted("tls.example", &[base]);
    assert_eq!(wanted(&eu, &[base]), [&*eu, "unreadable", "withdraw"]);
}

#[test]
fn a_name_is_a_variant_of_the_base_that_it_extends_if_labels_could_form_it() {
    let by_region: Annotations = &[("variant-by", "region")];
    let (api, long) = (("api", by_region), ("api.example.com", by_region));
    assert_eq!(
        wanted("api.example.com", &[api, long]),
        ["api.example.com.eu", "api.example.com.us", "api.example.com"]
    );
    assert_eq!(wanted("api.example.com.us", &[api, long]), ["withdraw", "api.example.com.us", "withdraw"]);
    assert_eq!(wanted("api.example.com", &[api]), ["api.example.com"; 3]);
    assert_eq!(wanted("api.us.east", &[("api", &[("variant-by", "site")])]), ["withdraw"; 3]);
}

#[test]
fn a_variant_that_exists_under_a_spelled_name_stays_the_one_that_is_used() {
    let spelled = names::by_labels("tls.example", ["eu"]);
    let sources: [(_, Annotations); 2] = [("tls.example", &[("variant-by", "region")]), (&spelled, &[])];
    assert_eq!(wanted("tls.example", &sources), [&*spelled, "tls.example.us", "tls.example"]);
    assert_eq!(wanted(&spelled, &sources), [&*spelled, "withdraw", "withdraw"]);
}

#[test]
fn a_variant_that_is_named_outright_goes_only_to_its_own_shards() {
    let base: (_, Annotations) = ("db", &[("variant-by", "region")]);
    assert_eq!(wanted("db.eu", &[base]), ["db.eu", "withdraw", "withdraw"]);
    assert_eq!(wanted("db.ap", &[base]), ["withdraw"; 3]);
    assert_eq!(wanted("db.eu", &[("db", &[("variant-by", "")])]), ["unreadable"; 3]);
    assert_eq!(wanted("db.eu", &[base, ("db.eu", &[("export-to", "region=us")])]), ["withdraw"; 3]);
    assert_eq!(wanted("db.eu", &[("db", &[])]), ["db.eu"; 3]);
    assert_eq!(wanted("dbx.eu", &[base]), ["dbx.eu"; 3]);
}
