//! Honest: a coordinator or an agent that is alive but cannot do its job is as good as away, and says so.

use std::time::Duration;

use nexus_tests::{Fleet, Relay, eventually, eventually_eq, eventually_within, objects::*, relay::Request};

use super::support::*;
use crate::common::installed;

async fn sync_a_secret(fleet: &Fleet) {
    fleet.controller.client.apply(&secret("db", "one")).await;
    fleet.controller.client.apply(&mla("a", "v1", &["secret/db"])).await;
    fleet.reaches("a", "Synced").await;
}

async fn rotations_outlive(fault: impl Fn(&Relay), cause: &str) {
    let fleet = installed();
    let ((coordinator, relay), _agent) = (coordinating_through_relay(&fleet).await, referenced(&fleet, "eu").await);
    let (standby, viewer) = (fleet.coordinator().await.start(), viewer(&fleet).await);
    sync_a_secret(&fleet).await;

    fault(&relay);
    fleet.controller.client.apply(&secret("db", "two")).await;
    assert_has(&fleet.nexus(&format!("wait a --timeout 10s {viewer}")).expect_code(1).stderr, &["Unknown", cause]);
    eventually_within(Duration::from_secs(50), "the rotation", async || {
        fleet.shard("eu").client.secret_value("db").await.filter(|value| value == "two").ok_or(())
    })
    .await;
    assert_has(&fleet.nexus("status").stdout, &[cause]);
    assert_has(&fleet.nexus(&format!("doctor {viewer}")).expect_code(1).stdout, &[cause]);
    coordinator.says(503, "").await;
    assert_eq!((coordinator.metric("nexus_leader").await, standby.metric("nexus_leader").await), (1.0, 0.0));

    relay.pass();
    fleet.nexus(&format!("wait a --timeout 80s {viewer}")).success();
    assert_eq!(fleet.status()["coordinatorOnline"], true);
}

fn writes_index(request: &Request) -> bool {
    request.is_write() && request.path.contains("/dependencyindexes")
}

#[tokio::test]
async fn rotations_outlive_an_index_that_is_refused() {
    rotations_outlive(|relay| relay.answer_if(403, writes_index), "403").await;
}

#[tokio::test]
async fn rotations_outlive_an_index_whose_writes_hang() {
    rotations_outlive(|relay| relay.stall_if(writes_index), "cannot publish versions").await;
}

#[tokio::test]
async fn rotations_outlive_a_coordinator_that_is_blind() {
    rotations_outlive(|relay| relay.answer_if(403, |request| request.path.contains("/secrets")), "cannot see Secret")
        .await;
}

#[tokio::test]
async fn grants_that_could_not_be_written_are_not_announced() {
    let fleet = installed();
    let (source, (_coordinator, relay)) = (&fleet.controller.client, coordinating_through_relay(&fleet).await);
    fleet.join("eu", "");
    let announced =
        async || Some(source.get((SHARD.0, "DependencyIndex"), "grants").await?["spec"]["grants"]["eu"].take());
    let before = eventually("the empty grants", async || announced().await.ok_or(())).await;
    let is_grant = |request: &Request| request.is_write() && request.path.contains("/roles/");
    relay.answer_if(403, is_grant);
    source.apply(&secret("db", "one")).await;
    source.apply(&mla("a", "v1", &["secret/db"])).await;
    eventually("a third try", async || relay.requests().into_iter().filter(is_grant).nth(2).ok_or(())).await;
    assert_eq!(announced().await.as_ref(), Some(&before));
    prints(&fleet, "status", &["cannot keep grants"]).await;

    relay.pass();
    eventually("the new grants", async || announced().await.filter(|now| *now != before).ok_or(())).await;
}

async fn is_offline_within(seconds: u64, fleet: &Fleet, cause: &str) {
    eventually_within(Duration::from_secs(seconds), "the shard to be offline", async || {
        let shard = fleet.status()["shards"][0].take();
        if shard["message"].as_str().is_some_and(|why| why.contains(cause)) { Ok(()) } else { Err(shard) }
    })
    .await;
}

async fn unwritten_reports_are_unknown(fault: impl Fn(&Relay)) {
    let fleet = installed();
    let relay = Relay::start(&fleet.controller.plane).unwrap();
    fleet.join("eu", &format!("--access namespace --controller-url {}", relay.url()));
    let agent = fleet.agent("eu").await.start();
    sync_a_secret(&fleet).await;

    fault(&relay);
    fleet.controller.client.apply(&mla("b", "v1", &[])).await;
    is_offline_within(45, &fleet, "cannot write its reports").await;
    assert_eq!(fleet.item("a")["state"], "Unknown");
    agent.says(503, "cannot write its reports").await;
    relay.pass();
    fleet.nexus("wait --all --timeout 80s").success();
}

#[tokio::test]
async fn a_shard_whose_reports_are_refused_is_unknown() {
    unwritten_reports_are_unknown(|relay| {
        relay.answer_if(403, |it| it.is_write() && it.path.contains("/shardreports"))
    })
    .await;
}

#[tokio::test]
async fn a_shard_whose_reports_hang_is_unknown() {
    unwritten_reports_are_unknown(|relay| relay.stall_if(|it| it.path.contains("/shardreports"))).await;
}

#[tokio::test]
async fn an_agent_whose_shard_hangs_goes_on_saying_so_until_another_leads() {
    let fleet = installed();
    let relay = Relay::start(&fleet.shard("eu").plane).unwrap();
    fleet.join("eu", "--access namespace");
    let cut_off = fleet.agent("eu").await.through(&relay).start();
    sync_a_secret(&fleet).await;
    let beat = async || {
        let lease = fleet.controller.client.get(LEASE, "nexus-shard-eu").await.unwrap();
        let beat = lease["metadata"]["annotations"]["nexus.sneaksanddata.com/heartbeat"].as_str().unwrap();
        (lease["spec"].clone(), serde_json::from_str::<serde_json::Value>(beat).unwrap())
    };
    let next = async |(last, _): &(_, _)| {
        let later = async || Some(beat().await).filter(|(spec, _)| spec != last).ok_or(());
        eventually_within(Duration::from_secs(30), "another beat", later).await
    };

    relay.stall();
    eventually_eq("its lead", 0.0, async || cut_off.metric("nexus_leader").await).await;
    let first = next(&beat().await).await;
    let second = next(&first).await;
    // A higher sequence would hide a restore from whoever leads next.
    assert_eq!(first.1["sequence"], second.1["sequence"]);
    is_offline_within(0, &fleet, "shard cluster").await;

    let _successor = fleet.agent("eu").await.start();
    fleet.reaches("a", "Synced").await;
    let mut last = beat().await;
    for _ in 0..2 {
        last = next(&last).await;
        assert!(last.1["problem"].is_null(), "{last:?}");
    }
}
