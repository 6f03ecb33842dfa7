//! Which source each shard gets.

use serde_json::json;

use super::*;
use crate::{
    fixtures::{object, ours, shard_object},
    model::{Change, Kind, Stream},
};

type Annotations<'a> = &'a [(&'a str, &'a str)];

/// What the shards `eu`, `us` and `bare` get under `name`.
fn origins(name: &str, sources: &[(&str, Annotations)]) -> [String; 3] {
    let (mut topology, mut routes) = (Topology::default(), Routes::default());
    let labels: [(_, Annotations); 3] = [
        ("eu", &[("region", "eu"), ("cloud", "aws"), ("zone", "West_1")]),
        ("us", &[("region", "us"), ("site", "us.east"), ("zone", "")]),
        ("bare", &[]),
    ];
    for (name, labels) in labels {
        topology.observe(&Stream::Shards, Change::Applied(shard_object(name, labels, json!({}))));
    }
    routes.note_shards(&topology);
    for (name, annotations) in sources {
        let source = object(json!({"metadata": {"name": name, "annotations": ours(annotations)}}));
        routes.set(&Key::new(Kind::Secret, name), Routing::read(name, &source.meta.annotations).0);
        routes.note_existence(&Key::new(Kind::Secret, name), true);
    }
    labels.map(|(shard, _)| match routes.route(&Key::new(Kind::Secret, name), &topology.shards[shard], &topology) {
        None => name.into(),
        Some(Route { origin: Origin::Source(key), .. }) => key.name.to_string(),
        Some(Route { origin: Origin::Withheld(_), .. }) => "withheld".into(),
        Some(_) => "undecided".into(),
    })
}

#[test]
fn each_shard_gets_the_source_that_its_labels_name() {
    let rows: [(Annotations, _); 10] = [
        (&[], ["db", "db", "db"]),
        (&[("shard-selector", "region=eu")], ["db", "db", "db"]),
        (&[("variant-by", "region")], ["db.eu", "db.us", "db"]),
        (&[("variant-by", " region, cloud, ")], ["db.aws.eu", "db", "db"]),
        (&[("variant-by", "regoin")], ["undecided"; 3]),
        (&[("variant-by", "region=eu")], ["undecided"; 3]),
        (&[("export-to", "region = eu,")], ["db", "withheld", "withheld"]),
        (&[("export-to", "region=ue")], ["undecided"; 3]),
        (&[("export-to", "region"), ("variant-by", "region")], ["db.eu", "db.us", "withheld"]),
        (&[("export-to", "region=us"), ("variant-by", "region")], ["withheld", "db.us", "withheld"]),
    ];
    for (annotations, expected) in rows {
        assert_eq!(origins("db", &[("db", annotations)]), expected, "{annotations:?}");
    }
}

#[test]
fn a_value_that_no_name_can_hold_is_spelled_as_in_a_partition() {
    let [eu, us, _] = origins("db", &[("db", &[("variant-by", "zone")])]);
    assert!(eu.starts_with("db.west-1-") && names::is_object_name(&eu) && us == "undecided", "{eu} {us}");
    let base: (_, Annotations) = ("tls.example", &[("variant-by", "zone")]);
    let [eu, ..] = origins("tls.example", &[base]);
    assert_eq!(origins(&eu, &[base]), [&*eu, "undecided", "withheld"]);
}

#[test]
fn a_name_is_a_variant_of_the_base_that_it_extends_if_labels_could_form_it() {
    let by_region: Annotations = &[("variant-by", "region")];
    let (api, long) = (("api", by_region), ("api.example.com", by_region));
    assert_eq!(
        origins("api.example.com", &[api, long]),
        ["api.example.com.eu", "api.example.com.us", "api.example.com"]
    );
    assert_eq!(origins("api.example.com.us", &[api, long]), ["withheld", "api.example.com.us", "withheld"]);
    assert_eq!(origins("api.example.com", &[api]), ["api.example.com"; 3]);
    assert_eq!(origins("api.us.east", &[("api", &[("variant-by", "site")])]), ["withheld"; 3]);
}

#[test]
fn a_variant_that_exists_under_a_spelled_name_stays_the_one_that_is_used() {
    let spelled = names::by_labels("tls.example", ["eu"]);
    let sources: [(_, Annotations); 2] = [("tls.example", &[("variant-by", "region")]), (&spelled, &[])];
    assert_eq!(origins("tls.example", &sources), [&*spelled, "tls.example.us", "tls.example"]);
    assert_eq!(origins(&spelled, &sources), [&*spelled, "withheld", "withheld"]);
}

#[test]
fn a_variant_that_is_named_outright_goes_only_to_its_own_shards() {
    let base: (_, Annotations) = ("db", &[("variant-by", "region")]);
    assert_eq!(origins("db.eu", &[base]), ["db.eu", "withheld", "withheld"]);
    assert_eq!(origins("db.ap", &[base]), ["withheld"; 3]);
    assert_eq!(origins("db.eu", &[("db", &[("variant-by", "")])]), ["undecided"; 3]);
    assert_eq!(origins("db.eu", &[base, ("db.eu", &[("export-to", "region=us")])]), ["withheld"; 3]);
    assert_eq!(origins("db.eu", &[("db", &[])]), ["db.eu"; 3]);
    assert_eq!(origins("dbx.eu", &[base]), ["dbx.eu"; 3]);
}
