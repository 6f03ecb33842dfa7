//! A key that comes or goes together with the algorithm that needs it.

use super::*;

/// `db` with these keys, and the algorithm `a` that requires each.
fn commit(tag: &str, keys: &[&str]) -> [Value; 2] {
    let (mut db, mut user) = (staged("db", tag), mla("a", tag, &[]));
    let value = db["data"]["value"].take();
    db["data"] = keys.iter().map(|key| (*key, value.clone())).collect();
    let variable = |key| json!({"name": key, "valueFrom": {"secretKeyRef": {"name": "db", "key": key}}});
    user["spec"]["env"] = keys.iter().map(variable).collect();
    [db, user]
}

#[tokio::test]
async fn an_added_key_leaves_later_stages_pending_and_an_undo_takes_it_away() {
    let it = Staged::with_canary("eu").await;
    for object in commit("two", &["value", "account"]) {
        it.fleet.controller.client.apply(&object).await;
    }
    it.reaches("AwaitingApproval", 2).await;
    it.assert_settled_on(["two", "one"]).await;
    prints(&it.fleet, "status a", &["eu  Synced", "us  Pending"]).await;

    assert_has(&it.fleet.nexus("rollout undo db").success().stdout, &["revision 1 on 2 shards"]);
    assert_eq!(it.values().await, ["one", "one"]);
    prints(&it.fleet, "status a", &["eu  Failed", "lacks the key \"account\""]).await;
}

#[tokio::test]
async fn a_key_that_is_renamed_a_moment_before_its_user_halts_nothing() {
    let it = Staged::with_canary("eu").await;
    let source = &it.fleet.controller.client;
    let ([_, old_user], [db, new_user]) = (commit("one", &["value"]), commit("two", &["renamed"]));
    source.apply(&old_user).await;
    it.fleet.nexus("wait a --timeout 80s").success();
    source.apply(&db).await;
    prints(&it.fleet, "rollout status db", &["mla/a has failed on eu"]).await;
    source.apply(&new_user).await;
    it.reaches("AwaitingApproval", 2).await;
    it.fleet.nexus("rollout promote db").success();
    it.fleet.nexus("wait a --timeout 80s").success();
    it.reaches("Complete", 2).await;
}
