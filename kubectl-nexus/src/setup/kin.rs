//! The Shards of other fleets that are the same cluster as one, or have its identity.

use nexus_shared::{
    api::Heartbeat,
    catalog::Member,
    model::{
        Object,
        names::{self, label},
    },
};

use super::{Manifest, Names, Part, Plan, Side};
use crate::{
    connection::{Connection, ConnectionArgs},
    failure::Outcome,
    fleet::Fleet,
    fleets::Found,
};

/// What all fleets of the controller cluster have, each object with its namespace.
#[derive(Default)]
pub struct Search {
    pub shards: Found,
    /// Without them, [`Kin::shards`] goes by names.
    leases: Vec<(String, Object)>,
}

impl Search {
    pub async fn for_shards(flags: &ConnectionArgs, controller: &Connection) -> Outcome<Self> {
        let shards = Found::search(flags, controller, "Shard", "").await?;
        shards.warn_of_gaps();
        Ok(Self { shards, leases: Vec::new() })
    }

    pub async fn with_heartbeats(self, flags: &ConnectionArgs, controller: &Connection) -> Outcome<Self> {
        let query = format!("?labelSelector={}", label::SHARD);
        Ok(Self { leases: Found::search(flags, controller, "Lease", &query).await?.objects, ..self })
    }
}

#[derive(Default)]
pub struct Kin {
    /// Each with its namespace.
    pub shards: Vec<(String, String)>,
    /// The namespaces of those with its identity.
    pub sharing: Vec<String>,
    /// The fleet that its service account is named after, if it has one of ours.
    pub host: Option<String>,
    /// Fleets that the caller may not read may use that account.
    may_be_shared: bool,
}

impl Kin {
    pub fn of(fleet: &Fleet, shard: &str, Search { shards: found, leases }: &Search) -> Self {
        let (own, member) = (&fleet.connection.namespace, fleet.view.catalog.topology.shards.get(shard));
        let host = member.map_or(Some(&**own), |member| member.host(own));
        let beat = fleet.view.heartbeats.get(shard).map(|it| &it.beat);
        let is_shared = host != Some(own) || beat.is_some_and(|it| it.shared);
        let may_be_shared = is_shared && (found.is_partial || !found.unread.is_empty());
        let mut kin = Self { host: host.map(Into::into), may_be_shared, ..Self::default() };
        for (namespace, other) in found.objects.iter().filter(|(namespace, _)| namespace != own) {
            let other = Member::new(other);
            let has_a_subject =
                member.is_some_and(|it| it.spec.subjects.iter().any(|subject| other.spec.subjects.contains(subject)));
            let shares = has_a_subject || other.name == shard && host.is_some() && other.host(namespace) == host;
            let lease =
                leases.iter().find(|(its, lease)| its == namespace && lease.meta.name == names::heartbeat(&other.name));
            let sites = beat.and_then(|it| it.site).zip(lease.and_then(|(_, it)| Heartbeat::read(&it.meta)?.beat.site));
            kin.sharing.extend(shares.then(|| namespace.clone()));
            // Where a heartbeat does not tell, the name is the best sign.
            if shares || sites.map_or(other.name == shard, |(ours, its)| ours == its) {
                kin.shards.push((namespace.clone(), other.name));
            }
        }
        kin.shards.sort_by_key(|(namespace, _)| !kin.sharing.contains(namespace));
        kin
    }

    /// Removes its service account, unless another fleet goes on using that.
    pub fn retire(&self, shard: &str, plan: &mut Plan) {
        let Some(host) = self.host.as_ref().filter(|_| self.sharing.is_empty()) else { return };
        if self.may_be_shared {
            let account = names::shard_account(host, shard);
            plan.warn(format!(
                "serviceaccount/{account} stays, with no access here: a fleet that you may not read may use it"
            ));
        } else {
            let account = Names { namespace: host, shard }.render(&[Part::Account]);
            plan.remove(Side::Controller, account.iter().map(Manifest::address));
        }
    }
}

#[cfg(test)]
mod tests {
    use nexus_shared::model::names::annotation;
    use serde_json::json;

    use super::*;
    use crate::fixtures::{assert_lines, beat_with, fleet, object, view};

    #[test]
    fn an_account_goes_only_if_no_other_fleet_can_be_using_it() {
        let account = json!([{"kind": "ServiceAccount", "name": "nexus-shard-eu", "namespace": "nexus-system"}]);
        let (gone, stays) = ("remove controller serviceaccount/nexus-shard-eu", "!remove");
        // The Shard in `risk` with the site of its heartbeat, and whether the agent of `eu` serves unseen fleets.
        for (case, name, subjects, site, is_hidden, is_kin, expected) in [
            ("the same account", "eu", account, "2", false, true, &[stays][..]),
            ("another cluster of that name", "eu", json!([]), "2", false, false, &[gone]),
            ("that name, and no site", "eu", json!([]), "", false, true, &[gone]),
            ("the same cluster under another name", "west", json!([]), "1", false, true, &[gone]),
            ("unseen fleets", "west", json!([]), "2", true, false, &["stays, with no access here", stays]),
        ] {
            let mut view = view("fleet", &[]);
            beat_with(&mut view, "eu", json!({"site": "1", "shared": is_hidden}));
            let beat = json!({"site": Some(site).filter(|it| !it.is_empty())}).to_string();
            let lease =
                json!({"metadata": {"name": names::heartbeat(name), "annotations": {annotation::HEARTBEAT: beat}}});
            let shard = json!({"metadata": {"name": name}, "spec": {"subjects": subjects}});
            let shards = Found { objects: vec![("risk".into(), object(&shard))], is_partial: true, ..Found::default() };
            let kin = Kin::of(&fleet(view), "eu", &Search { shards, leases: vec![("risk".into(), object(&lease))] });
            let mut plan = Plan::default();
            kin.retire("eu", &mut plan);
            assert_eq!(kin.shards.len(), usize::from(is_kin), "{case}");
            assert_lines(&plan.outline(), expected, case);
        }
    }
}
