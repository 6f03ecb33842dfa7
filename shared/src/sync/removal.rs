//! Guarantee 5: when a copy may go, and when its removal is held.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::{
    Action, Cause, Pass, Planner, Priority, Side, Step, Write,
    items::{DependencyItem, Progress, Role},
    pass::write,
};
use crate::{
    desired::source::is_shard_local,
    model::{
        key::{Key, Kind},
        stream::Stream,
    },
    ownership::{
        copy::{Hold, HoldReason, Observed, Ownership, Provenance},
        edit::Edit,
    },
};

const CLEARANCE_LASTS: SignedDuration = SignedDuration::from_secs(5);

/// Removals are confirmed in rounds, one round for all that are waiting. In a round the driver makes sure, live, that
/// every watch has caught up and that the Shard, the namespace, the CRDs and the epoch still stand.
#[derive(Default)]
pub(super) struct Clearance {
    begun: u64,
    granted: Option<(u64, Timestamp)>,
    waiting: BTreeSet<Key>,
    /// Why the last round cleared nothing.
    pub doubt: Option<String>,
}

impl Clearance {
    /// Only a round that began after the copy became unwanted can clear it.
    fn covers(&mut self, key: &Key, progress: &mut Progress, now: Timestamp) -> bool {
        let needed = *progress.doomed.get_or_insert(self.begun + 1);
        let covered =
            self.granted.is_some_and(|(round, at)| round >= needed && now.duration_since(at).abs() < CLEARANCE_LASTS);
        if !covered {
            self.waiting.insert(key.clone());
        }
        covered
    }
}

enum Verdict {
    Hold(Hold),
    /// Someone released its hold.
    Pruned,
    Remove,
}

fn delete(copy: &Observed) -> Step {
    write(Write::Delete { uid: copy.uid.clone(), resource_version: copy.resource_version }, Action::Delete)
}

impl Planner {
    /// Begins a round of confirmation if any removal waits for one.
    pub fn begin_round(&mut self) -> Option<u64> {
        if self.clearance.waiting.is_empty() || self.blind.is_some() {
            return None;
        }
        self.clearance.begun += 1;
        Some(self.clearance.begun)
    }

    /// The streams that must catch up in a round: those that are being followed.
    pub fn followed_streams(&self) -> Vec<Stream> {
        self.streams().into_iter().filter(|stream| self.is_listed(stream) && self.outage(stream).is_none()).collect()
    }

    pub fn end_round(&mut self, round: u64, outcome: Result<(), String>, now: Timestamp) {
        self.clearance.granted = outcome.is_ok().then_some((round, now));
        self.clearance.doubt = outcome.err();
        for key in std::mem::take(&mut self.clearance.waiting) {
            self.wake(&key, Priority::Change, Cause::Check);
        }
    }

    /// The CRD of this kind is going or gone. Its objects then vanish as if each had been deleted.
    pub fn doubt_kind(&mut self, kind: &Kind) {
        self.algorithms.iter_mut().filter(|(key, _)| key.kind == *kind).for_each(|(_, item)| item.kind_removed = true);
    }

    /// [`Self::doubt_kind`], also for the copies that the first list of the shard is yet to show.
    pub fn doubt_unlisted(&mut self, kind: &Kind) {
        self.doubt_kind(kind);
        self.doubted.extend((!self.is_listed(&Stream::Copies(kind.clone()))).then(|| kind.clone()));
    }

    pub(super) fn wake_held(&mut self) {
        let algorithms = self.algorithms.iter().map(|(key, item)| (key, item.observed()));
        let copies = algorithms.chain(self.dependencies.iter().map(|(key, item)| (key, item.observed())));
        let held: Vec<_> =
            copies.filter(|(_, copy)| copy.is_some_and(|c| c.hold().is_some())).map(|(key, _)| key.clone()).collect();
        held.iter().for_each(|key| self.wake(key, Priority::Change, Cause::Changed));
    }

    pub(super) fn is_pruned(&self, copy: &Observed) -> bool {
        copy.hold_id().is_some_and(|id| self.member().is_some_and(|member| member.pruned.contains(&id)))
    }

