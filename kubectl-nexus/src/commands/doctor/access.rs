//! Checks of permissions, by asking the API server.

use std::collections::BTreeSet;

use k8s_openapi::api::rbac::v1::Subject;
use nexus_shared::{
    api::Access,
    catalog::Member,
    cluster::{self, Error, Filter, Resource},
    fleet::{View, subjects},
    model::{
        names::{self, label},
        text,
    },
};

use super::finding::{Finding, Gathered, serious, warning};
use crate::{
    failure::Failure,
    fleet::Fleet,
    permission,
    setup::{Names, Side, crds},
};

async fn may(fleet: &Fleet, who: Option<&Subject>, verb: &str, resource: &Resource, name: &str) -> Result<bool, Error> {
    permission::may(&fleet.connection, who, verb, &resource.clone().within(&fleet.connection.namespace), name).await
}

/// The plurals of those of `resources` on which the verb is refused.
async fn denied(
    fleet: &Fleet,
    who: Option<&Subject>,
    verb: &str,
    resources: &[Resource],
) -> Result<Vec<String>, Error> {
    let mut denied = Vec::new();
    for resource in resources {
        if !may(fleet, who, verb, resource, "").await? {
            denied.push(resource.plural.clone());
        }
    }
    Ok(denied)
}

/// The name in `nexus-system` of something that `install` made for this fleet.
async fn installed(fleet: &Fleet, suffix: &str) -> Gathered<String> {
    let host = fleet.connection.host(Side::Controller).await.map_err(Failure::into_message)?;
    Ok(Names { namespace: &host, shard: "" }.system_name(suffix))
}

pub async fn denied_to_caller(fleet: &Fleet) -> Gathered<Vec<String>> {
    let mut steered = crds::served(&fleet.connection, &fleet.view.catalog.topology).await?;
    steered.extend(["Shard", "Fleet"].map(cluster::resource));
    Ok(denied(fleet, None, "patch", &steered).await?)
}

pub fn of_caller(denied: Vec<String>) -> Vec<Finding> {
    let what = format!("you cannot pause, resume or resync {}", text::some_of(&denied, 6));
    Vec::from_iter((!denied.is_empty()).then(|| warning(what, "ask for the verb patch on them")))
}

pub async fn denied_to_coordinator(fleet: &Fleet) -> Gathered<Vec<String>> {
    let (name, namespace) = (installed(fleet, "coordinator").await?, Some(names::SYSTEM_NAMESPACE.into()));
    let who = Subject { kind: "ServiceAccount".into(), name, namespace, api_group: None };
    // Unless `install` set it up, we do not know which identity it has.
    if !may(fleet, Some(&who), "watch", &cluster::resource("Shard"), "").await? {
        return Ok(Vec::new());
    }
    let kinds = crds::served(&fleet.connection, &fleet.view.catalog.topology).await?;
    Ok(denied(fleet, Some(&who), "watch", &kinds).await?)
}

/// It grants the dependencies of only the kinds that it can see.
pub fn of_coordinator(denied: Vec<String>) -> Vec<Finding> {
    let what =
        format!("the coordinator may not watch {}, so it grants none of their Secrets", text::some_of(&denied, 5));
    Vec::from_iter((!denied.is_empty()).then(|| serious(what, "kubectl nexus install")))
}

pub struct Shards {
    identities: Vec<Identity>,
    /// The ClusterRole that lets an agent get CRDs.
    definitions: String,
    /// The shards that Roles are labelled for.
    with_roles: BTreeSet<String>,
}

/// What one subject of a shard may do. An agent that runs under an identity unknown to us goes unnoticed.
#[derive(Default)]
struct Identity {
    shard: String,
    who: Subject,
    /// What it needs and may not do.
    denied: Vec<String>,
    reads_secrets: bool,
    lacks_definitions: bool,
}

impl Identity {
    async fn gather(fleet: &Fleet, shard: &Member, who: Subject, kinds: &[Resource]) -> Result<Self, Error> {
        let (name, crds) = (&shard.name, cluster::resource("CustomResourceDefinition").cluster_wide());
        let lacks_definitions = !permission::may(&fleet.connection, Some(&who), "get", &crds, "").await?;
        let mut it = Self { shard: name.clone(), who, lacks_definitions, ..Self::default() };
        // With `access: Namespace` we do not know which identity the agent has.
        if shard.spec.access == Access::Namespace {
            return Ok(it);
        }
        let own = [
            ("patch", cluster::resource("Lease"), names::heartbeat(name)),
            ("update", cluster::resource("ShardReport"), names::report(name, 0)),
        ];
        let (who, secrets) = (Some(&it.who), cluster::resource("Secret"));
        for (verb, resource, object) in kinds.iter().map(|kind| ("watch", kind.clone(), String::new())).chain(own) {
            if !may(fleet, who, verb, &resource, &object).await? {
                it.denied.push(format!("{verb} {}", resource.plural));
            }
        }
        it.reads_secrets = may(fleet, who, "list", &secrets, "").await? || may(fleet, who, "get", &secrets, "").await?;
        Ok(it)
    }
}

