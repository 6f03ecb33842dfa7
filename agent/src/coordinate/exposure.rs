//! Keeps the record of what each shard could read. The chore of grants writes it before any grant.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use nexus_shared::{
    api::{Access, Envelope, ExposureSpec, exposure_name, unrecorded_name},
    cluster::{Detail, Error, Filter, Mode},
    fleet::{
        Grants, View,
        exposure::{Facts, Reach},
    },
    model::{Key, Object, Version, limits::EXPOSURE_SLICES, names},
};
use serde_json::{
    json,
    value::{RawValue, to_raw_value},
};
use tokio::time::Instant;

use super::{
    session::{Coordinator, Turn, all},
    store::{Store, StoredExposure},
    stored_grant::Purpose,
};

/// An API server heeds the end of a Role a moment after it has stored that.
const RBAC_LAG: Duration = Duration::from_millis(500);
/// Entries expire with no event.
const BETWEEN_REVIEWS: Duration = Duration::from_hours(1);

#[derive(Default)]
pub struct Keeper {
    /// When the record last got an end of access that it has no version for.
    ended: Option<Instant>,
    /// What it was last worked out from.
    shards: Vec<Reach>,
    /// The slices that were worked out while some Role was not as it should be, and may name a shard only for that.
    provisional: [bool; EXPOSURE_SLICES],
    /// When time alone may next bear on every slice.
    review_at: Timestamp,
}

/// Those of `granted` come first, in its order. The Roles of the `unsettled` are not as they should be.
fn reaches(store: &Store, granted: &[String], unsettled: &BTreeSet<String>) -> Vec<Reach> {
    let (view, mut names) = (&store.view, granted.iter().map(String::as_str).collect::<Vec<_>>());
    let recorded = store.exposures.values().flat_map(|stored| &stored.spec.shards).map(|it| &*it.name);
    let known = BTreeSet::from_iter(recorded.chain(view.members(None).map(|shard| &*shard.name)));
    names.extend(known.into_iter().filter(|name| granted.binary_search_by(|it| it.as_str().cmp(name)).is_err()));
    let grants =
        BTreeSet::from_iter(store.grants.values().flat_map(BTreeMap::values).map(|it| (&*it.shard, it.purpose)));
    let reach = |(index, name): (usize, &str)| {
        let (member, has_roles) =
            (view.catalog.topology.shards.get(name), grants.contains(&(name, Purpose::Dependencies)));
        Reach {
            name: name.into(),
            uid: member.map(|it| it.uid.clone()).unwrap_or_default(),
            is_whole: member.is_some_and(|it| it.spec.access == Access::Namespace)
                || grants.contains(&(name, Purpose::Namespace)),
            is_settled: if index < granted.len() { !unsettled.contains(name) } else { !has_roles },
            was_served: has_roles || member.is_none_or(|it| view.has_served(it)),
            is_unrecorded: store.exposures.contains_key(&unrecorded_name(name)),
        }
    };
    names.into_iter().enumerate().map(reach).collect()
}

/// An agent whose clock is ahead tells of a restore before that counts.
fn next_review(view: &View, planned: Timestamp, now: Timestamp) -> Timestamp {
    let restores = view.heartbeats.values().filter_map(|heartbeat| heartbeat.beat.restored);
    restores.filter(|at| *at > now).fold(planned, Timestamp::min)
}

/// An agent that finds the whole cluster restored can only add doubt.
fn is_restored(store: &Store, stored: &StoredExposure, now: Timestamp) -> bool {
    let has_noticed = |it: &nexus_shared::api::Recipient| {
        let restored = store.view.heartbeats.get(&it.name).and_then(|heartbeat| heartbeat.beat.restored);
        restored.is_some_and(|at| at <= now && at > it.complete_since.unwrap_or(it.since)) && it.left.is_none()
    };
    stored.has_gone_back
        || !stored.spec.uid.is_empty() && stored.spec.uid != stored.uid
        || stored.spec.shards.iter().any(has_noticed)
}

impl Keeper {
    /// A version of the Secrets, if the record waits for one and may have it.
    pub async fn version(&mut self, coordinator: &Coordinator) -> Result<Option<Version>, Error> {
        if self.ended.is_none_or(|at| at.elapsed() < RBAC_LAG) {
            return Ok(None);
        }
        let (secrets, none) = (coordinator.collection("Secret"), Filter::Named(names::COORDINATOR_LEASE.into()));
        Ok(Some(coordinator.process.reader.list(&secrets, &none, Detail::Metadata, drop).await?.1))
    }

