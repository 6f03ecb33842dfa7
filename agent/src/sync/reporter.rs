//! The write buffer for ShardReports: keeps the newest entry of each object, and writes the slices that changed.

use std::{collections::BTreeMap, convert::Infallible, time::Duration};

use futures::{StreamExt, future::try_join_all, stream};
use nexus_shared::{
    api::{Entry, Envelope, FORMAT, ShardReportSpec, State, Summary, stored},
    catalog::Member,
    cluster::{Detail, Error},
    model::{
        Key, Object, Version,
        limits::REPORT_SLICES,
        names::{self, label},
    },
    sync::Planner,
};
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{fleet::Fleet, session::Session};
use crate::{logging::Complaint, telemetry::set_count};

/// Lets the steps of one change settle into one write.
const GATHER: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
const LONGEST_BREAK: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(2);
/// A shard may not list reports, so it looks at one slice this often to see whether it was edited or deleted.
const VERIFY: Duration = Duration::from_secs(30);
/// Writes wait behind that look.
const LONGEST_VERIFY: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Slice {
    entries: BTreeMap<Key, Box<Entry>>,
    /// Of what is stored; `None` if nothing is, or if that is not known.
    version: Option<Version>,
    dirty: bool,
}

pub struct Reporter {
    shard_uid: String,
    slices: [Slice; REPORT_SLICES],
    summary: Option<Summary>,
    /// See [`ShardReportSpec::doubts`].
    doubts: u64,
}

impl Reporter {
    /// The slices as they are stored.
    pub async fn fetch(fleet: &Fleet) -> Result<Vec<Option<Object>>, Error> {
        let reports = fleet.in_controller("ShardReport");
        let get = async |index| {
            fleet
                .process
                .controller
                .get(&reports, &names::report(&fleet.process.args.shard, index), Detail::Whole)
                .await
        };
        try_join_all((0..REPORT_SLICES).map(get)).await
    }

    /// Goes on from what was last reported, so that a restart with nothing changed writes and fetches nothing.
    pub fn new(stored: Vec<Option<Object>>, member: &Member, planner: &mut Planner) -> Self {
        let mut reporter = Self { shard_uid: member.uid.clone(), slices: Default::default(), summary: None, doubts: 0 };
        let (mut recalled, mut heads) = (Vec::new(), Vec::new());
        for (index, (slice, stored)) in reporter.slices.iter_mut().zip(stored).enumerate() {
            let Some(stored) = stored else { continue };
            slice.version = Some(stored.meta.resource_version);
            let Some(spec) = stored::report(&stored).filter(|spec| spec.shard_uid == member.uid) else {
                slice.dirty = true;
                continue;
            };
            heads.push(ShardReportSpec { summary: spec.summary.clone(), doubts: spec.doubts, ..Default::default() });
            reporter.doubts = reporter.doubts.max(spec.doubts.unwrap_or(0));
            reporter.summary = reporter.summary.or(spec.summary);
            let (in_place, strays): (Vec<_>, _) =
                spec.entries.into_iter().partition(|entry| entry.name.slice(REPORT_SLICES) == index);
            slice.dirty = !strays.is_empty() || spec.doubts.is_none();
            slice.entries = in_place.iter().map(|entry| (entry.name.clone(), Box::new(entry.clone()))).collect();
            recalled.extend(in_place);
        }
        planner.recall(recalled, &reporter.summary.clone().unwrap_or_default());
        match ShardReportSpec::tell_of_consumers(heads.iter()) {
            true => planner.trust_recalled_consumers(),
            false => reporter.doubt(),
        }
        reporter
    }

    /// Until slice 0 is written again, no other slice may pass for the whole truth about consumers.
    fn doubt(&mut self) {
        self.doubts = self.doubts.saturating_add(1);
        self.slices[0].dirty = true;
    }

    pub async fn run(mut self, session: &Session) -> Infallible {
        let mut complaint = Complaint::default();
        // Further fleets together look as often as one.
        let guests = if session.fleet.is_guest { session.fleet.process.args.common.fleets.len() - 1 } else { 1 };
        let between = VERIFY * guests as u32;
        let (mut verify_at, mut verify_next) = (Instant::now() + between, 0);
        let (mut in_bulk, mut last_flush) = (0, Instant::now());
        loop {
            tokio::select! {
                () = session.on_report.notified() => sleep(GATHER).await,
                () = sleep_until(verify_at) => {}
            }
            if verify_at <= Instant::now() {
                let _ = timeout(LONGEST_VERIFY, self.verify(&session.fleet, verify_next)).await;
                (verify_at, verify_next) = (Instant::now() + between, (verify_next + 1) % REPORT_SLICES);
            }
            let started = Instant::now();
            if !self.merge(session) {
                continue;
            }
            let is_bulk = self.slices.iter().filter(|slice| slice.dirty).count() > REPORT_SLICES / 2;
            in_bulk = if is_bulk && started - last_flush < LONGEST_BREAK * 2 { in_bulk + 1 } else { 0 };
            let flushed = self.flush(session).await;
            last_flush = Instant::now();
            session.heart.reported(flushed.clone());
            match flushed {
                Ok(()) => complaint.clear(),
                Err(error) => {
                    complaint
                        .raise(format_args!("cannot write this shard's reports in the controller cluster: {error}"));
                    sleep(RETRY).await;
                    session.on_report.notify_one();
                }
            }
            // While there is syncing to do, reporting gets a small share of the time.
            let resume = Instant::now() + (started.elapsed() * 12).min(LONGEST_PAUSE);
            // Work that comes in a steady stream leaves the queue empty, and would be reported without a break.
            if in_bulk > 3 {
                sleep((started.elapsed() * 4).min(LONGEST_BREAK)).await;
            }
            while Instant::now() < resume && session.queue.lock().len() > 0 {
                sleep(GATHER).await;
            }
        }
    }

