//! Where an undo goes, what it covers, and what it outlasts.

use super::*;

#[tokio::test]
async fn an_undo_outlasts_the_recreation_of_the_source_and_its_user() {
    let it = Staged::with_canary("eu").await;
    let source = &it.fleet.controller.client;
    it.complete("bad").await;
    it.fleet.nexus("rollout undo db").success();
    source.delete(SECRET, "db").await;
    source.delete(MLA, "a").await;
    for shard in ["eu", "us"] {
        has_value(&it.fleet, shard, "db", None).await;
    }
    it.let_coordinator_act().await;
    for object in [staged("db", "bad"), mla("a", "v1", &["secret/db"])] {
        source.apply(&object).await;
    }
    it.let_coordinator_act().await;
    it.assert_settled_on(["one", "one"]).await;
    it.reaches("Undone", 2).await;
}

#[tokio::test]
async fn the_last_good_revision_outlasts_any_number_that_nobody_approved() {
    let mut policy = careful(stage("canary", "eu", json!({})));
    policy["spec"]["history"] = json!(2);
    let it = Staged::under(policy).await;
    for revision in 2..5 {
        it.rotate(&revision.to_string()).await;
        it.reaches("AwaitingApproval", revision).await;
    }
    it.complete("bad").await;
    it.let_coordinator_act().await;
    it.fleet.nexus("rollout undo db").success();
    assert_eq!(it.values().await, ["one", "one"]);
    let kept = ["db", "nexus-revision.db.1", "nexus-revision.db.4", "nexus-revision.db.5"];
    holds(&it.fleet.controller.client, SECRET, &kept).await;
}

#[tokio::test]
async fn an_undo_goes_to_what_the_fleet_held_before() {
    let it = Staged::with_canary("eu").await;
    it.complete("bad").await;
    it.complete("worse").await;
    it.fleet.nexus("rollout undo db --to-revision 1").success();
    it.complete("four").await;
    for _ in 0..2 {
        it.fleet.nexus("rollout undo db").success();
        assert_eq!(it.values().await, ["one", "one"]);
    }
}

#[tokio::test]
async fn the_name_of_a_base_stands_for_its_variants() {
    let it = Staged::with_canary("eu").await;
    let fleet = &it.fleet;
    it.vary().await;
    fleet.controller.client.apply(&secret("db.us", "bad")).await;
    it.rollout_reaches("db.us", "AwaitingApproval", 2).await;
    assert_has(&fleet.nexus("rollout status secret/db --wait --timeout 1s").expect_code(1).stderr, &["secret/db.us"]);
    fleet.nexus("rollout promote secret/db").success();
    it.rollout_reaches("db.us", "Complete", 2).await;
    for _ in 0..2 {
        assert_has(&fleet.nexus("rollout undo secret/db").success().stdout, &["secret/db.us is back at revision 1"]);
        assert_eq!(it.values().await, ["one", "one"]);
    }
    let history = fleet.nexus("rollout history secret/db -o json").success().json();
    let variant = &history["variants"][1];
    assert_eq!([&history["name"], &variant["name"], &variant["items"][1]["outcome"]], ["db", "db.us", "Undone"]);
}

#[tokio::test]
async fn an_undo_that_moves_no_shard_that_needs_it_fails() {
    let it = Staged::with_canary("eu").await;
    it.rotate("bad").await;
    it.reaches("AwaitingApproval", 2).await;
    it.fleet.nexus("pause --shard eu").success();
    assert_has(&it.fleet.nexus("rollout undo db").expect_code(1).stderr, &["eu (paused)", "no shard has moved"]);
    it.rotate("three").await;
    it.fleet.nexus("rollout undo db --wait=false").success();
    it.fleet.nexus("resume --shard eu").success();
    has_value(&it.fleet, "eu", "db", Some("one")).await;
}

#[tokio::test]
async fn a_promote_erases_no_undo_that_waits_for_the_coordinator() {
    let mut it = Staged::with_canary("eu").await;
    it.rotate("bad").await;
    it.reaches("AwaitingApproval", 2).await;
    it.coordinator.terminate();
    it.fleet.nexus("rollout undo db --wait=false").success();
    assert_has(
        &it.fleet.nexus("rollout promote db --wait=false").expect_code(1).stderr,
        &["an undo of secret/db waits"],
    );
    it.coordinator = coordinating(&it.fleet, "").await;
    it.reaches("Undone", 2).await;
    it.assert_settled_on(["one", "one"]).await;
}
