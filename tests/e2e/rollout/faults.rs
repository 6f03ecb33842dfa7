//! It fails closed.

use nexus_tests::{Relay, relay::Request};

use super::*;
use crate::common::private;

#[tokio::test]
async fn without_a_coordinator_every_shard_keeps_and_repairs_its_revision() {
    let mut it = Staged::with_canary("eu").await;
    it.coordinator.terminate();
    it.rotate("two").await;
    for (agent, shard) in it.agents.iter_mut().zip(["eu", "us"]) {
        agent.terminate();
        it.fleet.shard(shard).client.delete(SECRET, "db").await;
        *agent = it.fleet.agent(shard).await.start();
        has_value(&it.fleet, shard, "db", Some("one")).await;
    }
    it.assert_settled_on(["one", "one"]).await;
    prints(&it.fleet, "status a", &["eu  Pending", "us  Pending", "waits for the coordinator to stage it"]).await;
    assert_has(&it.fleet.nexus("rollout undo db --timeout 1s").expect_code(1).stderr, &["nothing was asked"]);
    can_read(&it.fleet, "us", &["db"], &[]).await;

    it.coordinator = coordinating(&it.fleet, "").await;
    it.reaches("AwaitingApproval", 2).await;
    it.coordinator.kill();
    it.coordinator = coordinating(&it.fleet, "").await;
    it.assert_settled_on(["two", "one"]).await;
}

#[tokio::test]
async fn deleting_the_rollout_or_the_source_and_relabelling_move_nothing_early() {
    let mut it = Staged::with_canary("eu").await;
    let source = it.fleet.controller.client.clone();
    it.rotate("two").await;
    it.reaches("AwaitingApproval", 2).await;
    source.delete(ROLLOUT, "secret.db").await;
    it.reaches("AwaitingApproval", 2).await;
    it.rotate("three").await;
    it.reaches("AwaitingApproval", 3).await;
    source.patch(ROLLOUT, "secret.db", &annotated(json!({}), "promote", "2")).await;
    holds_refusal(&it, "the newest is 3").await;

    source.delete(SECRET, "db").await;
    prints(&it.fleet, "status a", &["was deleted while it is staged"]).await;
    assert_eq!(get(&it.fleet, &as_shard(&it.fleet, "us").await, "secrets/db").await, 403);
    // As `kubectl replace --force` does with a file that lacks the annotation.
    source.apply(&secret("db", "four")).await;
    it.reaches("AwaitingApproval", 4).await;
    it.assert_settled_on(["four", "one"]).await;
    it.rotate("four").await;
    it.assert_settled_on(["four", "one"]).await;

    relabel(&it.fleet, "us", json!({"region": "eu"})).await;
    has_value(&it.fleet, "us", "db", Some("four")).await;
    relabel(&it.fleet, "us", json!({"region": "us"})).await;
    it.restart_coordinator().await;
    it.assert_settled_on(["four", "four"]).await;
    it.fleet.nexus("rollout undo db").success();
    source.delete(ROLLOUT, "secret.db").await;
    it.reaches("Undone", 4).await;

    it.coordinator.terminate();
    source.delete(ROLLOUT, "secret.db").await;
    for name in source.names(INDEX).await {
        source.delete(INDEX, &name).await;
    }
    it.coordinator = coordinating(&it.fleet, "").await;
    assert_has(it.reaches("Halted", 4).await["message"].as_str().unwrap(), &["was lost"]);
    it.assert_settled_on(["one", "one"]).await;

    source.apply(&annotated(staged("db", "four"), "export", "false")).await;
    for shard in ["eu", "us"] {
        has_value(&it.fleet, shard, "db", None).await;
    }
}

#[tokio::test]
async fn the_history_of_a_deleted_source_goes_after_30_days_if_nothing_refers_to_it() {
    let it = Staged::with_canary("eu").await;
    let source = &it.fleet.controller.client;
    source.delete(SECRET, "db").await;
    prints(&it.fleet, "rollout status db", &["does not exist"]).await;
    source.patch(ROLLOUT, "secret.db", &json!({"spec": {"missingSince": "2020-01-01T00:00:00Z"}})).await;
    it.let_coordinator_act().await;
    assert_eq!(source.names(SECRET).await, ["nexus-revision.db.1"]);
    source.delete(MLA, "a").await;
    holds(source, ROLLOUT, &[]).await;
    assert_eq!(source.names(SECRET).await, [""; 0]);
}

