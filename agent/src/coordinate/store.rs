//! What the coordinator has seen, and which chores each change wakes.

use std::collections::{BTreeMap, BTreeSet};

use nexus_shared::{
    api::{ExposureSpec, Phase, exposure_name, index_name},
    cluster::Event,
    desired::{Algorithm, Dependency},
    fleet::{Seen, ToRecord, Touched, View, exposure::Witness},
    model::{Change, Key, Kind, Object, Scope, Stream, Version, blindness, limits, names},
};
use tokio::sync::Notify;

use super::{
    changes::{Changes, Print},
    stored_grant::StoredGrant,
};

const OWN_STREAMS: [Stream; 4] = [Stream::PartitionSets, Stream::Exposures, Stream::Grants, Stream::GrantBindings];

/// One for each chore, and one for the set of feeds.
#[derive(Default)]
pub struct Wake {
    pub feeds: Notify,
    pub status: Notify,
    pub grants: Notify,
    pub guards: Notify,
    pub index: Notify,
    pub partitions: Notify,
    pub adoption: Notify,
    pub cleanup: Notify,
    pub pauses: Notify,
    pub rollouts: Notify,
    pub presence: Notify,
    /// End the rests of the two chores that a shard waits for.
    pub hurry_index: Notify,
    pub hurry_grants: Notify,
}

#[derive(Default)]
pub struct Store {
    pub view: View,
    pub sets: BTreeMap<String, Object>,
    pub partitions: BTreeMap<String, Object>,
    /// Roles and RoleBindings, by their stream and name.
    pub grants: BTreeMap<Stream, BTreeMap<String, StoredGrant>>,
    /// Since the index, and since the grants, were last worked out.
    pub unpublished: Touched,
    pub ungranted: Touched,
    /// Sources that go first: someone steered their rollouts, or they changed and no rollout holds that back.
    pub pressing: BTreeSet<Key>,
    /// More rollouts need a step than one turn takes. Each step changes the index, a Role and a status, so those chores
    /// then rest for longer, and each write of theirs carries many steps.
    pub is_flooded: bool,
    /// How often each slice of the index has been heard of.
    pub index_events: [u64; limits::INDEX_SLICES],
    /// Since the last sweep of the statuses.
    pub changed: bool,
    /// Algorithms and dependencies whose news the statuses should show without waiting for a sweep.
    pub news: BTreeSet<Key>,
    /// Algorithms that changed in nothing that bears on another, such as their status.
    pub echoed: BTreeSet<Key>,
    /// Staged sources that need a step at once, and whether any other may need one.
    pub restaged: BTreeSet<Key>,
    pub is_sweep_due: bool,
    pub changes: Changes,
    /// By name.
    pub exposures: BTreeMap<String, StoredExposure>,
    /// Of every Secret but revisions, and of those deleted that the record still names.
    pub witnesses: BTreeMap<Key, Witness>,
    /// The slices of the record of exposure that may be out of date.
    pub exposure_due: [bool; limits::EXPOSURE_SLICES],
}

pub struct StoredExposure {
    name: String,
    pub uid: String,
    pub version: Version,
    pub spec: ExposureSpec,
    pub has_gone_back: bool,
}

impl StoredExposure {
    pub fn new(object: &Object) -> Self {
        let (meta, mut spec) = (&object.meta, object.spec::<ExposureSpec>().unwrap_or_default());
        spec.secrets.shrink_to_fit();
        Self {
            name: meta.name.clone(),
            uid: meta.uid.clone(),
            version: meta.resource_version,
            spec,
            has_gone_back: false,
        }
    }
}

struct Bearing {
    exists: bool,
    in_force: Dependency,
    is_staged: bool,
    to_record: Option<ToRecord>,
}

pub enum Kept {
    Seen(Seen, Option<Box<Print>>),
    Grant(String, StoredGrant),
    Exposure(Box<StoredExposure>),
    Whole(Box<Object>),
}

impl Store {
    pub fn streams(&self) -> Vec<Stream> {
        self.view.streams().into_iter().chain(OWN_STREAMS).collect()
    }

    /// Only a list can show an earlier version than we know, and then the cluster was restored.
    pub fn note_exposure(&mut self, mut new: StoredExposure, is_listed: bool) {
        let known = self.exposures.get(&new.name).map(|old| old.version);
        new.has_gone_back = known > Some(new.version);
        if is_listed || known < Some(new.version) {
            self.doubt_exposure(&new.name);
            self.exposures.insert(new.name.clone(), new);
        }
    }

    /// A note of the plugin bears on every slice.
    fn doubt_exposure(&mut self, name: &str) {
        match (0..limits::EXPOSURE_SLICES).find(|slice| exposure_name(*slice) == name) {
            Some(slice) => self.exposure_due[slice] = true,
            None => self.exposure_due.fill(true),
        }
    }

