//! Rolls the shards' reports up into each algorithm's `.status`, with few writes however many shards report.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use hashlink::LinkedHashSet;
use jiff::Timestamp;
use nexus_shared::{
    api::State,
    cluster::Error,
    fleet::{Item, NexusStatus, Source, View},
    model::{Digest, Key, Kind, Stream, Version},
};
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{
    alerts::Alerts,
    events::Events,
    session::{Coordinator, Turn, all},
    store::Store,
};
use crate::telemetry::{Metrics, labels, set_count};

/// A change that reaches every shard within this time never shows as not ready.
const GRACE: Duration = Duration::from_secs(2);
/// Between two writes that change only the wording or the lists.
const REWORD: Duration = Duration::from_secs(5);
const MOST_URGENT: usize = 100;
const MOST_REWORDED: usize = 10;
/// Of the backlog, in one turn.
const MOST_REVISITED: usize = 500;
/// While shards have this many algorithms under way, statuses leave the API server to them for most of the time.
const BULK: usize = 100;
const LONGEST_YIELD: Duration = Duration::from_secs(3);
/// A sweep keeps the gauges and alerts, and finds what no single piece of news shows. It rests this many times its length.
const RESTS_AFTER_A_SWEEP: u32 = 10;
const LONGEST_REST: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Statuses {
    /// The fields of `.status` that each kind keeps.
    kept: BTreeMap<Kind, BTreeSet<String>>,
    events: Events,
    history: HashMap<Key, History>,
    offline: BTreeSet<String>,
    /// The algorithms whose status or Event is still to be written. A turn writes only so many, and if each looked at
    /// all that are left, the work would grow with their square.
    backlog: LinkedHashSet<Key>,
    /// Algorithms that some shard was working on at the last sweep.
    under_way: usize,
    next_sweep: Option<Instant>,
    /// The Event of a rotation is waiting for its turn.
    is_throttled: bool,
}

#[derive(Default)]
struct History {
    differs_since: Option<Instant>,
    written: Option<Instant>,
    /// What we last sent, and the version that came of it. A status that differs at that version is what the server
    /// makes of it, and one at an earlier version is only the cache lagging.
    sent: Option<(Digest, Version)>,
    failed: Option<Instant>,
}

#[derive(Debug, PartialEq)]
enum Urgency {
    Now,
    /// Behind those that are urgent.
    Spare,
    Later,
}

impl History {
    fn urgency(&mut self, old: &NexusStatus, new: &NexusStatus, now: Instant) -> Urgency {
        let differed = now - *self.differs_since.get_or_insert(now);
        let rested = |pause| self.written.is_none_or(|written| now - written >= pause);
        let after = |due: bool, urgency| if due { urgency } else { Urgency::Later };
        match (old.ready(), new.ready()) {
            _ if self.failed.is_some_and(|failed| now - failed < REWORD * 2) => Urgency::Later,
            (None, Some(_)) => Urgency::Now,
            (Some(old), Some(new)) if old.status == "True" && new.reason == "AlgorithmInitializing" => {
                after(differed >= GRACE, Urgency::Now)
            }
            (Some(old), Some(new))
                if (&old.reason, old.observed_generation) != (&new.reason, new.observed_generation) =>
            {
                after(rested(Duration::from_secs(1)), Urgency::Now)
            }
            _ => after(rested(REWORD), Urgency::Spare),
        }
    }
}

fn gist(status: &NexusStatus) -> Digest {
    let mut status = status.clone();
    status.conditions.iter_mut().for_each(|condition| condition.last_transition_time = None);
    Digest::of(&status)
}

struct Write {
    key: Key,
    gist: Digest,
    patch: Value,
}

impl Write {
    fn new(source: &Source, status: &NexusStatus, kept: &BTreeSet<String>) -> Self {
        let mut fields = json!(status);
        fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|field, _| kept.contains(field)));
        let patch = json!({"metadata": {"resourceVersion": source.algorithm.resource_version}, "status": fields});
        Self { key: source.algorithm.key.clone(), gist: gist(status), patch }
    }
}

