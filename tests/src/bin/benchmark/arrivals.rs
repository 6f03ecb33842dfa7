//! When changes show in a cluster, as a watch sees them.

use std::{
    collections::{BTreeSet, HashMap},
    pin::Pin,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::{AsyncBufRead, AsyncBufReadExt, StreamExt, TryFutureExt};
use nexus_tests::{Client, eventually_eq};
use serde_json::Value;
use tokio::{sync::mpsc, task::JoinSet};

const PATIENCE: Duration = Duration::from_secs(180);

type Body = Pin<Box<dyn AsyncBufRead + Send>>;

/// The objects of the workload have names that differ across kinds.
pub struct Arrivals {
    events: mpsc::UnboundedReceiver<(String, Instant)>,
    /// The times of the events taken in so far, by name.
    seen: HashMap<String, Vec<Instant>>,
    _watches: JoinSet<()>,
}

impl Arrivals {
    /// Watches these collections from now on.
    pub async fn of(client: &Client, paths: &[String]) -> Result<Self> {
        let ((sender, events), mut watches) = (mpsc::unbounded_channel(), JoinSet::new());
        for path in paths {
            // The first watch of a kind gets 429 while its cache fills.
            let probe = format!("{path}?watch=true&resourceVersion=0&fieldSelector=metadata.name%3Dnone");
            eventually_eq("a watch's status", Some(http::StatusCode::OK), async || client.status_of(&probe).await.ok())
                .await;
            let list = client.request(http::Method::GET, &format!("{path}?limit=1"), None).await?;
            let version = list["metadata"]["resourceVersion"].as_str().context("a list has a version")?.to_owned();
            let body = open(client, path, &version).await?;
            let watch = follow(client.clone(), path.clone(), version, body, sender.clone());
            watches.spawn(watch.unwrap_or_else(|error| eprintln!("The benchmark's own watch has ended: {error:#}")));
        }
        Ok(Self { events, seen: HashMap::new(), _watches: watches })
    }

    async fn take(&mut self) -> Result<Instant> {
        let (name, at) =
            tokio::time::timeout(PATIENCE, self.events.recv()).await.ok().flatten().context("nothing more arrived")?;
        self.seen.entry(name).or_default().push(at);
        Ok(at)
    }

    /// Waits for an event, and gives the names in all that have come, which are then forgotten.
    pub async fn names(&mut self) -> Result<BTreeSet<String>> {
        let mut events = Vec::new();
        ensure!(self.events.recv_many(&mut events, usize::MAX).await > 0, "the benchmark's own watch has ended");
        Ok(events.into_iter().map(|(name, _)| name).collect())
    }

    /// When there were this many distinct objects.
    pub async fn count(&mut self, objects: usize) -> Result<Instant> {
        while self.seen.len() < objects {
            self.take().await?;
        }
        let mut firsts: Vec<_> = self.seen.values().map(|times| times[0]).collect();
        firsts.sort();
        Ok(firsts[objects - 1])
    }

    /// The longest time without an event of this name, from its first until now. [`Duration::MAX`] if it had none.
    pub fn longest_gap(&mut self, name: &str) -> Duration {
        while let Ok((name, at)) = self.events.try_recv() {
            self.seen.entry(name).or_default().push(at);
        }
        let times: Vec<_> = self.seen.get(name).into_iter().flatten().copied().chain([Instant::now()]).collect();
        times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(Duration::MAX)
    }

    /// How long after `since` the `nth` event of this name came, counting from 1.
    pub async fn after(&mut self, since: Instant, name: &str, nth: usize) -> Result<Duration> {
        loop {
            if let Some(at) = self.seen.get(name).and_then(|times| times.iter().filter(|at| **at >= since).nth(nth - 1))
            {
                return Ok(*at - since);
            }
            self.take().await?;
        }
    }
}

async fn open(client: &Client, path: &str, version: &str) -> Result<Body> {
    // Bookmarks keep the client from giving up a watch that is quiet for long.
    let request = http::Request::get(format!("{path}?watch=true&allowWatchBookmarks=true&resourceVersion={version}"))
        .header("accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1")
        .body(Vec::new())?;
    Ok(client.with_kube(|kube| async move { kube.request_stream(request).await.map(Box::pin) }).await?)
}

/// A busy API server ends watches. Each is taken up where it stopped, or its silence would be timed as ours.
async fn follow(
    client: Client,
    path: String,
    mut version: String,
    mut body: Body,
    sender: mpsc::UnboundedSender<(String, Instant)>,
) -> Result<()> {
    loop {
        let mut lines = body.lines();
        while let Some(Ok(line)) = lines.next().await {
            let (at, event) = (Instant::now(), serde_json::from_str::<Value>(&line)?);
            let metadata = &event["object"]["metadata"];
            metadata["resourceVersion"].as_str().context("the watch has expired")?.clone_into(&mut version);
            if let Some(name) = metadata["name"].as_str() {
                _ = sender.send((name.to_owned(), at));
            }
        }
        body = open(&client, &path, &version).await?;
    }
}
