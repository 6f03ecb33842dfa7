//! Fleets that stage nothing.

use super::*;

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
