//! The main job: algorithms and their dependencies arrive, change and go.

use nexus_tests::{CONFIG_MAP, SECRET, eventually, eventually_eq, objects::*};
use serde_json::{Value, json};

use super::scene::*;
use crate::common::{installed, joined};

#[tokio::test]
async fn an_algorithm_arrives_changes_and_goes_with_its_dependencies() {
    let fleet = installed();
    let _agent = joined(&fleet, "eu").await;
    let (source, shard) = (&fleet.controller.client, &fleet.shard("eu").client);
    source.apply(&secret("db", "one")).await;
    source.apply(&secret("unrelated", "one")).await;
    source.apply(&mla("a", "v1", &["secret/db"])).await;
    fleet.reaches("a", "Synced").await;
    assert_eq!(shard.names(SECRET).await, ["db"]);

    source.apply(&secret("db", "two")).await;
    source.apply(&mla("a", "v2", &["secret/db"])).await;
    fleet.nexus("wait a").success();
    assert_eq!(
        (shard.image_tag("a").await.unwrap(), shard.secret_value("db").await.unwrap()),
        ("v2".into(), "two".into())
    );

    source.delete(MLA, "a").await;
    eventually_eq("the copies to go", (None, None), async || {
        (shard.get(MLA, "a").await, shard.get(SECRET, "db").await)
    })
    .await;
}

#[tokio::test]
async fn no_version_of_an_algorithm_arrives_before_its_dependencies() {
    let mut scene = Scene::new().await;
    let relay = scene.relay_shard();
    let _agent = scene.start().await;
    scene.put(&[mla("old", "v1", &[])]).await;
    scene.synced("old").await;

    relay.hold_if(|request| request.is_write() && request.path.contains("/configmaps"));
    let uses = ["secret/db", "configmap/slow"];
    scene
        .put(&[secret("db", "one"), config_map("slow", "one"), mla("new", "v1", &uses), mla("old", "v2", &uses)])
        .await;
    scene.put(&[mla("later", "v1", &["secret/db"])]).await;
    scene.becomes(MLA, "later", "/spec/imageTag", json!("v1")).await;
    assert_eq!(scene.shard.image_tag("new").await, None);
    assert_eq!(scene.shard.image_tag("old").await.unwrap(), "v1");

    relay.pass();
    scene.synced("new old").await;
    assert_eq!(scene.shard.image_tag("old").await.unwrap(), "v2");
}

#[tokio::test]
async fn a_missing_dependency_keeps_the_last_good_version_until_it_appears() {
    let (scene, _agent) = Scene::running().await;
    scene.put(&[secret("db", "one"), mla("a", "v1", &["secret/db"])]).await;
    scene.synced("a").await;

    scene.put(&[mla("a", "v2", &["secret/db", "configmap/late"]), mla("b", "v1", &["configmap/late"])]).await;
    scene.shows("a", "Failed", "ErrResourceMissing").await;
    scene.shows("b", "Failed", "ConfigMap \"late\" does not exist").await;
    scene.put(&[secret("db", "two")]).await;
    eventually_eq("its other dependency", Some("two".into()), async || scene.shard.secret_value("db").await).await;
    assert_eq!(scene.shard.image_tag("a").await.unwrap(), "v1");
    assert_eq!(scene.shard.image_tag("b").await, None);

    scene.put(&[config_map("late", "one")]).await;
    scene.synced("a b").await;
    assert_eq!(scene.shard.image_tag("a").await.unwrap(), "v2");

    let uid = scene.uid(SECRET, "db").await;
    scene.source.delete(SECRET, "db").await;
    scene.shows("a", "Failed", "Secret \"db\" does not exist").await;
    scene.settle().await;
    assert_eq!(scene.shard.secret_value("db").await.unwrap(), "two");
    scene.put(&[secret("db", "three")]).await;
    scene.synced("a").await;
    assert_eq!((scene.uid(SECRET, "db").await, scene.shard.secret_value("db").await.unwrap()), (uid, "three".into()));
}

#[tokio::test]
async fn an_optional_dependency_comes_and_goes_with_its_source() {
    let (scene, _agent) = Scene::running().await;
    let mut algorithm = mla("a", "v1", &["secret/maybe?"]);
    let key = |name, optional| json!({"name": name, "key": "value", "optional": optional});
    algorithm["spec"]["env"] = json!([
        {"name": "A", "valueFrom": {"configMapKeyRef": key("tuning", true)}},
        {"name": "B", "valueFrom": {"secretKeyRef": key("db", false)}},
    ]);
    scene.put(&[secret("db", "one"), algorithm]).await;
    scene.synced("a").await;

    scene.put(&[secret("maybe", "one"), config_map("tuning", "one")]).await;
    scene.synced("a").await;
    assert_eq!(scene.shard.names(SECRET).await, ["db", "maybe"]);
    assert_eq!(scene.shard.names(CONFIG_MAP).await, ["tuning"]);

    scene.source.delete(SECRET, "maybe").await;
    scene.source.delete(CONFIG_MAP, "tuning").await;
    scene.synced("a").await;
    assert_eq!(scene.shard.names(SECRET).await, ["db"]);
    assert_eq!(scene.shard.get(CONFIG_MAP, "tuning").await, None);
}

