//! What goes from a shard, and what stays because something there still needs it.

use nexus_tests::{CONFIG_MAP, SECRET, eventually_eq, objects::*};
use serde_json::{Value, json};

use super::scene::*;

#[tokio::test]
async fn what_was_deleted_while_the_agent_was_down_goes_and_what_was_recreated_stays_in_place() {
    let (scene, mut agent) = Scene::running().await;
    for name in ["deleted", "recreated"] {
        scene.put(&[secret(name, "one"), mla(name, "v1", &[&format!("secret/{name}")])]).await;
    }
    scene.synced("deleted recreated").await;
    let uids = async || [scene.uid(MLA, "recreated").await, scene.uid(SECRET, "recreated").await];
    let before = uids().await;
    agent.terminate();
    for (kind, name) in [(MLA, "deleted"), (SECRET, "deleted"), (MLA, "recreated"), (SECRET, "recreated")] {
        scene.source.delete(kind, name).await;
    }
    scene.put(&[secret("recreated", "two"), mla("recreated", "v2", &["secret/recreated"])]).await;

    let mut agent = scene.start().await;
    scene.synced("recreated").await;
    scene.gone(MLA, "deleted").await;
    scene.gone(SECRET, "deleted").await;
    assert_eq!(uids().await, before);
    assert_eq!(scene.shard.secret_value("recreated").await.unwrap(), "two");

    agent.terminate();
    scene.source.delete(MLA, "recreated").await;
    let _agent = scene.start().await;
    scene.gone(MLA, "recreated").await;
    scene.gone(SECRET, "recreated").await;
    eventually_eq("the status", json!([]), async || scene.fleet.status()["items"].take()).await;
}

#[tokio::test]
async fn an_orphan_stays_with_its_dependencies_and_is_managed_no_more() {
    let (scene, mut agent) = Scene::running().await;
    let orphan = annotated(mla("a", "v1", &["secret/own", "secret/shared"]), "deletion-strategy", "Orphan");
    scene
        .put(&[secret("own", "one"), secret("shared", "one"), orphan.clone(), mla("b", "v1", &["secret/shared"])])
        .await;
    scene.synced("a b").await;
    agent.terminate();
    scene.source.delete(MLA, "a").await;
    let _agent = scene.start().await;
    scene.becomes(MLA, "a", "/metadata/labels", Value::Null).await;
    scene.becomes(SECRET, "own", "/metadata/labels", Value::Null).await;

    scene.put(&[secret("own", "two"), secret("shared", "two")]).await;
    scene.synced("b").await;
    scene.source.delete(MLA, "b").await;
    scene.gone(MLA, "b").await;
    scene.settle().await;
    assert_eq!(scene.shard.image_tag("a").await.unwrap(), "v1");
    assert_eq!(scene.shard.secret_value("own").await.unwrap(), "one");
    assert_eq!(scene.shard.secret_value("shared").await.unwrap(), "two");
    eventually_eq("the status", json!([]), async || scene.fleet.status()["items"].take()).await;

    scene.put(&[annotated(orphan, "adopt", "true")]).await;
    scene.synced("a").await;
    assert_eq!(scene.shard.secret_value("own").await.unwrap(), "two");
}

#[tokio::test]
async fn a_dependency_outlives_its_algorithm_while_an_unfinished_job_uses_it() {
    let (scene, mut agent) = Scene::running().await;
    for name in ["finishes", "deleted"] {
        let algorithm = mla(name, "v1", &[&format!("secret/{name}"), &format!("configmap/{name}")]);
        scene.put(&[secret(name, "one"), config_map(name, "one"), algorithm]).await;
    }
    scene.synced("finishes deleted").await;
    for name in ["finishes", "deleted"] {
        scene.shard.apply(&job(name, name, name)).await;
        scene.source.delete(MLA, name).await;
    }
    eventually_eq("the algorithms", 0, async || scene.shard.names(MLA).await.len()).await;
    agent.terminate();
    let _agent = scene.start().await;
    scene.settle().await;
    for kind in [SECRET, CONFIG_MAP] {
        assert_eq!(scene.shard.names(kind).await, ["deleted", "finishes"]);
    }

    let time = "2020-01-01T00:00:00Z";
    let conditions = ["SuccessCriteriaMet", "Complete"].map(|name| json!({"type": name, "status": "True"}));
    let done = json!({"startTime": time, "completionTime": time, "succeeded": 1, "conditions": conditions});
    scene.shard.patch_status(JOB, "finishes", &done).await;
    scene.shard.delete(JOB, "deleted").await;
    for kind in [SECRET, CONFIG_MAP] {
        scene.gone(kind, "finishes").await;
        scene.gone(kind, "deleted").await;
    }
}

#[tokio::test]
async fn a_dependency_handed_from_one_algorithm_to_the_next_is_never_collected() {
    let (scene, _agent) = Scene::running().await;
    scene.put(&[secret("db", "one"), mla("a0", "v1", &["secret/db"])]).await;
    scene.synced("a0").await;
    let uid = scene.uid(SECRET, "db").await;
    for turn in 1..=6 {
        let (old, new) = (format!("a{}", turn - 1), format!("a{turn}"));
        scene.put(&[mla(&new, "v1", &["secret/db"])]).await;
        scene.source.delete(MLA, &old).await;
        scene.gone(MLA, &old).await;
    }
    scene.synced("a6").await;
    scene.settle().await;
    assert_eq!((scene.uid(SECRET, "db").await, scene.owners(SECRET, "db").await), (uid, vec!["a6".into()]));
}

#[tokio::test]
async fn the_last_owner_waits_until_a_wanted_dependency_has_let_go_of_it() {
    let mut scene = Scene::new().await;
    let relay = scene.relay_shard();
    let _agent = scene.start().await;
    scene.put(&[secret("db", "one"), mla("old", "v1", &["secret/db"]), mla("marker", "v1", &[])]).await;
    scene.synced("old marker").await;
    let uid = scene.uid(SECRET, "db").await;

    relay.hold_if(|request| request.is_write() && request.path.contains("/secrets/db"));
    scene.put(&[mla("blocked", "v1", &["secret/db", "secret/missing"])]).await;
    scene.source.delete(MLA, "old").await;
    scene.source.delete(MLA, "marker").await;
    scene.gone(MLA, "marker").await;
    assert_eq!(scene.shard.names(MLA).await, ["old"]);

    relay.pass();
    scene.gone(MLA, "old").await;
    scene.settle().await;
    assert_eq!(scene.uid(SECRET, "db").await, uid);
}

#[tokio::test]
async fn nothing_is_removed_while_a_watch_lags_behind_a_pause() {
    let mut scene = Scene::new().await;
    let (relay, _kubeconfig) = scene.relay_controller().await;
    let _agent = scene.start().await;
    scene.put(&[mla("a", "v1", &[])]).await;
    scene.synced("a").await;

    relay.hold_if(|request| request.is_watch() && request.path.contains("/shards"));
    scene.annotate(SHARD, "eu", "paused", Some("true")).await;
    scene.source.delete(MLA, "a").await;
    let is_kept =
        async || scene.entry("mla/a").await["message"].as_str().is_some_and(|why| why.contains("not removed"));
    eventually_eq("the removal to be put off", true, is_kept).await;
    assert_eq!(scene.shard.names(MLA).await, ["a"]);

    relay.pass();
    scene.annotate(SHARD, "eu", "paused", None).await;
    scene.gone(MLA, "a").await;
}
