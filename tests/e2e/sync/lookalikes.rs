//! Labels and marks that were cloned or inherited make nothing ours.

use http::Method;
use nexus_tests::{CONFIG_MAP, Kind, SECRET, objects::*};
use serde_json::{Value, json};

use super::scene::*;

const MARKS: &str = "nexus.sneaksanddata.com/marks";

/// `object` with these fields of the metadata of `model`.
fn dressed(mut object: Value, model: &Value, fields: &[&str]) -> Value {
    fields.iter().for_each(|field| object["metadata"][field] = model["metadata"][field].clone());
    object
}

fn child_of(mut object: Value, owner: &Value, controller: bool) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    object["metadata"]["ownerReferences"] =
        json!([{"apiVersion": MLA.0, "kind": MLA.1, "name": name, "uid": uid, "controller": controller}]);
    object
}

async fn assert_untouched(scene: &Scene, objects: &[(Kind<'_>, Value)]) {
    for (kind, object) in objects {
        assert_eq!(scene.copy(*kind, object["metadata"]["name"].as_str().unwrap()).await, *object);
    }
}

#[tokio::test]
async fn backups_and_an_operators_children_are_never_touched() {
    let (scene, mut agent) = Scene::running().await;
    scene.put(&[secret("db", "one"), mla("a", "v1", &["secret/db"])]).await;
    scene.synced("a").await;
    let (a, db, both) = (scene.copy(MLA, "a").await, scene.copy(SECRET, "db").await, ["labels", "annotations"]);
    let mut planted = Vec::new();
    for (kind, object) in [
        (SECRET, dressed(secret("db-backup", "theirs"), &db, &both)),
        (SECRET, dressed(secret("db-clone", "theirs"), &db, &["labels", "annotations", "managedFields"])),
        (CONFIG_MAP, dressed(config_map("db", "theirs"), &db, &both)),
        (MLA, dressed(mla("a-backup", "theirs", &[]), &a, &both)),
        (SECRET, child_of(dressed(secret("a-login", "theirs"), &a, &both), &a, true)),
        (SECRET, child_of(dressed(secret("a", "theirs"), &a, &both), &a, true)),
        (SECRET, child_of(dressed(secret("a-labelled", "theirs"), &a, &["labels"]), &a, true)),
        (SECRET, child_of(dressed(secret("a-uncontrolled", "theirs"), &a, &["labels"]), &a, false)),
    ] {
        planted.push((kind, scene.shard.create(&object).await));
    }
    scene.settle().await;
    agent.terminate();
    let _agent = scene.start().await;
    scene.settle().await;
    assert_untouched(&scene, &planted).await;

    for name in ["db-backup", "a-labelled"] {
        scene.put(&[secret(name, "ours"), mla(name, "v1", &[&format!("secret/{name}")])]).await;
        scene.shows(name, "Failed", "ErrResourceExists").await;
    }
    assert_untouched(&scene, &planted).await;
}

#[tokio::test]
async fn copies_whose_marks_name_nothing_are_taken_over_in_place_or_held() {
    let (scene, mut agent) = Scene::running().await;
    scene.put(&[mla("first", "v1", &[])]).await;
    scene.synced("first").await;
    agent.terminate();
    let first = scene.copy(MLA, "first").await;
    let epoch = &serde_json::from_str::<Value>(first["metadata"]["annotations"][MARKS].as_str().unwrap()).unwrap();
    let marks = json!({"format": 1, "owner": "controller-cluster", "epoch": epoch["epoch"]}).to_string();
    let plant = async |manager: &str, name: &str| {
        let path = format!("/api/v1/namespaces/{}/secrets?fieldManager={manager}", scene.fleet.namespace);
        let copy = annotated(ours(secret(name, "one")), "marks", &marks);
        scene.shard.request(Method::POST, &path, Some(&copy)).await.unwrap()
    };
    let (db, restored) = (plant("nexus-agent", "db").await, plant("kubectl-create", "restored").await);
    let (clone, backup) = (plant("nexus-agent", "clone").await, plant("kubectl-create", "backup").await);
    scene
        .put(&[secret("db", "two"), secret("restored", "two"), mla("a", "v1", &["secret/db", "secret/restored"])])
        .await;

    let _agent = scene.start().await;
    scene.synced("a").await;
    scene.shows("clone", "Held", "").await;
    scene.shows("backup", "Held", "").await;
    for (name, was) in [("db", &db), ("restored", &restored), ("clone", &clone)] {
        assert_eq!(scene.uid(SECRET, name).await, was["metadata"]["uid"]);
    }
    scene.source.delete(MLA, "a").await;
    scene.gone(SECRET, "db").await;
    scene.gone(SECRET, "restored").await;
    assert_untouched(&scene, &[(SECRET, backup)]).await;

    scene.nexus("prune --yes", 0, "removed 2 copies");
    assert_eq!(scene.shard.names(SECRET).await, [""; 0]);
}
