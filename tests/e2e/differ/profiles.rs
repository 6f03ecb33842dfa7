//! Kinds with a profile, and no annotation. The operators are imitated by what the tests write.

use nexus_tests::{CONFIG_MAP, Kind, Running, eventually_eq, objects::*};
use serde_json::{Value, json};

use crate::{
    common::installed,
    sync::{
        scene::{Scene, assert_none, labelled},
        webhook,
    },
};

pub const QUEUE: &str = "kueue.x-k8s.io/queue-name";

/// A fleet whose entry for the kind has these fields too.
pub async fn syncing(kind: Kind<'_>, profile: Value) -> (Scene, Running) {
    let fleet = installed();
    fleet.controller.client.install_crds(&[open_crd(kind, &format!("{}s", kind.1.to_lowercase()))]).await;
    fleet.controller.client.apply(&listing(kind, profile)).await;
    let scene = Scene::of(fleet, "namespace").await;
    let agent = scene.start().await;
    (scene, agent)
}

fn listing(kind: Kind<'_>, mut profile: Value) -> Value {
    (profile["apiVersion"], profile["kind"]) = (json!(kind.0), json!(kind.1));
    object(FLEET, "default", json!({"spec": {"kinds": [profile]}}))
}

/// After this the agent has compared the copy with its source, and has written nothing since `change`.
pub async fn assert_stays(scene: &Scene, kind: Kind<'_>, name: &str, change: Value) {
    let (since, changed) = (scene.mark(), scene.shard.patch(kind, name, &change).await);
    scene.fleet.nexus("resync --all --timeout 80s").success();
    assert_none(&scene.on_shard(since).writes().name(name).filter(|request| !request.dry_run));
    assert_eq!(scene.copy(kind, name).await["spec"], changed["spec"]);
}

#[tokio::test]
async fn each_group_keeps_the_size_and_the_pool_that_the_shard_gave_it() {
    const CLUSTER: Kind = ("ray.io/v1", "RayCluster");
    let group = |name: &str, size: u8, image: &str, pool: Option<&str>| {
        let mut pod = json!({"containers": [{"name": "worker", "image": image}]});
        pod.as_object_mut().unwrap().extend(pool.map(|pool| ("nodeSelector".into(), json!({"pool": pool}))));
        json!({"groupName": name, "replicas": size, "template": {"spec": pod}})
    };
    let cluster = |groups: Value| {
        let spec = json!({"enableInTreeAutoscaling": true, "suspend": true, "workerGroupSpecs": groups});
        labelled(object(CLUSTER, "shared", json!({"spec": spec})), QUEUE, "research")
    };
    let (scene, mut agent) = syncing(CLUSTER, json!({})).await;
    scene.put(&[cluster(json!([group("cpu", 1, "v1", None), group("gpu", 1, "v1", None)]))]).await;
    scene.synced("shared").await;
    let admitted = [group("cpu", 60, "v1", Some("plain")), group("gpu", 2, "v1", Some("a100"))];
    assert_stays(&scene, CLUSTER, "shared", json!({"spec": {"suspend": false, "workerGroupSpecs": admitted}})).await;

    agent.terminate();
    scene.put(&[cluster(json!([group("gpu", 1, "v2", None)]))]).await;
    let _agent = scene.start().await;
    scene.becomes(CLUSTER, "shared", "/spec/workerGroupSpecs", json!([group("gpu", 2, "v2", Some("a100"))])).await;
    assert_eq!(scene.copy(CLUSTER, "shared").await["spec"]["suspend"], false);

    // A selector of the source's own still arrives.
    let mut selective = group("gpu", 1, "v2", None);
    selective["template"]["spec"]["nodeSelector"] = json!({"disk": "ssd"});
    scene.put(&[cluster(json!([selective]))]).await;
    let selector = "/spec/workerGroupSpecs/0/template/spec/nodeSelector";
    scene.becomes(CLUSTER, "shared", selector, json!({"disk": "ssd", "pool": "a100"})).await;
}

/// As KServe's does.
fn move_to_model(request: &Value) -> Value {
    let Some(uri) = request.pointer("/object/spec/predictor/sklearn/storageUri") else { return json!([]) };
    let model = json!({"modelFormat": {"name": "sklearn"}, "storageUri": uri});
    json!([{"op": "remove", "path": "/spec/predictor/sklearn"}, {"op": "add", "path": "/spec/predictor/model", "value": model}])
}

