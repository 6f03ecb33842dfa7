//! Follows collections by listing and watching, for as long as they are wanted.
//!
//! Unlike kube's watcher it notices a silent connection within a minute, reports every list whole, and can prove
//! that it has caught up.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use kube::client::Body;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    sync::watch,
    task::{AbortHandle, JoinSet},
    time::Instant,
};

use super::{
    Collection, Error, Target,
    connection::Request,
    target::{WARMING_UP, is_warming_up},
};
use crate::{
    object::{Object, Version},
    stream::{Change, Outage, Stream},
};

/// The server ends each watch after this many seconds, so one that outlives it is on a dead connection.
const WATCH_SECONDS: std::ops::Range<u64> = 25..35;
const WATCH_GRACE: Duration = Duration::from_secs(8);
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(5);
const SHORTEST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(8);

pub enum Event<T> {
    Change(Change<T>),
    Lost(Outage),
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Orders {
    relist: u64,
    catch_up: u64,
}

struct Running {
    api_version: Option<String>,
    task: AbortHandle,
    progress: Arc<Progress>,
}

#[derive(Default)]
struct Progress {
    collection: Mutex<Option<Collection>>,
    caught_up: watch::Sender<u64>,
}

/// A set of running feeds. Dropping it stops them.
#[derive(Default)]
pub struct Feeds {
    running: BTreeMap<Stream, Running>,
    tasks: JoinSet<()>,
    orders: watch::Sender<Orders>,
    /// Held for each list that was ordered, so that they do not all load the server at once.
    relisting: Arc<tokio::sync::Mutex<()>>,
}

impl Feeds {
    /// Runs exactly these feeds from now on. `keep` cuts each object down before `sink` gets it.
    pub fn follow<T: Send + 'static>(
        &mut self,
        targets: Vec<Target>,
        keep: impl Fn(&Stream, Object) -> T + Clone + Send + Sync + 'static,
        sink: impl Fn(&Stream, Event<T>) + Clone + Send + Sync + 'static,
    ) {
        self.running.retain(|stream, running| {
            let wanted =
                targets.iter().any(|target| target.stream == *stream && target.api_version == running.api_version);
            if !wanted {
                running.task.abort();
            }
            wanted
        });
        while self.tasks.try_join_next().is_some() {}
        for target in targets {
            self.running.entry(target.stream.clone()).or_insert_with(|| {
                let (api_version, progress) = (target.api_version.clone(), Arc::<Progress>::default());
                let (keep, sink, orders) = (keep.clone(), sink.clone(), self.orders.subscribe());
                let relisting = self.relisting.clone();
                let feed =
                    Feed { target, keep, sink, orders, relisting, progress: progress.clone(), watch_failed: false };
                Running { api_version, task: self.tasks.spawn(feed.run()), progress }
            });
        }
    }

    /// Where a stream was last found.
    pub fn collection(&self, stream: &Stream) -> Option<Collection> {
        self.running.get(stream)?.progress.collection.lock().clone()
    }

    pub fn relist(&self) {
        self.orders.send_modify(|orders| orders.relist += 1);
    }

    /// Ends once each of `streams` has delivered everything that had happened when this was called.
    pub fn catch_up(&self, streams: &[Stream]) -> impl Future<Output = ()> + use<> {
        self.orders.send_modify(|orders| orders.catch_up += 1);
        let order = self.orders.borrow().catch_up;
        let running = streams.iter().filter_map(|stream| self.running.get(stream));
        let waits: Vec<_> = running.map(|running| running.progress.caught_up.subscribe()).collect();
        async move {
            for mut wait in waits {
                // An error means that the feed is no longer wanted.
                let _ = wait.wait_for(|done| *done >= order).await;
            }
        }
    }
}

