//! Guarantee 8: what the shard reports, and what a restarted agent takes back from its last report.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{
    Planner,
    dependency::Standing,
    items::{AlgorithmItem, Applied, Checked, Role},
    repairs::CONTESTED,
};
use crate::{
    api::{Access, Entry, Reason, State, Summary},
    desired::{
        references::Reference,
        source::{self, Algorithm, is_shard_local},
    },
    model::{
        digest::Digest,
        key::Key,
        limits,
        names::annotation,
        stream::{Outage, Stream},
        text,
    },
    ownership::copy::{Observed, Ownership, Provenance},
};

#[derive(Clone)]
struct Finding {
    state: State,
    reason: Option<Reason>,
    message: Option<String>,
    unready: bool,
}

impl Finding {
    fn new(state: State, message: impl Into<String>) -> Self {
        let reason = (state == State::Paused).then_some(Reason::ReconciliationPaused);
        Self { state, reason, message: Some(message.into()), unready: false }
    }

    fn failed(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason: Some(reason), ..Self::new(State::Failed, message) }
    }

    fn error(message: impl Into<String>) -> Self {
        Self::failed(Reason::ErrResourceSyncError, message)
    }

    /// Work under way has no message, which keeps the reports of a large first sync small.
    const WORKING: Self = Self { state: State::Pending, reason: None, message: None, unready: false };
    const SYNCED: Self = Self { state: State::Synced, ..Self::WORKING };

    fn entry(self, key: &Key) -> Entry {
        let message = self.message.map(|message| text::capped(&message, limits::MESSAGE).into());
        Entry { reason: self.reason, message, ..Entry::new(key.clone(), self.state) }
    }
}

impl Planner {
    /// Hands over the shard's last report. Call it before the first observation.
    pub fn recall(&mut self, entries: Vec<Entry>, summary: &Summary) {
        self.recalled = entries;
        self.resync.begun = [summary.shard_resync.clone(), summary.fleet_resync.clone()];
        self.resync.done.clone_from(&self.resync.begun);
    }

    pub(super) fn apply_recalled(&mut self) {
        for entry in std::mem::take(&mut self.recalled) {
            self.dirty.insert(entry.name.clone());
            let proven = entry.proof.is_some()
                && self.algorithms.get(&entry.name).and_then(|item| self.proof(item, &entry.behind)) == entry.proof;
            let Some(item) = self.algorithms.get_mut(&entry.name) else { continue };
            item.ready = entry.ready;
            item.resync_begun.clone_from(&entry.resync);
            item.resync_done = entry.resync;
            let Some(source) = item.source.get().filter(|_| proven) else { continue };
            if !entry.behind.contains(&entry.name) {
                item.applied = item.copy.get().map(|copy| Applied::new(source, copy));
            }
            for reference in source.references.iter().filter(|reference| !entry.behind.contains(&reference.key)) {
                if let Some(dependency) = self.dependencies.get_mut(&reference.key) {
                    let versions = dependency.source.present().zip(dependency.copy.present());
                    dependency.checked = versions.map(|(source, copy)| Checked { source, copy, same: true });
                    // The first release reported without looking at keys.
                    if dependency.observed().is_some_and(|copy| copy.provenance == Provenance::Named) {
                        dependency.keys.vouch_for(&Vec::from_iter(source.keys_of(&reference.key).cloned()));
                    }
                }
            }
        }
    }

    /// A digest of both sides as they now are, which vouches for all but `behind`. Of dependencies it takes only
    /// resource versions.
    fn proof(&self, item: &AlgorithmItem, behind: &[Key]) -> Option<Digest> {
        let (source, copy) = (item.source.get()?, item.our_copy().map(|copy| copy.shape));
        let versions = source.references.iter().filter(|reference| !is_shard_local(&reference.key)).map(|reference| {
            self.dependencies.get(&reference.key).map(|item| (item.source.present(), item.copy.present()))
        });
        Some(Digest::of(&(self.settings.epoch, source.shape, copy, versions.collect::<Vec<_>>(), behind)))
    }

