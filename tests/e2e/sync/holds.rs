//! Removals that wait for `prune`, and doubts that remove nothing.

use nexus_tests::{NAMESPACE, SECRET, eventually_eq, objects::*};
use serde_json::{Value, json};

use super::scene::*;
use crate::common::private;

#[tokio::test]
async fn a_paused_algorithms_removal_is_held_across_a_restart_until_it_is_pruned() {
    let (scene, mut agent) = Scene::running().await;
    scene.put(&[secret("db", "one"), mla("a", "v1", &["secret/db"]), mla("b", "v1", &[])]).await;
    scene.synced("a b").await;
    scene.nexus("prune", 0, "nothing is held");
    scene.nexus("pause a b", 0, "acknowledged by 1 shard");
    scene.source.delete(MLA, "a").await;
    scene.shows("a", "Held", "paused").await;
    agent.terminate();
    scene.source.delete(MLA, "b").await;
    let _agent = scene.start().await;
    scene.shows("b", "Held", "paused").await;

    let unanswered = scene.nexus("prune", 1, "nothing was changed");
    assert!(unanswered.stdout.contains("mla/a") && unanswered.stdout.contains("mla/b"), "{unanswered}");
    scene.nexus("prune --shard ue --yes", 1, "ue");
    scene.nexus("pause --shard eu", 0, "paused");
    scene.nexus("prune --yes", 1, "cannot prune eu");
    scene.nexus("resume --shard eu", 0, "resumed");
    scene.settle().await;
    assert_eq!(scene.shard.names(MLA).await, ["a", "b"]);
    assert_eq!(scene.shard.names(SECRET).await, ["db"]);

    scene.fleet.kubectl.command("nexus prune a").stdin("y\n").run().success();
    assert_eq!(scene.shard.names(MLA).await, ["b"]);
    scene.gone(SECRET, "db").await;
    scene.shows("b", "Held", "paused").await;
}

#[tokio::test]
async fn leaving_the_shards_selector_is_held_and_returning_cancels_the_hold() {
    let (scene, _agent) = Scene::running().await;
    scene.put(&[secret("db", "one"), labelled(mla("a", "v1", &["secret/db"]), "team", "risk")]).await;
    scene.synced("a").await;
    let uid = scene.uid(MLA, "a").await;
    let select = async |team| {
        scene.source.patch(SHARD, "eu", &json!({"spec": {"selector": {"matchLabels": {"team": team}}}})).await;
    };
    select("other").await;
    eventually_eq("the entry", "Held", async || scene.entry("mla/a").await["state"].take()).await;
    select("risk").await;
    scene.synced("a").await;
    assert_eq!(scene.uid(MLA, "a").await, uid);
    scene.nexus("prune --yes", 0, "nothing is held");

    select("other").await;
    eventually_eq("the entry", "Held", async || scene.entry("mla/a").await["state"].take()).await;
    scene.nexus("prune a --shard eu --yes", 0, "spec.selector");
    assert_eq!(scene.shard.get(MLA, "a").await, None);
    scene.gone(SECRET, "db").await;
}

#[tokio::test]
async fn the_delete_budget_holds_the_excess_and_a_restart_does_not_refill_it() {
    let scene = Scene::new().await;
    let mut agent = scene.start_with("--delete-budget 2").await;
    scene.put(&["a", "b", "c", "d", "e"].map(|name| mla(name, "v1", &[]))).await;
    scene.synced("a b c d e").await;
    for name in ["a", "b", "c"] {
        scene.source.delete(MLA, name).await;
    }
    let states = async || {
        let mut states: Vec<_> = list(&scene.fleet.status()["items"]).map(|item| item["state"].clone()).collect();
        states.sort_by_key(Value::to_string);
        states
    };
    eventually_eq("the states", ["Held", "Synced", "Synced"], states).await;

    agent.terminate();
    scene.source.delete(MLA, "d").await;
    let _agent = scene.start_with("--delete-budget 2").await;
    scene.shows("d", "Held", "delete budget").await;
    assert_eq!(scene.shard.names(MLA).await.len(), 3);

    let uid = scene.uid(MLA, "d").await;
    scene.put(&[mla("d", "v2", &[])]).await;
    scene.synced("d").await;
    scene.nexus("prune --yes", 0, "removed 1 copy");
    assert_eq!(scene.shard.names(MLA).await, ["d", "e"]);
    assert_eq!(scene.uid(MLA, "d").await, uid);
}

