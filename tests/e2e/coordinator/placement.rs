//! Selectors and Partitions decide where algorithms go, with their dependencies.

use nexus_tests::{SECRET, objects::*};
use serde_json::json;

use super::{partitions::set, support::*};
use crate::common::{installed, joined};

#[tokio::test]
async fn relabelling_a_shard_moves_algorithms_and_their_dependencies() {
    let fleet = installed();
    let _running = (coordinating(&fleet, "").await, referenced(&fleet, "eu").await, referenced(&fleet, "us").await);
    let (source, eu, us) = (&fleet.controller.client, &fleet.shard("eu").client, &fleet.shard("us").client);
    relabel(&fleet, "eu", json!({"tier": "gpu"})).await;
    source.apply(&set("tiers", json!({"dimensions": ["tier"]}))).await;
    source.apply(&secret("db", "one")).await;
    let selected = annotated(mla("selected", "v1", &["secret/db"]), "shard-selector", "tier in (gpu, tpu), !retired");
    source.apply(&selected).await;
    source.apply(&annotated(mla("grouped", "v1", &[]), "partition", "tiers.gpu")).await;
    let both = annotated(annotated(mla("both", "v1", &[]), "partition", "tiers.gpu"), "shard-selector", "region != eu");
    source.apply(&both).await;
    source.apply(&mla("everywhere", "v1", &[])).await;
    fleet.nexus("wait selected grouped everywhere --timeout 80s").success();
    assert_eq!(eu.names(MLA).await, ["everywhere", "grouped", "selected"]);
    assert_eq!((us.names(MLA).await, us.names(SECRET).await), (vec!["everywhere".to_owned()], vec![]));
    assert_has(fleet.reaches("both", "Failed").await["message"].as_str().unwrap(), &["matches no shard"]);
    let elsewhere = fleet.nexus("wait selected --shard us --timeout 0").expect_code(1);
    assert_has(&elsewhere.stderr, &["not placed on us"]);

    relabel(&fleet, "us", json!({"tier": "gpu"})).await;
    relabel(&fleet, "eu", json!({"tier": null})).await;
    holds(us, MLA, &["both", "everywhere", "grouped", "selected"]).await;
    holds(us, SECRET, &["db"]).await;
    holds(eu, MLA, &["everywhere"]).await;
    holds(eu, SECRET, &[]).await;
    fleet.nexus("wait --all --timeout 80s").success();
}

#[tokio::test]
async fn a_placement_that_cannot_be_followed_changes_nothing_and_a_shards_selector_only_holds() {
    let fleet = installed();
    let _agent = joined(&fleet, "eu").await;
    let (source, eu) = (&fleet.controller.client, &fleet.shard("eu").client);
    source.apply(&mla("a", "v1", &[])).await;
    fleet.reaches("a", "Synced").await;
    for (index, (name, value)) in
        [("shard-selector", "region in (eu"), ("shard-selector", "region=mars"), ("partition", "none")]
            .iter()
            .enumerate()
    {
        source.apply(&annotated(mla("a", "v2", &[]), name, value)).await;
        source.apply(&mla("canary", &format!("v{index}"), &[])).await;
        fleet.nexus("wait canary --timeout 80s").success();
        assert_has(fleet.reaches("a", "Failed").await["message"].as_str().unwrap(), &[name]);
        assert_eq!(eu.image_tag("a").await.unwrap(), "v1");
    }

    source.apply(&mla("a", "v1", &[])).await;
    fleet.reaches("a", "Synced").await;
    source.patch(SHARD, "eu", &json!({"spec": {"selector": {"matchLabels": {"team": "risk"}}}})).await;
    fleet.reaches("a", "Held").await;
    source.apply(&mla("declined", "v1", &[])).await;
    source.apply(&object(MLA, "taken", json!({"metadata": {"labels": {"team": "risk"}}, "spec": {}}))).await;
    fleet.reaches("taken", "Synced").await;
    assert_eq!(eu.names(MLA).await, ["a", "canary", "taken"]);
    assert_has(&fleet.nexus("doctor").stdout, &["on eu, the removal of mla/", "prune --shard eu"]);
}
