//! A source that is older than its copy does not overwrite it.

use nexus_tests::{SECRET, objects::*};
use serde_json::json;

use super::{Pair, replace};
use crate::{
    common::private,
    coordinator::support::*,
    sync::scene::{Scene, labelled},
};

#[tokio::test]
async fn a_snapshot_of_etcd_revives_no_password_until_it_is_written_again_or_accepted() {
    let fleet = private();
    fleet.install();
    let scene = Scene::of(fleet, "referenced").await;
    let _coordinator = coordinating(&scene.fleet, "").await;
    let mut agent = scene.start().await;
    let names = ["written", "named", "rest"];
    scene.put(&names.map(|name| secret(name, "revoked"))).await;
    scene.put(&names.map(|name| mla(name, "v1", &[&format!("secret/{name}")]))).await;
    scene.synced("written named rest").await;
    let plane = &scene.fleet.controller.plane;
    let backup = plane.snapshot();
    scene.put(&names.map(|name| secret(name, "good"))).await;
    scene.synced("written named rest").await;

    plane.restore(&backup);
    for name in names {
        scene.shows(name, "Held", "is older than this shard's copy").await;
    }
    for command in ["status rest", "status --summary", "doctor"] {
        let output = scene.fleet.nexus(command);
        assert!(output.stdout.contains("--accept-older") && !output.stdout.contains("prune"), "{output}");
    }
    // The manager that owns the content adds a label, which moves its time.
    scene.put(&[labelled(secret("named", "revoked"), "chart", "2")]).await;
    let moved = async || {
        let (source, copy) = (scene.source.get(SECRET, "named").await?, scene.shard.get(SECRET, "named").await?);
        let time = source["metadata"]["managedFields"][0]["time"].as_str()?.to_owned();
        copy["metadata"]["annotations"].to_string().contains(&time).then_some(())
    };
    nexus_tests::eventually_eq("the copy to note the time", Some(()), moved).await;
    agent.terminate();
    scene.source.patch(SECRET, "rest", &json!({"metadata": {"labels": {"team": "risk"}}})).await;
    let _agent = scene.start().await;

    scene.put(&[secret("written", "new")]).await;
    scene.synced("written").await;
    scene.nexus("resync named --accept-older --timeout 80s", 0, "resynced");
    scene.shows("rest", "Held", "older").await;
    let value = async |name| scene.shard.secret_value(name).await.unwrap();
    assert_eq!([value("written").await, value("named").await, value("rest").await], ["new", "revoked", "good"]);
    scene.nexus("resync --all --accept-older --timeout 80s", 0, "resynced");
    assert_eq!(value("rest").await, "revoked");
}

#[tokio::test]
async fn a_source_that_velero_brings_back_is_held_and_one_that_its_owner_makes_anew_is_not() {
    let pair = Pair::with(&[secret("db", "revoked"), mla("a", "v1", &["secret/db"])]).await;
    pair.fleet.nexus("wait a --timeout 80s").success();
    replace(&pair.fleet, &secret("db", "good"), "--force");
    pair.fleet.nexus("wait a --timeout 80s").success();

    replace(&pair.fleet, &labelled(secret("db", "revoked"), "velero.io/restore-name", "monday"), "--force");
    prints(&pair.fleet, "status secret/db", &["eu  Held", "us  Held", "--accept-older"]).await;
    assert_eq!(pair.values("db").await, ["good", "good"]);
    replace(&pair.fleet, &labelled(secret("db", "new"), "velero.io/restore-name", "monday"), "--force");
    pair.fleet.nexus("wait a --timeout 80s").success();
    assert_eq!(pair.values("db").await, ["new", "new"]);

    replace(&pair.fleet, &labelled(secret("db", "revoked"), "velero.io/restore-name", "in-place"), "");
    prints(&pair.fleet, "status secret/db", &["eu  Held", "us  Held"]).await;
    assert_eq!(pair.values("db").await, ["new", "new"]);
}
