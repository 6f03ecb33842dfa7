//! The Nexus kinds under CRDs that keep all, some or none of the status.

use nexus_tests::{Fleet, SECRET, eventually_eq, objects::*};
use serde_json::{Value, json};

use super::support::*;
use crate::{common::private, nexus_crds};

/// `crds` have algorithms with no status, templates with all of it, and workgroups with only conditions.
async fn all_three_kinds_sync_and_settle(crds: &[Value]) -> Fleet {
    let fleet = private();
    let (source, shard) = (&fleet.controller.client, &fleet.shard("eu").client);
    source.install_crds(crds).await;
    fleet.install();
    let _running = (coordinating(&fleet, "").await, referenced(&fleet, "eu").await);
    let template = json!({"spec": {
        "command": "python",
        "container": {"image": "model", "registry": "example.com", "versionTag": "v1"},
        "workgroupRef": {"group": WORKGROUP.0, "kind": WORKGROUP.1, "name": "gpu"},
        "runtimeEnvironment": {"mappedEnvironmentVariables": [{"secretRef": {"name": "db"}}]},
    }});
    source.apply(&secret("db", "one")).await;
    source.apply(&mla("a", "v1", &["secret/db"])).await;
    source.apply(&object(WORKGROUP, "gpu", json!({"spec": {"cluster": "us", "description": "GPUs"}}))).await;
    source.apply(&annotated(object(TEMPLATE, "t", template), "shard-selector", "region=eu")).await;
    fleet.nexus("wait --all --timeout 80s").success();
    assert_eq!(shard.names(SECRET).await, ["db"]);

    let status = condition(source, TEMPLATE, "t", "AlgorithmReady").await;
    assert_eq!((&status["syncedSecrets"], &status["syncedToClusters"]), (&json!(["db"]), &json!(["eu"])));
    let status = condition(source, WORKGROUP, "gpu", "AlgorithmReady").await;
    assert_eq!(status.as_object().unwrap().len(), 1, "{status}");
    for name in ["a", "t", "gpu"] {
        eventually_eq("the events", ["Synced"], async || events(source, name).await).await;
    }
    shards_are(source, "Online").await;
    assert_at_rest(&fleet).await;
    let writes = coordinator_writes(&fleet, Default::default()).resource("algorithms");
    assert!(writes.is_empty(), "{writes:#?}");
    fleet
}

#[tokio::test]
async fn only_what_a_schema_keeps_is_written_and_a_misplaced_template_is_pointed_out() {
    let conditions = json!({"type": "object", "properties": {"conditions": {"type": "array", "items": anything()}}});
    let fleet = all_three_kinds_sync_and_settle(&[
        crd(MLA, "algorithms", &anything(), &Value::Null),
        open_crd(TEMPLATE, "nexusalgorithmtemplates"),
        crd(WORKGROUP, "nexusalgorithmworkgroups", &anything(), &conditions),
    ])
    .await;
    let warning = "template/t runs on us through workgroup/gpu, but its placement leaves that shard out";
    assert!(!fleet.nexus("status").success().stdout.contains(warning));
    fleet.controller.client.apply(&object(SHARD, "us", json!({"spec": {}}))).await;
    assert_has(&fleet.nexus("status").success().stdout, &[warning]);
    assert_has(&fleet.nexus("doctor").stdout, &[warning]);
}

#[tokio::test]
async fn crds_like_those_of_nexus_work_as_they_are() {
    all_three_kinds_sync_and_settle(&nexus_crds::all()).await;
}
