//! `uninstall`: takes the fleet's machinery out of the controller cluster, and leaves what it synced.

use nexus_shared::{
    api::Phase,
    cluster::{self, Collection, Error, Filter},
    fleet::View,
    model::{
        names::{self, label},
        text,
    },
};

use crate::{
    connection::{Connection, ConnectionArgs},
    failure::{Doing, Failure, Outcome},
    fleet::Fleet,
    output,
    setup::{self, Deployed, Kin, Manifest, Names, Part, Plan, Search, Side},
};

/// Ours, in the order in which they can go.
const KINDS: [&str; 9] = [
    "Shard",
    "ShardReport",
    "Rollout",
    "RolloutPolicy",
    "PartitionSet",
    "Partition",
    "DependencyIndex",
    "Exposure",
    "Fleet",
];

/// Remove the coordinator, every shard's access, all revisions and our CRDs from the controller cluster
///
/// It never removes a CRD of Nexus, an algorithm, a namespace or a copy on a shard. Our CRDs stay while another
/// namespace has a fleet, and so do a coordinator and identities that serve another.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kubectl nexus uninstall\n  kubectl nexus uninstall --yes")]
pub struct Args {
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Outcome {
        let fleet = Fleet::snapshot(connection.controller().await?).await;
        let controller = &fleet.connection;
        let names = Names { namespace: &controller.namespace, shard: "" };
        let has_namespace = controller.namespace_uid().await.doing(format_args!("see {}", controller.place))?.is_some();
        if !has_namespace && !Deployed::read(controller, Side::Controller).await?.exists() {
            return Err(Failure::not_so(format!("there is no {}; correct -n or --context", controller.place)));
        }
        let shards = names_of(controller, "Shard").await?;
        let access = if shards.is_empty() {
            String::new()
        } else {
            format!(", and revoke the access of {}", text::some_of(&shards, 8))
        };
        losses(&fleet.view).iter().for_each(|loss| output::warn(loss));
        output::confirm(
            &format!(
                "Remove the fleet in {}{access}? Algorithms and copies stay; the record of exposure goes.",
                controller.place
            ),
            self.yes,
        )?;
        let search =
            if shards.is_empty() { Search::default() } else { Search::for_shards(connection, controller).await? };
        let deployed = Deployed::read(controller, Side::Controller).await?;
        dismantle(&fleet, &shards, &search, &deployed)?.perform(controller, None).await?;
        for (kind, filter) in remains() {
            let listed = list(controller, controller.collection(kind), filter).await?.into_iter();
            let ours = listed.filter(|name| is_ours(kind, name)).map(|name| (controller.collection(kind), name));
            setup::remove(controller, Side::Controller, ours).await?;
        }
        if is_used_elsewhere(controller).await? {
            output::say("kept our CRDs, since another namespace has a fleet")?;
        } else {
            setup::remove(controller, Side::Controller, names.render(&[Part::Crds]).iter().map(Manifest::address))
                .await?;
        }
        output::say(&format!("No fleet is left in {}.", controller.place))?;
        for shard in &shards {
            output::say(&format!("to remove the agent too: kubectl nexus leave {shard} --shard-context CONTEXT"))?;
        }
        Ok(())
    }
}

/// The access of each shard, and then the coordinator.
fn dismantle(fleet: &Fleet, shards: &[String], search: &Search, deployed: &Deployed) -> Outcome<Plan> {
    let (namespace, mut plan) = (&fleet.connection.namespace, Plan::default());
    for shard in shards {
        plan.revoke(namespace, shard);
        Kin::of(fleet, shard, search).retire(shard, &mut plan);
    }
    deployed.take_off(std::slice::from_ref(namespace), &mut plan)?;
    let coordinator = Names { namespace, shard: "" }.hosted_by(&deployed.host, &[Part::Coordinator]);
    let lease = (fleet.connection.collection("Lease"), names::COORDINATOR_LEASE.into());
    plan.remove(Side::Controller, coordinator.iter().rev().map(Manifest::address).chain([lease]));
    Ok(plan)
}

/// What the coordinator leaves, in the order in which it can go.
fn remains() -> impl Iterator<Item = (&'static str, Filter)> {
    // The garbage collector cannot take the grants of a Shard whose CRD went with it.
    let grants = ["RoleBinding", "Role"].map(|kind| (kind, format!("{}=dependencies", label::GRANT)));
    let kept = [("Secret", label::REVISION), ("ConfigMap", label::REVISION), ("ConfigMap", label::GUARDS)];
    let labelled = grants.into_iter().chain(kept.map(|(kind, label)| (kind, label.into())));
    labelled.map(|(kind, selector)| (kind, Filter::Labelled(selector))).chain(KINDS.map(|kind| (kind, Filter::All)))
}

/// Of [`remains`]. A user's Secret may have been copied from a revision, labels and all.
fn is_ours(kind: &str, name: &str) -> bool {
    !["Secret", "ConfigMap"].contains(&kind)
        || names::of_revision(name).is_some()
        || kind == "ConfigMap" && names::is_guards_page(name)
}

