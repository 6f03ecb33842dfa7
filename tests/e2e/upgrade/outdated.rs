//! A shard whose agent is older than the coordinator.

use nexus_tests::{Fleet, objects::*};
use serde_json::json;

use crate::{common::installed, coordinator::support::*};

/// Has the heartbeat of a shard, whose agent has been stopped, state an earlier protocol.
async fn pass_for_older(fleet: &Fleet, shard: &str) {
    let (name, annotation) = (format!("nexus-shard-{shard}"), super::stored::ours("heartbeat"));
    let mut beat = super::stored::json_in(&fleet.controller.client.get(LEASE, &name).await.unwrap(), "heartbeat");
    (beat["format"], beat["problem"]) = (json!(2), json!(null));
    let patch = json!({"metadata": {"annotations": {annotation: beat.to_string()}}}).to_string();
    let command = format!("patch lease {name} --type merge --field-manager nexus-agent -p");
    fleet.kubectl.command(&command).arg(patch).run().success();
}

#[tokio::test]
async fn it_is_granted_nothing_guarded_holds_rollouts_up_and_is_mended_by_an_upgrade() {
    let fleet = installed();
    let (_coordinator, mut agent) = (coordinating(&fleet, "").await, referenced(&fleet, "us").await);
    let staged = |value| annotated(secret("staged", value), "rollout", "history");
    let policy = object(("nexus.sneaksanddata.com/v1", "RolloutPolicy"), "history", json!({}));
    let varied = [secret("varied.us", "us"), annotated(secret("varied", "base"), "variant-by", "region")];
    let users = ["plain", "varied", "staged"].map(|name| mla(name, "v1", &[&format!("secret/{name}")]));
    for object in [policy, secret("plain", "one"), staged("one")].iter().chain(&varied).chain(&users) {
        fleet.controller.client.apply(object).await;
    }
    fleet.nexus("wait --all --timeout 80s").success();
    agent.terminate();
    pass_for_older(&fleet, "us").await;

    assert_eq!(
        ["plain", "varied", "staged"].map(|name| fleet.item(name)["state"].take()),
        ["Synced", "Unknown", "Unknown"]
    );
    for command in ["status", "shards", "doctor"] {
        assert_has(&format!("{}", fleet.nexus(command)), &["too old", "kubectl nexus join us"]);
    }
    let names = ["plain", "varied", "varied.us", "staged", "nexus-revision.staged.1", "nexus-revision.staged.2"];
    can_read(&fleet, "us", &names, &["plain"]).await;
    fleet.controller.client.apply(&staged("two")).await;
    prints(&fleet, "rollout status secret/staged", &["Progressing", "us (o"]).await;
    can_read(&fleet, "us", &names, &["plain"]).await;

    let _agent = fleet.agent("us").await.start();
    fleet.nexus("rollout status secret/staged --wait --timeout 80s").success();
    fleet.nexus("wait --all --timeout 80s").success();
}
