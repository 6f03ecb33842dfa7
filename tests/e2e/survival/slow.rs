//! Links on which one object takes longer than any time limit.

use std::time::Duration;

use nexus_tests::{CONFIG_MAP, SECRET, eventually_eq, objects::*};
use serde_json::json;

use super::linked::{Linked, Side};
use crate::common::installed;

/// Each Secret needs 2.7 s of the link to itself.
async fn large_secrets_arrive_and_a_small_change_passes_them(side: Side, large: &[&str]) {
    let mut linked = Linked::join(installed()).await;
    linked.pod = linked.pod.flags("--request-timeout 2s --reconcile-timeout 2s --workers 2");
    let (fleet, _agent) = (&linked.fleet, linked.start().await);
    let (source, shard) = (&fleet.controller.client, &fleet.shard("eu").client);
    for name in large {
        source.apply(&secret(name, &"x".repeat(400_000))).await;
    }
    linked.relay(side).throttle(1_600_000);
    let uses: Vec<_> = large.iter().map(|name| format!("secret/{name}")).collect();
    source.apply(&mla("large", "v1", &uses.iter().map(String::as_str).collect::<Vec<_>>())).await;
    source.apply(&secret("db", "urgent")).await;
    fleet.reaches("large", "Synced").await;

    eventually_eq("the small Secret", Some("urgent".to_owned()), async || shard.secret_value("db").await).await;
    let mut copies = shard.list(SECRET).await;
    copies.sort_by_key(|copy| copy["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap());
    let order: Vec<_> = copies.iter().map(|copy| copy["metadata"]["name"].as_str().unwrap()).collect();
    assert!(order[..large.len() - 1].contains(&"db"), "{order:?}");
}

#[tokio::test]
async fn large_secrets_are_read_over_a_slow_link_and_a_small_change_passes_them() {
    large_secrets_arrive_and_a_small_change_passes_them(Side::Controller, &["l1", "l2", "l3", "l4"]).await;
}

#[tokio::test]
async fn large_secrets_are_written_over_a_slow_link_and_a_small_change_passes_them() {
    large_secrets_arrive_and_a_small_change_passes_them(Side::Shard, &["l1", "l2"]).await;
}

#[tokio::test]
async fn a_list_ends_although_the_server_cuts_off_every_answer_that_takes_long() {
    let linked = Linked::join(installed()).await;
    // Well over what the sockets between the server and the relay hold.
    for index in 0..60 {
        let metadata = json!({"metadata": {"annotations": {"filler": "x".repeat(250_000)}}});
        linked.fleet.controller.client.create(&object(CONFIG_MAP, &format!("c{index}"), metadata)).await;
    }
    let relay = linked.relay(Side::Controller);
    relay.time_out_if(Duration::from_secs(1), |request| request.path.contains("/configmaps?limit"));
    relay.throttle(24_000_000);
    linked.start().await;
}