    /// The entries that may have changed since the last call, `None` for one that is gone, and the summary if it can
    /// be vouched for. While the planner is blind there is nothing to say.
    pub fn take_report(&mut self, now: Timestamp) -> (Vec<(Key, Option<Entry>)>, Option<Summary>) {
        self.tick(now);
        if self.blind.is_some() {
            return (Vec::new(), None);
        }
        self.review_unanswered(now);
        let mut keys = BTreeSet::new();
        for key in std::mem::take(&mut self.dirty) {
            let users = self.dependencies.get(&key).map_or(&[][..], |item| &item.users);
            keys.extend(users.iter().map(|(user, _)| user.clone()));
            keys.insert(key);
        }
        keys.iter().for_each(|key| self.settle_resync(key));
        self.settle_scope_resync();
        let entries = keys.into_iter().map(|key| (key.clone(), self.entry(&key, now))).collect();
        (entries, self.summary())
    }

    fn summary(&self) -> Option<Summary> {
        // A pause is acknowledged only once the writes that began before it have ended.
        if self.frozen.is_some() && (self.changing > 0 || !self.unanswered.is_empty()) {
            return None;
        }
        let streams = self.streams();
        let outages = streams.iter().filter(|stream| stream.kind().is_some_and(|kind| kind.is_custom()));
        let outages = outages.filter_map(|stream| Some(self.outage(stream)?.explain(stream)));
        let warnings: BTreeSet<_> = self.topology.fleet.refused_kinds.iter().cloned().chain(outages).collect();
        let [shard_resync, fleet_resync] = self.resync.done.clone();
        Some(Summary {
            shard_version: self.member()?.resource_version,
            fleet_version: self.topology.fleet.resource_version,
            shard_resync,
            fleet_resync,
            warnings: warnings.iter().map(|warning| text::capped(warning, limits::MESSAGE)).collect(),
        })
    }

    pub fn entry(&self, key: &Key, now: Timestamp) -> Option<Entry> {
        if key.kind.is_dependency() {
            let item = self.dependencies.get(key)?;
            let copy = &item.our_copy()?.observed;
            let is_held = copy.hold().is_some() && (copy.provenance > Provenance::Unproven || self.must_go(item));
            return is_held.then(|| self.removal_entry(key, copy, None));
        }
        let item = self.algorithms.get(key)?;
        let source = item.source.get();
        let mut entry = match (&item.role, source) {
            (Role::Wanted, Some(source)) => self.wanted_entry(item, source, now),
            (Role::Invalid(problem), _) => Finding::error(&problem.0).entry(key),
            _ => {
                let copy = item.observed().filter(|copy| copy.ownership == Ownership::Ours)?;
                self.removal_entry(key, copy, item.progress.error())
            }
        };
        entry.version = source.map(|source| source.version);
        let is_written = |(key, _): &(Key, _)| {
            self.unanswered.contains_key(key) || self.dependencies.get(key).is_some_and(|item| item.progress.writing)
        };
        entry.busy = item.progress.writing || self.unanswered.contains_key(key) || item.links.iter().any(is_written);
        entry.paused_in = source.and_then(|source| source.pause(now)).map(|_| item.steered_in);
        entry.resync.clone_from(&item.resync_done);
        Some(entry)
    }

