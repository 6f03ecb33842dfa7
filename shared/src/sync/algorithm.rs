//! What must happen to one algorithm's copy.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Action, Cause, Pass, Planner, Priority, Side, Step, Write,
    dependency::Standing,
    items::{AlgorithmItem, Applied, Role},
    pass::{Sending, books_digest, write},
};
use crate::{
    api::Latch,
    desired::{
        readiness::Readiness,
        source::{Algorithm, copied},
    },
    model::{
        digest::Digest,
        key::{Key, Kind},
        names::annotation,
        object::{Content, Object, Tags},
        stream::{Outage, Stream},
    },
    ownership::{
        copy::{AlgorithmCopy, Ownership},
        edit::Edit,
    },
};

impl AlgorithmItem {
    fn has_content(&self, source: &Algorithm, copy: &AlgorithmCopy) -> bool {
        let as_defaulted =
            |applied: Applied| (applied.source_content, applied.copy_content) == (source.content, copy.content);
        copy.content == source.content || self.applied.is_some_and(as_defaulted)
    }

    /// Whether the shard holds this version of the algorithm.
    pub(super) fn is_current(&self) -> bool {
        let (Some(source), Some(copy)) = (self.source.get(), self.our_copy()) else { return false };
        if copy.observed.terminating || matches!(self.progress.unsure, Some(Action::Delete | Action::Orphan)) {
            return false;
        }
        if self.applied.is_some_and(|applied| (applied.source_shape, applied.copy_shape) == (source.shape, copy.shape))
        {
            return true;
        }
        let mut edit = Edit::default();
        let tags = [&copied(&source.labels), &source.annotations];
        edit.merge_tags(tags, [&copy.labels, &copy.annotations], copy.observed.marks.as_ref());
        edit.is_empty() && self.has_content(source, copy)
    }

    /// The readiness expression and what it would be latched for, unless it already is.
    pub(super) fn awaits_readiness(&self) -> Option<(&Readiness, Digest)> {
        let source = self.source.get()?;
        let readiness = source.controls.as_ref().ok()?.readiness.as_ref()?;
        let of = Digest::of(&(source.shape, readiness.digest()));
        self.ready.is_none_or(|latch| latch.of != of).then_some((readiness, of))
    }

    /// Starts the re-check that `reconcile-interval` asks for, if it is due.
    fn recheck_due(&mut self, now: Timestamp) -> bool {
        let source = self.source.get().filter(|_| self.role == Role::Wanted);
        let Some(interval) = source.and_then(|source| source.controls.as_ref().ok()?.interval) else {
            self.next_recheck = None;
            return false;
        };
        let due = self.next_recheck.is_some_and(|next| next <= now);
        let latest = now.saturating_add(interval).unwrap_or(now);
        if due || self.next_recheck.is_none_or(|next| next > latest) {
            let jittered = interval.mul_f64(0.8 + 0.2 * fastrand::f64());
            self.next_recheck = now.saturating_add(jittered).ok();
        }
        due
    }

    fn next_wake(&self, now: Timestamp) -> Option<Duration> {
        let recheck = self.next_recheck.map(|next| next.duration_since(now).unsigned_abs());
        [self.intent().ends(now), recheck].into_iter().flatten().min()
    }
}

impl Planner {
    /// Why nothing can be done for algorithms of this kind. A CRD that the controller cluster lacks is no obstacle:
    /// the copies are then marked as held.
    pub(super) fn kind_outage(&self, kind: &Kind) -> Option<(Stream, &Outage)> {
        let (sources, copies) = (Stream::Sources(kind.clone()), Stream::Copies(kind.clone()));
        let of_sources = self.outage(&sources).filter(|outage| **outage != Outage::NotInstalled);
        of_sources.map(|outage| (sources, outage)).or_else(|| self.outage(&copies).map(|outage| (copies, outage)))
    }

