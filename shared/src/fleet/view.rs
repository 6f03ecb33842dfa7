//! A cache of the controller cluster's side of the fleet.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    Notice, Seen, Source, SourceDependency, TimedPause, Touched,
    rollout::Rollouts,
    seen::{Part, Slice},
};
use crate::{
    api::{DependencyIndexSpec, Entry, Heartbeat, STALE_AFTER, ShardReportSpec, Staged, Summary},
    catalog::{Catalog, Member, Topology},
    desired::Packer,
    model::{Change, Key, Kind, Listings, Object, Outage, Stream, limits, names},
};

#[derive(Default)]
pub struct View {
    pub catalog: Catalog,
    pub algorithms: BTreeMap<Key, Box<Source>>,
    /// By dependency, the algorithms that refer to it, sorted.
    pub(super) users: BTreeMap<Key, Vec<Key>>,
    pub dependencies: BTreeMap<Key, SourceDependency>,
    pub index: BTreeMap<String, DependencyIndexSpec>,
    pub heartbeats: BTreeMap<String, Heartbeat>,
    /// When the coordinator last renewed its Lease.
    pub coordinator: Option<Timestamp>,
    /// By shard and slice.
    reports: BTreeMap<String, BTreeMap<usize, Option<Box<Slice>>>>,
    pub(super) rollouts: Rollouts,
    pub(super) listings: Listings,
    pub(super) touched: Touched,
    pub(super) packer: Packer,
    /// With the time of the renewal that carried it.
    notice: Option<(Notice, Timestamp)>,
    timed_pauses: BTreeMap<Stream, BTreeMap<String, TimedPause>>,
}

/// The objects of a change, and whether they are gone. A list has `forget` drop what was known before.
fn changed<T>(change: &mut Change<T>, forget: impl FnOnce()) -> (&mut [T], bool) {
    match change {
        Change::Listed(objects, _) => {
            forget();
            (objects, false)
        }
        Change::Applied(object) => (std::slice::from_mut(object), false),
        Change::Deleted(object) => (std::slice::from_mut(object), true),
    }
}

impl View {
    /// What it must be fed. The set changes with `Fleet.spec.kinds`.
    pub fn streams(&self) -> Vec<Stream> {
        let kinds = Kind::DEPENDENCIES.into_iter().chain(self.catalog.topology.kinds()).map(Stream::Sources);
        Topology::STREAMS.into_iter().chain([Stream::Reports, Stream::Leases, Stream::Index]).chain(kinds).collect()
    }

    pub fn observe(&mut self, stream: &Stream, mut change: Change<Seen>) {
        if matches!(change, Change::Listed(..)) {
            self.listings.note_list(stream);
            self.touched = Touched::Everything;
        }
        let pauses = self.timed_pauses.entry(stream.clone()).or_default();
        let (objects, gone) = changed(&mut change, || pauses.clear());
        for seen in objects {
            pauses.remove(seen.name());
            pauses.extend(seen.timed_pause().filter(|_| !gone).map(|pause| (pause.name.clone(), pause.clone())));
        }
        match stream {
            Stream::Sources(_) if *stream == Stream::rollouts() => {
                let stored = |seen: Seen| if let Part::Rollout(stored) = seen.0 { Some(stored) } else { None };
                change.filter_map(stored).into_iter().for_each(|change| self.observe_rollouts(change));
            }
            Stream::Sources(_) if stream.kind().is_none() => {
                change.filter_map(Seen::into_object).into_iter().for_each(|change| self.observe_policies(change));
            }
            Stream::Sources(kind) if kind.is_dependency() => {
                let part = |seen: Seen| match seen.0 {
                    Part::Dependency(key, reading, found) => Some((key, reading, *found)),
                    _ => None,
                };
                change.filter_map(part).into_iter().for_each(|change| self.observe_dependencies(kind, change));
            }
            Stream::Sources(kind) => {
                let source = |seen: Seen| if let Part::Algorithm(source) = seen.0 { Some(source) } else { None };
                change.filter_map(source).into_iter().for_each(|change| self.observe_algorithms(kind, change));
            }
            Stream::Reports => self.observe_reports(change),
            _ => change.filter_map(Seen::into_object).into_iter().for_each(|change| self.observe_whole(stream, change)),
        }
    }

    /// For a reader of some objects only, which it feeds one by one.
    pub fn note_partial_list(&mut self, stream: &Stream) {
        self.listings.note_list(stream);
    }