/// The writes of one turn.
#[derive(Default)]
struct Batch {
    urgent: Vec<Write>,
    spare: Vec<Write>,
}

impl Statuses {
    pub async fn write(&mut self, coordinator: &Coordinator, alerts: &watch::Sender<Alerts>) -> Turn {
        let is_served =
            |kind: &Kind| coordinator.store.lock().view.listing(&Stream::Sources(kind.clone())) == Some(Ok(()));
        let kinds: Vec<_> = Kind::NEXUS.into_iter().filter(is_served).collect();
        let mut schemas = coordinator.process.schemas.lock().await;
        let refreshed = schemas.refresh(&coordinator.process.reader, &kinds).await;
        let has_new_schemas = std::mem::replace(&mut self.kept, schemas.kept().clone()) != self.kept;
        drop(schemas);
        let writes = {
            let (mut store, now) = (coordinator.store.lock(), coordinator.now());
            let shards = store.view.catalog.topology.shards.keys();
            let offline = shards.filter(|shard| store.view.offline(shard, now).is_some()).cloned().collect();
            let went_or_came = std::mem::replace(&mut self.offline, offline) != self.offline;
            store.changed |= went_or_came || has_new_schemas;
            let (due, started) = (store.changed, Instant::now());
            let [news, echoed] = {
                let store = &mut *store;
                [&mut store.news, &mut store.echoed].map(std::mem::take)
            };
            let Batch { urgent, spare } = if due && self.next_sweep.is_none_or(|at| at <= started) {
                let batch = self.sweep(&store.view, now, &coordinator.fleet.metrics, alerts);
                let rest = (started.elapsed() * RESTS_AFTER_A_SWEEP).min(LONGEST_REST);
                (store.changed, self.next_sweep) = (false, Some(Instant::now() + rest));
                batch
            } else {
                self.queue(&store.view, &news, echoed);
                self.revisit(&store.view, now)
            };
            let Store { view, changes, .. } = &mut *store;
            if due || self.is_throttled {
                self.is_throttled = changes.settle(view, now, &mut self.events, &coordinator.fleet.metrics);
            }
            urgent.into_iter().chain(spare)
        };
        let started = Instant::now();
        let results = parking_lot::Mutex::new(Vec::new());
        let sent = all(writes.map(async |write| {
            let collection =
                coordinator.feeds.lock().collection(&Stream::Sources(write.key.kind.clone())).ok_or(Error::NotFound)?;
            let stored = coordinator.writer()?.merge_status(&collection, &write.key.name, &write.patch).await;
            let stored = stored.map(|stored| stored.meta.resource_version);
            results.lock().push((write, stored.clone()));
            stored
                .map(drop)
                .or_else(|error| if matches!(error, Error::Conflict | Error::NotFound) { Ok(()) } else { Err(error) })
        }))
        .await;
        for (write, stored) in results.into_inner() {
            let (history, now) = (self.history.entry(write.key.clone()).or_default(), Some(Instant::now()));
            match stored {
                Ok(version) => {
                    *history = History { written: now, sent: Some((write.gist, version)), ..History::default() };
                    coordinator.wrote(write.key.kind.name(), "status");
                }
                Err(Error::Conflict | Error::NotFound) => {}
                Err(_) => history.failed = now,
            }
        }
        let emitted = coordinator.send_events(self.events.take_due()).await;
        if self.under_way >= BULK || coordinator.store.lock().is_flooded {
            sleep((started.elapsed() * 8).min(LONGEST_YIELD)).await;
        }
        refreshed.and(sent).and(emitted)?;
        Ok(Some(Duration::from_millis(if self.backlog.is_empty() { 1000 } else { 100 })))
    }

