//! The pauses that the plugin sets, with no coordinator.

use nexus_tests::{eventually_eq, objects::*};
use serde_json::{Value, json};

use super::{Pair, replace};
use crate::{coordinator::support::*, sync::scene::Scene};

#[tokio::test]
async fn a_pause_by_the_plugin_outlives_a_replacement_and_one_by_annotation_does_not() {
    let (scene, mut agent) = Scene::running().await;
    scene.put(&[mla("a", "v0", &[])]).await;
    let mut shard = object(SHARD, "eu", json!({"spec": {"access": "Namespace"}}));
    shard["metadata"]["labels"] = json!({"region": "eu"});
    let scopes = [("a", None), ("--shard eu", Some(shard)), ("", Some(object(FLEET, "default", json!({}))))];
    for (index, (scope, bare)) in scopes.into_iter().enumerate() {
        let (before, after) = (format!("v{index}"), format!("v{}", index + 1));
        scene.synced("a").await;
        scene.nexus(&format!("pause {scope} --reason why"), 0, "acknowledged by 1 shard");
        agent.terminate();
        bare.iter().chain([&mla("a", &after, &[])]).for_each(|object| replace(&scene.fleet, object, ""));
        agent = scene.start().await;
        scene.frozen("mla/a", "mla/a").await;
        assert_eq!(scene.shard.image_tag("a").await.unwrap(), before, "{scope}");
        scene.nexus("status a", 0, "\"why\"");
        scene.nexus(&format!("resume {scope}"), 0, "resumed");
        scene.nexus("wait a --timeout 80s", 0, "");
        assert_eq!(scene.shard.image_tag("a").await.unwrap(), after, "{scope}");
    }
    scene.annotate(MLA, "a", "paused", Some("true")).await;
    scene.shows("a", "Paused", "paused").await;
    replace(&scene.fleet, &mla("a", "last", &[]), "");
    scene.becomes(MLA, "a", "/spec/imageTag", json!("last")).await;
}

#[tokio::test]
async fn a_staged_copy_can_be_paused_and_mended_by_hand_while_the_coordinator_is_away() {
    let mut pair = Pair::with(&[careful(stage("canary", "eu", json!({}))), secret("db", "one")]).await;
    pair.put(&[mla("a", "v1", &["secret/db"])]).await;
    pair.fleet.nexus("wait a --timeout 80s").success();
    pair.put(&[staged("db", "one")]).await;
    pair.fleet.nexus("rollout status secret/db --wait --timeout 80s").success();
    pair.fleet.nexus("wait a --timeout 80s").success();
    pair.coordinator.terminate();

    assert_has(&pair.fleet.nexus("pause secret/db --timeout 80s").success().stdout, &["acknowledged by 2 shards"]);
    let fleet = &pair.fleet;
    fleet.kubectl.run("--context us patch secret db -p {\"stringData\":{\"value\":\"mended\"}}").success();
    pair.settle().await;
    assert_eq!(pair.values("db").await, ["one", "mended"]);
    fleet.nexus("resume secret/db").success();
    has_value(fleet, "us", "db", Some("one")).await;

    fleet.kubectl.run("annotate secret db nexus.sneaksanddata.com/export=false").success();
    prints(fleet, "status secret/db", &["the withdrawal of secret/db from us waits for the coordinator"]).await;
}

#[tokio::test]
async fn a_withdrawal_that_waits_for_a_pause_says_so_and_an_ended_pause_is_tidied_away() {
    let pair = Pair::with(&[secret("db", "one"), mla("a", "v1", &["secret/db"])]).await;
    let fleet = &pair.fleet;
    fleet.nexus("wait a --timeout 80s").success();
    fleet.nexus("pause a --timeout 80s").success();
    pair.put(&[annotated(secret("db", "one"), "export", "false")]).await;
    prints(fleet, "status a", &["the withdrawal of Secret \"db\" waits"]).await;

    fleet.kubectl.run("annotate machinelearningalgorithm a nexus.sneaksanddata.com/paused=false --overwrite").success();
    has_value(fleet, "us", "db", None).await;
    eventually_eq("what is kept of the pause", Value::Null, async || {
        fleet.controller.client.get(FLEET, "algorithm-pauses").await.unwrap()["spec"]["pauses"]["mla/a"].take()
    })
    .await;
}
