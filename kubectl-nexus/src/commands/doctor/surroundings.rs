//! Checks of what a Job needs on its shard and we do not sync.

use std::collections::{BTreeMap, BTreeSet};

use nexus_shared::{
    cluster::Filter,
    model::{Key, Kind, names::is_object_name, text},
};

use super::{
    finding::{Check, Gathered, Inside, serious},
    sources::Sources,
};
use crate::{fleet::Fleet, setup::Presence};

/// By kind, the names of the objects on the shard.
pub type Present = BTreeMap<&'static str, BTreeSet<String>>;
/// By kind and name, the algorithms on the shard that need an object.
type Needed<'a> = BTreeMap<&'static str, BTreeMap<&'a String, Vec<&'a Key>>>;

fn needed<'a>(fleet: &Fleet, sources: &'a Sources, presence: &Presence) -> Gathered<Needed<'a>> {
    let Some(shard) = presence.shard.as_deref() else { return Ok(Needed::new()) };
    let is_placed = |key: &Key| fleet.view.item(key, Some(shard), fleet.now()).targeted().next().is_some();
    let mut needed = Needed::new();
    // Any other name is a template.
    for (user, (kind, name)) in
        sources.surroundings()?.filter(|(user, (_, name))| is_object_name(name) && is_placed(user))
    {
        needed.entry(*kind).or_default().entry(name).or_default().push(user);
    }
    Ok(needed)
}

pub async fn gather(fleet: &Fleet, sources: &Sources, Inside { connection, presence }: &Inside) -> Gathered<Present> {
    let mut present = Present::new();
    for kind in needed(fleet, sources, presence)?.into_keys().filter(|kind| *kind != Kind::Workgroup.name()) {
        let listed = connection.metadata(&connection.collection(kind), &Filter::All).await?;
        present.insert(kind, listed.into_iter().map(|meta| meta.name).collect());
    }
    Ok(present)
}

pub fn check(fleet: &Fleet, sources: &Sources, presence: &Presence, present: &Present) -> Check {
    let workgroups = fleet.view.algorithms.keys().filter(|key| key.kind == Kind::Workgroup);
    let (workgroups, mut findings) = (BTreeSet::from_iter(workgroups.map(|key| key.name.to_string())), Vec::new());
    for (kind, users) in needed(fleet, sources, presence)? {
        let (present, place) = match present.get(kind) {
            Some(present) => (present, format!("on {}", presence.shard.as_deref().unwrap_or_default())),
            // The scheduler reads the workgroup in its own cluster.
            None => (&workgroups, "in the controller cluster".into()),
        };
        findings.extend(users.iter().filter(|(name, _)| !present.contains(**name)).map(|(name, users)| {
            let what =
                format!("{kind} \"{name}\" does not exist {place}, so no Job of {} can start", text::some_of(users, 3));
            serious(what, "create it there, or correct the spec")
        }));
    }
    Ok(findings)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::finding::assert_findings, *};
    use crate::fixtures::{fleet, view};

    #[test]
    fn only_what_is_placed_on_the_shard_needs_anything_there() {
        for (shard, account, expected) in [
            ("eu", "present", &[][..]),
            ("eu", "other", &["problem: ServiceAccount \"other\" does not exist on eu, so no Job of mla/a"]),
            ("eu", "{{tenant}}", &[]),
            ("us", "other", &[]),
        ] {
            let fleet = fleet(view("mla/a", &[("shard-selector", "nexus.sneaksanddata.com/shard=eu")]));
            let sources = Sources::of(&[("mla/a", json!({"spec": {"serviceAccountName": account}}))]);
            let mut presence = Presence::unseen("nexus");
            presence.shard = Some(shard.into());
            let present = Present::from([("ServiceAccount", ["present".into()].into())]);
            assert_findings(&check(&fleet, &sources, &presence, &present).unwrap(), expected, account);
        }
    }
}