    /// Looks at every algorithm.
    fn sweep(&mut self, view: &View, now: Timestamp, metrics: &Metrics, alerts: &watch::Sender<Alerts>) -> Batch {
        let mut batch = Batch::default();
        let mut states = BTreeMap::from(State::ALL.map(|state| (state, 0)));
        let mut behind: BTreeMap<_, _> = view.catalog.topology.shards.keys().map(|shard| (shard.as_str(), 0)).collect();
        let mut by_shard = BTreeMap::<(&str, State), i64>::new();
        let (old_alerts, mut new_alerts) = (alerts.borrow().clone(), Alerts::of_shards(view, now));
        (self.backlog, self.under_way) = Default::default();
        self.history.retain(|key, _| view.algorithms.contains_key(key));
        self.events.forget_deleted(view);
        for key in view.keys() {
            let item = view.item(&key, None, now);
            *states.entry(item.state).or_default() += 1;
            item.shards.iter().for_each(|row| *by_shard.entry((row.name, row.state)).or_default() += 1);
            item.targeted()
                .filter(|shard| !shard.current)
                .for_each(|shard| *behind.entry(shard.name).or_default() += 1);
            self.under_way +=
                usize::from(item.targeted().any(|shard| shard.state == State::Pending && shard.message.is_none()));
            new_alerts.consider(&item, &old_alerts);
            self.consider(view, &item, now, &mut batch);
        }
        states.into_iter().for_each(|(state, count)| set_count(&metrics.objects, ("state", state.name()), count));
        metrics.blocked_rotations.set(view.blocked_rotations(now).len().try_into().unwrap_or(i64::MAX));
        metrics.shard_objects.clear();
        for ((shard, state), count) in by_shard {
            metrics.shard_objects.get_or_create(&labels([("shard", shard), ("state", state.name())])).set(count);
        }
        metrics.behind.clear();
        behind.into_iter().for_each(|(shard, count)| set_count(&metrics.behind, ("shard", shard), count));
        alerts.send_if_modified(|alerts| std::mem::replace(alerts, new_alerts) != *alerts);
        batch
    }

    /// What `news` bears on goes first.
    fn queue(&mut self, view: &View, news: &BTreeSet<Key>, echoed: BTreeSet<Key>) {
        echoed.into_iter().for_each(|key| _ = self.backlog.get_or_insert(key));
        for key in news.iter().flat_map(|key| view.users(key).map(|user| &user.key).chain([key])) {
            if view.algorithms.contains_key(key) {
                self.backlog.get_or_insert(key.clone());
                self.backlog.to_front(key);
            }
        }
    }

    /// Goes on where the last turn stopped.
    fn revisit(&mut self, view: &View, now: Timestamp) -> Batch {
        let mut batch = Batch::default();
        for _ in 0..self.backlog.len().min(MOST_REVISITED) {
            let Some(key) = self.backlog.pop_front() else { break };
            self.consider(view, &view.item(&key, None, now), now, &mut batch);
            if batch.urgent.len() == MOST_URGENT {
                break;
            }
        }
        batch
    }

    /// An algorithm stays in the backlog until its status is seen to be right and its Event is sent.
    fn consider(&mut self, view: &View, item: &Item<'_>, now: Timestamp, batch: &mut Batch) {
        let (key, instant) = (&item.key, Instant::now());
        let Some(source) =
            view.algorithms.get(key).filter(|source| !source.terminating && key.kind != Kind::Distribution)
        else {
            return;
        };
        let verdict = view.verdict(source, item, now);
        if !self.events.consider(view, source, &verdict) {
            self.backlog.get_or_insert(key.clone());
        }
        let Some(kept) = self.kept.get(&key.kind) else { return };
        let (old, new) = (source.status.clone().keep_only(kept), verdict.status.keep_only(kept));
        let history = self.history.entry(key.clone()).or_default();
        let version = source.algorithm.resource_version;
        if old == new || history.sent.is_some_and(|(sent, result)| version == result && sent == gist(&new)) {
            history.differs_since = None;
            return;
        }
        self.backlog.get_or_insert(key.clone());
        let is_lagging = history.sent.is_some_and(|(_, result)| version < result)
            && history.written.is_some_and(|at| instant - at < REWORD);
        let (writes, most) = match history.urgency(&old, &new, instant) {
            Urgency::Now => (&mut batch.urgent, MOST_URGENT),
            Urgency::Spare => (&mut batch.spare, MOST_REWORDED),
            Urgency::Later => return,
        };
        if !is_lagging && writes.len() < most {
            writes.push(Write::new(source, &new, kept));
        }
    }
}