#[tokio::test]
async fn a_new_model_is_not_ready_by_the_old_status_and_the_old_one_does_not_outlive_its_field() {
    const SERVICE: Kind = ("serving.kserve.io/v1beta1", "InferenceService");
    let service = |name, predictor: Value| {
        annotated(object(SERVICE, name, json!({"spec": {"predictor": predictor}})), "readiness", "auto")
    };
    let sklearn = |uri: &str| json!({"sklearn": {"storageUri": uri}});
    let ready =
        |generation: u8| json!({"observedGeneration": generation, "conditions": [{"type": "Ready", "status": "True"}]});
    let (scene, mut agent) = syncing(SERVICE, json!({})).await;
    webhook::install(&scene.shard, &scene.fleet.namespace, move_to_model).await;
    eventually_eq("the webhook", true, async || {
        let is_moved =
            scene.shard.create(&service("probe", sklearn("x"))).await["spec"]["predictor"]["model"].is_object();
        scene.shard.delete(SERVICE, "probe").await;
        is_moved
    })
    .await;
    scene.put(&[service("scorer", sklearn("s3://models/1"))]).await;
    scene.shows("scorer", "Pending", "does not hold yet").await;
    scene.shard.patch_status(SERVICE, "scorer", &ready(7)).await;
    scene.synced("scorer").await;

    scene.put(&[service("scorer", sklearn("s3://models/2"))]).await;
    scene.becomes(SERVICE, "scorer", "/spec/predictor/model/storageUri", json!("s3://models/2")).await;
    scene.shows("scorer", "Pending", "does not hold yet").await;
    agent.terminate();
    let _agent = scene.start().await;
    scene.fleet.nexus("resync --all --timeout 80s").success();
    assert_eq!(scene.fleet.item("scorer")["state"], "Pending");
    // That of a child that was made anew.
    scene.shard.patch_status(SERVICE, "scorer", &ready(1)).await;
    scene.synced("scorer").await;

    let mut scaled = sklearn("s3://models/2");
    scaled["minReplicas"] = json!(3);
    scene.put(&[service("scorer", scaled)]).await;
    scene.becomes(SERVICE, "scorer", "/spec/predictor/minReplicas", json!(3)).await;
    scene.synced("scorer").await;

    let own = json!({"containers": [{"name": "own", "image": "scorer"}]});
    scene.put(&[service("scorer", own.clone())]).await;
    scene.becomes(SERVICE, "scorer", "/spec/predictor", own).await;
    scene.shard.patch_status(SERVICE, "scorer", &json!({"modelStatus": {"transitionStatus": "InvalidSpec"}})).await;
    scene.shows("scorer", "Failed", "failure").await;
}

#[tokio::test]
async fn a_cache_is_the_shards_own_and_empty_fields_are_no_drift_though_a_source_can_set_them() {
    const TEMPLATE: Kind = ("argoproj.io/v1alpha1", "WorkflowTemplate");
    let template = |archive: &str| {
        let memoize = json!({"key": "daily", "cache": {"configMap": {"name": "feature-cache"}}});
        let tuned = json!({"configMapKeyRef": {"name": "tuning", "key": "rate"}, "default": "1"});
        let spec = json!({
            "templates": [{"name": "build", "memoize": memoize}],
            "arguments": {"parameters": [{"name": "rate", "valueFrom": tuned}]},
            "archive": {archive: {}},
        });
        object(TEMPLATE, "features", json!({"spec": spec}))
    };
    let (scene, _agent) = syncing(TEMPLATE, json!({})).await;
    scene.put(&[config_map("feature-cache", "of the controller cluster"), template("none")]).await;
    scene.synced("features").await;
    assert_eq!(scene.shard.get(CONFIG_MAP, "feature-cache").await, None);

    let mut typed = template("none")["spec"]["templates"][0].take();
    typed.as_object_mut().unwrap().extend(
        [("inputs", json!({})), ("args", json!([])), ("metadata", json!({"at": null}))]
            .map(|(name, value)| (name.into(), value)),
    );
    assert_stays(&scene, TEMPLATE, "features", json!({"spec": {"templates": [typed], "hooks": {}}})).await;
    scene.put(&[template("tar")]).await;
    scene.becomes(TEMPLATE, "features", "/spec/archive", json!({"tar": {}})).await;
}

#[tokio::test]
async fn the_fleet_gives_a_kind_of_ones_own_a_profile_and_a_change_of_it_is_followed() {
    const KIND: Kind = ("profiles.example.com/v1", "Fitting");
    let mut profile = json!({"runOnce": true, "ended": "self.status.done", "failure": "self.status.broken"});
    let fitting = |data: &str| object(KIND, "fit", json!({"spec": {"login": "db", "data": data}}));
    let (scene, _agent) = syncing(KIND, profile.clone()).await;
    scene.put(&[fitting("one")]).await;
    scene.synced("fit").await;
    scene.shard.patch_status(KIND, "fit", &json!({"done": true, "broken": true})).await;
    scene.shows("fit", "Failed", "failure").await;
    scene.shard.patch_status(KIND, "fit", &json!({"done": false, "broken": false})).await;
    scene.put(&[fitting("two")]).await;
    scene.shows("fit", "Pending", "waits for its earlier run").await;
    scene.shard.delete(KIND, "fit").await;
    scene.becomes(KIND, "fit", "/spec/data", json!("two")).await;
    scene.synced("fit").await;
    scene.shard.delete(KIND, "fit").await;
    scene.shows("fit", "Synced", "ran once").await;

    profile["ended"] = json!("self.status ==");
    scene.put(&[listing(KIND, profile.clone())]).await;
    scene.shows("fit", "Failed", "ended of Fitting in the Fleet's spec.kinds").await;
    profile["ended"] = json!("self.status.done");
    profile["references"] = json!([{"kind": "Secret", "path": "spec.login"}]);
    scene.put(&[listing(KIND, profile)]).await;
    scene.shows("fit", "Failed", "Secret \"db\" does not exist").await;
    scene.put(&[secret("db", "one")]).await;
    scene.shows("fit", "Synced", "ran once").await;
    assert_eq!(scene.shard.secret_value("db").await.unwrap(), "one");
}
