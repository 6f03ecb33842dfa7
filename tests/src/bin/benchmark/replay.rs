//! Shards without an agent, which say whatever a real one says.

use std::{
    collections::{BTreeMap, HashSet},
    convert::Infallible,
    time::Duration,
};

use anyhow::Result;
use futures::future::try_join_all;
use http::Method;
use nexus_tests::objects::{LEASE, REPORT, SHARD, object};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    arrivals::Arrivals,
    bench::{Bench, NAMESPACE, path},
};

/// By real shard, the names and UIDs of those that follow it.
#[derive(Default)]
pub struct Replay(BTreeMap<String, Vec<(String, Value)>>);

impl Replay {
    pub async fn add(&mut self, bench: &Bench, name: &str, follows: &str, labels: Value) {
        let fields = json!({"metadata": {"labels": labels}, "spec": {"access": "Referenced"}});
        let uid = bench.source().apply(&object(SHARD, name, fields)).await["metadata"]["uid"].take();
        self.0.entry(follows.into()).or_default().push((name.into(), uid));
    }

    /// Keeps their reports and heartbeats up for as long as `work` takes.
    pub async fn during<T>(&self, bench: &Bench, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut reports = Arrivals::of(bench.source(), &[path("ShardReport", NAMESPACE)]).await?;
        let mut copied = HashSet::new();
        for name in self.0.keys().flat_map(|real| (0..8).map(move |slice| format!("{real}.{slice}"))) {
            self.copy(bench, &name, &mut copied).await?;
        }
        let follow = async {
            loop {
                for name in reports.names().await? {
                    self.copy(bench, &name, &mut copied).await?;
                }
            }
        };
        tokio::select! {
            done = work => done,
            failed = follow => failed,
            failed = self.beat(bench) => failed.map(|never| match never {}),
        }
    }

    /// Each resource version is copied once. Otherwise a busy spell leaves a backlog, which would be timed as ours.
    async fn copy(&self, bench: &Bench, report: &str, copied: &mut HashSet<Value>) -> Result<()> {
        let Some((followers, slice)) =
            report.rsplit_once('.').and_then(|(real, slice)| Some((self.0.get(real)?, slice)))
        else {
            return Ok(());
        };
        let Some(real) = bench.source().get(REPORT, report).await else { return Ok(()) };
        if !copied.insert(real["metadata"]["resourceVersion"].clone()) {
            return Ok(());
        }
        for (name, uid) in followers {
            let mut copy = object(REPORT, &format!("{name}.{slice}"), json!({"spec": real["spec"]}));
            copy["spec"]["shardUid"] = uid.clone();
            put(bench, "ShardReport", &copy).await?;
        }
        Ok(())
    }

    async fn beat(&self, bench: &Bench) -> Result<Infallible> {
        loop {
            let beats = self.0.values().flatten().map(async |(name, _)| {
                let beat = json!({"format": 2, "sequence": fastrand::u32(..)}).to_string();
                let metadata = json!({"metadata": {"annotations": {"nexus.sneaksanddata.com/heartbeat": beat}}});
                put(bench, "Lease", &object(LEASE, &format!("nexus-shard-{name}"), metadata)).await
            });
            try_join_all(beats).await?;
            sleep(Duration::from_secs(10)).await;
        }
    }
}

async fn put(bench: &Bench, kind: &str, object: &Value) -> Result<()> {
    let (collection, name) = (path(kind, NAMESPACE), object["metadata"]["name"].as_str().unwrap_or_default());
    let send = async |method, path| {
        bench.source().request(method, &format!("{path}?fieldManager=nexus-agent"), Some(object)).await
    };
    if send(Method::PATCH, format!("{collection}/{name}")).await.is_err() {
        send(Method::POST, collection).await?;
    }
    Ok(())
}