    /// Whether a change of this source can change the record of exposure.
    fn is_trailed(&self, key: &Key) -> bool {
        let slice = self.exposures.get(&exposure_name(key.slice(limits::EXPOSURE_SLICES)));
        let trail = slice.filter(|_| key.kind == Kind::Secret).and_then(|slice| slice.spec.trail(&key.name));
        trail.is_some_and(|it| !it.closed.is_empty() || it.cleared.is_some())
            || self.witnesses.get(key).is_some_and(Witness::is_restored)
    }

    /// What it cannot see, if that stops it.
    pub fn blind(&self) -> Option<String> {
        blindness(&self.streams(), |stream| self.view.listing(stream)).or_else(|| self.view.gap())
    }

    /// Takes in the news of a stream, and wakes the chores that it concerns.
    pub fn receive(&mut self, wake: &Wake, stream: &Stream, event: Event<Kept>) {
        let shard_labels = |store: &Self| {
            let shards = store.view.catalog.topology.shards.values().filter(|_| *stream == Stream::Shards);
            shards.map(|shard| shard.labels.clone()).collect::<Vec<_>>()
        };
        let labels_before = shard_labels(self);
        let outdated = |store: &Self| {
            let shards = store.view.members(None).filter(|_| *stream == Stream::Leases);
            Vec::from_iter(shards.map(|shard| {
                (
                    store.view.outdated(shard).is_some(),
                    store.view.heartbeats.get(&shard.name).and_then(|it| it.beat.restored),
                )
            }))
        };
        let outdated_before = outdated(self);
        let concerned = match event {
            Event::Change(change) => {
                let mut concerned = self.concerned(wake, stream, &change);
                let source = match &change {
                    Change::Applied(Kept::Seen(seen, _)) | Change::Deleted(Kept::Seen(seen, _)) => seen.dependency(),
                    _ => None,
                };
                let (source, was_blind) = (
                    source.map(|key| (key.clone(), self.bearing(key))),
                    *stream == Stream::Shards && self.view.gap().is_some(),
                );
                self.observe(stream, change);
                if let Some((key, before)) = source {
                    concerned.extend(self.concerned_by_source(wake, &key, &before));
                } else if was_blind || outdated(self) != outdated_before {
                    concerned = self.everything(wake);
                }
                concerned
            }
            Event::Lost(outage) if self.view.listing(stream) == Some(Err(&outage)) => Vec::new(),
            Event::Lost(outage) => {
                if stream.kind().is_some_and(Kind::is_custom) {
                    tracing::warn!("{}", stream.explain(&outage));
                }
                self.view.lose(stream, outage);
                self.everything(wake)
            }
        };
        let touched = self.view.take_touched();
        self.unpublished.add_dependencies(&touched);
        self.ungranted.add_dependencies(&touched);
        if let Touched::Only(keys) = touched {
            self.news.extend(keys);
        }
        concerned.into_iter().for_each(Notify::notify_one);
        if shard_labels(self) != labels_before {
            wake.partitions.notify_one();
            wake.hurry_grants.notify_one();
        }
    }

