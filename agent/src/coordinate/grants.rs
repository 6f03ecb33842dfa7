//! Keeps the Roles and RoleBindings through which `access: Referenced` shards get their dependencies.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
};

use k8s_openapi::api::rbac::v1::{RoleRef, Subject};
use nexus_shared::{
    api::{Access, DependencyIndexSpec, GRANTS_INDEX},
    catalog::Member,
    cluster::{Cause, Error, Mode, Verb},
    fleet::{Grants, Rule, Touched, subjects},
    model::{
        Digest, Kind, Stream, Version, limits,
        names::{self, label},
    },
};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use super::{
    exposure::Keeper,
    index,
    session::{Coordinator, Turn, all, failure},
    store::Store,
    stored_grant::{DEPENDENCIES, StoredGrant},
};

const RBAC: &str = "rbac.authorization.k8s.io";
/// Bounds the bodies held at once. The writes themselves wake the next turn.
const MOST_WRITES: usize = 200;

struct Write {
    stream: Stream,
    name: String,
    shard: String,
    /// `None` deletes.
    body: Option<Box<RawValue>>,
    /// The UID and version of what is stored.
    observed: Option<(String, Version)>,
}

impl Write {
    fn new(
        stream: &Stream,
        name: &str,
        shard: &str,
        stored: Option<&StoredGrant>,
        body: Option<Box<RawValue>>,
    ) -> Self {
        let observed = stored.map(|stored| (stored.uid.clone(), stored.version));
        Self { stream: stream.clone(), name: name.into(), shard: shard.into(), body, observed }
    }
}

#[derive(Default)]
struct Plan {
    writes: Vec<Write>,
    /// A digest of the grants of each shard that has them all once the writes are done.
    revisions: BTreeMap<String, Digest>,
    /// The shards whose Roles are not as they should be.
    unsettled: BTreeSet<String>,
}

/// What the chore keeps from turn to turn.
#[derive(Default)]
pub struct Granter {
    grants: Grants,
    exposure: Keeper,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Fields<'a> {
    Role { rules: &'a [Rule<'a>] },
    Binding { role_ref: &'a RoleRef, subjects: &'a [Subject] },
}

fn manifest(stream: &Stream, name: &str, shard: &Member, fields: Fields<'_>) -> Box<RawValue> {
    #[derive(Serialize)]
    struct Manifest<'a> {
        #[serde(flatten)]
        head: Value,
        #[serde(flatten)]
        fields: Fields<'a>,
    }
    let metadata = json!({
        "name": name,
        "labels": {label::SHARD: shard.name, label::GRANT: DEPENDENCIES},
        "ownerReferences": [{"apiVersion": names::API_VERSION, "kind": "Shard", "name": shard.name, "uid": shard.uid}],
    });
    let head = json!({"apiVersion": format!("{RBAC}/v1"), "kind": stream.kind_name(), "metadata": metadata});
    to_raw_value(&Manifest { head, fields }).expect("it has only text")
}

/// It compares digests, and spells out only the Roles that differ.
fn plan(store: &Store, grants: &Grants, namespace: &str) -> Plan {
    let (mut plan, mut wanted, mut unfinished) = (Plan::default(), BTreeSet::new(), BTreeSet::new());
    for (place, name) in grants.shards().iter().enumerate() {
        let Some(shard) = store.view.catalog.topology.shards.get(name) else { continue };
        let (subjects, has_room) = (subjects(shard, namespace), plan.writes.len() < MOST_WRITES);
        let (mut digests, mut complete, first) = (Vec::new(), true, plan.writes.len());
        let rules = LazyCell::new(|| grants.rules(place));
        for (slice, of_rules) in grants.roles(place) {
            let name = names::grant(&shard.name, *slice);
            let role = RoleRef { api_group: RBAC.into(), kind: "Role".into(), name: name.clone() };
            for (stream, digest) in
                [(Stream::Grants, *of_rules), (Stream::GrantBindings, Digest::of(&(&role, &subjects)))]
            {
                let stored = store.grants.get(&stream).and_then(|stored| stored.get(&name));
                if stored.is_none_or(|stored| stored.digest != digest || !stored.is_kept_here()) {
                    complete &= has_room;
                    let fields = || match stream {
                        Stream::Grants => Fields::Role { rules: &rules[slice] },
                        _ => Fields::Binding { role_ref: &role, subjects: &subjects },
                    };
                    let body = has_room.then(|| manifest(&stream, &name, shard, fields()));
                    plan.writes.extend(body.map(|body| Write::new(&stream, &name, &shard.name, stored, Some(body))));
                }
                digests.push(digest);
            }
            wanted.insert(name);
        }
        // When names move between Roles, each is in its new one before it leaves the old.
        let (new, changed): (Vec<_>, Vec<_>) = plan.writes.drain(first..).partition(|write| write.observed.is_none());
        complete &= new.is_empty() || changed.is_empty();
        if !(complete && new.is_empty() && changed.is_empty()) {
            unfinished.insert(&shard.name);
        }
        plan.writes.extend(if new.is_empty() { changed } else { new });
        plan.revisions.extend(complete.then(|| (shard.name.clone(), Digest::of(&digests))));
    }
    for (stream, stored) in &store.grants {
        let unwanted = stored.iter().filter(|(name, stored)| stored.is_kept_here() && !wanted.contains(*name));
        let unwanted = unwanted.filter(|(_, stored)| !unfinished.contains(&stored.shard));
        plan.writes.extend(unwanted.map(|(name, stored)| Write::new(stream, name, &stored.shard, Some(stored), None)));
    }
    plan.unsettled = unfinished.into_iter().chain(plan.writes.iter().map(|write| &write.shard)).cloned().collect();
    plan
}