    /// Returns whether the buffer is up to date, which it is not while the planner is blind.
    fn merge(&mut self, session: &Session) -> bool {
        let ((entries, summary), sees) =
            session.plan(|planner, now| (planner.take_report(now), planner.blind().is_none()));
        let counts_may_differ = !entries.is_empty() || summary != self.summary;
        let mut has_new_doubt = false;
        for (key, entry) in entries {
            let slice = &mut self.slices[key.slice(REPORT_SLICES)];
            let old = slice.entries.get(&key).map(|old| &**old);
            if old == entry.as_ref() {
                continue;
            }
            if let Some(new) = entry.as_ref().filter(|new| matches!(new.state, State::Failed | State::Held))
                && old.is_none_or(|old| old.message != new.message)
            {
                tracing::warn!(object = %key, state = new.state.name(), "{}", new.message.as_deref().unwrap_or_default());
            }
            let is_stale = |entry: Option<&Entry>| {
                entry.and_then(|it| it.stale.as_ref()).map(|it| (it.pods != Some(0), it.leftover))
            };
            has_new_doubt |= is_stale(entry.as_ref()).is_some_and(|new| is_stale(old) != Some(new));
            slice.dirty = true;
            match entry {
                Some(entry) => slice.entries.insert(key, Box::new(entry)),
                None => slice.entries.remove(&key),
            };
        }
        if has_new_doubt {
            self.doubt();
        }
        if let Some(summary) = summary.filter(|summary| self.summary.as_ref() != Some(summary)) {
            summary.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            (self.summary, self.slices[0].dirty) = (Some(summary), true);
        }
        for state in State::ALL.into_iter().filter(|state| counts_may_differ && *state != State::Unknown) {
            let entries = self.slices.iter().flat_map(|slice| slice.entries.values());
            let count = entries.filter(|entry| entry.state == state && entry.has_state()).count();
            set_count(&session.fleet.metrics.objects, ("state", state.name()), count);
        }
        sees
    }

    /// Slice 0 goes last, so that its summary never acknowledges what the entries do not show yet.
    async fn flush(&mut self, session: &Session) -> Result<(), Error> {
        let fleet = &session.fleet;
        if fleet.is_guest && self.slices.iter().any(|slice| slice.dirty) && !fleet.election.assure().await {
            return Err(Error::Conflict);
        }
        for slices in [1..REPORT_SLICES, 0..1] {
            let write = async |index: usize| {
                session.heart.reporting();
                match self.write(fleet, index, self.slices[index].version).await {
                    Err(Error::Conflict | Error::NotFound) => (index, self.write(fleet, index, None).await),
                    written => (index, written),
                }
            };
            let dirty = slices.rev().filter(|index| self.slices[*index].dirty);
            let (mut writes, mut written) =
                (stream::iter(dirty).map(write).buffered(1 + 2 * fleet.process.distance()), Vec::new());
            while written.last().is_none_or(|(_, last): &(_, Result<_, _>)| last.is_ok())
                && let Some(next) = writes.next().await
            {
                written.push(next);
            }
            drop(writes);
            for (index, version) in written {
                (self.slices[index].version, self.slices[index].dirty) = (version.clone().ok(), version.is_err());
                version?;
            }
        }
        Ok(())
    }

    async fn stored_version(fleet: &Fleet, index: usize) -> Result<Option<Version>, Error> {
        let (reports, name) = (fleet.in_controller("ShardReport"), names::report(&fleet.process.args.shard, index));
        Ok(fleet
            .process
            .controller
            .get(&reports, &name, Detail::Metadata)
            .await?
            .map(|stored| stored.meta.resource_version))
    }

    async fn write(&self, fleet: &Fleet, index: usize, version: Option<Version>) -> Result<Version, Error> {
        let version = if version.is_some() { version } else { Self::stored_version(fleet, index).await? };
        let (reports, name) = (fleet.in_controller("ShardReport"), names::report(&fleet.process.args.shard, index));
        let mut spec = ShardReportSpec {
            format: FORMAT,
            shard_uid: self.shard_uid.clone(),
            count: 0,
            doubts: Some(self.doubts),
            entries: self.slices[index].entries.values().map(|entry| (**entry).clone()).collect(),
            summary: self.summary.clone().filter(|_| index == 0),
        };
        spec.fit();
        let shard = &fleet.process.args.shard;
        let owner = json!({"apiVersion": names::API_VERSION, "kind": "Shard", "name": shard, "uid": self.shard_uid});
        let mut metadata = json!({"name": name, "labels": {label::SHARD: shard, label::SLICE: index.to_string()}, "ownerReferences": [owner]});
        version.inspect(|version| metadata["resourceVersion"] = json!(version));
        let report = Envelope::new("ShardReport", metadata, &spec);
        let stored = match version {
            Some(_) => fleet.process.controller.update(&reports, &name, &report).await?,
            None => fleet.process.controller.apply(&reports, &name, &report).await?,
        };
        Ok(stored.meta.resource_version)
    }

    /// Looks at the next slice in use, from `first` on, and at all of them if that one is not as we left it.
    async fn verify(&mut self, fleet: &Fleet, first: usize) {
        let mut any_changed = false;
        for index in (0..REPORT_SLICES).map(|offset| (first + offset) % REPORT_SLICES) {
            let slice = &mut self.slices[index];
            if slice.version.is_some() {
                let changed = Self::stored_version(fleet, index).await.is_ok_and(|stored| stored != slice.version);
                slice.dirty |= changed;
                any_changed |= changed;
                if !any_changed {
                    return;
                }
            }
        }
    }
}
