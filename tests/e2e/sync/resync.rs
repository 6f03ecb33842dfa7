//! `resync` reads past every cache and tells the outcome; it and `pause` name the shards that stay silent.

use nexus_tests::{eventually_eq, objects::*, relay::Request};

use super::scene::*;
use crate::common::joined;

#[tokio::test]
async fn a_resync_at_any_scope_finds_what_the_watches_missed() {
    let mut scene = Scene::new().await;
    let relay = scene.relay_shard();
    let _agent = scene.start().await;
    scene.put(&[secret("db", "one"), labelled(mla("a", "v1", &["secret/db"]), "team", "risk")]).await;
    scene.synced("a").await;
    relay.hold_if(|request| request.is_watch() && request.path.contains("/secrets"));
    for target in ["a", "mla/a", "secret/db", "-l team=risk", "--shard eu", "--all"] {
        scene.shard.apply(&secret("db", "drift")).await;
        scene.nexus(&format!("resync {target}"), 0, "resynced on 1 shard");
        assert_eq!(scene.shard.secret_value("db").await.unwrap(), "one", "after resync {target}");
    }
    scene.shard.apply(&secret("db", "drift")).await;
    scene.annotate(MLA, "a", "resync", Some("by hand")).await;
    eventually_eq("the token", "by hand", async || scene.entry("mla/a").await["resync"].take()).await;
    assert_eq!(scene.shard.secret_value("db").await.unwrap(), "one");
}

#[tokio::test]
async fn a_resync_of_something_that_fails_exits_with_the_cause() {
    let (scene, _agent) = Scene::running().await;
    scene.put(&[mla("forecast", "v1", &["secret/db"]), mla("good", "v1", &[])]).await;
    for target in ["forecast", "forecast good", "--shard eu", "--all"] {
        let failed = scene.nexus(&format!("resync {target}"), 1, "Secret \"db\" does not exist");
        assert!(failed.stderr.contains("the resync failed"), "{failed}");
    }
    scene.nexus("resync good", 0, "resynced");
    scene.nexus("resync forecast --wait=false", 0, "requested");
    for command in ["resync", "pause", "resume"] {
        scene.nexus(&format!("{command} forcast"), 1, "did you mean mla/forecast?");
        scene.nexus(&format!("{command} -l team=none"), 1, "no algorithm has those labels");
        scene.nexus(&format!("{command} --shard mars"), 1, "mars");
        scene.nexus(&format!("{command} good --shard mars"), 1, "mars");
    }
    scene.nexus("resync", 2, "required");
    scene.nexus("pause good --for 2", 2, "with its unit");
}

#[tokio::test]
async fn shards_that_do_not_answer_are_named_and_catch_up_later() {
    let (scene, _agent) = Scene::running().await;
    let mut silent = joined(&scene.fleet, "us").await;
    let only_eu = annotated(mla("local", "v1", &[]), "shard-selector", "region = eu");
    scene.put(&[secret("db", "one"), mla("a", "v1", &["secret/db"]), only_eu]).await;
    scene.synced("a local").await;
    silent.terminate();

    scene.nexus("resync local", 0, "resynced on 1 shard");
    scene.nexus("pause local", 0, "acknowledged by 1 shard");
    for line in ["resync a", "resync --all", "pause secret/db", "pause a", "pause --shard us", "pause"] {
        scene.nexus(&format!("{line} --timeout 1s"), 1, "us did not");
    }
    scene.nexus("pause a --wait=false", 0, "mla/a paused");
    scene.put(&[secret("db", "two")]).await;

    let _back = scene.fleet.agent("us").await.start();
    scene.nexus("pause", 0, "acknowledged by 2 shards");
    scene.nexus("pause a", 0, "acknowledged by 2 shards");
    assert_eq!(scene.fleet.shard("us").client.secret_value("db").await.unwrap(), "one");
}

#[tokio::test]
async fn a_resync_is_answered_by_a_later_one_that_replaced_its_token() {
    let (scene, mut agent) = Scene::running().await;
    scene.put(&[mla("a", "v1", &[])]).await;
    scene.synced("a").await;
    agent.terminate();
    let mut waiting = Vec::new();
    for (target, kind, name) in [("a", MLA, "a"), ("--shard eu", SHARD, "eu"), ("--all", FLEET, "default")] {
        waiting.push(scene.fleet.kubectl.command(&format!("nexus resync {target} --timeout 80s")).spawn());
        let has_token = async || {
            let object = scene.source.get(kind, name).await.unwrap_or_default();
            object["metadata"]["annotations"]["nexus.sneaksanddata.com/resync"].is_string()
        };
        eventually_eq("the first token", true, has_token).await;
        scene.annotate(kind, name, "resync", Some("later")).await;
    }
    let _agent = scene.start().await;
    for resync in waiting {
        resync.output().success();
    }
}

#[tokio::test]
async fn a_change_does_not_wait_for_the_lists_of_a_resync() {
    let mut scene = Scene::new().await;
    let (relay, _kubeconfig) = scene.relay_controller().await;
    let _agent = scene.start_with("--request-timeout 5m").await;
    scene.put(&[mla("a", "v1", &[])]).await;
    scene.synced("a").await;
    let is_list = |request: &Request| request.path.contains("/machinelearningalgorithms?limit=");
    let lists = || relay.requests().into_iter().filter(is_list).count();
    let earlier = lists();
    relay.hold_if(is_list);
    scene.nexus("resync --all --wait=false", 0, "requested");
    eventually_eq("the lists", earlier + 1, async || lists()).await;

    scene.put(&[mla("new", "v1", &[])]).await;
    scene.synced("new").await;
    assert_eq!(lists(), earlier + 1);
    relay.pass();
    scene.nexus("resync --all", 0, "resynced on 1 shard");
}