    fn removal_entry(&self, key: &Key, copy: &Observed, error: Option<&str>) -> Entry {
        let hold = copy.hold();
        let finding = if let Some(hold) = hold.filter(|_| !self.is_pruned(copy)) {
            let why = match copy.provenance {
                Provenance::Unproven => {
                    "its source was never seen here, and nothing but its labels says that it is ours"
                }
                _ => hold.reason.explain(),
            };
            Finding::new(State::Held, format!("kept because {why}"))
        } else if let Some(frozen) = &self.frozen {
            Finding::new(State::Paused, format!("not removed while {frozen}"))
        } else if let Some(error) = error {
            Finding::error(error)
        } else {
            let sources = Stream::Sources(key.kind.clone());
            let obstacle = self.outage(&sources).map(|outage| outage.explain(&sources));
            match obstacle.as_ref().or(self.clearance.doubt.as_ref()) {
                Some(doubt) => {
                    Finding::new(hold.map_or(State::Pending, |_| State::Held), format!("not removed: {doubt}"))
                }
                None => Finding::new(State::Pending, "being removed"),
            }
        };
        Entry { hold: copy.hold_id(), ..finding.entry(key) }
    }

    fn wanted_entry(&self, item: &AlgorithmItem, source: &Algorithm, now: Timestamp) -> Entry {
        let key = &source.key;
        let current = item.is_current();
        let mut behind = if current { Vec::new() } else { vec![key.clone()] };
        let (mut findings, mut comparing) = (Vec::new(), false);
        for reference in source.references.iter() {
            let standing = self.standing(source, &reference.key, now);
            let dependency = self.dependencies.get(&reference.key);
            let lingers = dependency.is_some_and(|item| item.our_copy().is_some() || item.progress.may_be_changing());
            let rightly_absent =
                reference.optional && !lingers && matches!(standing, Standing::Missing | Standing::Withheld(_));
            if standing != Standing::Current && !rightly_absent {
                behind.push(reference.key.clone());
            }
            comparing |= standing == Standing::Working;
            findings.extend(self.dependency_finding(item, reference, standing, now).filter(|_| !rightly_absent));
        }
        findings.extend(self.own_finding(item, key, current));
        // The first of the worst; an algorithm that only waits for a frozen dependency is paused, not pending.
        let worst = findings.into_iter().rev().max_by_key(|finding| (finding.state, finding.message.is_some()));
        let refused = item.observed().and_then(|copy| match &copy.ownership {
            Ownership::Other(owner) => Some(format!("{} exists there and belongs to \"{owner}\"", key.described())),
            _ => None,
        });
        let frozen = source.pause(now).map(|_| "it is paused".to_owned()).or_else(|| self.frozen.clone());
        let finding = match (frozen, refused, self.kind_outage(&key.kind)) {
            (Some(_), None, None) if comparing => Finding::WORKING,
            (Some(why), ..) => Finding::new(State::Paused, why),
            (None, _, Some((stream, outage @ Outage::Failing(_)))) => {
                Finding::new(State::Pending, outage.explain(&stream))
            }
            (None, _, Some((stream, outage))) => Finding::error(outage.explain(&stream)),
            (None, Some(refused), None) => Finding::failed(Reason::ErrResourceExists, refused),
            (None, None, None) => worst.unwrap_or(Finding::SYNCED),
        };
        let has_any = behind.len() <= source.references.len();
        let proof = (has_any && behind.len() <= Entry::MOST_BEHIND).then(|| self.proof(item, &behind)).flatten();
        behind.truncate(Entry::MOST_BEHIND);
        if finding.state == State::Pending && finding.message.is_none() {
            return Entry { ready: item.ready, ..finding.entry(key) };
        }
        let inputs = source::inputs(&source.references, |key| self.dependencies.get(key)?.source.present());
        let unready = finding.unready && behind.is_empty();
        Entry { inputs: Some(inputs), behind, proof, unready, ready: item.ready, ..finding.entry(key) }
    }