    pub(super) fn plan_algorithm(&mut self, pass: &mut Pass, now: Timestamp) -> Step {
        let key = pass.key.clone();
        // A pause may have run out since the links were made.
        self.relink(&key, pass.priority, now);
        let blocked = self.kind_outage(&key.kind).is_some();
        let has_sources = self.is_listed(&Stream::Sources(key.kind.clone()));
        let Some(item) = self.algorithms.get_mut(&key) else { return Step::Rest(None) };
        if blocked {
            return Step::Rest(item.intent().ends(now));
        }
        if item.recheck_due(now) {
            pass.reread = true;
            self.reread_dependencies(&key, Priority::Background, false);
        }
        if pass.reread {
            pass.rereading = true;
            return Step::Read(if has_sources { &[Side::Source, Side::Copy] } else { &[Side::Copy] });
        }
        if self.algorithms.get(&key).is_some_and(|item| item.progress.unsure.is_some()) {
            return Step::Read(&[Side::Copy]);
        }
        let step = match self.algorithms.get(&key).map(|item| &item.role) {
            Some(Role::Wanted) => self.plan_wanted(pass, now),
            Some(Role::Gone | Role::Elsewhere | Role::Declined) => self.plan_algorithm_removal(pass, now),
            Some(Role::Invalid(_) | Role::Unknown) | None => None,
        };
        step.unwrap_or_else(|| Step::Rest(self.algorithms.get(&key).and_then(|item| item.next_wake(now))))
    }

    fn plan_wanted(&mut self, pass: &mut Pass, now: Timestamp) -> Option<Step> {
        let item = self.algorithms.get(&pass.key)?;
        if item.observed().is_some_and(|copy| copy.terminating || matches!(copy.ownership, Ownership::Other(_))) {
            self.set_leaving(pass, false, now);
            return None;
        }
        let current = item.is_current();
        let frozen = self.frozen.is_some() || item.intent().is_paused(now);
        let books_first = item.progress.books_go_first();
        let must_be_replaced = item.must_be_replaced();
        let goes_ahead = !current && !frozen && !self.waits_for_dependencies(pass, now);
        if goes_ahead && must_be_replaced && self.charge(&pass.key.clone(), now) {
            return self.replace_algorithm(pass, now);
        }
        if !must_be_replaced || current || frozen || goes_ahead {
            self.set_leaving(pass, false, now);
        }
        if current {
            self.keep_algorithm(pass, true, now).or_else(|| self.probe_readiness(pass, now))
        } else if goes_ahead {
            let books = books_first.then(|| self.keep_algorithm(pass, false, now)).flatten();
            books.filter(|step| matches!(step, Step::Write(..))).or_else(|| self.apply_algorithm(pass, now))
        } else {
            self.keep_algorithm(pass, false, now)
        }
    }

    /// Leaves the content as it is, and keeps the marks right.
    fn keep_algorithm(&mut self, pass: &mut Pass, current: bool, now: Timestamp) -> Option<Step> {
        let item = self.algorithms.get_mut(&pass.key)?;
        let (source, copy) = (item.source.get()?, item.copy.get().filter(|copy| copy.observed.ownership.is_ours())?);
        let tags = [&copied(&source.labels), &source.annotations];
        let ground = Self::ground(&pass.key, &self.settings, &self.unanswered);
        let mut marks = item.progress.stamp(&ground, Some(&copy.observed), true, current.then_some(tags), None);
        if current {
            marks.notes.source = Some(source.identity);
            item.applied = Some(Applied::new(source, copy));
            item.waiting = None;
        }
        item.progress.bookkeeping(pass, &copy.observed, Some(&marks), (&[], false), now)
    }

    /// Guarantee 2: no version of an algorithm arrives before its dependencies.
    fn waits_for_dependencies(&mut self, pass: &mut Pass, now: Timestamp) -> bool {
        let Some(source) = self.algorithms.get(&pass.key).and_then(|item| item.source.get()) else { return true };
        let (mut blockers, mut underway) = (Vec::new(), true);
        for reference in source.references.iter() {
            let standing = self.standing(source, &reference.key, now);
            if standing.blocks(reference.optional) {
                underway &= matches!(standing, Standing::Working | Standing::Ungranted);
                blockers.push((reference.key.clone(), standing == Standing::Working));
            }
        }
        pass.keep_body = underway && !blockers.is_empty();
        // One that is being replaced waits for them to let go of it, and has lent its priority for that.
        if !blockers.is_empty() || self.algorithms.get(&pass.key).is_some_and(|item| !item.leaving) {
            self.wait_for(pass, &blockers);
        }
        !blockers.is_empty()
    }

