//! One shard with a lot of something.

use std::time::Duration;

use anyhow::{Context, Result};
use nexus_tests::{
    Product, SECRET,
    objects::{mla, secret},
};
use serde_json::json;

use crate::{
    bench::{Bench, Mode, NAMESPACE, create, edit, filler, name, workload, writes},
    table::{Table, compared, median, mib},
};

/// The median of three, since one run of a few seconds can differ from the next by half.
async fn baseline(run: impl AsyncFn() -> Result<Duration>) -> Result<Duration> {
    Ok(median(vec![run().await?, run().await?, run().await?]))
}

pub async fn many_algorithms(product: &'static Product, table: &mut Table) -> Result<()> {
    table.section("10,000 algorithms, direct client");
    let floor = async |algorithms| Bench::joined(product, Mode::Namespace).await?.floor(algorithms).await;
    let (base, took) = (baseline(async || floor(1000).await).await?, floor(10_000).await?);
    table.note("the floor, against 1,000", compared(took, base));
    for mode in [Mode::Namespace, Mode::Referenced] {
        table.section(&format!("10,000 algorithms, access: {mode:?}"));
        let base = baseline(async || {
            let (bench, pod) = Bench::prepared(product, mode, workload(1000)).await?;
            Ok(bench.cold_sync(&pod, 3000).await?.1)
        })
        .await?;
        let (bench, pod) = Bench::prepared(product, mode, workload(10_000)).await?;
        let (agent, took) = bench.cold_sync(&pod, 30_000).await?;
        table.ratio("cold sync, against 1,000", took, base, 12.0);
        table.time("the agent's processor time in it", agent.cpu_time());
        // At 20 a second, they would take eight minutes.
        bench.settle_but("Event", &[&agent]).await?;
        table.memory("agent RSS at its peak", agent.peak_rss(), 100.0);
        bench.status(2000.0, table).await?;
        if let Some(coordinator) = &bench.coordinator {
            table.note("coordinator RSS at its peak", format!("{:.1} MiB", mib(coordinator.peak_rss())));
        }
    }
    Ok(())
}

/// The algorithms are created while the agent runs, which is when the list of owners grows slowest.
pub async fn shared_secret(product: &'static Product, table: &mut Table) -> Result<()> {
    for (users, title) in [(1000, "1,000"), (10_000, "10,000")] {
        table.section(&format!("One Secret shared by {title} algorithms"));
        let (bench, pod) =
            Bench::prepared(product, Mode::Namespace, [secret("shared", &filler(1024))].into_iter()).await?;
        let (marks, agent) = (bench.marks(), pod.start());
        agent.says(200, "syncing").await;
        create(bench.source(), NAMESPACE, (0..users).map(|index| mla(&name("a", index), "v1", &["secret/shared"])))
            .await?;
        bench.fleet.nexus("wait --all").success();
        let [_, mut requests] = bench.requests(marks, "nexus-agent");
        requests.retain(|request| request.resource == "secrets");
        let copy = bench.shard().get(SECRET, "shared").await.context("the Secret was not copied")?;
        let owners = copy["metadata"]["ownerReferences"].as_array().map_or(0, Vec::len);
        table.count(&format!("writes to build its list of {owners} owners"), writes(&requests), 48);

        let marks = bench.marks();
        edit(bench.source(), NAMESPACE, "shared").await?;
        bench.fleet.nexus("wait --all").success();
        table.count("writes to the shard for a rotation", writes(&bench.requests(marks, "nexus-agent")[1]), 1);
    }
    Ok(())
}

/// Each has its value again in last-applied, as after `kubectl apply`, so even metadata lists are 650 MiB.
pub async fn unrelated_secrets(product: &'static Product, table: &mut Table) -> Result<()> {
    table.section("5,000 unrelated Secrets of 100 KiB");
    let (bench, pod) = Bench::prepared(product, Mode::Namespace, workload(1000)).await?;
    let (mut agent, _) = bench.cold_sync(&pod, 3000).await?;
    bench.settle(&[&agent]).await?;
    agent.terminate();
    let peak = async || {
        let mut agent = pod.start();
        agent.says(200, "syncing").await;
        bench.settle(&[&agent]).await?;
        let peak = agent.peak_rss();
        agent.terminate();
        anyhow::Ok(peak)
    };
    let (without, mut unrelated) = (peak().await?, secret("", &filler(100 << 10)));
    unrelated["metadata"]["annotations"] =
        json!({"kubectl.kubernetes.io/last-applied-configuration": unrelated.to_string()});
    let named = |index| {
        unrelated["metadata"]["name"] = json!(name("unrelated", index));
        unrelated.clone()
    };
    create(bench.source(), NAMESPACE, (0..5000).map(named)).await?;
    table.memory("added to the agent's peak RSS", peak().await?.saturating_sub(without), 10.0);
    Ok(())
}

pub async fn heavy_objects(product: &'static Product, table: &mut Table) -> Result<()> {
    table.section("Objects of 1 MB: agent RSS at its peak, over a cold sync and a resync");
    let dependencies = (0..200).flat_map(|index| {
        let used = name("s", index);
        [secret(&used, &filler(1_000_000)), mla(&name("a", index), "v1", &[&format!("secret/{used}")])]
    });
    let specs = (0..60).map(|index| mla(&name("a", index), &filler(1_000_000), &[]));
    for (what, objects) in [("200 dependencies", Vec::from_iter(dependencies)), ("60 specs", Vec::from_iter(specs))] {
        let count = objects.len();
        let (bench, pod) = Bench::prepared(product, Mode::Namespace, objects.into_iter()).await?;
        let (agent, _) = bench.cold_sync(&pod, count).await?;
        bench.fleet.nexus("resync --all").success();
        table.memory(what, agent.peak_rss(), 50.0);
    }
    Ok(())
}
