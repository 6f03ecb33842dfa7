//! The coordinator repairs a grant that Kubernetes does not let it update.

use nexus_tests::{eventually, eventually_eq, objects::*};
use serde_json::json;

use crate::{
    common::installed,
    coordinator::support::{BINDING, coordinating},
};

#[tokio::test]
async fn a_binding_to_another_role_is_made_again() {
    let fleet = installed();
    let (mut coordinator, source) = (coordinating(&fleet, "").await, &fleet.controller.client);
    fleet.join("eu", "");
    source.apply(&secret("db", "one")).await;
    source.apply(&mla("a", "v1", &["secret/db"])).await;
    let name = eventually("a grant", async || {
        let bindings = source.list(BINDING).await;
        let mut names = bindings.iter().filter_map(|binding| binding["metadata"]["name"].as_str());
        names.find(|name| name.contains(":dependencies-")).map(str::to_owned).ok_or("none")
    })
    .await;

    coordinator.terminate();
    source.delete(BINDING, &name).await;
    source.apply(&object(BINDING, &name, json!({"roleRef": {"kind": "Role", "name": "other"}}))).await;
    let _restarted = coordinating(&fleet, "").await;
    let role = async || source.get(BINDING, &name).await.map(|binding| binding["roleRef"]["name"].clone());
    eventually_eq("the binding to name its own Role", Some(json!(name)), role).await;
}
