//! Follows each change of a source until every shard has it.

use std::{cell::LazyCell, collections::BTreeMap};

use jiff::Timestamp;
use nexus_shared::{
    api::revision::content_of,
    fleet::{Changed, View, rollout::Users},
    model::{Digest, Key, Object, names},
};
use tokio::time::Instant;

use super::events::{Events, Rotation};
use crate::telemetry::{Metrics, labels};

/// What is kept of the body of a dependency.
#[derive(Clone)]
pub struct Print {
    content: Digest,
    uid: String,
    changed: Option<Changed>,
}

impl Print {
    pub fn new(object: &Object) -> Self {
        Self { content: content_of(object), uid: object.meta.uid.clone(), changed: Changed::of_object(object) }
    }
}

/// Digests of a dependency.
struct Known {
    content: Digest,
    /// Its content as it last was while any shard was free to take it.
    released: Option<Digest>,
}

#[derive(Default)]
pub struct Changes {
    contents: BTreeMap<Key, Known>,
    rotations: BTreeMap<Key, Rotation>,
    /// When each algorithm was edited.
    pub edits: BTreeMap<Key, Instant>,
}

impl Changes {
    /// After the view has taken in the same news.
    pub fn note(&mut self, view: &View, key: Key, Print { content, uid, changed }: Print) {
        if !view.dependencies.contains_key(&key) || names::of_revision(&key.name).is_some() {
            self.contents.remove(&key);
            return;
        }
        let known = self.contents.entry(key.clone()).or_insert(Known { content, released: None });
        match view.may_leave(&key) {
            true if view.catalog.policy(&key).is_some() => {}
            may_leave => known.released = may_leave.then_some(content),
        }
        if std::mem::replace(&mut known.content, content) != content {
            let count = self.rotations.get(&key).map_or(1, |earlier| earlier.count.saturating_add(1));
            self.rotations.insert(key, Rotation { uid, changed, count, seen: Some(Instant::now()) });
        }
    }

    /// Measures and announces what has arrived everywhere. Returns whether an Event has to wait.
    pub fn settle(&mut self, view: &View, now: Timestamp, events: &mut Events, metrics: &Metrics) -> bool {
        let measure = |change, seen: Instant| {
            metrics.time_to_sync.0.get_or_create(&labels([("change", change)])).observe(seen.elapsed().as_secs_f64());
        };
        self.edits.retain(|key, seen| {
            let item = view.item(key, None, now);
            let is_awaited = item.targeted().any(|row| !row.current);
            if !is_awaited && item.targeted().next().is_some() {
                measure("algorithm", *seen);
            }
            is_awaited
        });
        let (users, mut is_throttled) = (LazyCell::new(|| Users::new(view)), false);
        self.rotations.retain(|key, rotation| match view.arrival(key, &users, now) {
            Some(0) => false,
            _ if !view.may_leave(key) => false,
            None => true,
            Some(shards) => {
                rotation.seen.take().into_iter().for_each(|seen| measure("rotation", seen));
                let must_wait = !events.arrived(key, rotation, shards);
                is_throttled |= must_wait;
                must_wait
            }
        });
        is_throttled
    }

    pub fn forget_deleted(&mut self, view: &View) {
        self.contents.retain(|key, _| view.dependencies.contains_key(key));
    }

    pub fn was_released(&self, key: &Key, content: Digest) -> bool {
        self.contents.get(key).is_some_and(|known| known.released == Some(content))
    }
}
