//! There is no way round an approval or a gate.

use nexus_tests::eventually_eq;

use super::*;

#[tokio::test]
async fn a_promote_that_is_applied_twice_passes_one_gate() {
    let it = Staged::under(careful(stage("canary", "eu", json!({"soak": "1h"})))).await;
    let source = &it.fleet.controller.client;
    it.rotate("two").await;
    prints(&it.fleet, "rollout status db", &["its soak"]).await;
    for _ in 0..2 {
        source.patch(ROLLOUT, "secret.db", &annotated(json!({}), "promote", "2")).await;
        eventually_eq("the request", Value::Null, async || {
            source.get(ROLLOUT, "secret.db").await.unwrap()["metadata"]["annotations"].take()
        })
        .await;
    }
    it.assert_settled_on(["two", "one"]).await;
    it.fleet.nexus("rollout promote db").success();
    has_value(&it.fleet, "us", "db", Some("two")).await;
}

#[tokio::test]
async fn a_shard_that_is_away_during_a_rotation_still_needs_its_approval() {
    let mut it = Staged::with_canary("eu").await;
    it.remove("us").await;
    it.rotate("two").await;
    has_value(&it.fleet, "eu", "db", Some("two")).await;
    it.let_coordinator_act().await;
    it.join("us", "--label region=us").await;
    it.assert_settled_on(["two", "one"]).await;
    it.reaches("AwaitingApproval", 2).await;
}

#[tokio::test]
async fn a_canary_that_joins_again_without_its_label_gets_what_the_rest_has() {
    let mut it = Staged::with_canary("eu").await;
    it.rotate("two").await;
    it.reaches("AwaitingApproval", 2).await;
    it.remove("eu").await;
    it.fleet.shard("eu").client.delete(SECRET, "db").await;
    it.join("eu", "--access namespace").await;
    it.assert_settled_on(["one", "one"]).await;
}

#[tokio::test]
async fn a_variant_that_no_canary_uses_soaks_on_a_stand_in() {
    let it = Staged::under(careful(stage("canary", "eu", json!({"soak": "1h"})))).await;
    it.vary().await;
    it.fleet.controller.client.apply(&secret("db.us", "two")).await;
    it.rollout_reaches("db.us", "AwaitingApproval", 2).await;
    it.assert_settled_on(["one", "one"]).await;
    it.fleet.nexus("rollout promote db.us").success();
    it.assert_settled_on(["one", "two"]).await;
    it.let_coordinator_act().await;
    let item = it.rollout_reaches("db.us", "Progressing", 2).await;
    assert_has(&item.to_string(), &["stage canary waits for its soak", "\"standIn\":\"us\""]);
}

#[tokio::test]
async fn a_variant_that_takes_the_place_of_its_base_is_staged() {
    let it = Staged::with_canary("eu").await;
    for object in [secret("db.eu", "eu"), secret("db.us", "us"), varied("one")] {
        it.fleet.controller.client.apply(&object).await;
    }
    has_value(&it.fleet, "eu", "db", Some("eu")).await;
    it.let_coordinator_act().await;
    it.assert_settled_on(["eu", "one"]).await;
    it.fleet.nexus("rollout promote db").success();
    it.fleet.nexus("rollout status db --wait --timeout 80s").success();
    assert_eq!(it.values().await, ["eu", "us"]);

    it.fleet.controller.client.apply(&secret("db.ap", "ap")).await;
    it.rollout_reaches("db.ap", "Complete", 1).await;
    relabel(&it.fleet, "us", json!({"region": "ap"})).await;
    it.rollout_reaches("db.ap", "AwaitingApproval", 1).await;
    it.assert_settled_on(["eu", "us"]).await;
}