    /// The slices that must change, each with the version that it replaces.
    pub fn plan(
        &mut self,
        store: &mut Store,
        (grants, unsettled): (&Grants, &BTreeSet<String>),
        version: Option<Version>,
        now: Timestamp,
    ) -> Vec<(String, Option<Version>, Box<RawValue>)> {
        let (mut due, shards) = (std::mem::take(&mut store.exposure_due), reaches(store, grants.shards(), unsettled));
        let before = std::mem::replace(&mut self.shards, shards);
        let (shards, granted, mut writes) = (&self.shards, &|source: &Key| grants.readers(source), Vec::new());
        let is_time = now >= self.review_at;
        self.review_at = next_review(&store.view, if is_time { now + BETWEEN_REVIEWS } else { self.review_at }, now);
        if is_time || version.is_some() || !Reach::differ_only_in_roles(&before, shards) {
            due.fill(true);
        } else if before != *shards {
            due.iter_mut().zip(self.provisional).for_each(|(due, is_provisional)| *due |= is_provisional);
        }
        self.ended.take_if(|_| version.is_some());
        for slice in (0..EXPOSURE_SLICES).filter(|slice| due[*slice] && !shards.is_empty()) {
            self.provisional[slice] = shards.iter().any(|shard| !shard.is_settled);
            let (name, none) = (exposure_name(slice), ExposureSpec::default());
            let stored = store.exposures.get(&name);
            let is_restored = stored.is_some_and(|stored| is_restored(store, stored, now));
            let (old, facts) = (
                stored.map_or(&none, |it| &it.spec),
                Facts { view: &store.view, shards, granted, version, is_restored, now },
            );
            let mut new = old.kept(slice, &facts, &mut store.witnesses);
            new.uid = stored.map(|stored| stored.uid.clone()).unwrap_or_default();
            if new.awaits_a_version() && (self.ended.is_none() || new != *old) {
                self.ended = Some(Instant::now());
            }
            // As text it takes a fraction of the room.
            let text = (new != *old).then(|| to_raw_value(&new).expect("it has only text and numbers"));
            writes.extend(text.map(|text| (name, stored.map(|stored| stored.version), text)));
        }
        writes
    }

    pub async fn write(
        &mut self,
        coordinator: &Coordinator,
        writes: Vec<(String, Option<Version>, Box<RawValue>)>,
    ) -> Turn {
        let written = all(writes.iter().map(|(name, version, spec)| send(coordinator, name, *version, spec))).await;
        written.inspect_err(|_| self.shards.clear())?;
        for shard in self.shards.iter().filter(|shard| shard.is_unrecorded) {
            let name = unrecorded_name(&shard.name);
            coordinator.delete("Exposure", &name, None).await?;
            coordinator.store.lock().exposures.remove(&name);
        }
        let review = self.review_at.duration_since(coordinator.now()).try_into().unwrap_or_default();
        Ok(Some(self.ended.map_or(review, |at| RBAC_LAG.saturating_sub(at.elapsed()))))
    }
}

async fn send(coordinator: &Coordinator, name: &str, version: Option<Version>, spec: &RawValue) -> Result<(), Error> {
    let exposures = coordinator.collection("Exposure");
    let body = Envelope::new("Exposure", json!({"name": name, "resourceVersion": version}), spec);
    let stored: Object = match version {
        Some(_) => coordinator.writer()?.update(&exposures, name, &body).await?,
        None => coordinator.writer()?.create(&exposures, &body, Mode::Real).await?,
    };
    coordinator.wrote("Exposure", "update");
    // The next turn may come before the watch event.
    coordinator.store.lock().note_exposure(StoredExposure::new(&stored), false);
    Ok(())
}

#[cfg(test)]
mod tests {
    use nexus_shared::{
        fleet::Seen,
        model::{Change, Stream, names::annotation},
    };
    use serde_json::Value;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + second).unwrap()
    }

    fn feed(store: &mut Store, stream: &Stream, metadata: Value) {
        let object = serde_json::from_str(&json!({"metadata": metadata, "spec": {}}).to_string()).unwrap();
        store.view.observe(stream, Change::Applied(Seen::new(stream, object, &Default::default())));
    }

    /// Returns how many slices it wrote.
    fn turn(keeper: &mut Keeper, store: &mut Store, second: i64) -> usize {
        let writes = keeper.plan(store, (&Grants::default(), &BTreeSet::new()), None, at(second));
        for (name, version, spec) in &writes {
            let metadata = json!({"name": name, "resourceVersion": Version(version.unwrap_or_default().0 + 1)});
            let stored = serde_json::from_str(&json!({"metadata": metadata, "spec": spec}).to_string()).unwrap();
            store.note_exposure(StoredExposure::new(&stored), false);
        }
        writes.len()
    }

    #[test]
    fn a_restore_that_an_agent_dates_a_moment_ahead_reaches_every_slice() {
        let (mut keeper, mut store) = (Keeper::default(), Store::default());
        feed(&mut store, &Stream::Shards, json!({"name": "eu", "uid": "1"}));
        assert_eq!([0, 1].map(|second| turn(&mut keeper, &mut store, second)), [EXPOSURE_SLICES, 0]);
        let beat = json!({"restored": at(12)}).to_string();
        feed(
            &mut store,
            &Stream::Leases,
            json!({"name": names::heartbeat("eu"), "annotations": {annotation::HEARTBEAT: beat}}),
        );
        store.exposure_due.fill(true);
        assert_eq!([10, 12, 13].map(|second| turn(&mut keeper, &mut store, second)), [0, EXPOSURE_SLICES, 0]);
    }
}