#[tokio::test]
async fn a_deleted_namespace_removes_nothing_and_its_successor_holds_what_it_lacks() {
    let (scene, agent) = Scene::running().await;
    let kept = [secret("db", "one"), mla("kept", "v1", &["secret/db"])];
    scene.put(&kept).await;
    scene.put(&[secret("lost", "one"), mla("lost", "v1", &["secret/lost?"])]).await;
    scene.synced("kept lost").await;
    let (before, namespace) = (scene.mark(), &scene.fleet.namespace);
    scene.source.delete(NAMESPACE, namespace).await;
    eventually_eq("the namespace", None, async || scene.source.get(NAMESPACE, namespace).await).await;
    agent.says(503, "").await;

    scene.fleet.install();
    scene.put(&kept).await;
    scene.fleet.join("eu", "--access namespace");
    scene.synced("kept").await;
    scene.shows("lost", "Held", "never seen").await;
    assert_none(&scene.on_shard(before).verb("delete"));
    assert_eq!(scene.shard.names(SECRET).await, ["db", "lost"]);

    scene.source.delete(MLA, "kept").await;
    scene.gone(SECRET, "db").await;
}

#[tokio::test]
async fn a_shard_made_anew_holds_what_went_while_there_was_none() {
    let (scene, agent) = Scene::running().await;
    scene.put(&[mla("a", "v1", &[]), mla("b", "v1", &[])]).await;
    scene.synced("a b").await;
    scene.source.delete(SHARD, "eu").await;
    scene.source.delete(MLA, "a").await;
    agent.says(503, "Shard \"eu\"").await;
    scene.fleet.join("eu", "--access namespace");
    scene.shows("a", "Held", "never seen").await;
    scene.synced("b").await;
    assert_eq!(scene.shard.names(MLA).await, ["a", "b"]);
}

#[tokio::test]
async fn a_restored_controller_holds_what_it_forgot_and_a_terminating_namespace_removes_nothing() {
    let fleet = private();
    fleet.install();
    let scene = Scene::of(fleet, "namespace").await;
    let _agent = scene.start().await;
    scene.put(&[secret("db", "one"), mla("old", "v1", &["secret/db"])]).await;
    scene.synced("old").await;
    let plane = &scene.fleet.controller.plane;
    let backup = plane.snapshot();
    scene.put(&[secret("db", "two"), secret("new", "one"), mla("new", "v1", &["secret/new"])]).await;
    scene.synced("old new").await;
    let before = scene.mark();

    plane.restore(&backup);
    scene.shows("new", "Held", "lost in a restore").await;
    scene.shows("old", "Held", "older").await;
    assert_eq!(scene.shard.secret_value("db").await.unwrap(), "two");

    // No namespace controller runs here, so the test chooses what goes first.
    scene.source.delete(NAMESPACE, "nexus").await;
    scene.source.delete(MLA, "old").await;
    scene.shows("old", "Pending", "namespace nexus is being deleted").await;
    assert_none(&scene.on_shard(before).verb("delete"));
}

#[tokio::test]
async fn dependencies_that_go_without_an_algorithm_count_against_the_budget_and_wait_for_jobs() {
    let scene = Scene::new().await;
    let _agent = scene.start_with("--delete-budget 2").await;
    let optional = ["secret/s1?", "secret/s2?", "secret/s3?", "secret/s4?", "secret/running?", "secret/private?"];
    scene.put(&["s1", "s2", "s3", "s4", "running", "private"].map(|name| secret(name, "one"))).await;
    scene.put(&[mla("a", "v1", &optional)]).await;
    scene.synced("a").await;
    for name in ["running", "private"] {
        let mut job = job(name, name, "none");
        job["spec"]["template"]["spec"]["containers"][0]["envFrom"][0]["secretRef"]["optional"] = json!(true);
        scene.shard.apply(&job).await;
    }
    scene.source.delete(SECRET, "running").await;
    scene.annotate(SECRET, "private", "export", Some("false")).await;
    for name in ["s1", "s2", "s3", "s4"] {
        scene.source.delete(SECRET, name).await;
    }
    let held = async || list(&scene.fleet.status()["items"]).filter(|item| item["state"] == "Held").count();
    eventually_eq("the held copies", 2, held).await;
    eventually_eq("the copies", 4, async || scene.shard.names(SECRET).await.len()).await;
    scene.nexus("prune --yes", 0, "delete budget");
    assert_eq!(scene.shard.names(SECRET).await, ["private", "running"]);
    scene.shows("a", "Pending", "Job").await;

    for name in ["running", "private"] {
        scene.shard.delete(JOB, name).await;
        scene.shows(name, "Held", "delete budget").await;
    }
}
