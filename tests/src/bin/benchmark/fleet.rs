//! Many shards: real agents with few algorithms, and copies of one agent's reports with many.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use http::Method;
use nexus_tests::{
    Kubeconfig, Product, Running, SYSTEM_NAMESPACE,
    objects::{LEASE, REPORT, SHARD as SHARD_KIND, object},
    workspace_root,
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    bench::{Bench, NAMESPACE, SHARD, create, edit, name, path, workload, writes},
    table::{Table, mib},
};

const ALGORITHMS: usize = 10;

/// Each agent has its own credential with `access: Referenced`, and its own namespace in one shard cluster.
pub async fn real_agents(product: &'static Product, table: &mut Table) -> Result<()> {
    table.section("Real agents, 10 algorithms: requests to the controller cluster");
    let mut bench = Bench::installed(product)?;
    bench.shard().install_crds_from(workspace_root().join("manifests/mla")).await;
    bench.start_coordinator().await?;
    create(bench.source(), NAMESPACE, workload(ALGORITHMS)).await?;
    let (own, mut agents) = (bench.fleet.shards[0].plane.admin().kubeconfig(), Vec::new());
    for count in [1, 10, 100] {
        while agents.len() < count {
            agents.push(start_agent(&bench, &name("shard", agents.len()), &own).await?);
        }
        bench.fleet.nexus("wait --all").success();
        bench.settle(&[]).await?;
        let marks = bench.marks();
        sleep(Duration::from_secs(30)).await;
        let at_rest = bench.requests(marks, "nexus-")[0].len() * 2;
        let mut result = format!("{at_rest} a minute at rest");
        for (what, changed) in [("an edit", "a"), ("a rotation", "s")] {
            let marks = bench.marks();
            let began = edit(bench.source(), NAMESPACE, &name(changed, 0)).await?;
            bench.fleet.nexus("wait --all").success();
            let took = began.elapsed();
            bench.settle(&[]).await?;
            let [requests, _] = bench.requests(marks, "nexus-");
            let fetches =
                requests.iter().filter(|request| request.verb == "get" && request.resource == "secrets").count();
            result += &format!("; {} for {what}, `Synced` in {:.1} s", writes(&requests) + fetches, took.as_secs_f64());
        }
        table.note(&format!("shards: {count}"), result);
    }
    Ok(())
}

async fn start_agent(bench: &Bench, shard: &str, own: &Kubeconfig) -> Result<(nexus_tests::Daemon, Kubeconfig)> {
    let yaml =
        bench.fleet.nexus(&format!("join {shard} --shard-context {SHARD} --dry-run=controller")).success().stdout;
    for manifest in serde_saphyr::from_multiple::<Value>(&yaml)? {
        bench.source().apply(&manifest).await;
    }
    bench.shard().create_namespace(shard).await;
    let token =
        bench.source().namespace(SYSTEM_NAMESPACE).service_account_token(&format!("{NAMESPACE}-shard-{shard}")).await;
    let credential = bench.fleet.controller.plane.admin().token(&token).kubeconfig();
    let agent = bench.fleet.product.agent().args(["sync", "--shard", shard, "--shard-namespace", shard]);
    Ok((agent.arg("--kubeconfig").arg(own).arg("--controller-kubeconfig").arg(&credential).spawn(), credential))
}

/// Adds 99 shards that say whatever the one real agent says.
pub async fn replayed_reports(bench: &Bench, agent: &Running, table: &mut Table) -> Result<()> {
    table.section("100 shards' worth of reports, 1,000 algorithms");
    let mut shards = Vec::new();
    for shard in (1..100).map(|index| name("shard", index)) {
        shards.push(bench.source().apply(&object(SHARD_KIND, &shard, json!({"spec": {"access": "Referenced"}}))).await);
    }
    let mut replayed = Vec::new();
    replay(bench, &shards, &mut replayed).await?;
    let measure = async {
        sleep(Duration::from_secs(3)).await;
        bench.settle(&[agent]).await?;
        let marks = bench.marks();
        edit(bench.source(), NAMESPACE, &name("a", 0)).await?;
        bench.fleet.nexus(&format!("wait {} --shard {SHARD}", name("a", 0))).success();
        replay(bench, &shards, &mut replayed).await?;
        bench.settle(&[agent]).await?;
        let [requests, _] = bench.requests(marks, "nexus-coordinator");
        anyhow::Ok(requests.iter().filter(|request| request.subresource == "status").count())
    };
    let status_writes = tokio::select! {
        measured = measure => measured?,
        failed = beat(bench, &shards) => failed?,
    };
    table.count("status writes for an edit that reaches them all", status_writes, 10);
    table.time("`kubectl nexus status`", bench.time_of("status"));
    let coordinator = bench.coordinator.as_ref().context("no coordinator")?;
    table.note("coordinator RSS at its peak", format!("{:.1} MiB", mib(coordinator.peak_rss())));
    Ok(())
}

/// Copies the real agent's slices that are not in `replayed` yet.
async fn replay(bench: &Bench, shards: &[Value], replayed: &mut Vec<Value>) -> Result<()> {
    for slice in 0..8 {
        let spec =
            bench.source().get(REPORT, &format!("{SHARD}.{slice}")).await.context("a slice is missing")?["spec"].take();
        if replayed.contains(&spec) {
            continue;
        }
        for shard in shards {
            let mut report = object(
                REPORT,
                &format!("{}.{slice}", shard["metadata"]["name"].as_str().unwrap_or_default()),
                json!({"spec": spec}),
            );
            report["spec"]["shardUid"] = shard["metadata"]["uid"].clone();
            bench.source().apply(&report).await;
        }
        replayed.push(spec);
    }
    Ok(())
}

/// Until it is dropped or fails.
async fn beat(bench: &Bench, shards: &[Value]) -> Result<usize> {
    for sequence in 1..1000 {
        let beats = shards.iter().map(async |shard| {
            let name = format!("nexus-shard-{}", shard["metadata"]["name"].as_str().unwrap_or_default());
            let annotations = json!({"nexus.sneaksanddata.com/heartbeat": json!({"sequence": sequence}).to_string()});
            let lease = object(LEASE, &name, json!({"metadata": {"annotations": annotations}}));
            let (method, name) =
                if sequence == 1 { (Method::POST, String::new()) } else { (Method::PATCH, format!("/{name}")) };
            bench
                .source()
                .request(method, &format!("{}{name}?fieldManager=nexus-agent", path("Lease", NAMESPACE)), Some(&lease))
                .await
        });
        try_join_all(beats).await?;
        sleep(Duration::from_secs(8)).await;
    }
    anyhow::bail!("the measurement did not end")
}
