//! What commit 4c71be3 left: pauses, a held copy, a variant, a withheld Secret, an undone rollout and a finished run.

use nexus_tests::{SECRET, eventually_eq, objects::*};
use serde_json::{Value, json};

use super::{assert_untouched, release::Release, stored::Stored};
use crate::{
    common::private,
    coordinator::support::can_read,
    sync::scene::{Scene, list},
};

const SYNCED: &str = "plain regional";

fn staged(value: &str) -> Value {
    annotated(secret("staged-db", value), "rollout", "history")
}

async fn live_through(scene: &Scene) {
    let policy = object(("nexus.sneaksanddata.com/v1", "RolloutPolicy"), "history", json!({}));
    scene.put(&[policy, staged("one"), annotated(secret("private", "x"), "export", "false")]).await;
    scene
        .put(&[secret("regional-db.eu", "two"), annotated(secret("regional-db", "one"), "variant-by", "region")])
        .await;
    scene.put(&["plain", "frozen", "held"].map(|name| secret(&format!("{name}-db"), "one"))).await;
    let users = ["plain", "regional", "staged", "frozen", "held"];
    scene.put(&users.map(|name| mla(name, "v1", &[&format!("secret/{name}-db")]))).await;
    scene.put(&[annotated(mla("ran", "v1", &[]), "run-once", "true")]).await;
    scene.synced(&(users.join(" ") + " ran")).await;
    scene.reported().await;
    scene.shard.delete(MLA, "ran").await;

    scene.put(&[staged("two")]).await;
    eventually_eq("the second revision", Some("two".into()), async || scene.shard.secret_value("staged-db").await)
        .await;
    scene.synced("staged").await;
    scene.nexus("rollout undo secret/staged-db", 0, "revision 1");
    scene.nexus("pause secret/frozen-db held --reason upgrade", 0, "acknowledged by 1 shard");
    scene.source.delete(MLA, "held").await;
    scene.shows("held", "Held", "paused").await;
    scene.source.patch(SECRET, "frozen-db", &json!({"stringData": {"value": "two"}})).await;
    scene.frozen("mla/frozen", "secret/frozen-db").await;
    scene.settle().await;
    scene.reported().await;
}

#[tokio::test]
async fn what_the_second_release_left_is_taken_over_coordinator_first() {
    if let Some(release) = Release::to_record(2).await {
        live_through(&release.scene).await;
        release.save_and_upgrade(SYNCED).await;
    }
    let fleet = private();
    // A run is known by its source's UID, which a server assigns anew. `shared/tests/upgrade.rs` has that one.
    Stored::fixtures(2).without("ran").load(&fleet, |entry, _| entry.clone()).await;
    let before = Stored::read(&fleet).await;
    fleet.install();
    let scene = Scene::of(fleet, "referenced").await;
    let start = scene.mark();
    let coordinator = scene.fleet.coordinator().await.start();
    coordinator.says(200, "coordinating").await;
    let names = ["plain-db", "frozen-db", "regional-db", "regional-db.eu", "staged-db", "nexus-revision.staged-db.1"];
    can_read(&scene.fleet, "eu", &names, &["plain-db"]).await;

    let _agent = scene.start().await;
    let granted = ["plain-db", "frozen-db", "regional-db.eu", "nexus-revision.staged-db.1"];
    can_read(&scene.fleet, "eu", &names, &granted).await;
    scene.synced(SYNCED).await;
    scene.shows("staged", "Paused", "was undone, to revision 1").await;
    scene.shows("held", "Held", "paused").await;
    scene.frozen("mla/frozen", "secret/frozen-db").await;
    scene.settle().await;
    scene.reported().await;
    let after = Stored::read(&scene.fleet).await;
    assert_untouched(&scene, start, [&before, &after]);
    assert_eq!(after.epoch(), before.epoch());
    let history = scene.fleet.nexus("rollout history secret/staged-db -o json").success().json();
    assert_eq!(list(&history["items"]).count(), 2, "{history}");

    // The guards that were in force have been recorded.
    scene.fleet.kubectl.command("replace -f -").stdin(&secret("private", "x").to_string()).run().success();
    scene.put(&[mla("curious", "v1", &["secret/private"]), staged("x")]).await;
    scene.shows("curious", "Failed", "export is remembered").await;
    scene.synced("staged").await;
    scene.nexus("resume secret/frozen-db", 0, "resumed");
    scene.synced("frozen").await;
    let value = async |name| scene.shard.secret_value(name).await.unwrap();
    assert_eq!([value("staged-db").await, value("frozen-db").await, value("regional-db").await], ["x", "two", "two"]);
}