#[tokio::test]
async fn an_error_of_a_server_counts_against_no_revision_and_a_refusal_does() {
    let mut policy = careful(stage("canary", "eu", json!({})));
    policy["spec"]["onFailure"] = json!("Undo");
    let mut it = Staged::under(policy).await;
    it.agents[0].terminate();
    it.coordinator.terminate();
    let relay;
    (it.coordinator, relay) = coordinating_through_relay(&it.fleet).await;
    let to_shard = Relay::start(&it.fleet.shard("eu").plane).unwrap();
    it.agents[0] = it.fleet.agent("eu").await.through(&to_shard).start();
    it.assert_settled_on(["one", "one"]).await;

    let writes_secret = |it: &Request| it.is_write() && it.path.contains("/secrets");
    [&relay, &to_shard].into_iter().for_each(|relay| relay.answer_if(503, writes_secret));
    it.rotate("two").await;
    eventually("a second try", async || {
        let tries = relay.requests().into_iter().filter(writes_secret).count();
        if tries > 1 { Ok(()) } else { Err(tries) }
    })
    .await;
    relay.pass();
    prints(&it.fleet, "status a", &["eu  Failed", "cannot write it"]).await;
    it.let_coordinator_act().await;
    assert_eq!(it.reaches("Progressing", 2).await["message"], "stage canary waits for eu to hold revision 2");
    to_shard.answer_if(422, writes_secret);
    prints(&it.fleet, "rollout status db", &["waits to see whether this lasts: mla/a has failed on eu"]).await;
    to_shard.pass();
    it.reaches("AwaitingApproval", 2).await;
}

#[tokio::test]
async fn a_kind_that_cannot_be_listed_stops_no_rollout() {
    const GADGET: Kind = ("unseen.example.com/v1", "Gadget");
    let it = Staged::with_canary("eu").await;
    let source = &it.fleet.controller.client;
    source.install_crds(&[open_crd(GADGET, "gadgets")]).await;
    source.apply(&fleet_with(&[GADGET])).await;
    prints(&it.fleet, "doctor", &["the coordinator may not watch gadgets"]).await;
    it.let_coordinator_act().await;
    it.rotate("two").await;
    it.reaches("AwaitingApproval", 2).await;
    it.fleet.nexus("rollout promote db").success();
    it.fleet.nexus("rollout status db --wait --timeout 80s").success();
    assert_eq!(it.values().await, ["two", "two"]);
}

async fn holds_refusal(it: &Staged, why: &str) {
    eventually("a refusal", async || {
        let rollout = it.fleet.controller.client.get(ROLLOUT, "secret.db").await.unwrap();
        let is_refused = rollout["spec"]["refused"].as_str().is_some_and(|said| said.contains(why));
        if is_refused && rollout["metadata"]["annotations"].is_null() { Ok(()) } else { Err(rollout) }
    })
    .await;
}

#[tokio::test]
async fn a_value_that_comes_with_the_annotation_is_staged_too() {
    let fleet = installed();
    let (coordinator, agents) =
        (coordinating(&fleet, "").await, [joined(&fleet, "eu").await, referenced(&fleet, "us").await]);
    for object in [secret("db", "one"), mla("a", "v1", &["secret/db"]), careful(stage("canary", "eu", json!({})))] {
        fleet.controller.client.apply(&object).await;
    }
    fleet.nexus("wait a --timeout 80s").success();
    let it = Staged { fleet, coordinator, agents };
    it.rotate("two").await;
    it.reaches("AwaitingApproval", 1).await;
    it.fleet.controller.client.apply(&mla("a", "v2", &["secret/db"])).await;
    it.assert_settled_on(["two", "one"]).await;
    assert_eq!(it.fleet.shard("us").client.image_tag("a").await.unwrap(), "v2");
    can_read(&it.fleet, "us", &["db", "nexus-revision.db.1"], &[]).await;
    it.fleet.nexus("rollout promote db").success();
    it.fleet.nexus("wait a --timeout 80s").success();
}

#[tokio::test]
async fn a_restore_gives_no_shard_what_the_backup_had_not_released_and_uninstall_leaves_no_revision() {
    let fleet = private();
    fleet.install();
    let (_running, source) =
        ([coordinating(&fleet, "").await, referenced(&fleet, "eu").await], &fleet.controller.client);
    let policy = object(POLICY, "careful", json!({"spec": {"stages": [{"name": "all", "approval": true}]}}));
    for object in [policy, staged("db", "one"), mla("a", "v1", &["secret/db"])] {
        source.apply(&object).await;
    }
    fleet.nexus("wait a --timeout 80s").success();
    source.apply(&staged("db", "two")).await;
    prints(&fleet, "rollout status db", &["waits for approval"]).await;
    let backup = fleet.controller.plane.snapshot();
    source.apply(&staged("db", "three")).await;
    fleet.nexus("rollout promote db").success();
    has_value(&fleet, "eu", "db", Some("three")).await;

    fleet.controller.plane.restore(&backup);
    prints(&fleet, "status", &["Held"]).await;
    fleet.nexus("resync --all --accept-older --wait=false").success();
    has_value(&fleet, "eu", "db", Some("one")).await;
    prints(&fleet, "status", &["revision 2 of Secret \"db\" waits for approval"]).await;

    drop(_running);
    assert_has(
        &fleet.nexus("uninstall --yes").success().stderr,
        &["what the source has: secret/db (AwaitingApproval)"],
    );
    assert_eq!(source.names(SECRET).await, ["db"]);
}
