//! Checks of what a Job needs on its shard and we do not sync.

use std::collections::{BTreeMap, BTreeSet};

use nexus_shared::{
    cluster::Filter,
    model::{Key, Kind, names::is_object_name, text},
};

use super::{
    finding::{Check, Inside, serious},
    sources::Sources,
};
use crate::fleet::Fleet;

pub async fn check(fleet: &Fleet, sources: &Sources, Inside { connection, presence }: &Inside) -> Check {
    let Some(shard) = presence.shard.as_deref() else { return Ok(Vec::new()) };
    let is_placed = |key: &Key| fleet.view.item(key, Some(shard), fleet.now()).targeted().next().is_some();
    let mut needed = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    // Any other name is a template.
    for (user, (kind, name)) in
        sources.surroundings()?.filter(|(user, (_, name))| is_object_name(name) && is_placed(user))
    {
        needed.entry(*kind).or_default().entry(name).or_default().push(user);
    }
    let mut findings = Vec::new();
    for (kind, users) in needed {
        // The scheduler reads the workgroup in its own cluster.
        let (present, place): (BTreeSet<_>, _) = if kind == Kind::Workgroup.name() {
            let workgroups = fleet.view.algorithms.keys().filter(|key| key.kind == Kind::Workgroup);
            (workgroups.map(|key| key.name.to_string()).collect(), "in the controller cluster".to_owned())
        } else {
            let listed = connection.metadata(&connection.collection(kind), &Filter::All).await?;
            (listed.into_iter().map(|meta| meta.name).collect(), format!("on {shard}"))
        };
        findings.extend(users.iter().filter(|(name, _)| !present.contains(**name)).map(|(name, users)| {
            let what =
                format!("{kind} \"{name}\" does not exist {place}, so no Job of {} can start", text::some_of(users, 3));
            serious(what, "create it there, or correct the spec")
        }));
    }
    Ok(findings)
}