    /// Which chores a change concerns. Asked before the change is taken in.
    fn concerned<'a>(&mut self, wake: &'a Wake, stream: &Stream, change: &Change<Kept>) -> Vec<&'a Notify> {
        let (kept, deleted) = match change {
            Change::Applied(kept) => (kept, false),
            Change::Deleted(kept) => (kept, true),
            Change::Listed(..) => return self.everything(wake),
        };
        let seen = if let Kept::Seen(seen, _) = kept { Some(seen) } else { None };
        let is_kept = |scope| self.view.catalog.topology.pauses.of(&scope).is_some();
        let key = seen.and_then(|seen| seen.dependency().or(seen.algorithm().map(|new| &new.key)));
        if seen.is_some_and(|seen| seen.timed_pause().is_some())
            || *stream == Stream::Shards
            || key.cloned().map(Scope::Object).is_some_and(is_kept)
        {
            wake.pauses.notify_one();
        }
        let is_same = |new: &&Algorithm| {
            !deleted && self.view.algorithms.get(&new.key).is_some_and(|old| old.algorithm.version == new.version)
        };
        match seen.and_then(Seen::algorithm).filter(is_same) {
            Some(same) => _ = self.echoed.insert(same.key.clone()),
            None => {
                self.changed |= !matches!(stream, Stream::Leases | Stream::Exposures);
                let edited = seen.and_then(Seen::algorithm).map(|new| (new.key.clone(), tokio::time::Instant::now()));
                self.changes.edits.extend(edited);
            }
        }
        if *stream != Stream::Leases && !self.view.rollout_streams().is_empty() {
            self.is_sweep_due = true;
            wake.rollouts.notify_one();
        }
        if let Some(new) = seen.and_then(Seen::rollout) {
            self.restaged.insert(new.source.clone());
            if !deleted && self.view.rollout(&new.source).is_some_and(|old| old.spec.assignment == new.spec.assignment)
            {
                return Vec::new();
            }
            let old = self.view.rollout(&new.source);
            let is_steered = old.is_some_and(|old| old.request.is_some()) || new.spec.assignment.phase == Phase::Undone;
            self.pressing.extend(is_steered.then(|| new.source.clone()));

            // The record notes only that a source has had a Rollout.
            let is_recorded = !deleted && self.view.had_history(&new.source);
            return [&wake.index, &wake.grants, &wake.status]
                .into_iter()
                .chain((!is_recorded).then_some(&wake.guards))
                .chain([&wake.hurry_index, &wake.hurry_grants].into_iter().filter(|_| is_steered))
                .collect();
        }
        if seen.and_then(Seen::dependency).is_some() {
            return vec![&wake.index, &wake.status, &wake.adoption];
        }
        if let Some(new) = seen.and_then(Seen::algorithm) {
            let old = self.view.algorithms.get(&new.key).map(|old| &old.algorithm);
            if !deleted && old.is_some_and(|old| new.has_the_needs_of(old)) {
                return vec![&wake.status];
            }
            return vec![&wake.index, &wake.grants, &wake.status, &wake.adoption];
        }
        match stream {
            Stream::Leases => vec![&wake.cleanup],
            Stream::Reports => vec![&wake.status, &wake.cleanup],
            Stream::Index if !self.view.lacks_a_rollout() => vec![&wake.index],
            Stream::Grants | Stream::GrantBindings => vec![&wake.grants, &wake.cleanup],
            Stream::PartitionSets => vec![&wake.partitions],
            Stream::Exposures => vec![&wake.grants],
            Stream::Partitions => vec![&wake.partitions, &wake.grants, &wake.status],
            Stream::Shards => vec![&wake.index, &wake.grants, &wake.status, &wake.cleanup, &wake.guards],
            _ => self.everything(wake),
        }
    }

    /// What the chores go by of a source. Guards make that differ from what the source itself says.
    fn bearing(&self, key: &Key) -> Bearing {
        Bearing {
            exists: self.view.dependencies.contains_key(key),
            in_force: self.view.catalog.dependency(key).clone(),
            is_staged: self.view.catalog.is_staged(key),
            to_record: self.view.to_record(key),
        }
    }

    /// Which further chores a change of a source concerns. Asked after the change is taken in.
    fn concerned_by_source<'a>(&mut self, wake: &'a Wake, key: &Key, before: &Bearing) -> Vec<&'a Notify> {
        if key.kind == Kind::ConfigMap && names::is_guards_page(&key.name) {
            return self.everything(wake);
        }
        let after = self.bearing(key);
        let is_staged = before.is_staged || after.is_staged;
        let is_steered_anew = before.in_force != after.in_force;
        self.restaged.extend(is_staged.then(|| key.clone()));

        let is_recorded =
            self.is_trailed(key) || before.exists != after.exists && names::of_revision(&key.name).is_none();
        self.exposure_due[key.slice(limits::EXPOSURE_SLICES)] |= is_recorded && key.kind == Kind::Secret;
        let is_pressing = (is_steered_anew || !is_staged) && names::of_revision(&key.name).is_none();
        self.pressing.extend(is_pressing.then(|| key.clone()));
        let chores = [
            (&wake.hurry_index, is_pressing && self.is_flooded),
            (&wake.hurry_grants, is_pressing && is_steered_anew && self.is_flooded),
            (&wake.grants, is_steered_anew || is_recorded || before.exists != after.exists),
            (&wake.guards, before.to_record != after.to_record),
            // The first staged source calls for more feeds.
            (&wake.feeds, is_staged && !before.is_staged),
        ];
        chores.into_iter().filter_map(|(chore, is_concerned)| is_concerned.then_some(chore)).collect()
    }

    fn everything<'a>(&mut self, wake: &'a Wake) -> Vec<&'a Notify> {
        (self.changed, self.is_sweep_due) = (true, true);
        self.exposure_due.fill(true);
        let Wake {
            feeds,
            status,
            grants,
            guards,
            index,
            partitions,
            adoption,
            cleanup,
            pauses,
            rollouts,
            presence,
            ..
        } = wake;
        vec![feeds, status, grants, guards, index, partitions, adoption, cleanup, pauses, rollouts, presence]
    }

    fn observe(&mut self, stream: &Stream, change: Change<Kept>) {
        let kept = match &change {
            Change::Listed(kept, _) => kept,
            Change::Applied(kept) | Change::Deleted(kept) => std::slice::from_ref(kept),
        };
        let content = |kept: &Kept| match kept {
            Kept::Seen(seen, content) => Some((seen.dependency()?.clone(), *content.clone()?)),
            _ => None,
        };
        let (contents, is_list): (Vec<_>, _) =
            (kept.iter().filter_map(content).collect(), matches!(change, Change::Listed(..)));
        for (slice, events) in self.index_events.iter_mut().enumerate().filter(|_| *stream == Stream::Index) {
            *events += u64::from(is_list || matches!(kept, [Kept::Seen(seen, _)] if seen.name() == index_name(slice)));
        }
        let is_first = self.view.listing(stream) != Some(Ok(())) && self.view.streams().contains(stream);
        self.take_in(stream, change);
        if is_list {
            self.changes.after_a_list(&self.view, is_first);
        }
        for (key, print) in contents {
            if key.kind == Kind::Secret && names::of_revision(&key.name).is_none() {
                let witness = self.witnesses.entry(key.clone()).and_modify(|it| it.note(print.sight.clone(), !is_list));
                witness.or_insert_with(|| Witness::new(print.sight.clone()));
            }
            self.changes.note(&self.view, key, print);
        }
    }

    fn take_in(&mut self, stream: &Stream, change: Change<Kept>) {
        let named = |object: Object| Some((object.meta.name.clone(), object));
        let whole = |kept| if let Kept::Whole(object) = kept { Some(*object) } else { None };
        if let (Change::Listed(_, version), true) = (&change, OWN_STREAMS.contains(stream)) {
            // The view keeps track of which streams are whole, also of those whose objects it does not keep.
            self.view.observe(stream, Change::Listed(Vec::new(), *version));
        }
        let for_view = match stream {
            Stream::Grants | Stream::GrantBindings => {
                let grant = |kept| if let Kept::Grant(name, grant) = kept { Some((name, grant)) } else { None };
                return change.apply_to(self.grants.entry(stream.clone()).or_default(), grant);
            }
            Stream::Exposures => {
                return match change.filter_map(|kept| if let Kept::Exposure(it) = kept { Some(*it) } else { None }) {
                    Some(Change::Listed(all, _)) => {
                        self.exposures.retain(|name, _| all.iter().any(|it| it.name == *name));
                        all.into_iter().for_each(|it| self.note_exposure(it, true));
                    }
                    Some(Change::Applied(it)) => self.note_exposure(it, false),
                    Some(Change::Deleted(it)) if self.exposures.remove(&it.name).is_some() => {
                        self.doubt_exposure(&it.name)
                    }
                    _ => {}
                };
            }
            Stream::PartitionSets => return change.apply_to(&mut self.sets, |kept| whole(kept).and_then(named)),
            Stream::Partitions => change.filter_map(whole).and_then(|change| {
                change.clone().apply_to(&mut self.partitions, named);
                change.filter_map(|object| Some(Seen::new(stream, object, &Default::default())))
            }),
            _ => change.filter_map(|kept| if let Kept::Seen(seen, _) = kept { Some(seen) } else { None }),
        };
        for_view.into_iter().for_each(|change| self.view.observe(stream, change));
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use nexus_shared::model::{Tags, names::annotation};
    use serde_json::json;

    use super::*;

    fn apply(store: &mut Store, wake: &Wake, (kind, name): (Kind, &str), version: u32, annotations: &[(&str, &str)]) {
        let ours = annotations.iter().map(|(key, value)| (format!("{}{key}", annotation::PREFIX), (*value).into()));
        let metadata =
            json!({"name": name, "resourceVersion": version.to_string(), "annotations": Tags::from_iter(ours)});
        let (stream, object) = (Stream::Sources(kind), json!({"metadata": metadata}).to_string());
        let seen = Seen::new(&stream, serde_json::from_str(&object).unwrap(), &Default::default());
        store.receive(wake, &stream, Event::Change(Change::Applied(Kept::Seen(seen, None))));
    }

    #[test]
    fn the_record_of_guards_gets_a_turn_for_a_change_of_guards_and_none_for_a_rotation() {
        for (annotations, expected) in [
            (&[("rollout", "careful")][..], false),
            (&[("rollout", "careful"), ("export", "false")], true),
            (&[("rollout", "none")], true),
            (&[], true),
        ] {
            let (mut store, wake) = (Store::default(), Wake::default());
            let page = json!({"secret/db": {"guards": {"rollout": "careful"}, "version": "1"}}).to_string();
            apply(&mut store, &Wake::default(), (Kind::Secret, "db"), 1, &[("rollout", "careful")]);
            apply(&mut store, &Wake::default(), (Kind::ConfigMap, "nexus-guards.a"), 2, &[("guards", &page)]);
            apply(&mut store, &wake, (Kind::Secret, "db"), 3, annotations);
            assert_eq!(wake.guards.notified().now_or_never().is_some(), expected, "{annotations:?}");
        }
    }
}
