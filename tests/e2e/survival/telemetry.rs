//! Prometheus metrics and DogStatsD gauges follow what the agent does.

use std::{io, net::UdpSocket, os::unix::net::UnixDatagram};

use nexus_tests::{Running, SECRET, eventually, eventually_eq, objects::*, relay::Request, scratch_dir};

use super::linked::{Linked, Side, arrives, publish};
use crate::common::installed;

async fn rises(agent: &Running, series: &str) {
    eventually(&format!("{series} to rise"), async || match agent.metric(series).await > 0.0 {
        true => Ok(()),
        false => Err(agent.http("/metrics").await),
    })
    .await;
}

#[tokio::test]
async fn every_metric_moves_with_what_it_measures_and_none_names_an_object() {
    let linked = Linked::join(installed()).await;
    let (fleet, relay) = (&linked.fleet, linked.relay(Side::Shard));
    let agent = linked.pod.clone().flags("--workers 1 --check-interval 1s").start();
    linked.caught_up(&agent, "first").await;
    assert_eq!(
        agent.metric("nexus_drift_repairs_total").await + agent.metric("nexus_queue_depth{priority=\"change").await,
        0.0
    );
    fleet.shard("eu").client.delete(SECRET, "db").await;
    rises(&agent, "nexus_drift_repairs_total{kind=\"Secret\"}").await;

    let writes_a_copy = |request: &Request| request.is_write() && !request.path.contains("/leases/");
    relay.answer_if(500, writes_a_copy);
    publish(fleet, "second").await;
    for series in [
        "nexus_retries_total",
        "nexus_reconcile_total{kind=\"Secret\",result=\"error\"}",
        "nexus_objects{state=\"Failed\"}",
    ] {
        rises(&agent, series).await;
    }
    relay.hold_if(writes_a_copy);
    for name in ["telltale-1", "telltale-2", "telltale-3"] {
        fleet.controller.client.apply(&mla(name, "v1", &[])).await;
    }
    rises(&agent, "nexus_queue_depth{priority=\"change\"}").await;
    rises(&agent, "nexus_periodic_check_lag_seconds").await;
    relay.pass();
    eventually_eq("synced objects", 4.0, async || agent.metric("nexus_objects{state=\"Synced\"}").await).await;
    fleet.controller.client.delete(MLA, "telltale-1").await;

    for series in [
        "nexus_ready",
        "nexus_leader",
        "nexus_reconcile_total{kind=\"MachineLearningAlgorithm\",result=\"success\"}",
        "nexus_reconcile_duration_seconds_sum",
        "nexus_queue_wait_seconds_sum{priority=\"change\"}",
        "nexus_queue_wait_seconds_count{priority=\"background\"}",
        "nexus_writes_total{kind=\"Secret\",action=\"create\"}",
        "nexus_writes_total{kind=\"Secret\",action=\"update\"}",
        "nexus_writes_total{kind=\"MachineLearningAlgorithm\",action=\"delete\"}",
        "nexus_cluster_last_answer_seconds{cluster=\"controller\"}",
        "nexus_cluster_last_answer_seconds{cluster=\"shard\"}",
    ] {
        rises(&agent, series).await;
    }
    assert_eq!(agent.metric("nexus_objects{state=\"Failed\"}").await, 0.0);
    let (_, page) = agent.http("/metrics").await.unwrap();
    assert!(!page.contains("telltale") && !page.contains("\"db\""), "{page}");
}

async fn receives_both_gauges(prefix: &str, receive: impl Fn(&mut [u8]) -> io::Result<usize>) {
    let (mut lines, mut buffer) = (Vec::new(), [0; 1024]);
    eventually("both gauges", async || {
        while let Ok(length) = receive(&mut buffer) {
            lines.push(String::from_utf8_lossy(&buffer[..length]).into_owned());
        }
        let has = |gauge: &&str| {
            let value = |line: &String| {
                line.strip_prefix(&format!("{prefix}.{gauge}:"))?
                    .strip_suffix("|g|#shard:eu,env:test")?
                    .parse::<f64>()
                    .ok()
            };
            lines.iter().any(|line| value(line).is_some())
        };
        if ["reconcile_latency", "workqueue_length"].iter().all(has) { Ok(()) } else { Err(lines.clone()) }
    })
    .await;
}

#[tokio::test]
async fn nccs_gauges_are_sent_over_udp_or_to_a_socket_that_appears_later() {
    let linked = Linked::join(installed()).await;
    let pod = linked.pod.clone().env("DD_ENV", "test");
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    udp.set_nonblocking(true).unwrap();
    let port = udp.local_addr().unwrap().port().to_string();
    let mut agent = pod.clone().env("DD_AGENT_HOST", "127.0.0.1").env("DD_DOGSTATSD_PORT", port).start();
    receives_both_gauges("nexus_configuration_controller", |buffer| udp.recv(buffer)).await;
    agent.terminate();

    let mut agent = pod.clone().env("DD_DOGSTATSD_URL", "unixstream:///dsd.socket").start();
    agent.says(200, "syncing").await;
    assert!(agent.log().contains("no DogStatsD gauges are sent"));
    agent.terminate();

    let folder = scratch_dir();
    let path = folder.path().join("dsd.socket");
    let agent = pod.env("DD_DOGSTATSD_URL", format!("unix://{}", path.display())).flags("--statsd-prefix ncc.").start();
    linked.caught_up(&agent, "first").await;
    let unix = UnixDatagram::bind(path).unwrap();
    unix.set_nonblocking(true).unwrap();
    publish(&linked.fleet, "second").await;
    arrives(&linked.fleet, "eu", "second").await;
    receives_both_gauges("ncc", |buffer| unix.recv(buffer)).await;
}