#[tokio::test]
async fn a_copy_keeps_type_binary_data_and_immutability_and_follows_removed_fields() {
    let (scene, _agent) = Scene::running().await;
    let tls = json!({"type": "kubernetes.io/tls", "immutable": true, "data": {"tls.crt": "AP8=", "tls.key": ""}});
    let files = json!({"data": {"a": "<é & \u{2028}>\n", "empty": ""}, "binaryData": {"b": "AP+A"}});
    let sources = [object(SECRET, "tls", tls), object(CONFIG_MAP, "files", files), object(SECRET, "void", json!({}))];
    scene.put(&sources).await;
    scene.put(&[mla("a", "v1", &["secret/tls", "configmap/files", "secret/void"])]).await;
    let assert_faithful = async || {
        scene.synced("a").await;
        for (kind, name) in [(SECRET, "tls"), (CONFIG_MAP, "files"), (SECRET, "void"), (MLA, "a")] {
            let [mut source, mut copy] = [scene.source.get(kind, name).await.unwrap(), scene.copy(kind, name).await];
            (source["metadata"], copy["metadata"]) = (Value::Null, Value::Null);
            assert_eq!(copy, source);
        }
    };
    assert_faithful().await;

    scene.source.patch(CONFIG_MAP, "files", &json!({"binaryData": null, "data": {"a": null}})).await;
    scene.source.patch(SECRET, "void", &json!({"data": {"new": "AA=="}})).await;
    scene.source.patch(MLA, "a", &json!({"spec": {"imageTag": null}})).await;
    assert_faithful().await;
}

#[tokio::test]
async fn the_shards_own_root_certificate_satisfies_a_reference_to_it() {
    let (scene, _agent) = Scene::running().await;
    let name = "kube-root-ca.crt";
    scene.put(&[config_map(name, "the controller's"), mla("a", "v1", &["configmap/kube-root-ca.crt"])]).await;
    scene.shows("a", "Failed", "does not exist on the shard").await;
    let own = scene.shard.apply(&config_map(name, "the shard's")).await;
    scene.synced("a").await;
    scene.source.delete(MLA, "a").await;
    scene.gone(MLA, "a").await;
    scene.settle().await;
    assert_eq!(scene.copy(CONFIG_MAP, name).await, own);
}

#[tokio::test]
async fn a_malformed_object_stops_no_other() {
    let scene = Scene::new().await;
    let mut garbled = ours(mla("garbled", "v0", &[]));
    garbled["metadata"]["annotations"] = json!({"nexus.sneaksanddata.com/marks": "{\"labels\": 7"});
    scene.shard.apply(&garbled).await;
    let many: Vec<_> = (0..3000).map(|index| format!("secret/s{index}")).collect();
    scene
        .put(&[
            mla("misnamed", "v1", &["secret/../Not A Name"]),
            mla("greedy", "v1", &many.iter().map(String::as_str).collect::<Vec<_>>()),
            annotated(mla("unreadable", "v1", &[]), "shard-selector", "region in ("),
            object(MLA, "empty", json!({})),
            object(MLA, "blank", json!({"spec": {"envFrom": [{}, {"secretRef": {}}], "env": [{"name": "A"}]}})),
            mla(&"long".repeat(63), "v1", &["secret/db"]),
            mla("garbled", "v1", &[]),
            secret("db", "one"),
            mla("good", "v1", &["secret/db"]),
        ])
        .await;
    let _agent = scene.start().await;
    scene.synced(&format!("good empty blank garbled {}", "long".repeat(63))).await;
    scene.shows("misnamed", "Failed", "not a valid name").await;
    scene.shows("greedy", "Failed", "the limit is").await;
    scene.shows("unreadable", "Failed", "shard-selector").await;
    assert_eq!(scene.shard.names(MLA).await.len(), 5);
}

#[tokio::test]
async fn an_agent_that_may_creates_its_own_shard() {
    let fleet = installed();
    let site = fleet.shard("eu");
    site.client.create_namespace(&fleet.namespace).await;
    let (controller, own) = (fleet.controller.plane.admin().kubeconfig(), site.plane.admin().kubeconfig());
    let program = fleet.product.agent().args(["sync", "--shard", "solo", "--namespace", &fleet.namespace]);
    let agent = program.arg("--controller-kubeconfig").arg(&controller).arg("--kubeconfig").arg(&own).spawn();
    let source = &fleet.controller.client;
    source.apply(&secret("db", "one")).await;
    source.apply(&mla("a", "v1", &["secret/db"])).await;
    fleet.reaches("a", "Synced").await;
    assert_eq!(source.get(SHARD, "solo").await.unwrap()["spec"]["access"], "Namespace");

    source.delete(SHARD, "solo").await;
    eventually("the agent to stand still", async || {
        agent.log().contains("does not exist").then_some(()).ok_or(agent.log())
    })
    .await;
    assert_eq!(source.get(SHARD, "solo").await, None);
    assert_eq!(site.client.secret_value("db").await.unwrap(), "one");
}
