//! One feed: lists, watches, and starts again after any fault.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{sync::watch, time::Instant};

use super::{
    Event, Orders, Progress,
    proof::{self, View},
};
use crate::{
    cluster::{
        Collection, Error, Target,
        connection::Request,
        target::{WARMING_UP, is_warming_up},
    },
    model::{
        object::{Object, Version},
        stream::{Change, Outage, Stream},
    },
};

/// The server ends each watch after this many seconds, so one that outlives it is on a dead connection.
const WATCH_SECONDS: std::ops::Range<u64> = 25..35;
/// The server sends a bookmark about two seconds before it ends a watch, and none on a shorter one.
const BOOKMARK_SECONDS: u64 = 3;
const WATCH_GRACE: Duration = Duration::from_secs(8);
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(5);
const PROOF_RETRY: Duration = Duration::from_secs(2);
const SHORTEST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(8);

pub(super) struct Feed<K, S> {
    target: Target,
    keep: K,
    sink: S,
    orders: watch::Receiver<Orders>,
    relisting: Arc<tokio::sync::Mutex<()>>,
    progress: Arc<Progress>,
    view: watch::Sender<View>,
    wants_bookmarks: watch::Sender<bool>,
    watch_failed: bool,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl<T, K: Fn(&Stream, Object) -> T, S: Fn(&Stream, Event<T>)> Feed<K, S> {
    pub fn new(
        target: Target,
        keep: K,
        sink: S,
        orders: watch::Receiver<Orders>,
        relisting: Arc<tokio::sync::Mutex<()>>,
        progress: Arc<Progress>,
    ) -> Self {
        let (view, wants_bookmarks) = Default::default();
        Self { target, keep, sink, orders, relisting, progress, view, wants_bookmarks, watch_failed: false }
    }

    pub async fn run(mut self) {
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
        let mut order = *self.orders.borrow();
        let stream = &self.target.stream;
        let (collection, items, version) = self.target.list(max_age, |object| (self.keep)(stream, object)).await?;
        // A list ends the outage, so one that cannot be followed by a watch would make us look healthy by turns.
        if self.watch_failed {
            self.try_watching(&collection, version).await.map_err(Outage::from)?;
            self.watch_failed = false;
        }
        *self.progress.collection.lock() = Some(collection.clone());
        self.deliver_list(items, version, order);
        let fault = loop {
            tokio::select! {
                fault = self.keep_watching(&collection, |_, _| {}) => break fault,
                _ = silences.changed() => break Some(Error::Unreachable("the server stopped answering".into())),
                () = self.until_a_list_is_needed(&collection, order.relist) => {}
            }
            order = *self.orders.borrow();
            let (items, version) = self.list_while_watching(&collection).await?;
            self.deliver_list(items, version, order);
        };
        self.watch_failed = fault.is_some();
        Err(fault.map(Outage::from))
    }

    /// A list is a quorum read, so it has caught up with the `order` that stood when it began.
    fn deliver_list(&self, items: Vec<T>, version: Version, order: Orders) {
        self.view.send_replace(View { version, count: items.len() });
        (self.sink)(&self.target.stream, Event::Change(Change::Listed(items, version)));
        self.caught_up(order);
    }

    fn caught_up(&self, order: Orders) {
        self.wants_bookmarks.send_replace(false);
        self.progress.caught_up.send_replace(order.catch_up);
    }

    /// Meanwhile, answers each order to catch up.
    async fn until_a_list_is_needed(&self, collection: &Collection, relist: u64) {
        let mut orders = self.orders.clone();
        loop {
            let order = *orders.borrow_and_update();
            if order.relist != relist {
                return;
            }
            if order.catch_up > *self.progress.caught_up.borrow() {
                let ask = || _ = self.wants_bookmarks.send_replace(true);
                match proof::catches_up(&self.target, collection, self.view.subscribe(), ask).await {
                    Ok(true) => self.caught_up(order),
                    Ok(false) => return,
                    // A list would add to the load that may have caused it.
                    Err(_) => tokio::time::sleep(PROOF_RETRY).await,
                }
            } else if orders.changed().await.is_err() {
                // The feeds were dropped, and this task is being stopped.
                return std::future::pending().await;
            }
        }
    }

    /// Ends with `None` when a new list is needed but nothing is wrong.
    async fn keep_watching(&self, collection: &Collection, mut note: impl FnMut(&Object, bool)) -> Option<Error> {
        let (mut wants_bookmarks, mut warming_up) = (self.wants_bookmarks.subscribe(), 0);
        loop {
            let short = *wants_bookmarks.borrow();
            let seconds = if short { BOOKMARK_SECONDS } else { fastrand::u64(WATCH_SECONDS) };
            let started = Instant::now();
            let ended = tokio::select! {
                ended = self.watch(collection, seconds, &mut note) => ended,
                _ = wants_bookmarks.wait_for(|wanted| *wanted), if !short => continue,
            };
            match ended {
                // Cut short: the server is shutting down, or the CRD changed or is gone.
                Ok(()) if started.elapsed() + Duration::from_millis(100) < Duration::from_secs(seconds) => return None,
                Ok(()) => {}
                Err(Error::Unavailable(message)) if is_warming_up(&message) && warming_up < 10 => {
                    warming_up += 1;
                    tokio::time::sleep(WARMING_UP).await;
                }
                Err(Error::Expired) => return None,
                Err(error) => return Some(error),
            }
        }
    }

    /// Keeps delivering changes during a list, which takes long.
    async fn list_while_watching(&self, collection: &Collection) -> Result<(Vec<T>, Version), Option<Outage>> {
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
            _ = self.keep_watching(collection, note) => return Err(None),
        };
        Ok(brought_forward(items, as_of, meanwhile))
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
        while cluster.chunk(&mut body, WATCH_GRACE).await?.is_some() {}
        Ok(())
    }

