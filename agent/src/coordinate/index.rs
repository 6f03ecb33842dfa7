//! Publishes the versions of dependencies, for the agents that may not watch them, and the revisions of staged ones.

use std::{collections::BTreeSet, time::Instant};

use nexus_shared::{
    api::{Access, DependencyIndexSpec, index_name},
    cluster::{Error, Mode},
    model::{
        Digest, Key,
        limits::{self, INDEX_SLICES},
        names::API_VERSION,
    },
};
use serde::Serialize;
use serde_json::{Value, json};

use super::session::{Coordinator, Turn, all, failure};

#[derive(Default)]
pub struct Index {
    /// The keys in each slice, sorted.
    slices: [Vec<Key>; INDEX_SLICES],
    /// What each slice must say. The view's copy is compared with it, which repairs an edited or deleted one.
    wanted: [DependencyIndexSpec; INDEX_SLICES],
    /// Of the last write of each slice that the view does not show yet.
    sent: [Option<Digest>; INDEX_SLICES],
    /// Of each slice that is not as wanted: a digest of what is stored, and since when that has stood.
    behind: [Option<(Digest, Instant)>; INDEX_SLICES],
    /// Whether any shard reads the index.
    in_use: bool,
}

pub fn over_limit(dependencies: usize) -> Result<(), Error> {
    let limit = limits::DEPENDENCIES;
    if dependencies <= limit {
        return Ok(());
    }
    Err(Error::Rejected(
        format!("the fleet has over {limit} dependencies, so grants stay as they are; split it over namespaces").into(),
    ))
}

impl Index {
    pub async fn publish(&mut self, coordinator: &Coordinator) -> Turn {
        let outcome = self.write_slices(coordinator).await;
        coordinator.term.send_modify(|duties| duties.index_failure = failure(&outcome));
        outcome
    }

    async fn write_slices(&mut self, coordinator: &Coordinator) -> Turn {
        let writes = self.plan(coordinator)?;
        let behind = self.behind.iter().flatten().map(|(_, since)| *since).min();
        coordinator.term.send_modify(|duties| duties.index_behind = behind);
        let sent = all(writes.iter().map(|(slice, spec)| async move {
            write(coordinator, &index_name(*slice), spec, json!({"entries": spec.entries})).await
        }));
        sent.await.inspect_err(|_| self.sent = Default::default())?;
        Ok(None)
    }

    fn plan(&mut self, coordinator: &Coordinator) -> Result<Vec<(usize, DependencyIndexSpec)>, Error> {
        let mut store = coordinator.store.lock();
        let in_use = store.view.catalog.topology.shards.values().any(|shard| shard.spec.access == Access::Referenced)
            || !store.view.rollout_streams().is_empty();
        let stale: BTreeSet<_> = match store.unpublished.take().filter(|_| in_use == self.in_use) {
            Some(keys) => keys.iter().map(|key| key.slice(INDEX_SLICES)).collect(),
            None => {
                let keys = if in_use { store.view.indexed() } else { Vec::new() };
                over_limit(keys.len())?;
                (self.slices, self.in_use) = (Default::default(), in_use);
                keys.into_iter().for_each(|key| self.slices[key.slice(INDEX_SLICES)].push(key));
                (0..INDEX_SLICES).collect()
            }
        };
        store.unpublished = Some(BTreeSet::new());
        for (slice, keys) in stale.into_iter().map(|slice| (slice, &self.slices[slice])) {
            self.wanted[slice] = store.view.index_slice(keys);
        }
        let mut writes = Vec::new();
        for (slice, wanted) in self.wanted.iter().enumerate() {
            let stored = store.view.index.get(&index_name(slice));
            if stored.map_or(wanted.entries.is_empty(), |stored| stored == wanted) {
                (self.sent[slice], self.behind[slice]) = (None, None);
                continue;
            }
            let stored = Digest::of(&stored);
            self.behind[slice] =
                self.behind[slice].filter(|(was, _)| *was == stored).or(Some((stored, Instant::now())));
            if self.sent[slice].replace(Digest::of(&(wanted, stored))) != self.sent[slice] {
                writes.push((slice, wanted.clone()));
            }
        }
        Ok(writes)
    }
}

/// `patch` turns the stored spec into `spec`.
pub async fn write(coordinator: &Coordinator, name: &str, spec: &impl Serialize, patch: Value) -> Result<(), Error> {
    let indexes = coordinator.collection("DependencyIndex");
    match coordinator.writer()?.merge_patch(&indexes, name, &json!({"spec": patch})).await {
        Err(Error::NotFound) => {
            let index =
                json!({"apiVersion": API_VERSION, "kind": "DependencyIndex", "metadata": {"name": name}, "spec": spec});
            coordinator.writer()?.create(&indexes, &index, Mode::Real).await?
        }
        written => written?,
    };
    coordinator.wrote("DependencyIndex", "update");
    Ok(())
}
