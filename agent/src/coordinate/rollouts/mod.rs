//! Finds the staged sources that need a step, the urgent ones first.

mod advance;
mod announce;
mod revisions;

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{StreamExt, stream};
use nexus_shared::{
    api::RolloutSpec,
    cluster::Error,
    fleet::{
        View,
        rollout::{Stored, Users},
    },
    model::{Key, Version, limits, names},
};
use parking_lot::Mutex;
use tokio::time::Instant;

use self::advance::{Examined, examine, next, store};
use super::{Coordinator, Turn, all};

/// How many sources get requests in one turn, so that a promote never waits long.
const BATCH: usize = 32;
/// Soaks and deadlines end, and heartbeats go stale, with no event.
const TICK: Duration = Duration::from_secs(1);
const BETWEEN_SWEEPS: Duration = Duration::from_millis(100);
/// A watch event may have been lost with the write that would have caused it.
const ECHO: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Rollouts {
    /// Sources that a sweep has yet to get to.
    backlog: BTreeSet<Key>,
    /// The version that each was last written from, and when. While the cache still shows that, it is out of date.
    sent: BTreeMap<Key, (Option<Version>, Instant)>,
    /// Sources whose revision could not be made: why, and when to try again.
    unrecorded: BTreeMap<Key, (String, Instant)>,
    /// Objects that only have the name of a revision.
    strangers: BTreeSet<Key>,
    next_sweep: Option<Instant>,
    next_tick: Option<Instant>,
}

type Plan = (Vec<(Key, Task)>, Vec<Key>);

enum Task {
    Release(Box<Stored>),
    /// With the numbers of its revisions.
    Examine(Vec<u32>),
    /// With the version that it was decided on.
    Store(Version, Box<RolloutSpec>),
    Prune(Vec<Key>),
}

impl Rollouts {
    pub async fn run(&mut self, coordinator: &Coordinator) -> Turn {
        let Some((tasks, orphans)) = self.plan(coordinator)? else { return Ok(None) };
        let (failures, strangers) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
        let prune = async |revision: &Key| {
            let is_ours = revisions::delete(coordinator, revision).await?;
            strangers.lock().extend((!is_ours).then(|| revision.clone()));
            Ok(())
        };
        let perform = async |(key, task): (Key, Task)| {
            let version = coordinator.store.lock().view.rollout(&key).map(|stored| stored.version);
            let outcome = match task {
                Task::Release(it) => coordinator
                    .delete("Rollout", &names::rollout(&key), Some((&it.uid, it.version)))
                    .await
                    .map(|()| true),
                Task::Examine(numbers) => examine(coordinator, &key, &numbers, &failures).await,
                Task::Store(from, new) => store(coordinator, &key, Some(from), *new).await,
                Task::Prune(old) => all(old.iter().map(&prune)).await.map(|()| false),
            };
            (key, version, outcome)
        };
        let outcomes: Vec<_> = stream::iter(tasks).map(perform).buffer_unordered(4).collect().await;
        let mut outcome = all(orphans.iter().map(&prune)).await.and(announce::policies(coordinator).await);
        for (key, version, wrote) in outcomes {
            match wrote {
                Ok(true) => _ = self.sent.insert(key, (version, Instant::now())),
                Ok(false) => {}
                Err(error) => {
                    coordinator.store.lock().is_sweep_due = true;
                    outcome = outcome.and(Err(error));
                }
            }
        }
        self.strangers.extend(strangers.into_inner());
        self.unrecorded
            .extend(failures.into_inner().into_iter().map(|(key, why)| (key, (why, Instant::now() + TICK * 10))));
        let sweep = self.next_sweep.filter(|_| coordinator.store.lock().is_sweep_due);
        let backlog = (!self.backlog.is_empty()).then(Instant::now);
        let again = [backlog, sweep, self.next_tick].into_iter().flatten().min();
        outcome.map(|()| again.map(|at| at.saturating_duration_since(Instant::now())))
    }