impl Shards {
    pub async fn gather(fleet: &Fleet) -> Gathered<Self> {
        let (connection, mut identities) = (&fleet.connection, Vec::new());
        let kinds = crds::served(connection, &fleet.view.catalog.topology).await?;
        for shard in fleet.view.members(None) {
            for who in subjects(shard, &connection.namespace) {
                identities.push(Identity::gather(fleet, shard, who, &kinds).await?);
            }
        }
        let roles =
            match connection.metadata(&connection.collection("Role"), &Filter::Labelled(label::GRANT.into())).await {
                // The other findings need no such right.
                Err(Error::Forbidden(_)) => Vec::new(),
                listed => listed?,
            };
        let with_roles = roles.iter().filter_map(|role| names::parse_shard(role.label(label::SHARD)?).ok()).collect();
        Ok(Self { identities, definitions: installed(fleet, "definitions").await?, with_roles })
    }

    pub fn check(&self, view: &View) -> Vec<Finding> {
        let (shards, mut findings) = (&view.catalog.topology.shards, Vec::new());
        for Identity { shard, who: Subject { kind, name, .. }, denied, reads_secrets, lacks_definitions } in
            &self.identities
        {
            let join = format!("kubectl nexus join {shard} --shard-context CONTEXT");
            if !denied.is_empty() {
                findings.push(serious(format!("shard {shard} may not {}", text::some_of(denied, 5)), &join));
            }
            if *reads_secrets {
                let what = format!("shard {shard} has access: Referenced, but {kind} {name} can read every Secret");
                findings.push(serious(what, format!("run `{join}`, and remove any other binding that gives it that")));
            }
            if *lacks_definitions {
                let what = format!("shard {shard} may not get CRDs, so it cannot tell when one was created again");
                findings.push(match shards.get(shard).is_none_or(|it| it.spec.subjects.is_empty()) {
                    true => warning(what, "kubectl nexus install"),
                    false => warning(what, format!("bind {kind} {name} to the ClusterRole {}", self.definitions)),
                });
            }
        }
        // The coordinator leaves these unless it can prove that their Shard was deleted.
        for shard in self.with_roles.iter().filter(|shard| !shards.contains_key(*shard)) {
            let fix = format!("apply the Shard, or run `kubectl nexus leave {shard}`");
            findings.push(warning(format!("there is no Shard {shard}, but its Roles still give access"), fix));
        }
        findings
    }
}

#[cfg(test)]
mod tests {
    use nexus_shared::model::Stream;
    use serde_json::json;

    use super::{super::finding::assert_findings, *};
    use crate::fixtures::{feed, view};

    #[test]
    fn too_few_and_too_many_rights_are_both_named() {
        let mut view = view("fleet", &[]);
        let own = json!({"metadata": {"name": "us"}, "spec": {"subjects": [{"kind": "User", "name": "own"}]}});
        feed(&mut view, &Stream::Shards, &own);
        let of = |shard: &str| Identity { shard: shard.into(), ..Identity::default() };
        for (identity, with_roles, expected) in [
            (of("eu"), "eu", &[][..]),
            (Identity { denied: vec!["patch leases".into()], ..of("eu") }, "eu", &["problem: shard eu may not patch"]),
            (Identity { reads_secrets: true, ..of("eu") }, "eu", &["problem: shard eu has access: Referenced, but"]),
            (Identity { lacks_definitions: true, ..of("eu") }, "eu", &["again; fix: kubectl nexus install"]),
            (Identity { lacks_definitions: true, ..of("us") }, "eu", &["to the ClusterRole theirs"]),
            (of("eu"), "ap", &["warning: there is no Shard ap"]),
        ] {
            let shards = Shards {
                identities: vec![identity],
                definitions: "theirs".into(),
                with_roles: [with_roles.into()].into(),
            };
            assert_findings(&shards.check(&view), expected, with_roles);
        }
    }

    #[test]
    fn what_the_coordinator_may_not_see_is_serious_and_what_the_caller_may_not_change_is_not() {
        assert_findings(
            &of_coordinator(vec!["rayjobs".into()]),
            &["problem: the coordinator may not watch rayjobs"],
            "",
        );
        assert_findings(&of_caller(vec!["shards".into()]), &["warning: you cannot pause, resume or resync shards"], "");
        assert!(of_coordinator(Vec::new()).is_empty() && of_caller(Vec::new()).is_empty());
    }
}
