//! What staging costs: 1,000 Secrets under a policy that waits for approval.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use http::Method;
use nexus_tests::{
    Product,
    objects::{POLICY, annotated, object},
};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    bench::{Bench, Mode, NAMESPACE, edit, name, path, workload, writes},
    table::{Table, median},
};

const ALGORITHMS: usize = 1000;
const SAMPLES: usize = 15;

pub async fn run(product: &'static Product, mode: Mode, table: &mut Table) -> Result<()> {
    table.section(&format!("1,000 staged Secrets, access: {mode:?}"));
    let bench = Bench::joined(product, mode).await?;
    bench
        .source()
        .apply(&object(POLICY, "careful", json!({"spec": {"stages": [{"name": "all", "approval": true}]}})))
        .await;
    let staged =
        workload(ALGORITHMS).map(|it| if it["kind"] == "Secret" { annotated(it, "rollout", "careful") } else { it });
    // That also starts the coordinator, which rollouts need in either mode.
    let (bench, pod) = bench.filled(Mode::Referenced, staged).await?;
    let (agent, took) = bench.cold_sync(&pod, ALGORITHMS * 3).await?;
    table.time("cold sync", took);
    bench.floor(SAMPLES).await?;
    bench.settle_but("Event", &[&agent]).await?;
    for index in 0..SAMPLES {
        edit(bench.source(), NAMESPACE, &name("s", index)).await?;
    }
    bench.settle(&[]).await?;
    let marks = bench.marks();
    sleep(Duration::from_secs(20)).await;
    table.count("writes while 15 rollouts wait, in 20 s", writes(&bench.requests(marks, "nexus-").concat()), 0);

    let (mut copies, mut direct) = (bench.arrivals(NAMESPACE).await?, bench.arrivals("floor").await?);
    for request in ["promote", "undo"] {
        let (mut floor, mut ours, patch) = (Vec::new(), Vec::new(), annotated(json!({}), request, "2"));
        for name in (0..SAMPLES).map(|index| name("s", index)) {
            floor.push(direct.after(edit(bench.shard(), "floor", &name).await?, &name, 1).await?);
            let (began, rollout) = (Instant::now(), format!("{}/secret.{name}", path("Rollout", NAMESPACE)));
            bench.source().request(Method::PATCH, &rollout, Some(&patch)).await?;
            ours.push(copies.after(began, &name, 1).await?);
            sleep(Duration::from_secs(1)).await;
        }
        table.ratio(&format!("{request} to shard, median"), median(ours), median(floor), 10.0);
    }
    table.memory("agent RSS", agent.rss(), 30.0);
    table.memory("coordinator RSS", bench.coordinator.as_ref().context("no coordinator")?.rss(), 60.0);
    Ok(())
}