    /// `other` is a reason to hold that only one sort of item has.
    fn verdict(
        &self,
        copy: &Observed,
        progress: &Progress,
        has_source: bool,
        other: Option<HoldReason>,
        now: Timestamp,
    ) -> Verdict {
        let paused = progress.intent(Some(copy)).is_paused(now);
        let resumed = |hold: &Hold| match hold.reason {
            HoldReason::Paused => has_source && !paused,
            HoldReason::Unreadable => has_source && !progress.unreadable,
            _ => false,
        };
        let reason = [(paused, HoldReason::Paused), (progress.unreadable, HoldReason::Unreadable)];
        let reason = reason.into_iter().find_map(|(applies, reason)| applies.then_some(reason)).or(other);
        match (copy.hold().filter(|hold| !resumed(hold)), reason) {
            (Some(_), _) if self.is_pruned(copy) => Verdict::Pruned,
            (Some(hold), _) => Verdict::Hold(hold),
            (None, Some(reason)) => Verdict::Hold(Hold { reason, since: now }),
            (None, None) => Verdict::Remove,
        }
    }

    pub(super) fn seen_in_this_epoch(&self, copy: &Observed) -> bool {
        let epoch = copy.marks.as_ref().and_then(|marks| marks.epoch);
        copy.provenance == Provenance::Named && epoch == Some(self.settings.epoch)
    }

    pub(super) fn plan_algorithm_removal(&mut self, pass: &mut Pass, now: Timestamp) -> Option<Step> {
        let key = pass.key.clone();
        let item = self.algorithms.get(&key)?;
        // One whose labels were taken off is not deleted: that may have been done to keep it.
        let Some(copy) = item.observed().filter(|copy| copy.ownership == Ownership::Ours && !copy.terminating) else {
            self.set_leaving(pass, false, now);
            return None;
        };
        let has_crd = self.is_listed(&Stream::Sources(key.kind.clone()));
        let reason = match item.role {
            Role::Gone if item.kind_removed && self.seen_in_this_epoch(copy) || !has_crd => {
                Some(HoldReason::KindRemoved)
            }
            Role::Declined => Some(HoldReason::Declined),
            _ => (!self.seen_in_this_epoch(copy)).then_some(HoldReason::NeverSeen),
        };
        let pruned = match self.verdict(copy, &item.progress, item.source.get().is_some(), reason, now) {
            Verdict::Hold(hold) => return self.stay(pass, Some(hold), now),
            verdict => matches!(verdict, Verdict::Pruned),
        };
        if self.frozen.is_some() || !has_crd {
            return self.stay(pass, copy.hold().filter(|_| pruned), now);
        }
        let item = self.algorithms.get_mut(&key)?;
        if !self.clearance.covers(&key, &mut item.progress, now) {
            return None;
        }
        let (orphan, leaving) = (item.intent().orphan, item.leaving);
        let over_budget = Some(Hold { reason: HoldReason::OverBudget, since: now });
        if !orphan && !leaving && !pruned && !self.charge(&key, now) {
            return self.stay(pass, over_budget, now);
        }
        self.set_leaving(pass, !orphan, now);
        if !orphan && self.dependencies_hold_on(pass) {
            return None;
        }
        if pass.source.is_none() {
            return Some(Step::Read(&[Side::Source]));
        }
        // The budget counts a deletion when it is sent, which may be long after it was first allowed.
        if !orphan && !pruned && !self.charge(&key, now) {
            return self.stay(pass, over_budget, now);
        }
        let copy = self.algorithms.get(&key)?.observed()?;
        pass.sending.spends_budget = !orphan && !pruned;
        Some(if orphan { write(Write::Edit(Edit::release(copy, true)), Action::Orphan) } else { delete(copy) })
    }

    /// Counts the deletion of this copy as of now, and only once, if the budget allows it.
    pub(super) fn charge(&mut self, key: &Key, now: Timestamp) -> bool {
        let copies = self.staying + usize::from(self.algorithms.get(key).is_some_and(|item| !item.stays));
        if let Some(earlier) = self.progress(key).and_then(|progress| progress.charged) {
            self.deletions.refund(earlier);
        }
        let allowed = self.deletions.spend(self.settings.budget, || copies, now);
        self.progress(key).into_iter().for_each(|progress| progress.charged = allowed.then_some(now));
        allowed
    }