    fn observe_whole(&mut self, stream: &Stream, mut change: Change<Object>) {
        match stream {
            Stream::Index => self.observe_index(change),
            Stream::Leases => {
                let forget = || (self.heartbeats, self.coordinator, self.notice) = Default::default();
                let (leases, gone) = changed(&mut change, forget);
                leases.iter().for_each(|lease| self.observe_lease(lease, gone));
            }
            _ => {
                let is_placed_alike = |new: &Object| {
                    self.catalog
                        .topology
                        .shards
                        .get(&new.meta.name)
                        .is_some_and(|old| old.is_placed_like(&Member::new(new)))
                };
                if !matches!((stream, &change), (Stream::Shards, Change::Applied(new)) if is_placed_alike(new)) {
                    self.touched = Touched::Everything;
                }
                let rules = (*stream == Stream::Fleet).then(|| self.catalog.topology.fleet.rules.clone());
                self.catalog.observe(stream, change).iter().for_each(|key| self.note_kept_pause(key));
                if rules.is_some_and(|rules| rules != self.catalog.topology.fleet.rules) {
                    self.refresh_all();
                }
                if *stream == Stream::Fleet {
                    let streams = self.streams();
                    self.forget_algorithms(|kind| {
                        kind.is_custom() && !streams.contains(&Stream::Sources(kind.clone()))
                    });
                    self.listings.retain(|stream| stream.kind().is_none() || streams.contains(stream));
                    self.timed_pauses.retain(|stream, _| streams.contains(stream));
                }
            }
        }
    }

    fn observe_lease(&mut self, lease: &Object, gone: bool) {
        if lease.meta.name == names::COORDINATOR_LEASE {
            self.coordinator = crate::api::heartbeat::held_since(lease).filter(|_| !gone);
            self.notice = Notice::read(lease).zip(lease.meta.written(|_| true)).filter(|_| !gone);
        } else if let Some(shard) = names::shard_of_heartbeat(&lease.meta.name) {
            let was_outdated = self.is_outdated(shard);
            match Heartbeat::read(&lease.meta).filter(|_| !gone) {
                Some(heartbeat) => self.heartbeats.insert(shard.into(), heartbeat),
                None => self.heartbeats.remove(shard),
            };
            if self.is_outdated(shard) != was_outdated {
                self.touched = Touched::Everything;
            }
        }
    }

    fn observe_reports(&mut self, mut change: Change<Seen>) {
        let (reports, gone) = changed(&mut change, || self.reports.clear());
        for report in reports {
            let Part::Report(name, spec) = &mut report.0 else { continue };
            let Some((shard, slice)) = names::shard_of_report(name) else { continue };
            let slices = self.reports.entry(shard.into()).or_default();
            let old = if gone { slices.remove(&slice) } else { slices.insert(slice, spec.take()) }.flatten();
            let [old, new] = [old.as_deref(), slices.get(&slice).and_then(Option::as_deref)];
            let differing = Slice::differing(old, new).chain(Slice::differing(new, old));
            self.touched.note(differing.filter(|key| !key.kind.is_dependency()));
            if slices.is_empty() {
                self.reports.remove(shard);
            }
        }
    }

    /// A stream cannot be followed. What it last showed is kept, unless its kind is gone.
    pub fn lose(&mut self, stream: &Stream, outage: Outage) {
        if outage == Outage::NotInstalled {
            self.forget_algorithms(|kind| Some(kind) == stream.kind());
            self.timed_pauses.remove(stream);
        }
        self.listings.note_outage(stream, outage);
        self.touched = Touched::Everything;
        if stream.kind().is_some_and(Kind::is_dependency) {
            self.make_do_with_the_index();
        }
    }

    /// `None` until its first list succeeds or fails.
    pub fn listing(&self, stream: &Stream) -> Option<Result<(), &Outage>> {
        self.listings.get(stream)
    }

    /// As a controller cluster is that has just been built anew. Copies that are held may then be all that is left.
    pub fn is_empty(&self) -> bool {
        self.algorithms.is_empty()
    }

    pub fn has_coordinator(&self, now: Timestamp) -> bool {
        self.coordinator.is_some_and(|renewed| now.duration_since(renewed) <= STALE_AFTER)
    }

    /// What a coordinator that is alive says it cannot do.
    pub fn notice(&self, now: Timestamp) -> Option<&Notice> {
        self.notice.as_ref().filter(|(_, at)| now.duration_since(*at) <= STALE_AFTER).map(|(notice, _)| notice)
    }

