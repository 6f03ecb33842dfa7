//! One agent works for a shard, and one cluster bears its name.

use nexus_tests::{Relay, eventually, objects::*};

use super::linked::{Linked, Side, arrives, logs, publish};
use crate::common::installed;

#[tokio::test]
async fn a_standby_takes_over_from_a_leader_that_is_killed_or_told_to_stop() {
    let linked = Linked::join(installed()).await;
    let (mut first, mut second) = (linked.start().await, linked.pod.start());
    second.says(200, "standing by").await;
    assert_eq!((first.metric("nexus_leader").await, second.metric("nexus_leader").await), (1.0, 0.0));

    first.kill();
    publish(&linked.fleet, "after-sigkill").await;
    linked.caught_up(&second, "after-sigkill").await;

    let mut third = linked.pod.start();
    third.says(200, "standing by").await;
    let leases = &linked.fleet.shard("eu").client;
    third.freeze();
    assert_eq!(second.terminate().code(), Some(0));
    assert_eq!(leases.get(LEASE, "nexus-agent").await.unwrap()["spec"]["holderIdentity"], "");
    third.thaw();
    publish(&linked.fleet, "after-sigterm").await;
    linked.caught_up(&third, "after-sigterm").await;
    assert_eq!(third.interrupt().code(), Some(0));
    linked.assert_nothing_was_deleted();
}

#[tokio::test]
async fn a_leader_that_was_frozen_past_its_term_writes_nothing_when_it_wakes() {
    let linked = Linked::join(installed()).await;
    let (fleet, frozen) = (&linked.fleet, linked.start().await);
    let direct = fleet.controller.plane.admin().kubeconfig();
    let successor = fleet.agent("eu").await.controller_kubeconfig(direct.path()).start();
    successor.says(200, "standing by").await;

    frozen.freeze();
    publish(fleet, "while-frozen").await;
    linked.caught_up(&successor, "while-frozen").await;
    // Work that the sleeper will find undone, and its Lease out of reach, so that only its own clock can stop it.
    successor.freeze();
    publish(fleet, "at-waking").await;
    linked.relay(Side::Shard).answer_if(503, |request| request.path.contains("/leases/"));
    let sides = [Side::Controller, Side::Shard];
    let before = sides.map(|side| linked.relay(side).requests().len());
    frozen.thaw();
    logs(&frozen, "stopped syncing").await;
    successor.thaw();
    linked.relay(Side::Shard).pass();
    frozen.says(200, "standing by").await;
    linked.caught_up(&successor, "at-waking").await;

    for (side, before) in sides.into_iter().zip(before) {
        let mut writes = linked.relay(side).requests().split_off(before);
        writes.retain(|request| request.is_write() && !request.path.contains("/leases/nexus-agent"));
        assert!(writes.is_empty(), "{writes:#?}");
    }
}

#[tokio::test]
async fn a_second_cluster_is_refused_a_shards_name_even_after_an_outage() {
    let linked = Linked::join(installed()).await;
    let (fleet, agent) = (&linked.fleet, linked.start().await);
    fleet.join("us", "--access namespace");
    let relay = Relay::start(&fleet.controller.plane).unwrap();
    let kubeconfig = fleet.controller.plane.admin().server(relay.url()).kubeconfig();
    let rival = fleet.agent("us").await.env("NEXUS_SHARD", "eu").controller_kubeconfig(kubeconfig.path()).start();
    fleet.controller.client.delete(SHARD, "us").await;
    let refusal = "another cluster already claims the name of shard \"eu\"";
    rival.says(503, refusal).await;
    logs(&rival, refusal).await;

    relay.cut();
    linked.relay(Side::Controller).cut();
    fleet.reaches("a", "Unknown").await;
    let before = relay.requests().len();
    relay.pass();
    eventually("the rival to see the stale heartbeat twice", async || {
        let looks = relay.requests()[before..].iter().filter(|request| request.path.contains("nexus-shard-eu")).count();
        if looks >= 2 { Ok(()) } else { Err(looks) }
    })
    .await;
    linked.relay(Side::Controller).pass();
    assert!(!relay.requests().iter().any(|request| request.is_write()), "the rival took the name");

    publish(fleet, "still-ours").await;
    linked.caught_up(&agent, "still-ours").await;
    rival.says(503, refusal).await;
    assert!(fleet.shard("us").client.names(MLA).await.is_empty());

    drop(agent);
    arrives(fleet, "us", "still-ours").await;
}

#[tokio::test]
async fn one_cluster_on_both_sides_is_refused_under_any_address() {
    let fleet = installed();
    publish(&fleet, "first").await;
    let (plane, relay) = (&fleet.controller.plane, Relay::start(&fleet.controller.plane).unwrap());
    let (direct, relayed) = (plane.admin().kubeconfig(), plane.admin().server(relay.url()).kubeconfig());
    let agent = fleet.product.agent().args(["sync", "--shard", "eu", "--namespace", &fleet.namespace]);
    let output = agent.arg("--controller-kubeconfig").arg(&direct).arg("--kubeconfig").arg(&relayed).run();
    assert!(output.code == 2 && output.stderr.contains("both sides are the same cluster"), "{output}");
    let writes = plane.audit().since(Default::default()).namespace(&fleet.namespace).user_agent("nexus-agent").writes();
    assert!(writes.is_empty(), "{writes:#?}");
}
