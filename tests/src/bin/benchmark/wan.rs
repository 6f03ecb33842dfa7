//! An agent that is 200 ms from the controller cluster.

use std::time::{Duration, Instant};

use anyhow::Result;
use nexus_tests::{Product, Way, objects::MLA};
use tokio::time::sleep;

use crate::{
    bench::{Bench, Mode, NAMESPACE, SHARD, name, workload},
    table::{Table, median, shown},
};

const ALGORITHMS: usize = 200;
const ROUND_TRIP: Duration = Duration::from_millis(200);
const WAY: Way =
    Way { round_trip: ROUND_TRIP, bits_per_second: Some(100_000_000), forgets_after: Some(Duration::from_secs(60)) };

fn round_trips(table: &mut Table, measure: &str, took: Duration, limit: f64) {
    let count = took.div_duration_f64(ROUND_TRIP);
    table.at_most(measure, format!("{count:.1} round trips ({})", shown(took)), count, limit, "");
}

pub async fn run(product: &'static Product, mode: Mode, table: &mut Table) -> Result<()> {
    table.section(&format!("200 algorithms, 200 ms away, access: {mode:?}"));
    let near = {
        let (bench, pod) = Bench::prepared(product, mode, workload(ALGORITHMS)).await?;
        bench.cold_sync(&pod, ALGORITHMS * 3).await?.1
    };
    let (bench, wan) = Bench::distant(product, mode, WAY).await?;
    let (mut bench, pod) = bench.filled(mode, workload(ALGORITHMS)).await?;
    let marks = bench.marks();
    let (agent, took) = bench.cold_sync(&pod, ALGORITHMS * 3).await?;
    round_trips(
        table,
        &format!("cold sync, more than the {} on loopback", shown(near)),
        took.saturating_sub(near),
        15.0,
    );
    table.note("requests to the controller cluster in it", bench.requests(marks, "nexus-agent")[0].len().to_string());
    let mut connections = wan.connections();
    bench.settle(&[&agent]).await?;

    let began = Instant::now();
    bench.fleet.nexus(&format!("resync --shard {SHARD}")).success();
    round_trips(table, "`resync --shard`, the plugin's time included", began.elapsed(), 20.0);
    let mut rotations = Vec::new();
    for index in 0..11 {
        sleep(ROUND_TRIP * 3).await;
        rotations.push(bench.arrival_of(&name("s", index)).await?);
        connections = connections.max(wan.connections());
    }
    round_trips(table, "a rotation, median of 11", median(rotations), 2.0);
    table.count("connections to the controller cluster", connections, 2);

    let (mut arrivals, began, deleted) = (bench.arrivals(NAMESPACE).await?, Instant::now(), ALGORITHMS - 1);
    bench.source().delete(MLA, &name("a", deleted)).await;
    round_trips(table, "a deletion", arrivals.after(began, &name("a", deleted), 1).await?, 10.0);
    // The first event takes its owner off.
    table.time("until its Secret is gone too", arrivals.after(began, &name("s", deleted), 2).await?);

    if let Some(mut coordinator) = bench.coordinator.take() {
        for index in 150..deleted {
            bench.source().delete(MLA, &name("a", index)).await;
        }
        bench.fleet.nexus("wait --all --timeout 60s").success();
        coordinator.terminate();
        let (mut slowest, mut away) = (Duration::ZERO, Duration::ZERO);
        // Each comes right after it was last asked for, which is the worst moment.
        for _ in 0..3 {
            slowest = bench.arrival_of(&name("s", 149)).await?;
            away = if away.is_zero() { slowest } else { away };
        }
        table.within("a rotation among 300 dependencies, coordinator away", slowest, 20_000.0);
        table.time("the same, made as the coordinator stops", away);
    }
    Ok(())
}

pub async fn after_idling(product: &'static Product, table: &mut Table) -> Result<()> {
    table.section("200 ms away, on a link that forgets connections after an idle minute");
    let (bench, _wan) = Bench::distant(product, Mode::Referenced, WAY).await?;
    let (bench, pod) = bench.filled(Mode::Referenced, workload(ALGORITHMS)).await?;
    let _agent = bench.cold_sync(&pod, ALGORITHMS * 3).await?;
    sleep(Duration::from_mins(5)).await;
    let marks = bench.marks();
    sleep(Duration::from_mins(5)).await;
    let requests = bench.requests(marks, "nexus-agent")[0].len() as f64 / 5.0;
    round_trips(table, "a rotation after 10 idle minutes", bench.arrival_of(&name("s", 0)).await?, 2.0);
    table.at_most("requests a minute to the controller cluster", format!("{requests:.1}"), requests, 22.5, "");
    Ok(())
}
