//! What the shard's admission adds to a copy, or refuses.

use nexus_tests::{CONFIG_MAP, SECRET, eventually_eq, objects::*};
use serde_json::{Value, json};

use super::{policy::Policy, scene::*, webhook};

fn assign_once(request: &Value) -> Value {
    let path = if request["kind"]["kind"] == MLA.1 { "/spec/workgroup" } else { "/data/assigned" };
    let unique = request["uid"].as_str().unwrap().replace('-', "");
    if request["operation"] == "CREATE" { json!([{"op": "add", "path": path, "value": unique}]) } else { json!([]) }
}

#[tokio::test]
async fn a_field_that_a_webhook_set_once_survives_updates_and_repairs() {
    let scene = Scene::new().await;
    webhook::install(&scene.shard, &scene.fleet.namespace, assign_once).await;
    eventually_eq("the webhook", true, async || {
        let is_set = scene.shard.create(&config_map("probe", "x")).await["data"]["assigned"].is_string();
        scene.shard.delete(CONFIG_MAP, "probe").await;
        is_set
    })
    .await;
    let unchanged = "object.spec.?workgroup == oldObject.spec.?workgroup";
    let policy = Policy::install(&scene, "UPDATE", "machinelearningalgorithms", unchanged).await;
    policy.refuses(|word| object(MLA, "probe", json!({"spec": {"workgroup": word}}))).await;

    let mut agent = scene.start().await;
    let mut first = mla("a", "v1", &["secret/db"]);
    first["spec"]["command"] = json!("dropped later");
    scene.put(&[secret("db", "one"), first]).await;
    scene.synced("a").await;
    let assigned = async || {
        let (a, db) = (scene.copy(MLA, "a").await, scene.copy(SECRET, "db").await);
        [&a["spec"]["workgroup"], &db["data"]["assigned"]].map(|value| value.as_str().map(String::from))
    };
    let before = assigned().await;
    assert!(before.iter().all(Option::is_some));

    agent.terminate();
    scene.shard.patch(MLA, "a", &json!({"spec": {"args": ["drift"]}})).await;
    scene.shard.patch(SECRET, "db", &json!({"data": {"drift": "eA=="}})).await;
    scene.put(&[secret("db", "two"), mla("a", "v2", &["secret/db"])]).await;
    let _agent = scene.start().await;
    scene.becomes(MLA, "a", "/spec/imageTag", json!("v2")).await;
    scene.synced("a").await;
    assert_eq!(assigned().await, before);
    let (a, db) = (scene.copy(MLA, "a").await, scene.copy(SECRET, "db").await);
    assert_eq!([&a["spec"]["args"], &a["spec"]["command"], &db["data"]["drift"]], [&Value::Null; 3]);

    scene.shard.patch(MLA, "a", &json!({"spec": {"imageTag": "drift"}})).await;
    scene.becomes(MLA, "a", "/spec/imageTag", json!("v2")).await;
    assert_eq!(assigned().await, before);
}

#[tokio::test]
async fn a_repair_that_admission_refuses_is_not_blamed_on_a_rival() {
    let scene = Scene::new().await;
    let _agent = scene.start_with("--backoff-min 1ms --backoff-max 1ms --max-retries 15").await;
    scene.put(&[config_map("cfg", "one"), mla("a", "v1", &["configmap/cfg"])]).await;
    scene.synced("a").await;
    let policy = Policy::install(&scene, "UPDATE", "configmaps", "object.data.value == 'drift'").await;
    policy.refuses(|word| config_map("probe", word)).await;

    let before = scene.mark();
    scene.shard.patch(CONFIG_MAP, "cfg", &json!({"data": {"value": "drift"}})).await;
    let mut causes = Vec::new();
    eventually_eq("every retry", true, async || {
        causes.extend(scene.entry("mla/a").await["message"].as_str().map(String::from));
        assert!(!causes.iter().any(|cause| cause.contains("keeps changing")), "{causes:?}");
        scene.on_shard(before).writes().name("cfg").len() > 15
    })
    .await;
    scene.shows("a", "Failed", "ValidatingAdmissionPolicy").await;
}