#[cfg(test)]
mod tests {
    use nexus_shared::{
        cluster::{self, Cluster},
        fleet::{Seen, Touched},
        model::Change,
    };

    use super::*;

    fn store(view: &mut View, name: &str, status: &Value) {
        let (stream, object) = (Stream::Sources(Kind::Mla), json!({"metadata": {"name": name}, "status": status}));
        view.observe(
            &stream,
            Change::Applied(Seen::new(
                &stream,
                serde_json::from_str(&object.to_string()).unwrap(),
                &Default::default(),
            )),
        );
    }

    #[test]
    fn a_backlog_is_worked_off_with_two_looks_at_each_algorithm() {
        let (mut view, now, count) = (View::default(), Timestamp::now(), 2000);
        (0..count).for_each(|number| store(&mut view, &format!("a{number}"), &Value::Null));
        let metrics = Metrics::for_coordinator("nexus", &Cluster::new(cluster::Source::InCluster, "", Duration::ZERO));
        let mut statuses =
            Statuses { kept: [(Kind::Mla, NexusStatus::FIELDS.map(Into::into).into())].into(), ..Statuses::default() };
        let (mut batch, mut looks) = (statuses.sweep(&view, now, &metrics, &watch::Sender::default()), 0);
        while !statuses.backlog.is_empty() {
            batch.urgent.iter().for_each(|write| store(&mut view, &write.key.name, &write.patch["status"]));
            // Each look leaves an entry.
            statuses.history.clear();
            batch = statuses.revisit(&view, now);
            looks += statuses.history.len();
            assert!(looks <= 2 * count);
        }
        assert!(view.algorithms.values().all(|source| source.status.ready().is_some()));
    }

    #[test]
    fn an_edit_gets_its_status_before_the_backlog_and_without_a_sweep() {
        let (mut view, now) = (View::default(), Timestamp::now());
        (0..2000).for_each(|number| store(&mut view, &format!("a{number}"), &Value::Null));
        let mut statuses =
            Statuses { kept: [(Kind::Mla, NexusStatus::FIELDS.map(Into::into).into())].into(), ..Statuses::default() };
        statuses.backlog.extend(view.algorithms.keys().cloned());
        view.take_touched();
        store(&mut view, "z", &Value::Null);
        let Touched::Only(news) = view.take_touched() else { panic!("an edit touched everything") };
        statuses.queue(&view, &news, BTreeSet::new());
        assert_eq!(&*statuses.revisit(&view, now).urgent[0].key.name, "z");
    }

    fn status(ready: &str, reason: &str, message: &str) -> NexusStatus {
        serde_json::from_value(
            json!({"conditions": [{"type": "Ready", "status": ready, "reason": reason, "message": message}]}),
        )
        .unwrap()
    }

    #[test]
    fn a_change_that_reaches_a_hundred_shards_over_ten_seconds_costs_a_few_writes() {
        let (mut history, mut stored, start) =
            (History::default(), status("True", "AlgorithmReady", "old"), Instant::now());
        let mut writes = 0;
        for tick in 0..=120 {
            let now = start + Duration::from_millis(100 * tick);
            let wanted = match tick {
                100.. => status("True", "AlgorithmReady", "new"),
                _ => status("False", "AlgorithmInitializing", &format!("waiting for {}", 100 - tick)),
            };
            if stored != wanted && history.urgency(&stored, &wanted, now) != Urgency::Later {
                (history, stored, writes) = (History { written: Some(now), ..History::default() }, wanted, writes + 1);
            }
        }
        assert_eq!((writes, stored), (3, status("True", "AlgorithmReady", "new")));
    }

    #[test]
    fn first_sight_and_failure_are_written_at_once() {
        let (now, failed) = (Instant::now(), status("False", "ErrResourceMissing", ""));
        assert_eq!(History::default().urgency(&NexusStatus::default(), &failed, now), Urgency::Now);
        assert_eq!(History::default().urgency(&status("True", "AlgorithmReady", ""), &failed, now), Urgency::Now);
    }
}
