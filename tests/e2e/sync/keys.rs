//! The single keys that an algorithm requires are part of its dependencies.

use nexus_tests::{SECRET, eventually_eq, objects::*};
use serde_json::{Value, json};

use super::scene::*;
use crate::common::installed;

/// The Secret `db`, with these keys.
fn db(keys: &[&str]) -> Value {
    object(
        SECRET,
        "db",
        json!({"data": keys.iter().map(|key| (*key, "eA==")).collect::<std::collections::BTreeMap<_, _>>()}),
    )
}

fn reading(name: &str, tag: &str, key: &str) -> Value {
    let mut algorithm = mla(name, tag, &[]);
    algorithm["spec"]["env"] = json!([{"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": key}}}]);
    algorithm
}

#[tokio::test]
async fn a_copy_keeps_a_key_that_an_algorithm_requires_and_its_source_dropped() {
    let (scene, mut agent) = Scene::running().await;
    scene.put(&[db(&["old"]), reading("a", "v1", "old"), mla("other", "v1", &["secret/db"])]).await;
    scene.synced("a other").await;

    scene.put(&[db(&["new"]), reading("eager", "v1", "new"), mla("other", "v2", &["secret/db"])]).await;
    for _ in 0..2 {
        scene.shows("a", "Failed", "ErrResourceMissing").await;
        scene.shows("a", "Failed", "key \"old\"").await;
        scene.shows("other", "Pending", "mla/a").await;
        scene.shows("eager", "Pending", "mla/a").await;
        scene.becomes(MLA, "other", "/spec/imageTag", json!("v2")).await;
        scene.nexus("wait secret/db --timeout 0", 1, "not Synced");
        assert_eq!(scene.copy(SECRET, "db").await["data"], db(&["old"])["data"]);
        assert_eq!(scene.shard.names(MLA).await, ["a", "other"]);
        agent.terminate();
        agent = scene.start().await;
        scene.settle().await;
    }

    scene.put(&[reading("a", "v2", "new")]).await;
    scene.synced("a other eager").await;
    assert_eq!(scene.copy(SECRET, "db").await["data"], db(&["new"])["data"]);

    scene.put(&[reading("a", "v3", "typo"), db(&["new", "more"])]).await;
    scene.shows("a", "Failed", "key \"typo\"").await;
    scene.synced("other eager").await;
    assert_eq!(scene.copy(SECRET, "db").await["data"], db(&["new", "more"])["data"]);
    assert_eq!(scene.shard.image_tag("a").await.unwrap(), "v2");
}

#[tokio::test]
async fn an_algorithm_never_arrives_before_a_key_that_it_starts_to_use() {
    for (access, news) in [("referenced", "/dependencyindexes"), ("namespace", "/secrets")] {
        let mut scene = Scene::of(installed(), access).await;
        let _coordinator = scene.fleet.coordinator().await.start();
        let (relay, _kubeconfig) = scene.relay_controller().await;
        let _agent = scene.start().await;
        scene.put(&[db(&["old"]), reading("a", "v1", "old")]).await;
        scene.synced("a").await;

        relay.hold_if(move |request| request.is_watch() && request.path.contains(news));
        scene.put(&[db(&["old", "new"]), reading("a", "v2", "new")]).await;
        eventually_eq("the algorithm", Some("v2".into()), async || scene.shard.image_tag("a").await).await;
        assert_eq!(scene.copy(SECRET, "db").await["data"], db(&["old", "new"])["data"], "{access}");
    }
}
