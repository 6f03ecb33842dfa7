//! Checks of permissions, by asking the API server.

use k8s_openapi::api::rbac::v1::Subject;
use nexus_shared::{
    api::Access,
    cluster::{Error, Resource},
    fleet::subjects,
    names, text,
};
use serde_json::{Value, json};

use super::{Check, serious, warning};
use crate::{
    fleet::Fleet,
    setup::{Names, crds},
};

/// Whether `who`, or else the caller, may do this in the fleet's namespace.
async fn may(fleet: &Fleet, who: Option<&Subject>, verb: &str, resource: &Resource, name: &str) -> Result<bool, Error> {
    let namespace = &fleet.connection.namespace;
    let attributes = json!({"namespace": namespace, "verb": verb, "group": resource.group(), "resource": resource.plural, "name": name});
    let mut spec = match who.map(|who| (who.kind.as_str(), &who.name, who.namespace.as_deref().unwrap_or_default())) {
        None => json!({}),
        Some(("Group", name, _)) => json!({"groups": [name, "system:authenticated"]}),
        Some(("ServiceAccount", name, home)) => json!({
            "user": format!("system:serviceaccount:{home}:{name}"),
            "groups": ["system:serviceaccounts", format!("system:serviceaccounts:{home}"), "system:authenticated"],
        }),
        Some((_, name, _)) => json!({"user": name, "groups": ["system:authenticated"]}),
    };
    spec["resourceAttributes"] = attributes;
    let reviews = if who.is_some() { "subjectaccessreviews" } else { "selfsubjectaccessreviews" };
    let answer: Value = fleet
        .connection
        .cluster
        .call(format!("/apis/authorization.k8s.io/v1/{reviews}"), Some(&json!({"spec": spec})))
        .await?;
    Ok(answer["status"]["allowed"] == true)
}

pub async fn of_caller(fleet: &Fleet) -> Check {
    let check = async {
        let mut denied = Vec::new();
        for resource in crds::served(&fleet.connection, &fleet.view.topology)
            .await?
            .into_iter()
            .chain(["Shard", "Fleet"].map(Resource::known))
        {
            if !may(fleet, None, "patch", &resource, "").await? {
                denied.push(resource.plural);
            }
        }
        let what = format!("you cannot pause, resume or resync {}", text::some_of(&denied, 6));
        Ok((!denied.is_empty()).then(|| warning(what, "ask for the verb patch on them")).into_iter().collect())
    };
    check.await.map_err(|error: Error| error.to_string())
}

pub async fn of_shards(fleet: &Fleet) -> Check {
    let check = async {
        let (mut findings, secrets) = (Vec::new(), Resource::known("Secret"));
        let kinds = crds::served(&fleet.connection, &fleet.view.topology).await?;
        // With `access: Namespace` we do not know which identity the agent has.
        for shard in fleet.view.topology.shards.values().filter(|shard| shard.spec.access == Access::Referenced) {
            let name = &shard.name;
            let join = format!("kubectl nexus join {name} --shard-context CONTEXT");
            for who in &subjects(shard, &fleet.connection.namespace) {
                let own = [
                    ("patch", Resource::known("Lease"), names::heartbeat(name)),
                    ("update", Resource::known("ShardReport"), names::report(name, 0)),
                ];
                let mut denied = Vec::new();
                for (verb, resource, object) in
                    kinds.iter().map(|kind| ("watch", kind.clone(), String::new())).chain(own)
                {
                    if !may(fleet, Some(who), verb, &resource, &object).await? {
                        denied.push(format!("{verb} {}", resource.plural));
                    }
                }
                findings.extend(
                    (!denied.is_empty())
                        .then(|| serious(format!("shard {name} may not {}", text::some_of(denied, 5)), &join)),
                );
                if may(fleet, Some(who), "list", &secrets, "").await?
                    || may(fleet, Some(who), "get", &secrets, "").await?
                {
                    let what = format!(
                        "shard {name} has access: Referenced, but {} {} can read every Secret",
                        who.kind, who.name
                    );
                    findings
                        .push(serious(what, format!("run `{join}`, and remove any other binding that gives it that")));
                }
            }
        }
        Ok(findings)
    };
    check.await.map_err(|error: Error| error.to_string())
}

/// It grants the dependencies of only the kinds that it can see.
pub async fn of_coordinator(fleet: &Fleet) -> Check {
    let check = async {
        let name = Names { namespace: &fleet.connection.namespace, shard: "" }.system_name("coordinator");
        let namespace = Some(names::SYSTEM_NAMESPACE.into());
        let (who, mut denied) =
            (Subject { kind: "ServiceAccount".into(), name, namespace, api_group: None }, Vec::new());
        // Unless `install` set it up, we do not know which identity it has.
        if may(fleet, Some(&who), "watch", &Resource::known("Shard"), "").await? {
            for resource in crds::served(&fleet.connection, &fleet.view.topology).await? {
                if !may(fleet, Some(&who), "watch", &resource, "").await? {
                    denied.push(resource.plural);
                }
            }
        }
        let what =
            format!("the coordinator may not watch {}, so it grants none of their Secrets", text::some_of(&denied, 5));
        Ok((!denied.is_empty()).then(|| serious(what, "kubectl nexus install")).into_iter().collect())
    };
    check.await.map_err(|error: Error| error.to_string())
}
