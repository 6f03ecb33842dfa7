//! `doctor`: each finding comes with its fix, and only serious ones fail it.

use jiff::{SignedDuration, Timestamp};
use nexus_tests::{CRD, SECRET, objects::*};
use serde_json::json;

use crate::{
    common::{installed, private},
    coordinator::support::*,
};

#[tokio::test]
async fn a_healthy_fleet_passes_and_each_fault_is_found() {
    let fleet = installed();
    let (mut coordinator, mut agent) = (coordinating(&fleet, "").await, referenced(&fleet, "eu").await);
    let (source, shard) = (&fleet.controller.client, &fleet.shard("eu").client);
    source.apply(&secret("db", "hunter2")).await;
    let a = source.apply(&mla("a", "v1", &["secret/db"])).await;
    fleet.reaches("a", "Synced").await;
    let healthy = fleet.nexus("doctor --shard-context eu").success().stdout;
    // Another test's NCC may be running in this cluster.
    assert!(healthy.lines().all(|line| line.starts_with("ok ") || line.contains("NCC")), "{healthy}");

    let kubeconfig = "clusters:\n- cluster:\n    server: https://127.0.0.1\nusers:\n- user:\n    token: hunter2\n";
    source.apply(&secret("admin", kubeconfig)).await;
    source.apply(&annotated(secret("typo", "x"), "pause", "true")).await;
    source.apply(&annotated(mla("forgotten", "v1", &[]), "paused", "true")).await;
    let warnings = fleet.nexus("doctor").success().stdout;
    assert_has(&warnings, &["Secret \"admin\" holds a kubeconfig", "did you mean nexus.sneaksanddata.com/paused?"]);
    assert_has(&warnings, &["mla/forgotten has been paused for", "fix: kubectl nexus resume mla/forgotten"]);

    let variable = json!({"name": "X", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}});
    source.apply(&object(MLA, "keyed", json!({"spec": {"env": [variable]}}))).await;
    source.apply(&mla("broken", "v1", &["secret/absent", "secret/admin"])).await;
    fleet.reaches("broken", "Failed").await;
    coordinator.terminate();
    let owner = json!({"apiVersion": MLA.0, "kind": MLA.1, "name": "a", "uid": a["metadata"]["uid"]});
    source.patch(SECRET, "db", &json!({"metadata": {"ownerReferences": [owner]}})).await;
    let account = json!({"kind": "Group", "name": "system:serviceaccounts:nexus-system"});
    let rules = json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["list"]}]);
    source.apply(&object(ROLE, "wide", json!({"rules": rules}))).await;
    source
        .apply(&object(BINDING, "wide", json!({"roleRef": {"kind": "Role", "name": "wide"}, "subjects": [account]})))
        .await;
    source.apply(&object(SHARD, "silent", json!({"spec": {"access": "Referenced"}}))).await;
    let labels = json!({
        "science.sneaksanddata.com/controller-app": "nexus-configuration-controller",
        "science.sneaksanddata.com/configuration-owner": "old-hub",
    });
    shard.apply(&object(SECRET, "old", json!({"metadata": {"labels": labels}}))).await;
    fleet.kubectl.run("annotate mla/a by=ncc --field-manager=nexus-configuration-controller").success();
    let ill = prints(
        &fleet,
        "doctor --shard-context eu",
        &[
            "requires Secret \"absent\", which does not exist",
            "reads the key \"password\", which Secret \"db\" lacks",
            "shards can read it because mla/broken refers to it",
            "Kubernetes will delete Secret \"db\" when mla/a is deleted, though other algorithms use it",
            "can read every Secret",
            "shard silent is offline",
            "shard silent may not watch",
            "--owner old-hub",
            "NCC is still running",
        ],
    )
    .await;
    assert_eq!(ill.stdout.matches("Secret \"absent\"").count(), 1, "{ill}");
    assert!(!ill.expect_code(1).stdout.contains("hunter2"));

    agent.kill();
    let lease = source.names(LEASE).await.into_iter().find(|name| name.ends_with("-eu")).unwrap();
    let days = |days: i64| Timestamp::now() + SignedDuration::from_hours(24 * days);
    let beat = json!({"version": "0.0.1", "credential": {"issued": days(-90), "expires": days(2)}});
    let annotations = json!({"nexus.sneaksanddata.com/heartbeat": beat.to_string()});
    source.patch(LEASE, &lease, &json!({"metadata": {"annotations": annotations}})).await;
    assert_has(
        &fleet.nexus("doctor").stdout,
        &["shard eu runs version 0.0.1", "the token of shard eu is not being renewed"],
    );
}

#[tokio::test]
async fn missing_crds_skewed_schemas_and_a_dead_server_are_explained() {
    let fleet = private();
    let in_one_line = |parts: &[&str]| {
        for line in ["status", "status -w", "wait --all"] {
            let error = fleet.nexus(line).expect_code(2).stderr;
            assert_has(&error, parts);
            assert_eq!(error.lines().count(), 1, "{error}");
        }
    };
    in_one_line(&["CRD is not installed", "kubectl nexus install"]);
    assert_has(&fleet.nexus("doctor").expect_code(1).stdout, &["fix: kubectl nexus install"]);

    fleet.install();
    fleet.join("eu", "");
    assert_has(
        &fleet.nexus("status -n default").expect_code(1).stderr,
        &["namespace \"default\" of context \"controller\""],
    );
    for (client, name, field) in [
        (&fleet.controller.client, "shards.nexus.sneaksanddata.com", "subjects"),
        (&fleet.shard("eu").client, "machinelearningalgorithms.science.sneaksanddata.com", "cpuLimit"),
    ] {
        let mut versions = client.get(CRD, name).await.unwrap()["spec"]["versions"].take();
        let fields = &mut versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"];
        fields.as_object_mut().unwrap().remove(field).unwrap();
        client.patch(CRD, name, &json!({"spec": {"versions": versions}})).await;
    }
    let skewed = fleet.nexus("doctor --shard-context eu").expect_code(1).stdout;
    assert_has(&skewed, &["the Shard CRD is older than this plugin", "CRD lacks spec.cpuLimit"]);

    fleet.controller.plane.stop();
    in_one_line(&["cannot see", "check the network"]);
    fleet.nexus("doctor").expect_code(2);
}

#[test]
fn a_shard_that_may_not_get_crds_is_a_warning() {
    let fleet = installed();
    fleet.join("eu", "");
    fleet.join("us", "--subject User:alice");
    let output = fleet.nexus("doctor").stdout;
    assert_has(&output, &["warning  shard us may not get CRDs"]);
    assert!(!output.contains("shard eu may not"), "{output}");
}