/// What would go to shards that should not have it, once the revisions and the record of guards are gone.
fn losses(view: &View) -> Vec<String> {
    let mut losses = Vec::new();
    let unfinished = view.rollouts().filter(|stored| stored.spec.assignment.phase != Phase::Complete);
    let unfinished =
        Vec::from_iter(unfinished.map(|stored| format!("{} ({})", stored.source, stored.spec.assignment.phase)));
    if !unfinished.is_empty() {
        losses.push(format!(
            "every revision is deleted, and whatever syncs next without stages gives every shard what the source has: {}; \
             correct those sources first",
            text::some_of(unfinished, 8)
        ));
    }
    if let remembered @ [_, ..] = &*view.with_remembered_guards() {
        losses.push(format!(
            "the record of guards is deleted, and these have guards that only it remembers: {}; annotate them again first",
            text::some_of(remembered, 8)
        ));
    }
    losses
}

async fn list(controller: &Connection, collection: Collection, filter: Filter) -> Outcome<Vec<String>> {
    let objects = match controller.metadata(&collection, &filter).await {
        Err(Error::NotServed(_)) => Vec::new(),
        listed => listed.doing(format_args!("list {}", collection.resource.plural))?,
    };
    Ok(objects.into_iter().filter(|meta| meta.deletion_timestamp.is_none()).map(|meta| meta.name).collect())
}

async fn names_of(controller: &Connection, kind: &str) -> Outcome<Vec<String>> {
    list(controller, controller.collection(kind), Filter::All).await
}

/// This namespace has just been emptied, so whatever is left is another's.
async fn is_used_elsewhere(controller: &Connection) -> Outcome<bool> {
    let coordinators =
        Filter::Labelled("app.kubernetes.io/name=nexus-sync,app.kubernetes.io/component=coordinator".into());
    let mut left =
        list(controller, cluster::resource("Deployment").within(names::SYSTEM_NAMESPACE), coordinators).await?;
    for kind in ["Shard", "Fleet", "PartitionSet", "RolloutPolicy"] {
        left.extend(list(controller, cluster::resource(kind).cluster_wide(), Filter::All).await?);
    }
    Ok(!left.is_empty())
}

#[cfg(test)]
mod tests {
    use nexus_shared::model::{Kind, Stream};
    use serde_json::json;

    use super::*;
    use crate::fixtures::{assert_lines, assert_refusal, feed, fleet, roll_out, view};

    #[test]
    fn access_ends_first_and_a_coordinator_of_other_fleets_stays() {
        for (fleets, expected) in [("nexus", "remove controller deployment/nexus-"), ("risk,nexus", "now serves risk")]
        {
            let deployed = Deployed::serving(Side::Controller, fleets, &json!({}));
            let plan = dismantle(&fleet(view("fleet", &[])), &["eu".into()], &Search::default(), &deployed).unwrap();
            let steps = [
                "revoke eu in nexus",
                "serviceaccount/nexus-shard-eu",
                expected,
                "lease/",
                "!remove controller deployment/risk",
            ];
            assert_lines(&plan.outline(), &steps, fleets);
        }
    }

    #[test]
    fn it_warns_of_what_only_a_rollout_or_the_record_holds_back() {
        for (phase, is_rewritten, expected) in [
            ("Complete", false, None),
            ("Undone", false, Some("secret/db (Undone)")),
            ("Complete", true, Some("only it remembers: secret/db")),
        ] {
            let mut view = view("secret/db", &[("rollout", "careful")]);
            roll_out(&mut view, phase, 2, json!({}));
            if is_rewritten {
                feed(&mut view, &Stream::Sources(Kind::Secret), &json!({"metadata": {"name": "db"}}));
            }
            let losses = losses(&view);
            assert_eq!(losses.len(), expected.iter().len(), "{losses:?}");
            assert!(expected.is_none_or(|words| losses[0].contains(words)), "{losses:?}");
        }
    }

    #[test]
    fn nothing_is_revoked_if_helm_would_have_to_take_the_fleet_off_the_coordinator() {
        let marks = json!({"meta.helm.sh/release-name": "sync", "meta.helm.sh/release-namespace": "ops"});
        let deployed = Deployed::serving(Side::Controller, "risk,nexus", &json!({"annotations": marks}));
        assert_refusal(
            dismantle(&fleet(view("fleet", &[])), &["eu".into()], &Search::default(), &deployed),
            Some("helm upgrade"),
            "",
        );
    }

    #[test]
    fn a_secret_or_configmap_goes_only_if_it_has_both_a_label_and_a_name_of_ours() {
        assert!(remains().all(|(kind, filter)| KINDS.contains(&kind) == (filter == Filter::All)));
        for (kind, name, expected) in [
            ("Secret", "nexus-revision.db.1", true),
            ("ConfigMap", "nexus-guards.0a", true),
            ("Secret", "nexus-guards.0a", false),
            ("Secret", "db", false),
            ("Rollout", "secret.db", true),
        ] {
            assert_eq!(is_ours(kind, name), expected, "{kind} {name}");
        }
    }
}
