//! At rest nothing is written but Leases, and no dependency is read.

use nexus_tests::{Running, eventually, objects::*};
use serde_json::json;

use super::scene::*;
use crate::common::installed;

/// Lets periodic checks run, and then a heartbeat pass, by when they would have been reported.
async fn rest(scene: &Scene, agent: &Running) {
    let reconciles = async || agent.metric("nexus_reconcile_total").await;
    let enough = reconciles().await + 20.0;
    eventually("periodic checks", async || Some(reconciles().await).filter(|count| *count >= enough).ok_or(())).await;
    let checked = scene.mark();
    eventually("a heartbeat", async || {
        scene.on_controller(checked).writes().resource("leases").first().map(drop).ok_or(())
    })
    .await;
}

async fn stays_quiet(scene: Scene) {
    let mut agent = scene.start_with("--check-interval 300ms").await;
    let uses = ["secret/db", "configmap/cfg", "secret/absent?"];
    scene.put(&[secret("db", "one"), config_map("cfg", "one"), mla("a", "v1", &uses), mla("b", "v1", &uses)]).await;
    scene.put(&[mla("failing", "v1", &["secret/db", "secret/missing"])]).await;
    scene.synced("a b").await;
    scene.shows("failing", "Failed", "ErrResourceMissing").await;
    scene.nexus("resync a b", 0, "resynced");
    scene.reported().await;

    let before = scene.mark();
    for side in [&scene.source, &scene.shard] {
        side.patch_status(MLA, "a", &json!({"syncedSecrets": ["edited"]})).await;
    }
    rest(&scene, &agent).await;
    agent.terminate();
    let agent = scene.start_with("--check-interval 300ms").await;
    rest(&scene, &agent).await;

    for requests in [scene.on_shard(before), scene.on_controller(before).except_resource("leases")] {
        assert!(!requests.clone().verb("watch").is_empty(), "the audit log does not show the agent");
        assert_none(&requests.clone().writes());
        assert_none(&requests.verb("get").filter(|request| ["secrets", "configmaps"].contains(&&*request.resource)));
    }
    scene.synced("a b").await;
}

#[tokio::test]
async fn rest_a_status_change_and_a_restart_cost_nothing_with_namespace_access() {
    stays_quiet(Scene::new().await).await;
}

#[tokio::test]
async fn rest_a_status_change_and_a_restart_cost_nothing_with_referenced_access() {
    let scene = Scene::of(installed(), "referenced").await;
    let _coordinator = scene.fleet.coordinator().await.start();
    stays_quiet(scene).await;
}
