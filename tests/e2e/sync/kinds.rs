//! The three Nexus kinds, and CRDs that come late, differ between the clusters or go.

use nexus_tests::{CONFIG_MAP, CRD, Kind, SECRET, eventually_eq, objects::*};
use serde_json::{Value, json};

use super::scene::*;
use crate::{common::private, nexus_crds};

fn plural(kind: Kind) -> String {
    format!("{}s", kind.1.to_lowercase())
}

fn crd_name(kind: Kind) -> String {
    format!("{}.science.sneaksanddata.com", plural(kind))
}

fn template(name: &str) -> Value {
    let runtime = json!({
        "environmentVariables": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": "value"}}}],
        "mappedEnvironmentVariables": [{"configMapRef": {"name": "cfg"}}],
    });
    let container = json!({"image": "model", "registry": "registry.example.com", "versionTag": "v1"});
    object(TEMPLATE, name, json!({"spec": {"command": "run", "container": container, "runtimeEnvironment": runtime}}))
}

fn workgroup(name: &str) -> Value {
    object(WORKGROUP, name, json!({"spec": {"cluster": "eu", "description": "GPUs"}}))
}

#[tokio::test]
async fn kinds_are_followed_as_their_crds_come_differ_and_go() {
    let fleet = private();
    fleet.install();
    let scene = Scene::of(fleet, "namespace").await;
    let agent = scene.start().await;
    scene.put(&[secret("db", "one"), config_map("cfg", "one"), mla("a", "v1", &["secret/db"])]).await;
    scene.synced("a").await;

    let (open, crd) = (anything(), |kind, spec: &Value| crd(kind, &plural(kind), spec, &Value::Null));
    let text = json!({"type": "string"});
    let mut narrow =
        json!({"type": "object", "properties": {"cluster": text, "tier": {"type": "string", "default": "low"}}});
    scene.source.install_crds(&[crd(TEMPLATE, &open), crd(WORKGROUP, &open)]).await;
    scene.shard.install_crds(&[crd(WORKGROUP, &narrow)]).await;
    let mut mounting = template("t");
    mounting["spec"]["runtimeEnvironment"]["secretFileMounts"] = json!({"keys": "/keys"});
    mounting["spec"]["runtimeEnvironment"]["configurationFileMounts"] = json!({"files": "/files"});
    mounting["spec"]["future"] = json!({"big": 9_007_199_254_740_993_u64, "ratio": 0.1, "list": [null, {}]});
    scene.put(&[secret("keys", "one"), config_map("files", "one"), mounting.clone(), workgroup("w")]).await;
    scene.shows("t", "Failed", "the shard has no NexusAlgorithmTemplate CRD").await;
    scene.shows("w", "Failed", "spec.description").await;
    scene.shows("w", "Failed", "CRD would drop a field").await;
    assert_eq!(scene.shard.get(WORKGROUP, "w").await, None);

    narrow["properties"]["description"] = text;
    scene.shard.install_crds(&[crd(TEMPLATE, &open), crd(WORKGROUP, &narrow)]).await;
    scene.synced("t").await;
    scene.nexus("resync w", 0, "resynced");
    assert_eq!(scene.copy(TEMPLATE, "t").await["spec"], mounting["spec"]);
    assert_eq!(scene.shard.names(SECRET).await, ["db", "keys"]);
    assert_eq!(scene.shard.names(CONFIG_MAP).await, ["cfg", "files"]);
    assert_eq!(scene.owners(SECRET, "db").await, ["a", "t"]);
    assert_eq!(scene.copy(WORKGROUP, "w").await["spec"]["tier"], "low");

    let before = scene.mark();
    scene.nexus("resync --all", 0, "resynced");
    assert_none(&scene.on_shard(before).writes());
    scene.source.patch(WORKGROUP, "w", &json!({"spec": {"cluster": "us", "capabilities": {"gpu": true}}})).await;
    scene.shows("w", "Failed", "spec.capabilities").await;
    assert_eq!(scene.copy(WORKGROUP, "w").await["spec"]["cluster"], "eu");

    // The finalizer keeps this CRD terminating, while the other one goes at once.
    let mut lingering = template("lingering");
    lingering["metadata"]["finalizers"] = json!(["example.com/keep"]);
    scene.put(&[lingering]).await;
    scene.source.delete(CRD, &crd_name(TEMPLATE)).await;
    scene.shows("t", "Held", "CRD").await;
    scene.source.delete(CRD, &crd_name(WORKGROUP)).await;
    scene.shows("w", "Held", "CRD").await;
    scene.nexus("prune w --yes", 1, "install the CRD again");
    assert_none(&scene.on_shard(before).verb("delete"));

    scene.source.install_crds(&[crd(WORKGROUP, &open)]).await;
    // A removal that the new epoch overtakes is held, and that would include the canary's.
    eventually_eq("whether the agent has noticed", true, async || agent.log().contains("was made anew")).await;
    scene.settle().await;
    assert_eq!(scene.shard.names(WORKGROUP).await, ["w"]);
    scene.nexus("prune w --yes", 0, "removed 1 copy");
    assert_eq!(scene.shard.get(WORKGROUP, "w").await, None);
}

#[tokio::test]
async fn crds_like_those_of_nexus_work_as_they_are() {
    let fleet = private();
    for site in [&fleet.controller, fleet.shard("eu")] {
        site.client.install_crds(&nexus_crds::all()).await;
    }
    fleet.install();
    let scene = Scene::of(fleet, "referenced").await;
    let _coordinator = scene.fleet.coordinator().await.start();
    let mut agent = scene.start().await;
    let algorithms = [(MLA, "a"), (TEMPLATE, "t"), (WORKGROUP, "w")];
    let assert_faithful = async || {
        scene.synced("a t w").await;
        for (kind, name) in algorithms {
            assert_eq!(scene.copy(kind, name).await["spec"], scene.source.get(kind, name).await.unwrap()["spec"]);
        }
    };
    scene.put(&[secret("db", "one"), config_map("cfg", "one")]).await;
    scene.put(&[mla("a", "v1", &["secret/db"]), template("t"), workgroup("w")]).await;
    assert_faithful().await;
    assert_eq!(scene.owners(SECRET, "db").await, ["a", "t"]);

    scene.source.patch(MLA, "a", &json!({"spec": {"imageTag": "v2"}})).await;
    scene.source.patch(TEMPLATE, "t", &json!({"spec": {"args": ["--fast"]}})).await;
    scene.source.patch(WORKGROUP, "w", &json!({"spec": {"capabilities": {"gpu": true}}})).await;
    scene.put(&[secret("db", "two")]).await;
    assert_faithful().await;
    assert_eq!(scene.shard.secret_value("db").await.unwrap(), "two");

    let before = scene.mark();
    agent.terminate();
    let _agent = scene.start().await;
    scene.nexus("resync a t w", 0, "resynced");
    assert_none(&scene.on_shard(before).writes());

    for (kind, name) in algorithms {
        scene.source.delete(kind, name).await;
    }
    for kind in [MLA, TEMPLATE, WORKGROUP, SECRET, CONFIG_MAP] {
        eventually_eq(&format!("the number of {}", kind.1), 0, async || scene.shard.names(kind).await.len()).await;
    }
}
