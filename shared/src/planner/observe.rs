//! Takes what was seen in either cluster into the planner's caches, and wakes what it concerns.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Deserialize;

use super::{
    Cause, Failure, Planner, Priority, Side,
    items::{Books, Intent},
    slot::Via,
};
use crate::{
    api::{Access, DependencyIndexSpec, GRANTS_INDEX},
    copy::{AlgorithmCopy, DependencyCopy, Observed},
    key::{Key, Kind},
    object::{Content, Object, Version},
    references::{self, References},
    source::{Algorithm, Dependency},
    stream::{Change, Outage, Stream},
};

/// An object cut down to what the planner needs, so that a long list never holds whole objects.
pub struct Seen(Part);

enum Part {
    Item(Key, Version, Half),
    Job(String, Option<References>),
    Whole(Box<Object>),
}

/// One side of an item.
enum Half {
    Algorithm(Box<Algorithm>, Content),
    AlgorithmCopy(Box<AlgorithmCopy>),
    Dependency(Dependency),
    DependencyCopy(Box<DependencyCopy>),
}

impl Half {
    fn new(kind: &Kind, side: Side, object: &Object, owner: &str) -> Self {
        match (side, kind.is_dependency()) {
            (Side::Source, false) => Self::Algorithm(Box::new(Algorithm::new(kind, object)), object.content.clone()),
            (Side::Copy, false) => Self::AlgorithmCopy(Box::new(AlgorithmCopy::new(kind, object, owner))),
            (Side::Source, true) => Self::Dependency(Dependency::new(kind, object)),
            (Side::Copy, true) => Self::DependencyCopy(Box::new(DependencyCopy::new(kind, object, owner))),
        }
    }
}

fn side_of(stream: &Stream) -> Side {
    if stream.is_in_shard() { Side::Copy } else { Side::Source }
}

impl Seen {
    pub fn new(stream: &Stream, object: Object, owner: &str) -> Self {
        Self(match stream {
            Stream::Sources(kind) | Stream::Copies(kind) => {
                let half = Half::new(kind, side_of(stream), &object, owner);
                Part::Item(Key::new(kind.clone(), &object.meta.name), object.meta.resource_version, half)
            }
            Stream::Jobs => {
                let references = (!is_finished(&object)).then(|| references::of(None, &object.content).0);
                Part::Job(object.meta.name, references)
            }
            _ => Part::Whole(Box::new(object)),
        })
    }

    fn whole(self) -> Option<Object> {
        if let Part::Whole(object) = self.0 { Some(*object) } else { None }
    }
}

