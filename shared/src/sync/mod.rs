//! Decides what happens on one shard. It does no I/O and reads no clock.
//!
//! A driver feeds it the [`Planner::streams`] it asks for, takes the [`Work`] that follows, and runs a [`Pass`] for
//! each item: it performs the [`Step`]s that [`Planner::next`] names and hands back the results. The agent,
//! `kubectl nexus diff` and the property tests are three such drivers.

mod algorithm;
mod cache;
mod dependency;
mod entry;
mod hints;
mod items;
mod keys;
mod links;
mod observe;
mod owners;
mod pass;
mod removal;
mod repairs;
mod replacement;
mod resync;
mod slot;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
pub use observe::Seen;
pub use pass::{Action, Failure, Pass, Side, Step, Write};

use self::{
    items::{AlgorithmItem, DependencyItem},
    owners::Owned,
    removal::Clearance,
    resync::ScopeResync,
};
use crate::{
    api::{
        Access, Entry,
        ledger::{Budget, Deletions},
    },
    desired::references::References,
    model::{
        digest::Digest,
        key::{Key, Kind},
        limits,
        object::Version,
        stream::{Outage, Stream, blindness},
    },
    placement::{Member, Topology},
};

/// Fixed for the life of a planner. When one of them changes, the driver starts a new one.
#[derive(Clone, Debug)]
pub struct Settings {
    pub shard: String,
    pub shard_uid: String,
    pub access: Access,
    pub owner: String,
    pub epoch: Digest,
    pub budget: Budget,
}

/// The smaller goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Change,
    Resync,
    /// Start-up, retries and periodic checks.
    Background,
    /// Owner references, which no Job waits for.
    Bookkeeping,
}

#[derive(Clone, Debug)]
pub struct Work {
    pub key: Key,
    pub priority: Priority,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Something about the item is new, so its back-off starts afresh.
    Changed,
    /// It already had its turn and waited for another item.
    Unblocked,
    /// Nothing is known to have changed.
    Check,
}

#[derive(Default)]
struct Listing {
    listed: bool,
    outage: Option<Outage>,
}

pub struct Planner {
    settings: Settings,
    topology: Topology,
    listings: BTreeMap<Stream, Listing>,
    algorithms: BTreeMap<Key, Box<AlgorithmItem>>,
    dependencies: BTreeMap<Key, Box<DependencyItem>>,
    source_count: usize,
    /// Our copies of algorithms that are not leaving.
    staying: usize,
    owned: Owned,
    /// The unfinished Jobs on the shard that refer to anything.
    jobs: BTreeMap<Box<str>, References>,
    /// What each object of the coordinator's index last listed.
    published: BTreeMap<String, Vec<Key>>,
    grants: Option<Digest>,

    /// Why the planner stands still. It never acts on part of the picture.
    blind: Option<String>,
    /// Why nothing may change on the whole shard.
    frozen: Option<String>,
    clearance: Clearance,
    /// Kinds to doubt once their copies are listed.
    doubted: BTreeSet<Kind>,
    deletions: Deletions,
    resync: ScopeResync,
    /// The last reports, until the first lists are whole.
    recalled: Vec<Entry>,
    /// Writes under way that change or delete something, as opposed to bookkeeping.
    changing: usize,
    /// Changes that got no answer and may still land: the version of the copy that each named, and until when.
    unanswered: BTreeMap<Key, (Option<Version>, Timestamp)>,

    work: Vec<Work>,
    /// Items whose entries, or whose users' entries, may have changed.
    dirty: BTreeSet<Key>,
}

