//! API servers that are absent, restart, refuse or go silent.

use std::time::Instant;

use http::Method;
use nexus_tests::{Relay, SECRET, eventually, eventually_eq, objects::*, relay::Request};
use serde_json::json;

use super::linked::{Linked, Side, arrives, logs, publish};
use crate::common::{installed, joined, private};

/// Waits for the agent to try its Lease a few times, and checks that it does not spin meanwhile. A slow machine only
/// raises the allowance.
async fn retries_calmly(relay: &Relay) {
    let (before, started) = (relay.requests().len(), Instant::now());
    let leases = || relay.requests()[before..].iter().filter(|request| request.path.contains("/leases/")).count();
    eventually("three tries", async || Some(leases()).filter(|tries| *tries >= 3).ok_or(())).await;
    let (sent, took) = (relay.requests().len() - before, started.elapsed());
    println!("{sent} requests in {took:.1?}");
    assert!(sent as f64 <= 60.0 + 10.0 * took.as_secs_f64(), "{sent} requests in {took:?}");
}

async fn every_refusal_is_survived(side: Side) {
    let linked = Linked::join(installed()).await;
    let mut agent = linked.start().await;
    for status in [401, 403, 410, 429, 500, 503] {
        let (version, logged) = (format!("{side:?}-{status}"), agent.log().len());
        linked.relay(side).answer(status);
        agent.says(503, side.words()).await;
        publish(&linked.fleet, &version).await;
        agent.says(503, &status.to_string()).await;
        retries_calmly(linked.relay(side)).await;
        assert!(agent.log()[logged..].contains(side.words()));
        assert_ne!(linked.fleet.item("a")["state"], "Synced");
        assert_eq!(agent.http("/healthz").await.unwrap().0, 200);
        linked.relay(side).pass();
        linked.caught_up(&agent, &version).await;
    }
    linked.assert_nothing_was_deleted();
    assert_eq!(agent.terminate().code(), Some(0));
}

#[tokio::test]
async fn every_refusal_by_the_controller_cluster_is_named_and_survived() {
    every_refusal_is_survived(Side::Controller).await;
}

#[tokio::test]
async fn every_refusal_by_the_shard_is_named_and_survived() {
    every_refusal_is_survived(Side::Shard).await;
}

#[tokio::test]
async fn a_shard_cut_off_in_silence_is_unknown_whatever_its_clock_says_and_delays_no_other() {
    let linked = Linked::join(installed()).await;
    let fleet = &linked.fleet;
    let (agent, _other) = (linked.start().await, joined(fleet, "us").await);
    linked.relay(Side::Controller).stall();
    let lease = format!("/apis/{}/namespaces/{}/leases/nexus-shard-eu", LEASE.0, fleet.namespace);
    let future = json!({"spec": {"renewTime": "2999-01-01T00:00:00.000000Z"}});
    let as_agent = format!("{lease}?fieldManager=nexus-agent");
    fleet.controller.client.request(Method::PATCH, &as_agent, Some(&future)).await.unwrap();

    agent.says(503, "controller cluster").await;
    fleet.reaches("a", "Unknown").await;
    assert_eq!(fleet.status()["shards"][0]["online"], false);
    assert!(agent.metric("nexus_cluster_last_answer_seconds{cluster=\"controller\"").await > 20.0);

    publish(fleet, "silent-controller").await;
    arrives(fleet, "us", "silent-controller").await;
    fleet.nexus("wait a --shard us").success();
    arrives(fleet, "eu", "first").await;

    linked.relay(Side::Controller).pass();
    linked.caught_up(&agent, "silent-controller").await;
    linked.assert_nothing_was_deleted();
}

#[tokio::test]
async fn an_agent_whose_own_cluster_goes_silent_stops_and_says_so_in_status() {
    let linked = Linked::join(installed()).await;
    let (fleet, agent) = (&linked.fleet, linked.start().await);
    linked.relay(Side::Shard).stall();
    agent.says(503, "shard cluster").await;
    fleet.reaches("a", "Unknown").await;
    logs(&agent, "stopped syncing").await;
    assert_eq!(agent.metric("nexus_leader").await, 0.0);

    publish(fleet, "silent-shard").await;
    linked.relay(Side::Shard).pass();
    linked.caught_up(&agent, "silent-shard").await;
    linked.assert_nothing_was_deleted();
}