    /// `note` is shown each object that is delivered, and whether it still exists.
    async fn watch(
        &self,
        collection: &Collection,
        seconds: u64,
        note: &mut impl FnMut(&Object, bool),
    ) -> Result<(), Error> {
        let (cluster, version) = (&self.target.cluster, self.view.borrow().version);
        let mut body = self.open(collection, version, seconds).await?;
        let (started, mut line) = (Instant::now(), Vec::new());
        loop {
            // On a slow link, what the server sent in time goes on arriving long after the watch's end.
            let left = Duration::from_secs(seconds.saturating_sub(started.elapsed().as_secs()));
            let Some(chunk) = cluster.chunk(&mut body, left + WATCH_GRACE).await? else { return Ok(()) };
            for piece in chunk.as_ref().split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    self.deliver(&std::mem::take(&mut line), note)?;
                }
            }
        }
    }

    fn deliver(&self, line: &[u8], note: &mut impl FnMut(&Object, bool)) -> Result<(), Error> {
        let undecodable = |error| Error::undecodable(&error);
        let event: WatchEvent<'_> = serde_json::from_slice(line).map_err(undecodable)?;
        if event.r#type == "ERROR" {
            return Err(Error::from_status(&serde_json::from_str(event.object.get()).map_err(undecodable)?, "", false));
        }
        let object: Object = serde_json::from_str(event.object.get()).map_err(undecodable)?;
        let (version, stream) = (object.meta.resource_version, &self.target.stream);
        let before = *self.view.borrow();
        let (exists, count) = match event.r#type {
            "ADDED" => (Some(true), before.count + 1),
            "MODIFIED" => (Some(true), before.count),
            "DELETED" => (Some(false), before.count.saturating_sub(1)),
            _ => (None, before.count),
        };
        if let Some(exists) = exists {
            note(&object, exists);
            let kept = (self.keep)(stream, object);
            (self.sink)(stream, Event::Change(if exists { Change::Applied(kept) } else { Change::Deleted(kept) }));
        }
        // A bookmark from a cache that is behind must not take the view back, nor pass for progress.
        let view = View { version: version.max(before.version), count };
        self.view.send_if_modified(|old| std::mem::replace(old, view) != view);
        Ok(())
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
