//! Agents of format 1, and fleets that stage nothing.

use super::*;

#[tokio::test]
async fn an_old_agent_is_held_back_by_its_grants_or_said_to_be_unprotected() {
    let mut it = Staged::with_canary("eu").await;
    for (agent, shard) in it.agents.iter_mut().zip(["eu", "us"]) {
        agent.terminate();
        pass_for_format_1(&it.fleet, shard).await;
    }
    // It has to read the source, and the source is what its stage has.
    can_read(&it.fleet, "us", &["db"], &["db"]).await;
    it.rotate("two").await;
    let item = it.reaches("Progressing", 2).await;
    can_read(&it.fleet, "us", &["db", "nexus-revision.db.2"], &[]).await;
    assert_eq!([&item["shards"][0]["protected"], &item["shards"][1]["protected"]], [false, true]);
    assert_has(&it.fleet.nexus("doctor").expect_code(1).stdout, &["secret/db reaches eu at once"]);
    it.fleet.nexus("rollout promote db --full").success();
    can_read(&it.fleet, "us", &["db"], &["db"]).await;
}

#[tokio::test]
async fn a_fleet_that_stages_nothing_asks_nothing_about_rollouts() {
    let fleet = installed();
    let mark = fleet.controller.plane.audit().mark();
    let _running = [coordinating(&fleet, "").await, joined(&fleet, "eu").await];
    for object in [secret("db", "one"), mla("a", "v1", &["secret/db"])] {
        fleet.controller.client.apply(&object).await;
    }
    fleet.nexus("wait a --timeout 80s").success();
    assert_has(&fleet.nexus("rollout undo db").expect_code(1).stderr, &["secret/db is not staged", "rollout=POLICY"]);
    let requests = fleet.controller.plane.audit().since(mark).namespace(&fleet.namespace);
    let requests = requests.filter(|it| {
        it.resource.starts_with("rollout") || it.resource == "dependencyindexes" && it.user.ends_with("shard-eu")
    });
    assert!(
        requests.clone().user_agent("nexus-").is_empty() && requests.clone().user_agent("kubectl-nexus").is_empty(),
        "{requests:#?}"
    );
}