fn catch_up(grants: &mut Grants, store: &mut Store) -> Result<(), Error> {
    if store.view.members(None).any(|shard| shard.spec.access == Access::Referenced && !shard.terminating) {
        index::over_limit(store.view.count_referenced())?;
    }
    match grants.update(&store.view, &store.ungranted.take()) {
        Touched::Everything => store.exposure_due.fill(true),
        Touched::Only(sources) => {
            let secrets = sources.iter().filter(|source| source.kind == Kind::Secret);
            secrets.for_each(|secret| store.exposure_due[secret.slice(limits::EXPOSURE_SLICES)] = true);
        }
    }
    Ok(())
}

pub async fn keep(coordinator: &Coordinator, granter: &mut Granter) -> Turn {
    let outcome = write_and_announce(coordinator, granter).await;
    coordinator.term.send_modify(|duties| duties.grants_failure = failure(&outcome));
    outcome
}

async fn write_and_announce(coordinator: &Coordinator, Granter { grants, exposure }: &mut Granter) -> Turn {
    let version = exposure.version(coordinator).await?;
    let (writes, mut revisions, slices) = {
        let store = &mut *coordinator.store.lock();
        catch_up(grants, store)?;
        let Plan { writes, revisions, unsettled } = plan(store, grants, &coordinator.fleet.namespace);
        (writes, revisions, exposure.plan(store, (grants, &unsettled), version, coordinator.now()))
    };
    let recorded = exposure.write(coordinator, slices).await;
    // No grant is made that the record lacks. Whole Roles can still be taken away.
    let writes = Vec::from_iter(writes.into_iter().filter(|write| recorded.is_ok() || write.body.is_none()));
    // A binding is refused unless its Role exists, which is how the server checks what it would give away.
    let (roles, bindings): (Vec<_>, Vec<_>) = writes.iter().partition(|write| write.stream == Stream::Grants);
    let (mut outcome, lacking) = (Ok(()), Mutex::new(BTreeSet::new()));
    for writes in [roles, bindings] {
        let sent = all(writes.into_iter().map(async |write| {
            let sent = send(coordinator, write).await;
            lacking.lock().extend((sent.is_err() && write.body.is_some()).then_some(&write.shard));
            // At once, since a turn whose writes hang is long.
            if let Some(why) = failure(&sent) {
                coordinator.term.send_modify(|duties| duties.grants_failure = Some(why));
            }
            sent
        }));
        outcome = outcome.and(sent.await);
    }
    let again = recorded?;
    let published =
        coordinator.store.lock().view.index.get(GRANTS_INDEX).map(|index| index.grants.clone()).unwrap_or_default();
    // An agent asks again when its digest changes, so that must wait until the answer would be yes.
    for shard in lacking.into_inner() {
        revisions.remove(shard);
        revisions.extend(published.get(shard).map(|digest| (shard.clone(), *digest)));
    }
    if published != revisions {
        let gone = published.into_keys().map(|shard| (shard, None));
        let patch: BTreeMap<_, _> =
            gone.chain(revisions.iter().map(|(shard, digest)| (shard.clone(), Some(digest)))).collect();
        let patch = json!({"grants": patch});
        index::write(coordinator, GRANTS_INDEX, &DependencyIndexSpec { entries: Vec::new(), grants: revisions }, patch)
            .await?;
    }
    outcome.map(|()| again)
}

async fn send(coordinator: &Coordinator, write: &Write) -> Result<(), Error> {
    let Write { stream, name, body, observed, .. } = write;
    let collection = coordinator.collection(stream.kind_name());
    let observed = observed.as_ref().map(|(uid, version)| (uid.as_str(), *version));
    let Some(body) = body else { return coordinator.delete(stream.kind_name(), name, observed).await };
    // RBAC objects are created by an update that finds none.
    let stored = match coordinator.writer()?.write(&collection, Verb::Update(name), body, Mode::Real).await {
        Err(error) if error.cause() == Some(Cause::FixedRole) => {
            coordinator.writer()?.delete(&collection, name, observed, Mode::Real).await?;
            // The grant is not there until the next turn makes it.
            return Err(Error::Conflict);
        }
        stored => StoredGrant::new(&stored?),
    };
    coordinator.wrote(stream.kind_name(), "update");
    let mut store = coordinator.store.lock();
    let grants = store.grants.entry(stream.clone()).or_default();
    // Without this, the next turn could come before the watch event and write the same again.
    if grants.get(name).is_none_or(|old| old.version < stored.version) {
        grants.insert(name.into(), stored);
    }
    Ok(())
}
