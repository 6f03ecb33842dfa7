//! Publishes the versions of dependencies, for the agents that may not watch them, and the revisions of staged ones.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use nexus_shared::{
    api::{Access, DependencyIndexSpec, Envelope, index_name},
    cluster::{Error, Mode},
    fleet::{Indexed, Touched, View},
    model::limits::{self, INDEX_SLICES},
};
use serde::Serialize;
use serde_json::json;

use super::{
    session::{Coordinator, Turn, all, failure},
    store::Store,
};

#[derive(Default)]
pub struct Index {
    indexed: Indexed,
    /// Of each slice, how many events it had had when it was last compared. That repairs an edited or deleted one.
    compared: [Option<u64>; INDEX_SLICES],
    behind: BTreeMap<usize, Behind>,
    /// Whether any shard reads the index.
    in_use: bool,
    /// Slices wait on purpose, in a flood of rollouts and until what that left is written.
    is_paced: bool,
    /// When to drop the revisions that no shard gets any more.
    tidy_at: Option<Instant>,
}

/// A slice that is not as wanted.
struct Behind {
    wanted: Arc<DependencyIndexSpec>,
    /// Or since its last event, if that was later.
    since: Instant,
    /// That is on its way, and no event has come since.
    is_sent: bool,
}

const BETWEEN_TIDYINGS: Duration = Duration::from_secs(1);
/// In one turn, so that a change which someone waits for is not queued behind all the others.
const MOST_WRITES: usize = 4;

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
        let behind = self.behind.values().map(|it| it.since).min();
        self.is_paced = coordinator.store.lock().is_flooded || self.is_paced && writes.len() == MOST_WRITES;
        let lags = if self.is_paced { (Some(Instant::now()), behind) } else { (behind, None) };
        coordinator.term.send_modify(|duties| (duties.index_behind, duties.index_paced) = lags);
        let sent = all(writes.iter().map(|(slice, spec)| async move {
            write(coordinator, &index_name(*slice), spec, BTreeMap::from([("entries", &spec.entries)])).await
        }));
        sent.await.inspect_err(|_| self.behind.values_mut().for_each(|it| it.is_sent = false))?;
        if self.is_paced {
            coordinator.term.send_modify(|duties| duties.index_behind = None);
        }
        let tidying = self.tidy_at.map(|at| at.saturating_duration_since(Instant::now()));
        let paced = self.is_paced.then_some(BETWEEN_TIDYINGS);
        Ok((writes.len() == MOST_WRITES).then_some(Duration::ZERO).or(tidying).or(paced))
    }

    fn plan(&mut self, coordinator: &Coordinator) -> Result<Vec<(usize, Arc<DependencyIndexSpec>)>, Error> {
        let store = &mut *coordinator.store.lock();
        for slice in self.catch_up(store) {
            self.compared[slice] = self.compared[slice].filter(|_| self.behind.contains_key(&slice));
            self.behind.entry(slice).and_modify(|it| it.want(store.view.index_slice(self.indexed.slice(slice))));
        }
        over_limit(self.indexed.count())?;
        (0..INDEX_SLICES).for_each(|slice| self.compare(store, slice));
        let urgent = self.indexed.slices_for(&store.view, &std::mem::take(&mut store.pressing));
        let mut due = Vec::from_iter(self.behind.iter_mut().filter(|(_, it)| !it.is_sent));
        due.sort_by_key(|(slice, it)| (!urgent.contains(slice), it.since));
        due.truncate(MOST_WRITES);
        due.iter_mut().for_each(|(_, it)| it.is_sent = true);
        Ok(due.into_iter().map(|(slice, it)| (*slice, it.wanted.clone())).collect())
    }

    /// Returns the slices that may have to say something else.
    fn catch_up(&mut self, store: &mut Store) -> BTreeSet<usize> {
        let (touched, view) = (store.unpublished.take(), &store.view);
        let in_use = view.members(None).any(|shard| shard.spec.access == Access::Referenced)
            || !view.rollout_streams().is_empty();
        let mut stale = match (std::mem::replace(&mut self.in_use, in_use), in_use) {
            (false, false) => BTreeSet::new(),
            (true, false) => self.indexed.update(&View::default(), &Touched::Everything),
            (false, true) => self.indexed.update(view, &Touched::Everything),
            (true, true) => self.indexed.update(view, &touched),
        };
        if self.tidy_at.take_if(|at| *at <= Instant::now()).is_some() {
            stale.extend(self.indexed.tidy());
        } else if !self.indexed.is_tidy() {
            self.tidy_at.get_or_insert(Instant::now() + BETWEEN_TIDYINGS);
        }
        stale
    }

    fn compare(&mut self, store: &Store, slice: usize) {
        let events = store.index_events[slice];
        if self.compared[slice].replace(events) != Some(events) {
            let known = self.behind.remove(&slice).map(|it| it.wanted);
            let wanted = known.unwrap_or_else(|| store.view.index_slice(self.indexed.slice(slice)).into());
            self.behind.insert(slice, Behind { wanted, since: Instant::now(), is_sent: false });
        }
        let stored = store.view.index.get(&index_name(slice));
        let is_stored = |it: &Behind| stored.map_or(it.wanted.entries.is_empty(), |stored| *stored == *it.wanted);
        if self.behind.get(&slice).is_some_and(is_stored) {
            self.behind.remove(&slice);
        }
    }
}

impl Behind {
    fn want(&mut self, spec: DependencyIndexSpec) {
        self.is_sent &= *self.wanted == spec;
        self.wanted = spec.into();
    }
}

/// `patch` turns the stored spec into `spec`.
pub async fn write(
    coordinator: &Coordinator,
    name: &str,
    spec: &DependencyIndexSpec,
    patch: impl Serialize,
) -> Result<(), Error> {
    let indexes = coordinator.collection("DependencyIndex");
    match coordinator.writer()?.merge_patch(&indexes, name, &BTreeMap::from([("spec", patch)])).await {
        Err(Error::NotFound) => {
            let index = Envelope::new("DependencyIndex", json!({"name": name}), spec);
            coordinator.writer()?.create(&indexes, &index, Mode::Real).await?
        }
        written => written?,
    };
    coordinator.wrote("DependencyIndex", "update");
    Ok(())
}
