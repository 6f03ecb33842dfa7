//! A kind that runs once: each version of its source is a new object on the shard.

use nexus_tests::{Kind, SECRET, eventually, objects::*};
use serde_json::{Value, json};

use super::profiles::{QUEUE, assert_stays, syncing};
use crate::sync::{
    policy::Policy,
    scene::{Scene, labelled},
};

const JOB: Kind = ("ray.io/v1", "RayJob");

fn job(entrypoint: &str) -> Value {
    let pod = json!({"containers": [{"name": "head", "envFrom": [{"secretRef": {"name": "db"}}]}]});
    let spec = json!({"entrypoint": entrypoint, "rayClusterSpec": {"headGroupSpec": {"template": {"spec": pod}}}});
    annotated(object(JOB, "train", json!({"spec": spec})), "readiness", "auto")
}

async fn comes_to(scene: &Scene, deployment: &str, job: &str) {
    scene.shard.patch_status(JOB, "train", &json!({"jobDeploymentStatus": deployment, "jobStatus": job})).await;
}

/// Waits for another object than `old`, which must not pass for finished, and returns its UID.
async fn is_replaced(scene: &Scene, old: &Value, entrypoint: &str) -> Value {
    let new = async || scene.shard.get(JOB, "train").await.filter(|copy| copy["metadata"]["uid"] != *old).ok_or(());
    let mut new = eventually("a new run", new).await;
    assert_eq!((&new["spec"]["entrypoint"], &new["status"]), (&json!(entrypoint), &Value::Null));
    scene.shows("train", "Pending", "does not hold yet").await;
    new["metadata"]["uid"].take()
}

#[tokio::test]
async fn an_ended_run_is_replaced_and_a_running_one_only_by_name() {
    let (scene, mut agent) = syncing(JOB, json!({})).await;
    agent.terminate();
    agent = scene.start_with("--delete-budget 0").await;
    scene.put(&[secret("db", "one"), job("one")]).await;
    let first = is_replaced(&scene, &Value::Null, "one").await;
    let secret_uid = scene.uid(SECRET, "db").await;
    comes_to(&scene, "Complete", "SUCCEEDED").await;
    scene.synced("train").await;

    scene.put(&[job("two")]).await;
    let second = is_replaced(&scene, &first, "two").await;
    comes_to(&scene, "Running", "RUNNING").await;
    scene.put(&[job("three")]).await;
    scene.shows("train", "Pending", "waits for its earlier run to end").await;
    agent.terminate();
    agent = scene.start_with("--delete-budget 0").await;
    comes_to(&scene, "Retrying", "FAILED").await;
    scene.fleet.nexus("resync --all --timeout 80s").success();
    let copy = scene.copy(JOB, "train").await;
    assert_eq!((&copy["metadata"]["uid"], &copy["spec"]["entrypoint"]), (&second, &json!("two")));
    comes_to(&scene, "Failed", "FAILED").await;
    let third = is_replaced(&scene, &second, "three").await;

    comes_to(&scene, "Running", "RUNNING").await;
    let mut suspended = job("three");
    suspended["spec"]["suspend"] = json!(true);
    scene.put(&[suspended]).await;
    scene.becomes(JOB, "train", "/spec/suspend", json!(true)).await;
    assert_eq!(scene.uid(JOB, "train").await, third);
    scene.nexus("resync train --timeout 80s", 0, "resynced");
    let fourth = is_replaced(&scene, &third, "three").await;

    comes_to(&scene, "Complete", "SUCCEEDED").await;
    scene.synced("train").await;
    agent.terminate();
    scene.source.delete(JOB, "train").await;
    scene.put(&[job("three")]).await;
    let diff = scene.fleet.nexus("diff --shard-context eu").expect_code(1);
    assert!(diff.stdout.contains("replace RayJob"), "{diff}");
    let _agent = scene.start_with("--delete-budget 0").await;
    is_replaced(&scene, &fourth, "three").await;
    assert_eq!(scene.uid(SECRET, "db").await, secret_uid);

    comes_to(&scene, "Failed", "FAILED").await;
    scene.shows("train", "Failed", "failure").await;
    scene.shard.delete(JOB, "train").await;
    scene.fleet.nexus("resync --all --timeout 80s").expect_code(1);
    assert_eq!(scene.shard.get(JOB, "train").await, None);
}

#[tokio::test]
async fn a_result_is_kept_if_the_shard_would_refuse_the_next_run() {
    const SPARK: Kind = ("sparkoperator.k8s.io/v1beta2", "SparkApplication");
    let (scene, _agent) = syncing(SPARK, json!({})).await;
    let application = |name: &str, image: &str| object(SPARK, name, json!({"spec": {"image": image}}));
    let policy = Policy::install(&scene, "CREATE", "sparkapplications", "object.spec.image == 'one'").await;
    policy.refuses(|word| application(&format!("probe-{word}"), word)).await;
    scene.put(&[application("features", "one")]).await;
    scene.synced("features").await;
    scene.shard.patch_status(SPARK, "features", &json!({"applicationState": {"state": "COMPLETED"}})).await;
    scene.put(&[application("features", "b")]).await;
    scene.shows("features", "Failed", "cannot write it").await;
    assert_eq!(scene.copy(SPARK, "features").await["spec"]["image"], "one");
}

#[tokio::test]
async fn what_a_queue_that_the_shard_chose_has_written_stays() {
    const TORCH: Kind = ("kubeflow.org/v1", "PyTorchJob");
    let (scene, _agent) = syncing(TORCH, json!({})).await;
    let workers = |template: Value| json!({"pytorchReplicaSpecs": {"Worker": {"template": template}}});
    scene.put(&[object(TORCH, "fit", json!({"spec": workers(json!({"spec": {"priority": 1}}))}))]).await;
    scene.synced("fit").await;
    let pod = json!({"nodeSelector": {"pool": "a"}, "tolerations": [{"key": "spot"}]});
    let mut admitted = workers(json!({"metadata": {"labels": {"kueue.x-k8s.io/podset": "worker"}}, "spec": pod}));
    admitted["runPolicy"] = json!({"suspend": false});
    assert_stays(&scene, TORCH, "fit", labelled(json!({"spec": admitted}), QUEUE, "default")).await;

    let before = scene.copy(TORCH, "fit").await["spec"].take();
    scene.shard.patch(TORCH, "fit", &json!({"spec": workers(json!({"spec": {"priority": 9}}))})).await;
    scene.becomes(TORCH, "fit", "/spec", before).await;
}
