//! Asks an API server what someone may do.

use k8s_openapi::api::rbac::v1::Subject;
use nexus_shared::cluster::{Collection, Error};
use serde_json::{Value, json};

use crate::connection::Connection;

/// Whether `who`, or else the caller, may do this.
pub async fn may(
    connection: &Connection,
    who: Option<&Subject>,
    verb: &str,
    collection: &Collection,
    name: &str,
) -> Result<bool, Error> {
    let Collection { namespace, resource } = collection;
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
    let answer: Value = connection
        .cluster
        .call(format!("/apis/authorization.k8s.io/v1/{reviews}"), Some(&json!({"spec": spec})))
        .await?;
    Ok(answer["status"]["allowed"] == true)
}
