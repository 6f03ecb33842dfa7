//! Follows collections by listing and watching, for as long as they are wanted.
//!
//! Unlike kube's watcher it notices a silent connection within a minute, reports every list whole, and can prove
//! that it has caught up.

mod proof;
mod task;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::watch,
    task::{AbortHandle, JoinSet},
};

use self::{proof::View, task::Feed};
use super::{Collection, Filter, Target};
use crate::model::{Change, Object, Outage, Stream};

/// Lets removals gather, so that a stream of them costs the servers one proof a second. It also gives a source that
/// is being replaced the time to come back.
const SHORTEST_CATCH_UP: Duration = Duration::from_secs(1);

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
    filter: Filter,
    task: AbortHandle,
    progress: Arc<Progress>,
}

#[derive(Default)]
struct Progress {
    collection: Mutex<Option<Collection>>,
    caught_up: watch::Sender<u64>,
    view: watch::Sender<View>,
    wants_bookmarks: watch::Sender<bool>,
    /// It has an outage that stops all work.
    blinds: Mutex<bool>,
}

/// What feeds keep filled. The streams that it wants change with the Fleet's kinds.
pub trait Cache: Sized + Send + Sync + 'static {
    type Kept: Send + 'static;

    fn feeds(&self) -> &Mutex<Feeds>;
    fn targets(&self) -> Vec<Target>;
    /// Cuts each object down as it arrives.
    fn keeper(self: &Arc<Self>) -> impl Fn(&Stream, Object) -> Self::Kept + Clone + Send + Sync + 'static;
    fn receive(&self, stream: &Stream, event: Event<Self::Kept>);

    /// Runs the feeds that it now wants; see [`Feeds::follow`].
    fn follow(self: &Arc<Self>) {
        let (cache, targets) = (Arc::downgrade(self), self.targets());
        self.feeds().lock().follow(targets, self.keeper(), move |stream, event| {
            let Some(cache) = cache.upgrade() else { return };
            cache.receive(stream, event);
            // A dropped kind is forgotten. If its feed ran on until the kind came back, no list would follow.
            if *stream == Stream::Fleet {
                cache.follow();
            }
        });
    }
}

/// A set of running feeds. Dropping it stops them.
#[derive(Default)]
pub struct Feeds {
    running: BTreeMap<Stream, Running>,
    tasks: JoinSet<()>,
    orders: watch::Sender<Orders>,
    /// By cluster, held for each list that was ordered, so that they do not all load the server at once.
    relisting: [Arc<tokio::sync::Mutex<()>>; 2],
}

impl Feeds {
    /// Runs exactly these feeds from now on. `keep` cuts each object down before `sink` gets it.
    ///
    /// A panic in a feed is resumed here, so call this regularly.
    pub fn follow<T: Send + 'static>(
        &mut self,
        targets: Vec<Target>,
        keep: impl Fn(&Stream, Object) -> T + Clone + Send + Sync + 'static,
        sink: impl Fn(&Stream, Event<T>) + Clone + Send + Sync + 'static,
    ) {
        self.running.retain(|stream, running| {
            let is_same = |it: &Target| (&it.api_version, &it.filter) == (&running.api_version, &running.filter);
            let wanted = targets.iter().any(|target| target.stream == *stream && is_same(target));
            if !wanted {
                running.task.abort();
            }
            wanted
        });
        while let Some(ended) = self.tasks.try_join_next() {
            // Going on would leave its stream standing still, with nothing to say so.
            if let Some(panic) = ended.err().and_then(|error| error.try_into_panic().ok()) {
                std::panic::resume_unwind(panic);
            }
        }
        for target in targets {
            self.running.entry(target.stream.clone()).or_insert_with(|| {
                let (api_version, progress) = (target.api_version.clone(), Arc::<Progress>::default());
                let (keep, sink, orders) = (keep.clone(), sink.clone(), self.orders.subscribe());
                let (relisting, filter) =
                    (self.relisting[usize::from(target.stream.is_in_shard())].clone(), target.filter.clone());
                let feed =
                    Feed { target, keep, sink, orders, relisting, progress: progress.clone(), watch_failed: false };
                Running { api_version, filter, task: self.tasks.spawn(feed.run()), progress }
            });
        }
    }

    /// Where a stream was last found.
    pub fn collection(&self, stream: &Stream) -> Option<Collection> {
        self.running.get(stream)?.progress.collection.lock().clone()
    }

    /// Whether an outage stops all work. A first list that is under way is none.
    pub fn have_outage(&self) -> bool {
        self.running.values().any(|running| *running.progress.blinds.lock())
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
        let shortest = tokio::time::Instant::now() + SHORTEST_CATCH_UP;
        async move {
            tokio::time::sleep_until(shortest).await;
            for mut wait in waits {
                // An error means that the feed is no longer wanted.
                let _ = wait.wait_for(|done| *done >= order).await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        cluster::{Cluster, Source, kubeconfig::Options},
        placement::Topology,
    };

    #[tokio::test]
    #[should_panic(expected = "a fault in the sink")]
    async fn a_panic_in_a_feed_reaches_its_owner() {
        let folder = tempfile::tempdir().unwrap();
        let absent = Options { path: Some(folder.path().join("absent")), ..Options::default() };
        let cluster = Cluster::new(Source::Kubeconfig(Box::new(absent)), "test", Duration::from_secs(1));
        let target = Target::new(&cluster, "nexus", &Stream::Jobs, &Topology::default());
        let mut feeds = Feeds::default();
        let follow =
            |feeds: &mut Feeds| feeds.follow(vec![target.clone()], |_, _| (), |_, _| panic!("a fault in the sink"));
        follow(&mut feeds);
        while !feeds.running[&Stream::Jobs].task.is_finished() {
            tokio::task::yield_now().await;
        }
        follow(&mut feeds);
    }
}
