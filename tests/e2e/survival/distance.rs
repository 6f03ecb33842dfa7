//! A controller cluster that is far away, over HTTP/2.

use std::time::Duration;

use nexus_tests::{Wan, Way, eventually_eq, objects::*};
use serde_json::json;

use crate::{common::installed, coordinator::support::*};

#[tokio::test]
async fn all_requests_share_two_connections_and_pings_find_them_dead() {
    let fleet = installed();
    let way = Way { round_trip: Duration::from_millis(100), ..Way::default() };
    let (wan, source) = (Wan::start(&fleet.controller.plane, way).unwrap(), &fleet.controller.client);
    fleet.join("eu", &format!("--access namespace --controller-url {}", wan.url()));
    let large = "x".repeat(300_000);
    for index in 0..8 {
        let name = format!("db-{index}");
        source.apply(&secret(&name, if index < 5 { &large } else { "one" })).await;
        source.apply(&mla(&format!("a{index}"), "v1", &[&format!("secret/{name}")])).await;
    }
    // Without pings, nothing would notice for longer than the test waits.
    let mut agent = fleet.agent("eu").await.flags("--request-timeout 10m").start();
    fleet.nexus("wait --all --timeout 80s").success();
    assert_eq!(fleet.shard("eu").client.secret_value("db-4").await.unwrap(), large);
    eventually_eq("two connections at most", true, async || wan.connections() <= 2).await;

    wan.forget_connections();
    source.apply(&secret("db-7", "two")).await;
    has_value(&fleet, "eu", "db-7", Some("two")).await;
    assert_has(&agent.log(), &["cannot reach"]);
    assert!(!agent.log().contains("did not answer"), "{}", agent.log());

    agent.terminate();
    let _agent = fleet.agent("eu").await.flags("--disable-http2").start();
    eventually_eq("a connection for each watch", true, async || wan.connections() > 6).await;
    source.apply(&secret("db-7", "three")).await;
    has_value(&fleet, "eu", "db-7", Some("three")).await;
}

#[tokio::test]
async fn an_agent_follows_other_shards_only_to_tell_a_move_from_a_typo() {
    let fleet = installed();
    let (source, mark) = (&fleet.controller.client, fleet.controller.plane.audit().mark());
    let placed = |name, selector| annotated(mla(name, "v1", &[&format!("secret/{name}")]), "shard-selector", selector);
    fleet.join("us", "--label region=us");
    for object in
        [secret("here", "one"), secret("there", "one"), placed("here", "region=eu"), placed("there", "region=us")]
    {
        source.apply(&object).await;
    }
    let (_coordinator, agent) = (coordinating(&fleet, "").await, referenced(&fleet, "eu").await);
    fleet.nexus("wait here --timeout 80s").success();
    let of_every_shard = || {
        let requests = fleet.controller.plane.audit().since(mark).namespace(&fleet.namespace).user_agent("nexus-agent");
        requests.resource("shards").name("").len()
    };
    assert_eq!((of_every_shard(), agent.metric("nexus_objects{state=\"Failed\"").await), (0, 0.0));

    source.apply(&placed("here", "region=ue")).await;
    eventually_eq("the typo to be reported", 1.0, async || agent.metric("nexus_objects{state=\"Failed\"").await).await;
    assert!(of_every_shard() > 0);
    holds(&fleet.shard("eu").client, MLA, &["here"]).await;

    // Of `there`, only a version was kept.
    source.apply(&secret("there", "two")).await;
    source.patch(SHARD, "us", &json!({"metadata": {"labels": {"region": "ue"}}})).await;
    source.apply(&placed("there", "region=eu")).await;
    holds(&fleet.shard("eu").client, MLA, &["there"]).await;
    has_value(&fleet, "eu", "there", Some("two")).await;
}

/// A read that finds out by itself has first filled the connection for all that is urgent.
#[tokio::test]
async fn a_spec_that_is_known_to_be_large_is_asked_for_only_once() {
    let fleet = installed();
    let way = Way { round_trip: Duration::from_millis(100), ..Way::default() };
    let (wan, audit) = (Wan::start(&fleet.controller.plane, way).unwrap(), fleet.controller.plane.audit());
    fleet.join("eu", &format!("--access namespace --controller-url {}", wan.url()));
    let names = Vec::from_iter((0..6).map(|index| format!("a{index}")));
    for name in &names {
        fleet.controller.client.apply(&mla(name, &"x".repeat(300_000), &[])).await;
    }
    let _agent = fleet.agent("eu").await.start();
    fleet.nexus("wait --all --timeout 80s").success();

    let mark = audit.mark();
    fleet.nexus("resync --all --timeout 80s").success();
    eventually_eq("one read of each", names, async || {
        let requests = audit.since(mark).namespace(&fleet.namespace).user_agent("nexus-agent");
        let mut read = Vec::from_iter(
            requests.resource("machinelearningalgorithms").verb("get").iter().map(|request| request.name.clone()),
        );
        read.sort();
        read
    })
    .await;
}
