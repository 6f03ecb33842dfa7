//! What a pipeline gates on is about the change that it made.

use super::*;

#[tokio::test]
async fn waiting_for_a_rollout_never_passes_on_another_revision() {
    let mut it = Staged::with_canary("eu").await;
    let viewer = viewer(&it.fleet).await;
    it.fleet.nexus(&format!("rollout status db --wait --timeout 80s {viewer}")).success();
    it.coordinator.terminate();
    it.rotate("two").await;
    for flags in ["--timeout 0".into(), format!("--timeout 0 {viewer}"), format!("--timeout 3s {viewer}")] {
        it.fleet.nexus(&format!("rollout status db --wait {flags}")).expect_code(1);
    }

    it.coordinator = coordinating(&it.fleet, "").await;
    it.reaches("AwaitingApproval", 2).await;
    let mark = it.fleet.controller.plane.audit().mark();
    let waiting = it.fleet.kubectl.command("nexus rollout status db --wait --timeout 80s").spawn();
    eventually("it to have seen the Rollout", async || {
        let requests = it.fleet.controller.plane.audit().since(mark).namespace(&it.fleet.namespace);
        let requests = requests.user_agent("kubectl-nexus").resource("rollouts");
        if requests.is_empty() { Err(requests) } else { Ok(()) }
    })
    .await;
    it.let_coordinator_act().await;
    it.complete("three").await;
    assert_has(&waiting.output().expect_code(1).stderr, &["revision 2 was superseded by revision 3"]);
}

#[tokio::test]
async fn promote_and_undo_act_on_what_is_selected_and_only_at_the_revision_that_was_seen() {
    let it = Staged::with_canary("eu").await;
    let (fleet, source) = (&it.fleet, &it.fleet.controller.client);
    let labelled = |mut object: Value, team: &str| {
        object["metadata"]["labels"] = json!({"team": team});
        object
    };
    for object in [staged("key", "one"), labelled(mla("b", "v1", &["secret/key"]), "risk")] {
        source.apply(&object).await;
    }
    fleet.nexus("wait b --timeout 80s").success();
    it.rotate("two").await;
    it.reaches("AwaitingApproval", 2).await;
    for object in [labelled(staged("db", "three"), "fraud"), staged("key", "two")] {
        source.apply(&object).await;
    }
    it.reaches("AwaitingApproval", 3).await;
    it.rollout_reaches("key", "AwaitingApproval", 2).await;
    for line in ["promote db", "undo db", "promote db key", "undo --all"] {
        let refused = fleet.nexus(&format!("rollout {line} --revision 2")).expect_code(1);
        assert_has(&refused.stderr, &["nothing was done", "the newest of secret/db is 3"]);
    }
    fleet.nexus("rollout promote -l team=nobody").expect_code(1);
    it.rollout_reaches("key", "AwaitingApproval", 2).await;

    fleet.nexus("rollout promote -l team=risk --revision 2").success();
    it.rollout_reaches("key", "Complete", 2).await;
    it.assert_settled_on(["three", "one"]).await;
    fleet.nexus("rollout promote -l team=fraud").success();
    it.reaches("Complete", 3).await;
    fleet.nexus("rollout undo --all").success();
    assert_eq!(it.values().await, ["one", "one"]);
    has_value(fleet, "us", "key", Some("one")).await;
}

#[tokio::test]
async fn wait_fails_while_a_rollout_of_what_it_names_is_halted() {
    let mut policy = careful(stage("canary", "eu", json!({"jobs": {"succeeded": 1}})));
    policy["spec"]["deadline"] = json!("3s");
    let it = Staged::under(policy).await;
    it.fleet.controller.client.apply(&mla("b", "v1", &[])).await;
    it.rotate("two").await;
    it.reaches("Halted", 2).await;
    it.assert_settled_on(["two", "one"]).await;
    for line in ["a --shard eu", "secret/db --shard eu", "a"] {
        let failed = it.fleet.nexus(&format!("wait {line} --timeout 80s")).expect_code(1).stderr;
        assert!(failed.contains("the rollout of secret/db is Halted") && !failed.contains("timed out"), "{failed}");
    }
    it.fleet.nexus("wait b --timeout 80s").success();
}