    /// Why the index may be out of date, in the coordinator's words.
    pub fn index_trouble(&self, now: Timestamp) -> Option<&str> {
        self.notice(now)?.index.as_deref()
    }

    pub fn timed_pauses(&self) -> impl Iterator<Item = &TimedPause> {
        self.timed_pauses.values().flat_map(BTreeMap::values)
    }

    /// Every shard, or only the one named.
    pub fn members<'a>(&'a self, only: Option<&str>) -> impl Iterator<Item = &'a Member> {
        self.catalog.topology.shards.values().filter(move |shard| only.is_none_or(|name| name == shard.name))
    }

    /// The shards that have reports, with their slices, whether or not a Shard of that name exists.
    pub fn report_slices(&self) -> impl Iterator<Item = (&str, usize)> {
        self.reports.iter().flat_map(|(shard, slices)| slices.keys().map(move |slice| (shard.as_str(), *slice)))
    }

    fn whole_slice(&self, shard: &Member, slice: usize) -> Option<&Slice> {
        self.reports.get(&shard.name)?.get(&slice)?.as_deref().filter(|slice| slice.spec.shard_uid == shard.uid)
    }

    fn slice(&self, shard: &Member, slice: usize) -> Option<&ShardReportSpec> {
        self.whole_slice(shard, slice).map(|slice| &slice.spec)
    }

    pub fn summary(&self, shard: &Member) -> Option<&Summary> {
        self.slice(shard, 0)?.summary.as_ref()
    }

    /// The entry that says how an item stands on a shard.
    pub fn entry(&self, shard: &Member, key: &Key) -> Option<&Entry> {
        self.any_entry(shard, key).filter(|entry| entry.has_state())
    }

    /// Also one that has no state.
    pub fn any_entry(&self, shard: &Member, key: &Key) -> Option<&Entry> {
        self.whole_slice(shard, key.slice(limits::REPORT_SLICES))?.entry(key)
    }

    pub(super) fn staged_on(&self, shard: &Member, key: &Key) -> Option<&Staged> {
        self.any_entry(shard, key)?.staged.as_deref()
    }

    /// Those with a state.
    pub fn entries(&self, shard: &Member) -> impl Iterator<Item = &Entry> {
        let slices = (0..limits::REPORT_SLICES).filter_map(move |slice| self.slice(shard, slice));
        slices.flat_map(|slice| &slice.entries).filter(|entry| entry.has_state())
    }

    /// The copies on a shard whose earlier content may still be in use.
    pub fn stale_on(&self, shard: &Member) -> impl Iterator<Item = (&Key, &crate::api::Stale)> {
        let slices = (0..limits::REPORT_SLICES).filter_map(move |slice| self.whole_slice(shard, slice));
        let entries = slices.flat_map(|slice| slice.stale.iter().map(|index| &slice.spec.entries[*index]));
        entries.filter_map(|entry| Some((&entry.name, entry.stale.as_deref()?)))
    }

    /// Whether those are all.
    pub(super) fn tells_of_consumers(&self, shard: &Member) -> bool {
        let slices = (0..limits::REPORT_SLICES).filter_map(|slice| self.slice(shard, slice));
        !self.has_malformed_report(shard)
            && self.outdated(shard).is_none()
            && ShardReportSpec::tell_of_consumers(slices)
    }

    pub fn has_malformed_report(&self, shard: &Member) -> bool {
        self.reports.get(&shard.name).is_some_and(|slices| slices.values().any(Option::is_none))
    }

    pub(super) fn is_report_malformed(&self, shard: &Member, key: &Key) -> bool {
        self.reports
            .get(&shard.name)
            .and_then(|slices| slices.get(&key.slice(limits::REPORT_SLICES)))
            .is_some_and(Option::is_none)
    }

    /// Why what a shard reports cannot be taken as current.
    pub fn offline(&self, shard: &str, now: Timestamp) -> Option<String> {
        match self.heartbeats.get(shard) {
            None => Some("its agent has never sent a heartbeat".into()),
            Some(heartbeat) if !heartbeat.is_fresh(now) => Some("its agent has stopped sending heartbeats".into()),
            Some(heartbeat) => {
                heartbeat.beat.problem.as_deref().map(|problem| crate::model::text::capped(problem, limits::MESSAGE))
            }
        }
    }
}