    pub(super) fn set_leaving(&mut self, pass: &Pass, leaving: bool, now: Timestamp) {
        if let Some(item) = self.algorithms.get_mut(&pass.key).filter(|item| item.leaving != leaving) {
            item.leaving = leaving;
            self.relink(&pass.key, pass.priority, now);
        }
    }

    /// Deleting an owner would have the garbage collector take dependencies that a Job or a new user still needs,
    /// so they drop their reference to it first.
    pub(super) fn dependencies_hold_on(&mut self, pass: &Pass) -> bool {
        let Some(item) = self.algorithms.get(&pass.key) else { return true };
        let dependency = |key: &Key| self.dependencies.get(key).filter(|_| !is_shard_local(key));
        let is_ours = |item: &DependencyItem| item.our_copy().is_some_and(|copy| !copy.observed.terminating);
        // An earlier version of it may have used others than those that it is linked to.
        let owned = self.owned.by(item.observed().map_or("", |copy| &copy.uid)).iter();
        let owned =
            owned.filter(|key| dependency(key).is_some_and(|item| is_ours(item) || item.progress.unsure.is_some()));
        // What clears its removal also clears theirs, and they must note that while it is still there.
        let is_unmarked = |item: &DependencyItem| {
            let lacks_note =
                |copy: &Observed| !self.seen_in_this_epoch(copy) || copy.notes.cleared != item.is_cleared();
            item.observed().is_some_and(lacks_note)
                && is_ours(item)
                && item.books_pending()
                && item.progress.failure.is_none()
        };
        let unmarked =
            item.links.iter().map(|(key, _)| key).filter(|key| dependency(key).is_some_and(|item| is_unmarked(item)));
        let blockers: Vec<_> = owned.chain(unmarked).map(|key| (key.clone(), true)).collect();
        self.wait_for(pass, &blockers);
        !blockers.is_empty()
    }

    /// An unwanted copy that cannot go yet keeps its dependencies, and marks that a restarted agent can act on.
    fn stay(&mut self, pass: &mut Pass, held: Option<Hold>, now: Timestamp) -> Option<Step> {
        self.set_leaving(pass, false, now);
        let item = self.algorithms.get_mut(&pass.key)?;
        let copy = &item.copy.get()?.observed;
        let ground = Self::ground(&pass.key, &self.settings, &self.unanswered);
        let marks = item.progress.stamp(&ground, Some(copy), false, None, held);
        item.progress.bookkeeping(pass, copy, Some(&marks), (&[], false), now)
    }

    /// For a copy that nothing uses, whose optional source is gone, or whose source is withheld.
    pub(super) fn plan_dependency_removal(&mut self, pass: &mut Pass, now: Timestamp) -> Option<Step> {
        let item = self.dependencies.get(&pass.key)?;
        let copy = item.observed().filter(|copy| copy.ownership == Ownership::Ours && !copy.terminating);
        let Some(copy) = copy else { return self.keep_dependency(pass, None, now) };
        let has_source = item.source.get().is_some();
        let is_seen = has_source && copy.provenance == Provenance::Named || self.seen_in_this_epoch(copy);
        let reason = (!is_seen).then_some(HoldReason::NeverSeen);
        let held = match self.verdict(copy, &item.progress, has_source, reason, now) {
            Verdict::Hold(hold) => return self.keep_dependency(pass, Some(hold), now),
            Verdict::Pruned => copy.hold(),
            Verdict::Remove => None,
        };
        let item = self.dependencies.get_mut(&pass.key)?;
        if self.frozen.is_some() || !self.clearance.covers(&pass.key, &mut item.progress, now) {
            return self.keep_dependency(pass, held, now);
        }
        if item.tally.wanted > 0 && !has_source && pass.source.is_none() {
            return Some(Step::Read(&[Side::Source]));
        }
        let (spends_budget, step) = (held.is_none() && !item.is_cleared(), item.observed().map(delete));
        if spends_budget && !self.charge(&pass.key, now) {
            return self.keep_dependency(pass, Some(Hold { reason: HoldReason::OverBudget, since: now }), now);
        }
        pass.sending.spends_budget = spends_budget;
        step
    }
}
