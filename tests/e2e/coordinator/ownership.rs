//! Algorithms as owners of their source Secrets and ConfigMaps.

use nexus_tests::{CONFIG_MAP, Client, Kind, SECRET, eventually_eq, objects::*};
use serde_json::json;

use super::support::*;
use crate::common::installed;

async fn owners(client: &Client, kind: Kind<'_>, name: &str) -> Vec<String> {
    let object = client.get(kind, name).await.expect("the source exists");
    let owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    let mut names: Vec<_> = owners.map(|owner| owner["name"].as_str().unwrap().to_owned()).collect();
    names.sort();
    names
}

#[tokio::test]
async fn by_default_only_a_source_that_ncc_owned_gains_owners_and_so_outlives_the_old_algorithm() {
    let fleet = installed();
    let (source, _coordinator) = (&fleet.controller.client, coordinating(&fleet, "").await);
    let old = source.apply(&mla("old", "v1", &["secret/migrated"])).await;
    let owner = json!({"apiVersion": MLA.0, "kind": MLA.1, "name": "old", "uid": old["metadata"]["uid"]});
    for name in ["migrated", "canary"] {
        source.apply(&object(SECRET, name, json!({"metadata": {"ownerReferences": [owner]}}))).await;
    }
    source.apply(&secret("plain", "one")).await;
    source.apply(&mla("new", "v1", &["secret/plain", "secret/migrated"])).await;
    eventually_eq("the owners", ["new", "old"], async || owners(source, SECRET, "migrated").await).await;

    source.delete(MLA, "old").await;
    holds(source, SECRET, &["migrated", "plain"]).await;
    eventually_eq("the owners", ["new"], async || owners(source, SECRET, "migrated").await).await;
    assert!(owners(source, SECRET, "plain").await.is_empty());
}

#[tokio::test]
async fn with_the_flag_users_own_their_sources_while_they_use_them() {
    let fleet = installed();
    let (source, _coordinator) = (&fleet.controller.client, coordinating(&fleet, "--adopt-references").await);
    source.apply(&annotated(secret("private", "one"), "export", "false")).await;
    source.apply(&secret("db", "one")).await;
    source.apply(&config_map("settings", "one")).await;
    source.apply(&mla("a", "v1", &["secret/db", "secret/private", "configmap/settings"])).await;
    source.apply(&mla("b", "v1", &["secret/db", "secret/private"])).await;
    eventually_eq("the owners", ["a", "b"], async || owners(source, SECRET, "db").await).await;
    eventually_eq("the owners", ["a"], async || owners(source, CONFIG_MAP, "settings").await).await;

    source.apply(&mla("a", "v2", &[])).await;
    eventually_eq("the owners", ["b"], async || owners(source, SECRET, "db").await).await;
    eventually_eq("the owners", [""; 0], async || owners(source, CONFIG_MAP, "settings").await).await;
    source.delete(MLA, "b").await;
    holds(source, SECRET, &["private"]).await;
    assert!(owners(source, SECRET, "private").await.is_empty());
}