#[tokio::test]
async fn watches_that_die_in_silence_are_noticed_while_all_else_answers() {
    let linked = Linked::join(installed()).await;
    let (fleet, shard) = (&linked.fleet, &linked.fleet.shard("eu").client);
    fleet.controller.client.apply(&mla("b", "v1", &[])).await;
    let agent = linked.start().await;
    fleet.reaches("b", "Synced").await;
    for side in [Side::Controller, Side::Shard] {
        linked.relay(side).stall_if(Request::is_watch);
    }
    publish(fleet, "silent-watches").await;
    shard.delete(MLA, "b").await;
    assert_ne!(fleet.item("a")["state"], "Synced");
    logs(&agent, "did not answer").await;
    let logged = agent.log().len();
    fleet.reaches("a", "Unknown").await;
    // Lists still work, but must not pass for sight: a second round of them shows that the watches were given up again.
    let relay = linked.relay(Side::Controller);
    let before = relay.requests().len();
    eventually("the Shards to be listed twice more", async || {
        let requests = relay.requests().split_off(before);
        let lists = requests.iter().filter(|request| request.path.contains("/shards?") && !request.is_watch()).count();
        if lists >= 2 { Ok(()) } else { Err(lists) }
    })
    .await;
    assert!(!agent.log()[logged..].contains("INFO syncing"), "{}", agent.log());
    for side in [Side::Controller, Side::Shard] {
        linked.relay(side).pass();
    }
    linked.caught_up(&agent, "silent-watches").await;
    eventually_eq("the deleted copy", Some("v1".to_owned()), async || shard.image_tag("b").await).await;
    linked.assert_nothing_was_deleted();
}

#[tokio::test]
async fn refused_watches_alone_make_the_agent_unready_until_one_works() {
    let linked = Linked::join(installed()).await;
    let (agent, relay) = (linked.start().await, linked.relay(Side::Controller));
    relay.answer_if(403, Request::is_watch);
    logs(&agent, "403").await;
    let logged = agent.log().len();
    retries_calmly(relay).await;
    assert!(!agent.log()[logged..].contains("INFO syncing"), "{}", agent.log());
    linked.fleet.reaches("a", "Unknown").await;

    publish(&linked.fleet, "refused-watches").await;
    relay.pass();
    linked.caught_up(&agent, "refused-watches").await;
    linked.assert_nothing_was_deleted();
}

#[tokio::test]
async fn api_servers_may_be_absent_at_start_and_restart_later() {
    let fleet = private();
    fleet.install();
    let linked = Linked::join(fleet).await;
    let (fleet, shard) = (&linked.fleet, linked.fleet.shard("eu"));
    let planes = [(Side::Controller, &fleet.controller.plane), (Side::Shard, &shard.plane)];
    planes.iter().for_each(|(_, plane)| plane.stop());
    let agent = linked.pod.start();
    for (side, plane) in planes {
        agent.says(503, &format!("cannot see the {}", side.words())).await;
        assert_eq!(agent.http("/healthz").await.unwrap().0, 200);
        plane.restart();
    }
    linked.caught_up(&agent, "first").await;
    let uid = shard.client.get(SECRET, "db").await.unwrap()["metadata"]["uid"].clone();

    for (side, plane) in planes {
        plane.stop();
        agent.says(503, side.words()).await;
        plane.restart();
        let version = format!("{side:?}-restarted");
        publish(fleet, &version).await;
        linked.caught_up(&agent, &version).await;
    }
    assert_eq!(shard.client.get(SECRET, "db").await.unwrap()["metadata"]["uid"], uid);
    assert!(!agent.log().contains("restored"), "a restart was taken for a restore:\n{}", agent.log());
    linked.assert_nothing_was_deleted();
}