struct Feed<K, S> {
    target: Target,
    keep: K,
    sink: S,
    orders: watch::Receiver<Orders>,
    relisting: Arc<tokio::sync::Mutex<()>>,
    progress: Arc<Progress>,
    watch_failed: bool,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl<T, K: Fn(&Stream, Object) -> T, S: Fn(&Stream, Event<T>)> Feed<K, S> {
    async fn run(mut self) {
        let (mut retry, mut max_age) = (SHORTEST_RETRY, Duration::from_secs(1));
        loop {
            let started = Instant::now();
            let Err(outage) = self.list_and_watch(max_age).await;
            if started.elapsed() > LONGEST_RETRY * 2 {
                retry = SHORTEST_RETRY;
            }
            let absent = matches!(outage, Some(Outage::NotInstalled | Outage::ClusterScoped));
            if let Some(outage) = outage {
                (self.sink)(&self.target.stream, Event::Lost(outage));
            }
            // Feeds of one API group share an answer, so however many kinds are absent it is asked at one rate.
            max_age = if absent { DISCOVERY_INTERVAL } else { Duration::from_secs(1) };
            let pause = if absent && self.target.api_version.is_some() { Duration::from_secs(1) } else { retry };
            tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            retry = if absent { (retry * 2).min(DISCOVERY_INTERVAL) } else { (retry * 2).min(LONGEST_RETRY) };
        }
    }

    /// Ends with `None` when a new list is needed but nothing is wrong.
    ///
    /// After any fault it lists rather than resumes: a server that was restored accepts a watch from a version that
    /// it has not reached, and says nothing.
    async fn list_and_watch(&mut self, max_age: Duration) -> Result<Infallible, Option<Outage>> {
        let mut silences = self.target.cluster.silences();
        let mut relist = self.orders.borrow_and_update().relist;
        let stream = &self.target.stream;
        let (collection, items, mut version) = self.target.list(max_age, |object| (self.keep)(stream, object)).await?;
        // A list ends the outage, so one that cannot be followed by a watch would make us look healthy by turns.
        if self.watch_failed {
            self.try_watching(&collection, version).await.map_err(Outage::from)?;
            self.watch_failed = false;
        }
        *self.progress.collection.lock() = Some(collection.clone());
        (self.sink)(stream, Event::Change(Change::Listed(items, version)));
        let mut warming_up = 0;
        loop {
            let mut orders = self.orders.clone();
            let order = *orders.borrow_and_update();
            if order.relist != relist {
                (relist, version) = (order.relist, self.list_while_watching(&collection, version).await?);
                continue;
            }
            // A short watch that the server ends in good order has replayed all that there was.
            let catching_up = order.catch_up > *self.progress.caught_up.borrow();
            let seconds = if catching_up { 1 } else { fastrand::u64(WATCH_SECONDS) };
            let started = Instant::now();
            let ended = tokio::select! {
                ended = self.watch(&collection, &mut version, seconds, |_, _| {}) => ended,
                _ = silences.changed() => Err(Error::Unreachable("the server stopped answering".into())),
                _ = orders.changed() => continue,
            };
            match ended {
                // Cut short: the server is shutting down, or the CRD changed or is gone.
                Ok(()) if started.elapsed() + Duration::from_millis(100) < Duration::from_secs(seconds) => {
                    return Err(None);
                }
                Ok(()) => _ = self.progress.caught_up.send_replace(order.catch_up),
                Err(Error::Unavailable(message)) if is_warming_up(&message) && warming_up < 10 => {
                    warming_up += 1;
                    tokio::time::sleep(WARMING_UP).await;
                }
                Err(Error::Expired) => return Err(None),
                Err(error) => {
                    self.watch_failed = true;
                    return Err(Some(error.into()));
                }
            }
        }
    }

    /// Keeps delivering changes during a list, which takes long. Returns the version to watch from.
    async fn list_while_watching(
        &self,
        collection: &Collection,
        mut version: Version,
    ) -> Result<Version, Option<Outage>> {
        let Target { cluster, filter, detail, stream, .. } = &self.target;
        let named = |object: Object| (object.meta.name.clone(), (self.keep)(stream, object));
        let mut meanwhile = BTreeMap::new();
        let note = |object: &Object, exists: bool| {
            let kept = exists.then(|| (self.keep)(stream, object.clone()));
            meanwhile.insert(object.meta.name.clone(), (object.meta.resource_version, kept));
        };
        let list = async {
            let _turn = self.relisting.lock().await;
            cluster.list(collection, filter, *detail, named).await
        };
        let (items, as_of) = tokio::select! {
            listed = list => listed.map_err(|_| None)?,
            // An ordinary list follows, and tells what is wrong, if anything.
            _ = self.watch(collection, &mut version, WATCH_SECONDS.end, note) => return Err(None),
        };
        let (items, as_of) = brought_forward(items, as_of, meanwhile);
        (self.sink)(stream, Event::Change(Change::Listed(items, as_of)));
        Ok(as_of)
    }

    async fn open(&self, collection: &Collection, version: Version, seconds: u64) -> Result<Body, Error> {
        let Target { cluster, filter, detail, .. } = &self.target;
        let (path, filter) = (collection.path(None), filter.query());
        let path = format!(
            "{path}?watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={version}{filter}"
        );
        cluster.send(Request::get(path).accept(detail.accept(false)).about(collection)).await
    }

    /// Sits through the shortest watch, and drops its events.
    async fn try_watching(&self, collection: &Collection, version: Version) -> Result<(), Error> {
        let (cluster, mut body) = (&self.target.cluster, self.open(collection, version, 1).await?);
        let to_the_end = async {
            while cluster.chunk(&mut body).await?.is_some() {}
            Ok(())
        };
        cluster.within(WATCH_GRACE, to_the_end).await
    }

    /// `note` is shown each object that is delivered, and whether it still exists.
    async fn watch(
        &self,
        collection: &Collection,
        version: &mut Version,
        seconds: u64,
        mut note: impl FnMut(&Object, bool),
    ) -> Result<(), Error> {
        let (cluster, mut body) = (&self.target.cluster, self.open(collection, *version, seconds).await?);
        let events = async {
            let mut line = Vec::new();
            while let Some(chunk) = cluster.chunk(&mut body).await? {
                for piece in chunk.as_ref().split_inclusive(|byte| *byte == b'\n') {
                    line.extend_from_slice(piece);
                    if piece.ends_with(b"\n") {
                        *version = self.deliver(&std::mem::take(&mut line), &mut note)?;
                    }
                }
            }
            Ok(())
        };
        cluster.within(Duration::from_secs(seconds) + WATCH_GRACE, events).await
    }

    fn deliver(&self, line: &[u8], note: &mut impl FnMut(&Object, bool)) -> Result<Version, Error> {
        let undecodable = |error| Error::undecodable(&error);
        let event: WatchEvent<'_> = serde_json::from_slice(line).map_err(undecodable)?;
        if event.r#type == "ERROR" {
            return Err(Error::from_status(&serde_json::from_str(event.object.get()).map_err(undecodable)?, "", false));
        }
        let object: Object = serde_json::from_str(event.object.get()).map_err(undecodable)?;
        let (version, stream) = (object.meta.resource_version, &self.target.stream);
        let exists = match event.r#type {
            "ADDED" | "MODIFIED" => true,
            "DELETED" => false,
            _ => return Ok(version),
        };
        note(&object, exists);
        let kept = (self.keep)(stream, object);
        (self.sink)(stream, Event::Change(if exists { Change::Applied(kept) } else { Change::Deleted(kept) }));
        Ok(version)
    }
}

/// A list with the later events of a watch worked in, so that it undoes nothing that was delivered.
fn brought_forward<T>(
    items: Vec<(String, T)>,
    as_of: Version,
    mut events: BTreeMap<String, (Version, Option<T>)>,
) -> (Vec<T>, Version) {
    events.retain(|_, (version, _)| *version > as_of);
    let as_of = events.values().map(|(version, _)| *version).fold(as_of, Version::max);
    let mut items: Vec<_> =
        items.into_iter().filter(|(name, _)| !events.contains_key(name)).map(|(_, item)| item).collect();
    items.extend(events.into_values().filter_map(|(_, item)| item));
    (items, as_of)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_gives_way_to_later_events_only() {
        let items = ["deleted", "edited", "untouched", "recreated"].map(|name| (name.into(), name)).into();
        let events =
            [("deleted", 12, None), ("edited", 11, Some("new")), ("made", 13, Some("made")), ("recreated", 9, None)];
        let events = events.map(|(name, version, item)| (name.into(), (Version(version), item))).into();
        assert_eq!(
            brought_forward(items, Version(10), events),
            (vec!["untouched", "recreated", "new", "made"], Version(13))
        );
    }
}