    fn own_finding(&self, item: &AlgorithmItem, key: &Key, current: bool) -> Option<Finding> {
        if let Some(error) = item.progress.error() {
            return Some(Finding::error(error));
        }
        if item.observed().is_some_and(|copy| copy.terminating) {
            return Some(Finding::error(format!(
                "{} is being deleted on the shard and waits for a finalizer",
                key.described()
            )));
        }
        if !current {
            return Some(if item.progress.repairs.is_contested() {
                Finding::error(CONTESTED)
            } else {
                Finding::WORKING
            });
        }
        // Until the marks are there, a deletion of the source would not be handled as its annotations ask.
        let copy = item.observed()?;
        if !self.seen_in_this_epoch(copy) && item.progress.books_sent.is_none() || copy.hold().is_some() {
            return Some(Finding::WORKING);
        }
        let (_, of) = item.awaits_readiness()?;
        Some(match item.probed.as_ref().filter(|(probed, ..)| *probed == of).and_then(|(.., error)| error.as_ref()) {
            Some(error) => Finding::error(format!("annotation {} cannot be evaluated: {error}", annotation::READINESS)),
            None => Finding {
                unready: true,
                ..Finding::new(State::Pending, "applied; its readiness expression does not hold yet")
            },
        })
    }

    fn dependency_finding(
        &self,
        user: &AlgorithmItem,
        reference: &Reference,
        standing: Standing<'_>,
        now: Timestamp,
    ) -> Option<Finding> {
        let item = self.dependencies.get(&reference.key);
        let what = || reference.key.described();
        let frozen = || {
            let item = item?;
            let by = || text::some_of(&item.freezers, 2);
            let by_users = || (!item.freezers.is_empty()).then(|| format!("{} is frozen by paused {}", what(), by()));
            item.is_paused(now).then(|| format!("{} is paused", what())).or_else(by_users)
        };
        let in_use = item.is_some_and(|item| item.tally.jobs > 0 && item.our_copy().is_some());
        let jobs = if in_use { "; its copy stays while a Job uses it, unless you delete it on the shard" } else { "" };
        Some(match standing {
            Standing::Lacks(name) => {
                let kept = if item?.keys.get(name)?.found?.in_copy { ", so the shard keeps its old copy" } else { "" };
                Finding::failed(Reason::ErrResourceMissing, format!("{} lacks the key \"{name}\"{kept}", what()))
            }
            Standing::Kept { .. } => {
                let dropped = item?.keys.dropped()?;
                let (users, name) = (text::some_of(&dropped.users, 2), &dropped.name);
                let why = format!("{} is held back by {users}: its source lacks the key \"{name}\"", what());
                Finding::new(State::Pending, why)
            }
            Standing::Current => {
                let awaits_owner = item.zip(user.observed()).is_some_and(|(item, user)| {
                    item.books_pending() && !item.copy.get().is_some_and(|copy| copy.is_owned_by(&user.uid))
                });
                if awaits_owner { Finding::WORKING } else { Finding::new(State::Synced, frozen()?) }
            }
            Standing::Working => Finding::WORKING,
            Standing::Frozen { .. } => Finding::new(State::Paused, frozen()?),
            Standing::Ungranted => Finding::new(
                State::Pending,
                match self.settings.access {
                    Access::Referenced => format!("waiting for the coordinator to grant access to {}", what()),
                    Access::Namespace => {
                        format!("the agent may not get {}; grant it in the controller cluster", what())
                    }
                },
            ),
            Standing::Missing | Standing::Withheld(_) if reference.optional => match frozen() {
                Some(frozen) => Finding::new(State::Paused, frozen),
                None => Finding::new(
                    State::Pending,
                    format!("the copy of optional {} is still to be removed{jobs}", what()),
                ),
            },
            Standing::Missing => {
                let place = if is_shard_local(&reference.key) { "on the shard" } else { "in the controller cluster" };
                Finding::failed(Reason::ErrResourceMissing, format!("{} does not exist {place}", what()))
            }
            Standing::Withheld(why) => Finding::failed(
                Reason::ErrResourceMissing,
                format!("{} {why}, so it never leaves the controller cluster{jobs}", what()),
            ),
            Standing::Foreign => {
                Finding::failed(Reason::ErrResourceExists, format!("{} exists there and is not ours", what()))
            }
            Standing::Unreadable(why) | Standing::Failing(why) => Finding::error(format!("{}: {why}", what())),
        })
    }
}
