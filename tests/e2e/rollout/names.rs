//! A Secret that changes by taking a new name.

use super::*;

#[tokio::test]
async fn a_new_name_is_staged_when_a_custom_algorithm_moves_to_it() {
    const SERVER: Kind = ("names.example.com/v1", "Server");
    let it = Staged::with_canary("eu").await;
    let (fleet, source) = (&it.fleet, &it.fleet.controller.client);
    source.install_crds(&[open_crd(SERVER, "servers")]).await;
    source.apply(&fleet_with(&[SERVER])).await;
    fleet.install();
    ["eu", "us"].into_iter().for_each(|shard| fleet.join(shard, ""));
    let server = |name: &str, optional: bool| {
        let pod = json!({"volumes": [{"name": "db", "secret": {"secretName": name, "optional": optional}}]});
        object(SERVER, "s", json!({"spec": {"template": {"spec": pod}}}))
    };
    for object in [staged("key-0", "zero"), server("key-0", false)] {
        source.apply(&object).await;
    }
    fleet.nexus("wait server/s --timeout 80s").success();

    for (old, name, optional) in [("key-0", "key-1", false), ("key-1", "key-2", true)] {
        source.apply(&staged(name, name)).await;
        it.rollout_reaches(name, "Complete", 1).await;
        source.apply(&server(name, optional)).await;
        has_value(fleet, "eu", name, Some(name)).await;
        it.let_coordinator_act().await;
        let us = &fleet.shard("us").client;
        assert_eq!(us.names(SECRET).await, ["db", old]);
        assert_has(&us.get(SERVER, "s").await.unwrap()["spec"].to_string(), &[old]);
        it.rollout_reaches(name, "AwaitingApproval", 1).await;
        fleet.nexus(&format!("rollout promote {name}")).success();
        fleet.nexus("wait server/s --timeout 80s").success();
        holds(us, SECRET, &["db", name]).await;
    }
}

#[tokio::test]
async fn a_new_name_for_a_nexus_algorithm_goes_at_once_and_says_so() {
    let it = Staged::with_canary("eu").await;
    let (fleet, source) = (&it.fleet, &it.fleet.controller.client);
    for object in [staged("db-2", "two"), mla("a", "v2", &["secret/db-2"])] {
        source.apply(&object).await;
    }
    fleet.nexus("wait a --timeout 80s").success();
    assert_has(&it.rollout_reaches("db-2", "Complete", 1).await["message"].to_string(), &["not staged"]);
    assert_has(&fleet.nexus("doctor").stdout, &["secret/db-2 was not staged"]);
    eventually("an Event", async || {
        let events = json!(source.list(("v1", "Event")).await).to_string();
        if events.contains("not staged") { Ok(()) } else { Err(events) }
    })
    .await;
}