    /// Has each of `blockers` wake the algorithm, and lends its priority to those marked `true`.
    pub(super) fn wait_for(&mut self, pass: &Pass, blockers: &[(Key, bool)]) {
        let Some(item) = self.algorithms.get_mut(&pass.key) else { return };
        // Lending only once keeps the two from waking each other for ever.
        let lend = item.waiting.is_none_or(|priority| pass.priority < priority);
        item.waiting = (!blockers.is_empty()).then(|| item.waiting.map_or(pass.priority, |p| p.min(pass.priority)));
        for (key, needs_turn) in blockers {
            let Some(dependency) = self.dependencies.get_mut(key) else { continue };
            dependency.waiters.insert(pass.key.clone());
            if lend && *needs_turn && !dependency.progress.in_pass {
                self.wake(key, pass.priority, Cause::Unblocked);
            }
        }
    }

    fn apply_algorithm(&mut self, pass: &mut Pass, now: Timestamp) -> Option<Step> {
        let item = self.algorithms.get_mut(&pass.key)?;
        let (source, copy) = (item.source.get()?, item.copy.get());
        let needs_content = copy.is_none_or(|copy| !item.has_content(source, copy));
        if needs_content && item.body.is_none() {
            // If an answer came and was not taken, the watch has brought something newer.
            pass.source = None;
            return Some(Step::Read(&[Side::Source]));
        }
        let is_repair = item.applied.is_some_and(|applied| applied.source_shape == source.shape);
        if is_repair && let Err(wait) = item.progress.repairs.admit(now) {
            return Some(Step::Rest(Some(wait)));
        }
        let body = item.body.as_ref().filter(|_| needs_content);
        let content = body.map(|body| copy.map_or_else(|| body.clone(), |copy| copy.admitted.added_to(body)));
        let exists = copy.is_some();
        let edit = self.algorithm_edit(pass, content, is_repair)?;
        Some(match exists {
            true => write(Write::Edit(edit), Action::Update),
            false => write(Write::Create(edit.applied_to(Object::named(&pass.key.name))), Action::Create),
        })
    }

    /// What makes the copy equal to its source, given the content if that must change.
    pub(super) fn algorithm_edit(&self, pass: &mut Pass, content: Option<Content>, is_repair: bool) -> Option<Edit> {
        let item = self.algorithms.get(&pass.key)?;
        let (source, copy) = (item.source.get()?, item.copy.get());
        let observed = copy.map(|copy| &copy.observed);
        let tags = [&copied(&source.labels), &source.annotations];
        let ground = Self::ground(&pass.key, &self.settings, &self.unanswered);
        let mut marks = item.progress.stamp(&ground, observed, true, Some(tags), None);
        marks.notes.source = Some(source.identity);
        let mut edit = observed.map(Edit::of).unwrap_or_default();
        let none = Tags::new();
        let on_copy = copy.map_or([&none; 2], |copy| [&copy.labels, &copy.annotations]);
        edit.merge_tags(tags, on_copy, observed.and_then(|copy| copy.marks.as_ref()));
        edit.claim(observed, &marks);
        if on_copy[1].contains_key(annotation::ORPHANED) {
            edit.annotations.insert(annotation::ORPHANED.into(), None);
        }
        if let Some(body) = content {
            edit.set_content(body, copy.iter().flat_map(|copy| &copy.fields).map(|field| &**field));
        }
        let applying = (source.resource_version, source.content, source.shape);
        let books = Some(books_digest(&marks, &[]));
        pass.sending = Sending { source: Some(applying), books, is_repair, spends_budget: false };
        Some(edit)
    }

    fn probe_readiness(&mut self, pass: &mut Pass, now: Timestamp) -> Option<Step> {
        let api_version = self.topology.api_version(&pass.key.kind)?;
        let item = self.algorithms.get_mut(&pass.key)?;
        let (readiness, of) = item.awaits_readiness()?;
        let version = item.copy.version();
        if item.probed.as_ref().is_some_and(|(probed, on, _)| (*probed, *on) == (of, version)) {
            return None;
        }
        let Some(copy) = pass.copy.take().flatten().filter(|copy| copy.meta.resource_version == version) else {
            return Some(Step::Read(&[Side::Copy]));
        };
        match readiness.holds_of(api_version, pass.key.kind.name(), &copy) {
            Ok(true) => item.ready = Some(Latch { of, at: now }),
            outcome => item.probed = Some((of, version, outcome.err())),
        }
        None
    }
}
