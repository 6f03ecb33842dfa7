//! What has happened in a run, as far as the invariants must know, and which situations it reached.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use jiff::Timestamp;
use nexus_shared::{
    api::State as Reported,
    model::{key::Key, names::annotation},
    ownership::copy::HoldReason,
    sync::{Action, Side},
};

use crate::{
    cluster::{State, Stored},
    facts::{Place, has_marks, has_other_owner, has_our_labels, has_pause, hold, is_ours, is_unreadable, place},
    world::World,
};

macro_rules! situations {
    ($($name:ident),* $(,)?) => {
        /// Something that the random runs must reach, or an invariant would hold for want of a case.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Situation { $($name),* }

        impl Situation {
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

situations! {
    Replaced, DriftRepaired, AdoptedAlgorithm, AdoptedDependency, TookOverFromNcc, OrphanedAlgorithm,
    OrphanedDependency, DeletedAlgorithm, DeletedUnusedDependency, DeletedOptionalDependency, Withdrawn, Pruned,
    HeldPaused, HeldDeclined, HeldNeverSeen, HeldOverBudget, HeldKindRemoved, HeldUnreadable, HoldCancelled,
    KeptForJob, KeptLastGood, KeptStripped, RefusedForeign, FrozenByUser, FrozenShard, SyncedBesideFailed,
    PausedWithWriteUnderWay, Resynced, Conflict, Ungranted, Polled, UnansweredWrite, FailedRound, GarbageCollected,
    CrashInPass, CrashInReplace, RestartedSynced, LandedLate, CrdMadeAnew, KeptForKey, LackedKey, SparedLookalike,
    HeldDependencyOverBudget, WroteVariant, KeptForMistake, KeptForPod, RememberedGuard, HeldOlder, AwaitedRecord,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Read(Side),
    Write(Action),
}

/// A round that succeeded, with the controller cluster's revisions.
#[derive(Clone, Copy)]
pub struct Round {
    pub began: u64,
    pub began_on_shard: u64,
    pub ended: u64,
    pub at: Timestamp,
}

#[derive(Default)]
pub struct Record {
    pub situations: BTreeSet<Situation>,
    /// Every read, and every write that the shard accepted.
    pub requests: Vec<(Key, Request)>,
    pub passes: usize,
    pub round: Option<Round>,
    /// When each item's last write was decided.
    pub decided: BTreeMap<Key, Timestamp>,
    /// The shard's revision after each item's last write.
    pub written: BTreeMap<Key, u64>,
    /// The UIDs of the algorithms that the agent deleted.
    pub deleted: BTreeSet<String>,
    /// When it decided on those that count against the budget.
    pub spent: Vec<Timestamp>,
    /// The dependencies whose last deletion it decided on while an algorithm here still referred to them.
    pub counted: BTreeSet<Key>,
    /// The UIDs of copies that lost labels and marks at once. The agent knows them only until it restarts.
    pub wiped: BTreeSet<String>,
    /// Their copies were orphaned, and with that lost the list of labels that came from the source.
    pub orphaned: BTreeSet<Key>,
    pub ever_paused: BTreeSet<Key>,
    /// Had a source, or a user on the shard, in this epoch.
    pub seen: BTreeSet<Key>,
    /// Their sources were placed here when they went with the CRD.
    pub lost_with_crd: BTreeSet<Key>,
    /// The sources that have not been written since a restore.
    pub restored_sources: BTreeSet<Key>,
    /// A copy's UID and its source, as of the last rest, for as long as the source's steering is unchanged.
    pub remembered: BTreeMap<Key, (String, Rc<Stored>)>,
}

impl Record {
    pub fn note(&mut self, situation: Situation) {
        self.situations.insert(situation);
    }

    pub fn note_if(&mut self, reached: bool, situation: Situation) {
        self.situations.extend(reached.then_some(situation));
    }

    pub fn may_be_ours(&self, copy: &Stored) -> bool {
        is_ours(copy) || self.wiped.contains(&copy.meta.uid) && !has_other_owner(copy)
    }

    pub fn writes_since(&self, request: usize) -> Vec<(Key, Action)> {
        let write = |(key, request): &(Key, Request)| match request {
            Request::Write(action) => Some((key.clone(), *action)),
            Request::Read(_) => None,
        };
        self.requests[request..].iter().filter_map(write).collect()
    }

    pub fn restarted(&mut self) {
        self.round = None;
    }

    pub fn restored(&mut self) {
        self.seen.clear();
        self.remembered.clear();
        self.lost_with_crd.clear();
    }

    pub fn after_operation(&mut self, world: &World) {
        for key in world.algorithms().into_iter().chain(world.dependencies()) {
            let (source, copy) = (world.get(Side::Source, &key), world.get(Side::Copy, &key));
            self.seen.extend(copy.iter().flat_map(|copy| &copy.uses).map(|(key, _)| key.clone()));
            if let Some(source) = &source {
                self.seen.insert(key.clone());
                self.lost_with_crd.remove(&key);
                self.ever_paused.extend(has_pause(source).then(|| key.clone()));
            }
            let still_holds = |(uid, old): &(String, Rc<Stored>)| {
                let steering = [annotation::PAUSED, annotation::PAUSED_UNTIL, annotation::DELETION_STRATEGY];
                let same = |new: Rc<Stored>| steering.iter().all(|n| new.meta.annotation(n) == old.meta.annotation(n));
                copy.is_some_and(|copy| copy.meta.uid == *uid && has_marks(&copy)) && source.is_none_or(same)
            };
            if !self.remembered.get(&key).is_some_and(still_holds) {
                self.remembered.remove(&key);
            }
        }
    }

    pub fn at_rest(&mut self, world: &World, entries: impl Iterator<Item = Reported>) {
        let states: BTreeSet<_> = entries.collect();
        let mixed = states.contains(&Reported::Synced) && states.contains(&Reported::Failed);
        self.note_if(mixed, Situation::SyncedBesideFailed);
        let member = world.member();
        for key in world.algorithms() {
            let Some((source, copy)) = world.get(Side::Source, &key).zip(world.get(Side::Copy, &key)) else { continue };
            if place(Some(&source), &member) != Place::Here || !has_our_labels(&copy) {
                continue;
            }
            for (key, _) in &source.uses {
                if let Some((source, copy)) = world.get(Side::Source, key).zip(world.get(Side::Copy, key))
                    && has_our_labels(&copy)
                    && !is_unreadable(&source)
                {
                    self.remembered.insert(key.clone(), (copy.meta.uid.clone(), source));
                }
            }
            self.remembered.insert(key, (copy.meta.uid.clone(), source));
        }
    }

    pub fn landed(&mut self, world: &World, key: &Key, action: Action, before: State, after: &State) {
        self.requests.push((key.clone(), Request::Write(action)));
        self.written.insert(key.clone(), world.shard.revision);
        self.seen.extend(after.iter().flat_map(|copy| &copy.uses).map(|(key, _)| key.clone()));
        let Some(before) = before else { return };
        let is_algorithm = !key.kind.is_dependency();
        let (held_before, held_after) = (hold(&before), after.as_deref().and_then(hold));
        let either = |algorithm, dependency| if is_algorithm { algorithm } else { dependency };
        match action {
            Action::Delete if !is_algorithm => {
                self.spent.extend(self.counted.remove(key).then(|| self.decided[key]));
            }
            Action::Delete => {
                self.deleted.insert(before.meta.uid.clone());
                self.spent.extend(held_before.is_none().then(|| self.decided[key]));
                self.note(Situation::DeletedAlgorithm);
            }
            Action::Orphan => {
                self.orphaned.insert(key.clone());
                self.wiped.remove(&before.meta.uid);
                self.note(either(Situation::OrphanedAlgorithm, Situation::OrphanedDependency));
            }
            Action::Replace => self.note(Situation::Replaced),
            Action::Update if !self.may_be_ours(&before) => {
                self.note(either(Situation::AdoptedAlgorithm, Situation::AdoptedDependency));
            }
            Action::Update => self.note_if(before.essence.to_string().contains("drift"), Situation::DriftRepaired),
            _ => {}
        }
        let is_kept = after.as_deref().is_some_and(has_marks);
        self.note_if(is_kept && has_our_labels(&before) && !has_marks(&before), Situation::TookOverFromNcc);
        self.note_if(is_kept && held_before.is_some() && held_after.is_none(), Situation::HoldCancelled);
        self.situations.extend(held_after.map(|hold| match hold.reason {
            HoldReason::Paused => Situation::HeldPaused,
            HoldReason::Declined => Situation::HeldDeclined,
            HoldReason::NeverSeen => Situation::HeldNeverSeen,
            HoldReason::OverBudget => either(Situation::HeldOverBudget, Situation::HeldDependencyOverBudget),
            HoldReason::KindRemoved => Situation::HeldKindRemoved,
            HoldReason::Unreadable => Situation::HeldUnreadable,
        }));
    }
}