    /// What to do for each source, and the revisions that have none. `None` while there is nothing to go by.
    fn plan(&mut self, coordinator: &Coordinator) -> Result<Option<Plan>, Error> {
        announce::phases(coordinator);
        let (mut store, started, now) = (coordinator.store.lock(), Instant::now(), coordinator.reader.now());
        let streams = store.view.rollout_streams();
        for stream in &streams {
            match store.view.listing(stream) {
                Some(Ok(())) => {}
                Some(Err(outage)) => return Err(Error::Rejected(outage.explain(stream))),
                None => return Ok(None),
            }
        }
        if streams.is_empty() {
            return Ok(None);
        }
        let is_due = store.is_sweep_due || self.next_tick.is_some_and(|at| at <= started);
        let sweeps = is_due && self.backlog.is_empty() && self.next_sweep.is_none_or(|at| at <= started);
        store.is_sweep_due &= !sweeps;
        let urgent = std::mem::take(&mut store.restaged);
        let (view, mut tasks, mut orphans) = (&store.view, Vec::new(), Vec::new());
        let users = LazyCell::new(|| Users::new(view));
        if sweeps {
            self.backlog = view.staged();
            orphans = self.orphans(view, &users);
            self.next_tick = None;
        }
        self.sent.retain(|key, (from, at)| view.rollout(key).map(|it| it.version) == *from && at.elapsed() < ECHO);
        self.unrecorded.retain(|key, (_, retry)| *retry > started && !urgent.contains(key));
        let has_old_agent = view.members(None).any(|shard| view.has_old_agent(shard));
        let (mut urgent, mut room) =
            (urgent.into_iter(), limits::STAGED.saturating_sub(view.rollouts().len() + self.sent.len()));
        while tasks.len() < BATCH
            && let Some(key) = urgent.next().or_else(|| self.backlog.pop_first())
        {
            self.backlog.remove(&key);
            let stored = view.rollout(&key);
            if self.sent.contains_key(&key) || !view.is_staged(&key) {
                continue;
            } else if view.is_released(&key, &users, |key| store.changes.uid(key)) {
                tasks.extend(stored.map(|stored| (key, Task::Release(Box::new(stored.clone())))));
                continue;
            }
            let (numbers, failure) = (view.revisions_of(&key), self.unrecorded.get(&key).map(|(why, _)| why.clone()));
            let Some(stored) = stored else {
                tasks.extend((room > 0).then(|| (key, Task::Examine(Vec::from_iter(numbers)))));
                room = room.saturating_sub(1);
                continue;
            };
            let (spec, assignment) = (&stored.spec, &stored.spec.assignment);
            let is_stale = view.is_unexamined(&key, now) || numbers.last() != Some(&assignment.newest);
            if is_stale && failure.is_none() && view.obstacle(&key).is_none() {
                tasks.push((key, Task::Examine(Vec::from_iter(numbers))));
                continue;
            }
            let needs_users = !assignment.phase.is_over() || stored.request.is_some() || has_old_agent;
            let examined = Examined { rollout: spec.clone(), recorded: failure.map(Err) };
            let new = next(&store, &key, examined, needs_users.then(|| &*users), now);
            let is_kept = |number: &u32| {
                *number >= assignment.newest || spec.history.iter().any(|it| it.record.revision == *number)
            };
            let old = numbers.iter().filter(|number| !is_kept(number)).map(|number| names::revision(&key, *number));
            let old: Vec<_> = old.filter(|revision| !self.strangers.contains(revision)).collect();
            if new != *spec || stored.request.is_some() {
                tasks.push((key, Task::Store(stored.version, Box::new(new))));
            } else if !old.is_empty() {
                tasks.push((key, Task::Prune(old)));
            }
        }
        self.backlog.extend(urgent);
        if sweeps {
            self.next_sweep = Some(Instant::now() + BETWEEN_SWEEPS.max(started.elapsed() * 10));
        }
        let is_busy = !(tasks.is_empty() && orphans.is_empty() && self.sent.is_empty() && self.unrecorded.is_empty());
        if is_busy || view.rollouts().any(|stored| !stored.spec.assignment.phase.is_over()) {
            self.next_tick = self.next_tick.or(Some(started + TICK)).max(self.next_sweep);
        }
        Ok(Some((tasks, orphans)))
    }

    /// Revisions whose source is not staged any more. One that is gone keeps them for as long as it is referred to.
    fn orphans<'a>(&self, view: &'a View, users: &impl std::ops::Deref<Target = Users<'a>>) -> Vec<Key> {
        let series = |revision: &Key| Some((revision.kind.clone(), names::of_revision(&revision.name)?.0.to_owned()));
        let staged: BTreeSet<_> = self.backlog.iter().filter_map(|key| series(&names::revision(key, 0))).collect();
        let is_orphan = |revision: &&Key| {
            let Some(series) = series(revision).filter(|series| !staged.contains(series)) else { return false };
            !self.strangers.contains(*revision) && view.is_released(&Key::new(series.0, &series.1), users, |_| None)
        };
        view.revisions().map(|(key, _)| key).filter(is_orphan).take(BATCH).cloned().collect()
    }
}