fn is_finished(job: &Object) -> bool {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Status {
        conditions: Vec<Condition>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Condition {
        r#type: String,
        status: String,
    }
    let conditions = job.status::<Status>().conditions;
    conditions
        .iter()
        .any(|condition| condition.status == "True" && ["Complete", "Failed"].contains(&&*condition.r#type))
}

impl Planner {
    pub fn observe(&mut self, stream: &Stream, change: Change<Seen>, now: Timestamp) {
        let listed = matches!(change, Change::Listed(..));
        if listed {
            self.resync.relisting.remove(stream);
        }
        match stream {
            Stream::Sources(kind) | Stream::Copies(kind) => self.observe_items(kind, side_of(stream), change, now),
            Stream::Jobs => self.observe_jobs(change),
            Stream::Index => change.filter_map(Seen::whole).into_iter().for_each(|change| self.observe_index(change)),
            _ => change.filter_map(Seen::whole).into_iter().for_each(|change| self.observe_topology(stream, change)),
        }
        if listed {
            let listing = self.listings.entry(stream.clone()).or_default();
            listing.listed = true;
            if listing.outage.take().is_some() {
                self.wake_kind(stream);
            }
        }
        if listed || crate::placement::Topology::STREAMS.contains(stream) {
            self.reassess(now);
        } else {
            self.tick(now);
        }
    }

    /// A stream cannot be followed. Its next list ends the outage.
    pub fn lose(&mut self, stream: &Stream, outage: Outage, now: Timestamp) {
        self.resync.relisting.remove(stream);
        if self.outage(stream) == Some(&outage) {
            return;
        }
        let removed = stream.kind().filter(|kind| outage == Outage::NotInstalled && !kind.is_dependency());
        let listing = self.listings.entry(stream.clone()).or_default();
        listing.listed &= removed.is_none();
        listing.outage = Some(outage);
        if let Some(kind) = removed {
            if !stream.is_in_shard() {
                self.doubt_kind(kind);
            }
            self.observe_items(kind, side_of(stream), Change::Listed(Vec::new(), Version::default()), now);
        }
        self.reassess(now);
        self.wake_kind(stream);
    }

    /// What polling found of a dependency's metadata: `None` if the request was refused or found nothing.
    pub fn polled(&mut self, key: &Key, metadata: Option<&Object>) {
        let is_readable = |source: &Dependency| source.may_leave();
        let could_be_gone = self.dependencies.get(key).and_then(|item| item.source.get()).is_some_and(is_readable);
        // A refusal says nothing, so it must not pass for the first news of a source.
        if metadata.is_some() || could_be_gone {
            self.hint(key, metadata.map(|object| Dependency::new(&key.kind, object)));
        }
    }

    /// The answer to one of our own requests, sent when the slot was at `asked_at`.
    pub(super) fn answered(
        &mut self,
        key: &Key,
        side: Side,
        object: Option<&Object>,
        asked_at: Version,
        now: Timestamp,
    ) {
        let stream = if side == Side::Source { Stream::Sources } else { Stream::Copies };
        // It left before the CRD went, and no watch would ever take it back.
        if self.outage(&stream(key.kind.clone())) == Some(&Outage::NotInstalled) {
            return;
        }
        let half = object.map(|object| Half::new(&key.kind, side, object, &self.settings.owner));
        self.set(key, side, half, object.map(|object| object.meta.resource_version), Via::Request(asked_at), now);
    }

    fn wake_kind(&mut self, stream: &Stream) {
        let keys: Vec<_> = self.algorithms.keys().filter(|key| Some(&key.kind) == stream.kind()).cloned().collect();
        keys.iter().for_each(|key| self.wake(key, Priority::Background, Cause::Changed));
    }

    fn observe_topology(&mut self, stream: &Stream, change: Change<Object>) {
        let kinds = self.topology.fleet.kinds.clone();
        let pruned = self.member().map(|member| member.pruned.clone());
        self.topology.observe(stream, change);
        for (kind, api_version) in kinds {
            if self.topology.fleet.kinds.get(&kind) != Some(&api_version) {
                self.forget_kind(&kind);
            }
        }
        if pruned.as_ref() != self.member().map(|member| &member.pruned) {
            self.wake_held();
        }
    }

    /// Its copies stay, and so do their dependencies, which now have an owner that we do not manage.
    fn forget_kind(&mut self, kind: &Kind) {
        self.listings.retain(|stream, _| stream.kind() != Some(kind));
        self.resync.relisting.retain(|stream| stream.kind() != Some(kind));
        let forgotten: Vec<_> = self.algorithms.extract_if(.., |key, _| key.kind == *kind).collect();
        for (key, item) in forgotten {
            self.source_count -= usize::from(item.source.get().is_some());
            self.staying -= usize::from(item.stays);
            self.move_links(&key, &item.links, &[], Priority::Background);
            self.dirty.insert(key);
        }
    }

    fn observe_jobs(&mut self, change: Change<Seen>) {
        let job = |seen: Seen| if let Part::Job(name, references) = seen.0 { Some((name, references)) } else { None };
        match change.filter_map(job) {
            Some(Change::Listed(jobs, _)) => {
                let mut gone: BTreeSet<_> = self.jobs.keys().cloned().collect();
                for (name, references) in jobs {
                    gone.remove(name.as_str());
                    self.set_job(&name, references);
                }
                gone.iter().for_each(|name| self.set_job(name, None));
            }
            Some(Change::Applied((name, references))) => self.set_job(&name, references),
            Some(Change::Deleted((name, _))) => self.set_job(&name, None),
            None => {}
        }
    }

    fn observe_index(&mut self, change: Change<Object>) {
        let slices = match change {
            Change::Listed(slices, _) => slices,
            Change::Applied(slice) => vec![slice],
            // What it said stays the best that we know.
            Change::Deleted(_) => Vec::new(),
        };
        for slice in slices {
            let spec: DependencyIndexSpec = slice.spec().unwrap_or_default();
            if slice.meta.name == GRANTS_INDEX {
                self.observe_grants(spec.grants.get(&self.settings.shard).copied());
                continue;
            }
            let entries = spec.entries.into_iter().filter(|entry| entry.name.kind.is_dependency());
            let keys: BTreeSet<_> = entries
                .map(|entry| {
                    self.dependencies.entry(entry.name.clone()).or_default().published = Some(entry.source.is_some());
                    self.hint(&entry.name, entry.source)
                })
                .collect();
            let before = self.published.insert(slice.meta.name, keys.iter().cloned().collect());
            for key in before.iter().flatten().filter(|key| !keys.contains(key)) {
                if let Some(item) = self.dependencies.get_mut(key) {
                    item.published = None;
                }
                self.tidy(key);
            }
        }
    }

    fn observe_grants(&mut self, grants: Option<crate::digest::Digest>) {
        if std::mem::replace(&mut self.grants, grants) != grants {
            let refused =
                self.dependencies.iter().filter(|(_, item)| item.progress.failure == Some(Failure::Ungranted));
            let refused: Vec<_> = refused.map(|(key, _)| key.clone()).collect();
            refused.iter().for_each(|key| self.wake(key, Priority::Change, Cause::Changed));
        }
    }

    /// Second-hand news of a source. That it is absent has no version, so it may be old news: we go and look.
    /// Returns the planner's own copy of the key, to save memory.
    fn hint(&mut self, key: &Key, source: Option<Dependency>) -> Key {
        let entry = self.dependencies.entry(key.clone());
        let key = entry.key().clone();
        let item = entry.or_default();
        match source {
            Some(source) => {
                let version = Some(source.resource_version);
                self.set_dependency(&key, Some(source), version, Via::Watch);
            }
            None if item.source.get().is_some() => {
                item.progress.reread = true;
                self.wake(&key, Priority::Change, Cause::Check);
            }
            None if !item.source_heard => self.set_dependency(&key, None, None, Via::List),
            None => {}
        }
        key
    }

    fn observe_items(&mut self, kind: &Kind, side: Side, change: Change<Seen>, now: Timestamp) {
        let item =
            |seen: Seen| if let Part::Item(key, version, half) = seen.0 { Some((key, version, half)) } else { None };
        match change.filter_map(item) {
            Some(Change::Listed(items, as_of)) => {
                let mut gone: BTreeSet<_> = self
                    .algorithms
                    .keys()
                    .chain(self.dependencies.keys())
                    .filter(|key| key.kind == *kind)
                    .cloned()
                    .collect();
                for (key, version, half) in items {
                    gone.remove(&key);
                    self.set(&key, side, Some(half), Some(version), Via::List, now);
                }
                gone.iter().for_each(|key| self.set(key, side, None, Some(as_of), Via::List, now));
            }
            Some(Change::Applied((key, version, half))) => {
                self.set(&key, side, Some(half), Some(version), Via::Watch, now)
            }
            Some(Change::Deleted((key, version, _))) => self.set(&key, side, None, Some(version), Via::Watch, now),
            None => {}
        }
    }

    fn set(&mut self, key: &Key, side: Side, half: Option<Half>, version: Option<Version>, via: Via, now: Timestamp) {
        match (half, side, key.kind.is_dependency()) {
            (Some(Half::Algorithm(source, body)), ..) => {
                self.set_algorithm(key, Some((*source, body)), version, via, now)
            }
            (Some(Half::AlgorithmCopy(copy)), ..) => self.set_algorithm_copy(key, Some(*copy), version, via, now),
            (Some(Half::Dependency(source)), ..) => self.set_dependency(key, Some(source), version, via),
            (Some(Half::DependencyCopy(copy)), ..) => self.set_dependency_copy(key, Some(*copy), version, via),
            (None, Side::Source, false) => self.set_algorithm(key, None, version, via, now),
            (None, Side::Copy, false) => self.set_algorithm_copy(key, None, version, via, now),
            (None, Side::Source, true) => self.set_dependency(key, None, version, via),
            (None, Side::Copy, true) => self.set_dependency_copy(key, None, version, via),
        }
        self.tidy(key);
    }

    fn set_algorithm(
        &mut self,
        key: &Key,
        new: Option<(Algorithm, Content)>,
        version: Option<Version>,
        via: Via,
        now: Timestamp,
    ) {
        let item = self.algorithms.entry(key.clone()).or_default();
        if !item.source.admits(version, via) {
            return self.passed_over(key, via);
        }
        let (new, body) = new.unzip();
        let old = item.source.set(new, version, via);
        let new = item.source.get();
        self.source_count = self.source_count + usize::from(new.is_some()) - usize::from(old.is_some());
        let changed = old.as_ref().map(|old| old.version) != new.map(|new| new.version);
        if changed || matches!(via, Via::Request(_)) {
            item.body = body;
        }
        if let Some(new) = new.filter(|_| changed || matches!(via, Via::List)) {
            item.steered_in = new.resource_version;
            item.kind_removed = false;
            item.progress.unreadable = new.controls.is_err();
            if let Ok(controls) = &new.controls {
                item.progress.intent = Some(Intent::new(controls.pause.as_ref(), controls.orphan));
            }
            self.dirty.insert(key.clone());
        }
        if changed {
            let only_resync = old.zip(new).is_some_and(|(old, new)| old.shape == new.shape && old.resync != new.resync);
            let priority = if only_resync { Priority::Resync } else { Priority::Change };
            item.progress.start_afresh();
            item.progress.doomed = None;
            self.relink(key, priority, now);
            self.begin_resync(key);
            self.wake(key, priority, Cause::Changed);
        }
    }

    fn set_algorithm_copy(
        &mut self,
        key: &Key,
        mut new: Option<AlgorithmCopy>,
        version: Option<Version>,
        via: Via,
        now: Timestamp,
    ) {
        let item = self.algorithms.entry(key.clone()).or_default();
        if !item.copy.admits(version, via) {
            return self.passed_over(key, via);
        }
        if let (Some(new), Some(old)) = (&mut new, item.observed().filter(|_| !item.progress.is_releasing())) {
            new.observed.follow(old);
        }
        let gist = |copy: &AlgorithmCopy| {
            let observed = &copy.observed;
            (copy.shape, observed.uid.clone(), observed.terminating, observed.marks.clone())
        };
        let moved = item.copy.present() != new.as_ref().and(version);
        let old = item.copy.set(new, version, via);
        let lives_on = |(old, new): (&AlgorithmCopy, &Observed)| old.observed.uid == new.uid && !new.terminating;
        if !old.as_ref().zip(item.observed()).is_some_and(lives_on) {
            (item.leaving, item.charged) = (false, None);
        }
        if old.as_ref().map(gist) != item.copy.get().map(gist) {
            let whose = |copy: &AlgorithmCopy| (copy.observed.uid.clone(), copy.observed.ownership.is_ours());
            let (before, after) = (old.as_ref().map(whose), item.copy.get().map(whose));
            self.relink(key, Priority::Change, now);
            if before != after {
                before.iter().chain(&after).for_each(|(uid, _)| self.review_owner(uid));
            }
        } else if !(moved && item.awaits_readiness().is_some()) {
            return;
        }
        self.wake_for_copy(key, via);
    }

    fn set_dependency(&mut self, key: &Key, new: Option<Dependency>, version: Option<Version>, via: Via) {
        let item = self.dependencies.entry(key.clone()).or_default();
        if !item.source.admits(version, via) {
            return self.passed_over(key, via);
        }
        let first = !std::mem::replace(&mut item.source_heard, true);
        if item.source.set(new, version, via).as_ref() == item.source.get() && !first {
            return;
        }
        if let Some(new) = item.source.get() {
            item.progress.unreadable = new.unreadable.is_some();
            if new.unreadable.is_none() {
                item.progress.intent = Some(Intent::new(new.pause.as_deref(), false));
            }
        }
        item.progress.start_afresh();
        item.progress.doomed = None;
        item.books = Books::Changed;
        // A pass that asked goes on with the answer by itself.
        if (!item.users.is_empty() || item.our_copy().is_some()) && !matches!(via, Via::Request(_)) {
            self.wake(key, Priority::Change, Cause::Changed);
        }
    }

    fn set_dependency_copy(&mut self, key: &Key, mut new: Option<DependencyCopy>, version: Option<Version>, via: Via) {
        let item = self.dependencies.entry(key.clone()).or_default();
        if !item.copy.admits(version, via) {
            return self.passed_over(key, via);
        }
        if let (Some(new), Some(old)) = (&mut new, item.observed().filter(|_| !item.progress.is_releasing())) {
            new.observed.follow(old);
        }
        let moved = item.copy.present() != new.as_ref().and(version);
        let was_ours = item.our_copy().is_some();
        self.owned.update(key, item.owners(), new.as_ref().map_or(&[], |new| &new.owners));
        item.copy.set(new, version, via);
        if moved && !item.progress.writing {
            item.books = Books::Changed;
        }
        if moved && (was_ours || !item.users.is_empty() || item.our_copy().is_some()) {
            self.wake_for_copy(key, via);
        }
    }

    /// A list that is older than our own request was slow, or comes from a restored cluster. Only asking tells which.
    fn passed_over(&mut self, key: &Key, via: Via) {
        if let (Via::List, Some(progress)) = (via, self.progress(key)) {
            progress.reread = true;
            self.wake(key, Priority::Background, Cause::Check);
        }
    }

    /// While a write is under way, news of the copy is most likely of that write. Its pass looks again afterwards,
    /// and waking it as a change would let routine work jump the queue.
    fn wake_for_copy(&mut self, key: &Key, via: Via) {
        self.dirty.insert(key.clone());
        let Some(progress) = self.progress(key) else { return };
        if !progress.writing && !matches!(via, Via::Request(_)) {
            self.wake(key, Priority::Change, Cause::Check);
        }
    }

    /// Drops an item of which nothing is left.
    pub(super) fn tidy(&mut self, key: &Key) {
        if let Some(item) = self.algorithms.get(key) {
            let exists = item.source.get().is_some() || item.copy.get().is_some();
            let awaits_watch = item.source.is_ahead() || item.copy.is_ahead();
            if !exists && !awaits_watch && !item.progress.in_pass && item.links.is_empty() {
                self.algorithms.remove(key);
            }
        } else if let Some(item) = self.dependencies.get_mut(key).filter(|item| item.published.is_none()) {
            // Nothing would tell us if it changed.
            if self.settings.access == Access::Referenced && item.tally.wanted == 0 && !item.progress.in_pass {
                let had_source = item.source.get().is_some();
                item.forget_source();
                if had_source && (item.our_copy().is_some() || !item.users.is_empty()) {
                    return self.wake(key, Priority::Background, Cause::Check);
                }
            }
            let used =
                !item.users.is_empty() || item.tally.jobs > 0 || !item.waiters.is_empty() || !item.offered.is_empty();
            let exists = item.source.get().is_some() || item.copy.get().is_some();
            if !exists && !item.copy.is_ahead() && !item.progress.in_pass && !used {
                self.dependencies.remove(key);
            }
        }
    }
}
