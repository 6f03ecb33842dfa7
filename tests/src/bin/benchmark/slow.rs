//! A slow link between the agent and the controller cluster.

use std::time::{Duration, Instant};

use anyhow::Result;
use nexus_tests::{
    Pod, Product, Wan, Way,
    objects::{mla, secret},
};
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    arrivals::Arrivals,
    bench::{Bench, Mode, NAMESPACE, SHARD, create, filler, name, path, workload},
    table::Table,
};

/// The objects of `workload(1)`, which are the small ones.
const SMALL: usize = 3;

struct Slow {
    bench: Bench,
    pod: Pod,
    bits_per_second: u32,
    heartbeats: Arrivals,
    _wan: Wan,
}

impl Slow {
    async fn new(product: &'static Product, bits_per_second: u32, objects: Vec<Value>) -> Result<Self> {
        let way = Way { bits_per_second: Some(bits_per_second), ..Way::default() };
        let (bench, wan) = Bench::distant(product, Mode::Namespace, way).await?;
        create(bench.source(), NAMESPACE, workload(1).chain(objects)).await?;
        let heartbeats = Arrivals::of(bench.source(), &[path("Lease", NAMESPACE)]).await?;
        Ok(Self { pod: bench.fleet.agent(SHARD).await, bench, bits_per_second, heartbeats, _wan: wan })
    }

    /// How long these need on the link, as JSON and with nothing else on it.
    fn floor(&self, objects: &[Value]) -> Duration {
        let bytes: usize = objects.iter().map(|object| object.to_string().len()).sum();
        Duration::from_secs(bytes as u64 * 8) / self.bits_per_second
    }

    /// Changes all of `large`, and a small Secret right after them.
    async fn change(&self, large: &[Value], table: &mut Table) -> Result<()> {
        let (mut arrivals, began) = (self.bench.arrivals(NAMESPACE).await?, Instant::now());
        for object in large {
            let [kind, name] =
                [&object["kind"], &object["metadata"]["name"]].map(|text| text.as_str().unwrap_or_default());
            let path = format!("{}/{name}", path(kind, NAMESPACE));
            self.bench.source().request(http::Method::PATCH, &path, Some(object)).await?;
        }
        table.within(
            "a small rotation right after all of them change",
            self.bench.arrival_of(&name("s", 0)).await?,
            5000.0,
        );
        let took = arrivals.count(large.len() + 1).await? - began;
        table.ratio("all those changes, against their bytes", took, self.floor(large), 1.5);
        Ok(())
    }

    fn heartbeats(&mut self, table: &mut Table) {
        let gap = self.heartbeats.longest_gap(&format!("nexus-shard-{SHARD}"));
        table.within("the longest time between two heartbeats", gap, 15_000.0);
    }
}

pub async fn large_secrets(product: &'static Product, table: &mut Table) -> Result<()> {
    table.section("20 Secrets of 900 KiB at 5 Mbit/s");
    let secrets = || (0..20).map(|index| secret(&name("large", index), &filler(900 << 10))).collect::<Vec<_>>();
    let users = (0..20).map(|index| mla(&name("user", index), "v1", &[&format!("secret/{}", name("large", index))]));
    let mut slow = Slow::new(product, 5_000_000, users.chain(secrets()).collect()).await?;
    let urgent = async {
        sleep(Duration::from_secs(10)).await;
        slow.bench.arrival_of(&name("s", 0)).await
    };
    let ((agent, took), urgent) = tokio::try_join!(slow.bench.cold_sync(&slow.pod, SMALL + 40), urgent)?;
    table.ratio("cold sync, against its bytes", took, slow.floor(&secrets()), 1.5);
    table.within("a small rotation during it", urgent, 5000.0);
    slow.bench.settle(&[&agent]).await?;
    slow.change(&secrets(), table).await?;
    slow.heartbeats(table);
    Ok(())
}

pub async fn large_specs(product: &'static Product, table: &mut Table) -> Result<()> {
    table.section("100 specs of 250 kB at 2 Mbit/s");
    let specs = || (0..100).map(|index| mla(&name("large", index), &filler(250_000), &[])).collect::<Vec<_>>();
    let mut slow = Slow::new(product, 2_000_000, specs()).await?;
    let (agent, took) = slow.bench.cold_sync(&slow.pod, SMALL + 100).await?;
    table.ratio("cold sync, against its bytes", took, slow.floor(&specs()), 1.5);
    slow.bench.settle(&[&agent]).await?;
    slow.change(&specs(), table).await?;
    // Nothing is synced before the first lists are whole, so it is a later one that a change can pass.
    slow.bench.fleet.nexus("resync --all --wait=false").success();
    sleep(Duration::from_secs(10)).await;
    table.within("a small edit while a resync lists them again", slow.bench.arrival_of(&name("a", 0)).await?, 5000.0);
    slow.heartbeats(table);
    Ok(())
}