impl Planner {
    pub fn new(settings: Settings, deletions: Deletions) -> Self {
        Self {
            settings,
            topology: Topology::default(),
            listings: BTreeMap::new(),
            algorithms: BTreeMap::new(),
            dependencies: BTreeMap::new(),
            source_count: 0,
            staying: 0,
            owned: Owned::default(),
            jobs: BTreeMap::new(),
            published: BTreeMap::new(),
            grants: None,
            blind: Some("starting".into()),
            frozen: None,
            clearance: Clearance::default(),
            doubted: BTreeSet::new(),
            deletions,
            resync: ScopeResync::default(),
            recalled: Vec::new(),
            changing: 0,
            unanswered: BTreeMap::new(),
            work: Vec::new(),
            dirty: BTreeSet::new(),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    pub fn deletions(&self) -> &Deletions {
        &self.deletions
    }

    /// What it must be fed. The set changes with `Fleet.spec.kinds`.
    pub fn streams(&self) -> Vec<Stream> {
        let mut streams = Topology::STREAMS.to_vec();
        match self.settings.access {
            Access::Namespace => streams.extend(Kind::DEPENDENCIES.map(Stream::Sources)),
            Access::Referenced => streams.push(Stream::Index),
        }
        streams.extend(Kind::DEPENDENCIES.map(Stream::Copies));
        streams.push(Stream::Jobs);
        streams.extend(self.topology.kinds().flat_map(|kind| [Stream::Sources(kind.clone()), Stream::Copies(kind)]));
        streams
    }

    /// What it cannot see, if that stops it.
    pub fn blind(&self) -> Option<&str> {
        self.blind.as_deref()
    }

    /// Whether the Shard that it was made for is gone, replaced or has another access mode.
    pub fn is_obsolete(&self) -> bool {
        self.is_listed(&Stream::Shards) && self.member().is_none()
    }

    pub fn take_work(&mut self) -> Vec<Work> {
        std::mem::take(&mut self.work)
    }

    /// Lets time pass: a pause of the Shard or the Fleet may have run out.
    pub fn tick(&mut self, now: Timestamp) {
        let over_limit = || {
            let (count, limit) = (self.source_count, limits::ALGORITHMS);
            (count > limit)
                .then(|| format!("the fleet is frozen: it has over {limit} algorithms; split it over namespaces"))
        };
        let frozen = self.member().and_then(|member| self.topology.freeze(member, now)).or_else(over_limit);
        if frozen != self.frozen {
            self.frozen = frozen;
            self.wake_all(Priority::Resync, Cause::Changed);
        }
    }

    /// The periodic check: every item is planned again, which costs no request unless something is amiss.
    pub fn check_all(&mut self) {
        self.wake_all(Priority::Background, Cause::Check);
    }

    /// The dependencies whose sources matter here, for polling while the coordinator is away.
    pub fn wanted_dependencies(&self) -> Vec<Key> {
        let wanted = self
            .dependencies
            .iter()
            .filter(|(key, item)| item.tally.wanted > 0 && !crate::desired::source::is_shard_local(key));
        wanted.map(|(key, _)| key.clone()).collect()
    }

    fn member(&self) -> Option<&Member> {
        let Settings { shard, shard_uid, access, .. } = &self.settings;
        let same = |member: &&Member| member.uid == *shard_uid && member.spec.access == *access && !member.terminating;
        self.topology.shards.get(shard).filter(same)
    }

    fn is_listed(&self, stream: &Stream) -> bool {
        self.listings.get(stream).is_some_and(|listing| listing.listed)
    }

    fn outage(&self, stream: &Stream) -> Option<&Outage> {
        self.listings.get(stream)?.outage.as_ref()
    }

    fn find_blindness(&self) -> Option<String> {
        blindness(&self.streams(), |stream| Some(self.listings.get(stream)?.outage.as_ref().map_or(Ok(()), Err)))
            .or_else(|| self.member().is_none().then(|| format!("Shard \"{}\" is gone", self.settings.shard)))
    }

    /// After a change to what can be seen, or to the topology.
    fn reassess(&mut self, now: Timestamp) {
        let was_blind = self.blind.is_some();
        self.blind = self.find_blindness();
        if self.blind.is_some() {
            return;
        }
        // On regaining sight everything is queued below; only what was known to be right can be called a change.
        let priority = if was_blind { Priority::Background } else { Priority::Change };
        let keys: Vec<_> = self.algorithms.keys().cloned().collect();
        for key in &keys {
            if self.relink(key, priority, now) {
                self.wake(key, priority, Cause::Changed);
                if !was_blind {
                    self.begin_resync(key);
                }
            }
        }
        if was_blind {
            self.apply_recalled();
            self.work.clear();
            self.wake_all(Priority::Background, Cause::Changed);
            keys.iter().for_each(|key| self.begin_resync(key));
        }
        self.tick(now);
        self.begin_scope_resync();
    }

    fn wake(&mut self, key: &Key, priority: Priority, cause: Cause) {
        self.dirty.insert(key.clone());
        if self.blind.is_none() {
            self.work.push(Work { key: key.clone(), priority, cause });
        }
    }

    /// Each algorithm comes right after its dependencies, so that the first ones are usable early.
    fn wake_all(&mut self, priority: Priority, cause: Cause) {
        let mut keys = Vec::new();
        let mut listed = BTreeSet::new();
        for (key, item) in &self.algorithms {
            keys.extend(item.links.iter().map(|(key, _)| key).filter(|key| listed.insert(*key)).cloned());
            keys.push(key.clone());
        }
        let has_work =
            |item: &DependencyItem| item.our_copy().is_some() || item.progress.forced || item.progress.unsure.is_some();
        let unused = self.dependencies.iter().filter(|(_, item)| item.users.is_empty() && has_work(item));
        keys.extend(unused.map(|(key, _)| key.clone()));
        keys.iter().for_each(|key| self.wake(key, priority, cause));
    }
}
