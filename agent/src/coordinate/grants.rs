//! Keeps the Roles and RoleBindings through which `access: Referenced` shards get their dependencies.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::rbac::v1::{RoleRef, Subject};
use nexus_shared::{
    api::{Access, DependencyIndexSpec, GRANTS_INDEX},
    cluster::{Error, Mode},
    digest::Digest,
    fleet::{Grants, Rule, subjects},
    names::{self, label},
    object::{Object, Version},
    placement::Member,
    stream::Stream,
};
use serde_json::{Value, json};

use super::{Coordinator, Turn, all, index, store::Store};

/// The value of [`label::GRANT`] on what is kept here. `join` uses another.
const DEPENDENCIES: &str = "dependencies";
const RBAC: &str = "rbac.authorization.k8s.io";
/// Bounds the bodies held at once. The writes themselves wake the next turn.
const MOST_WRITES: usize = 200;

pub struct StoredGrant {
    pub shard: String,
    pub uid: String,
    pub version: Version,
    is_kept_here: bool,
    digest: Digest,
}

impl StoredGrant {
    pub fn new(object: &Object) -> Self {
        let content = &object.content;
        let digest = match content.parse::<Option<RoleRef>>("roleRef").unwrap_or_default() {
            Some(role) => Digest::of(&(role, content.parse::<Vec<Subject>>("subjects").unwrap_or_default())),
            None => Digest::of(&content.parse::<Vec<Rule<'_>>>("rules").unwrap_or_default()),
        };
        Self {
            shard: object.meta.label(label::SHARD).unwrap_or_default().into(),
            uid: object.meta.uid.clone(),
            version: object.meta.resource_version,
            is_kept_here: object.meta.label(label::GRANT) == Some(DEPENDENCIES),
            digest,
        }
    }
}

#[derive(Default)]
struct Plan {
    /// `None` deletes.
    writes: Vec<(Stream, String, Option<Value>)>,
    /// A digest of the grants of each shard that has them all once the writes are done.
    revisions: BTreeMap<String, Digest>,
}

fn manifest(stream: &Stream, name: &str, shard: &Member, fields: Value) -> Value {
    let mut manifest = fields;
    manifest["apiVersion"] = json!(format!("{RBAC}/v1"));
    manifest["kind"] = json!(stream.kind_name());
    manifest["metadata"] = json!({
        "name": name,
        "labels": {label::SHARD: shard.name, label::GRANT: DEPENDENCIES},
        "ownerReferences": [{"apiVersion": names::API_VERSION, "kind": "Shard", "name": shard.name, "uid": shard.uid}],
    });
    manifest
}

fn plan(store: &Store, namespace: &str) -> Result<Plan, Error> {
    let (mut plan, mut wanted) = (Plan::default(), BTreeSet::new());
    let shards = store.view.topology.shards.values();
    let shards: Vec<_> = shards.filter(|shard| shard.spec.access == Access::Referenced && !shard.terminating).collect();
    let grants = (!shards.is_empty()).then(|| Grants::new(&store.view));
    index::over_limit(grants.as_ref().map_or(0, Grants::dependencies))?;
    for (shard, grants) in shards.into_iter().zip(grants.iter().cycle()) {
        let (subjects, has_room) = (subjects(shard, namespace), plan.writes.len() < MOST_WRITES);
        let (mut digests, mut complete) = (Vec::new(), true);
        for (slice, rules) in grants.rules(shard) {
            let name = names::grant(&shard.name, slice);
            let role = RoleRef { api_group: RBAC.into(), kind: "Role".into(), name: name.clone() };
            let objects: [(_, _, &dyn Fn() -> Value); 2] = [
                (Stream::Grants, Digest::of(&rules), &|| json!({"rules": rules})),
                (
                    Stream::GrantBindings,
                    Digest::of(&(&role, &subjects)),
                    &|| json!({"roleRef": role, "subjects": subjects}),
                ),
            ];
            for (stream, digest, fields) in objects {
                let stored = store.grants.get(&stream).and_then(|stored| stored.get(&name));
                if stored.is_none_or(|stored| stored.digest != digest || !stored.is_kept_here) {
                    complete &= has_room;
                    plan.writes.extend(
                        has_room
                            .then(|| (stream.clone(), name.clone(), Some(manifest(&stream, &name, shard, fields())))),
                    );
                }
                digests.push(digest);
            }
            wanted.insert(name);
        }
        plan.revisions.extend(complete.then(|| (shard.name.clone(), Digest::of(&digests))));
    }
    for (stream, stored) in &store.grants {
        let unwanted = stored.iter().filter(|(name, stored)| stored.is_kept_here && !wanted.contains(*name));
        plan.writes.extend(unwanted.map(|(name, _)| (stream.clone(), name.clone(), None)));
    }
    Ok(plan)
}

pub async fn keep(coordinator: &Coordinator) -> Turn {
    let Plan { writes, revisions } = plan(&coordinator.store.lock(), &coordinator.namespace)?;
    // A binding is refused unless its Role exists, which is how the server checks what it would give away.
    let (roles, bindings): (Vec<_>, Vec<_>) = writes.iter().partition(|(stream, ..)| *stream == Stream::Grants);
    let mut outcome = Ok(());
    for writes in [roles, bindings] {
        outcome = outcome.and(
            all(writes.into_iter().map(|(stream, name, body)| write(coordinator, stream, name, body.as_ref()))).await,
        );
    }
    let published =
        coordinator.store.lock().view.index.get(GRANTS_INDEX).map(|index| index.grants.clone()).unwrap_or_default();
    if published != revisions {
        let gone = published.into_keys().map(|shard| (shard, None));
        let patch: BTreeMap<_, _> =
            gone.chain(revisions.iter().map(|(shard, digest)| (shard.clone(), Some(digest)))).collect();
        let patch = json!({"grants": patch});
        index::write(coordinator, GRANTS_INDEX, &DependencyIndexSpec { entries: Vec::new(), grants: revisions }, patch)
            .await?;
    }
    outcome.map(|()| None)
}

async fn write(coordinator: &Coordinator, stream: &Stream, name: &str, body: Option<&Value>) -> Result<(), Error> {
    let (cluster, collection) = (&coordinator.cluster, coordinator.collection(stream.kind_name()));
    let stored = match body {
        None => cluster.delete(&collection, name, None, Mode::Real).await.map(|_| None)?,
        // RBAC objects are created by an update that finds none.
        Some(body) => match cluster.update(&collection, name, body).await {
            Err(Error::Rejected(why)) if why.contains("cannot change roleRef") => {
                cluster.delete(&collection, name, None, Mode::Real).await?
            }
            stored => Some(stored?),
        },
    };
    coordinator.metrics.wrote(stream.kind_name(), if stored.is_some() { "update" } else { "delete" });
    let mut store = coordinator.store.lock();
    let grants = store.grants.entry(stream.clone()).or_default();
    // Without this, the next turn could come before the watch event and write the same again.
    if let Some(new) =
        stored.as_ref().map(StoredGrant::new).filter(|new| grants.get(name).is_none_or(|old| old.version < new.version))
    {
        grants.insert(name.into(), new);
    }
    Ok(())
}
