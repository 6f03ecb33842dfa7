//! The kinds of other operators, from `manifests/examples/kinds`.

use nexus_tests::{CONFIG_MAP, Fleet, Kind, SECRET, client::read_yaml, eventually, objects::*, workspace_root};
use serde_json::{Value, json};

use crate::{
    common::{installed, joined},
    coordinator::support::*,
};

/// The example, in a group of the test's own, since tests share their API servers.
async fn example(fleet: &Fleet, file: &str, kind: Kind<'_>) -> Value {
    let mut example = read_yaml(workspace_root().join(format!("manifests/examples/kinds/{file}.yaml"))).remove(0);
    assert_eq!(example["kind"], kind.1);
    (example["apiVersion"], example["metadata"]["namespace"]) = (json!(kind.0), json!(fleet.namespace));
    fleet.controller.client.install_crds(&[open_crd(kind, &format!("{file}s"))]).await;
    example
}

#[tokio::test]
async fn the_examples_get_all_that_they_name_and_a_new_shape_only_warns() {
    const GROUP: &str = "shapes.example.com/v1";
    let kinds = ["RayJob", "SparkApplication", "WorkflowTemplate", "InferenceService"].map(|kind| (GROUP, kind));
    let fleet = installed();
    let (source, shard) = (&fleet.controller.client, &fleet.shard("us").client);
    for kind in kinds {
        let mut example = example(&fleet, &kind.1.to_lowercase(), kind).await;
        example["metadata"]["annotations"].as_object_mut().unwrap().remove("nexus.sneaksanddata.com/readiness");
        source.apply(&annotated(example, "adopt", "true")).await;
    }
    source.apply(&fleet_with(&kinds)).await;
    fleet.install();
    let _running = (coordinating(&fleet, "").await, referenced(&fleet, "us").await);
    shard.apply(&secret("registry", "theirs")).await;
    shard.apply(&secret("lake-key", "theirs")).await;
    for name in ["lake-key", "market-bucket", "reader-login", "storage-config"] {
        source.apply(&secret(name, "one")).await;
    }
    for name in ["spark-defaults", "train-settings"] {
        source.apply(&config_map(name, "one")).await;
    }
    fleet.nexus("wait --all --timeout 80s").success();
    assert_eq!(shard.names(SECRET).await, ["lake-key", "market-bucket", "reader-login", "registry", "storage-config"]);
    assert_eq!(shard.names(CONFIG_MAP).await, ["spark-defaults", "train-settings"]);
    assert_eq!(shard.secret_value("lake-key").await.unwrap(), "theirs");
    let warnings = ["warning: Secret \"samples-share\" does not exist", "warning: Secret \"lake-key\" exists there"];
    assert_has(&fleet.nexus("status").stdout, &warnings);
    assert_has(&fleet.nexus("status secret/lake-key").stdout, &["Pending"]);

    source.apply(&secret("market-bucket", "two")).await;
    fleet.nexus("wait secret/market-bucket --timeout 80s").success();
    assert_eq!(shard.secret_value("market-bucket").await.unwrap(), "two");

    source
        .patch(kinds[2], "backtest", &json!({"metadata": {"annotations": {"nexus.sneaksanddata.com/uses": null}}}))
        .await;
    fleet.nexus("wait backtest --timeout 80s").success();
    assert_has(&fleet.nexus("status").stdout, &["a template, which is not synced", "nexus.sneaksanddata.com/uses"]);
}

#[tokio::test]
async fn a_run_is_left_to_its_queue_fails_when_it_fails_and_does_not_start_again() {
    const RUN: Kind = ("runs.example.com/v1", "RayJob");
    let fleet = installed();
    let (source, shard) = (&fleet.controller.client, &fleet.shard("eu").client);
    let mut run = example(&fleet, "rayjob", RUN).await;
    // In this group it has no profile.
    for (name, value) in [
        ("run-once", "true"),
        ("readiness", "self.status.jobStatus == 'SUCCEEDED'"),
        ("failure", "self.status.jobStatus == 'FAILED'"),
    ] {
        run = annotated(run, name, value);
    }
    source.apply(&fleet_with(&[RUN])).await;
    source.apply(&config_map("train-settings", "one")).await;
    source.apply(&secret("samples-share", "one")).await;
    source.apply(&run).await;
    let mut agent = joined(&fleet, "eu").await;
    let has = async |entrypoint: &str| {
        let copy =
            async || shard.get(RUN, "train").await.filter(|copy| copy["spec"]["entrypoint"] == entrypoint).ok_or(());
        eventually(entrypoint, copy).await["spec"]["suspend"].take()
    };
    assert_eq!(has("python train.py").await, true);

    shard.patch(RUN, "train", &json!({"spec": {"suspend": false, "entrypoint": "drifted"}})).await;
    assert_eq!(has("python train.py").await, false);
    shard.patch_status(RUN, "train", &json!({"jobStatus": "SUCCEEDED"})).await;
    fleet.reaches("train", "Synced").await;
    run["spec"]["entrypoint"] = json!("second");
    source.apply(&run).await;
    assert_eq!(has("second").await, false);
    fleet.nexus("diff --shard-context eu").success();
    prints(&fleet, "status train", &["Pending", "does not hold yet"]).await;

    for (status, state) in [("FAILED", "Failed"), ("RUNNING", "Pending")] {
        shard.patch_status(RUN, "train", &json!({"jobStatus": status})).await;
        fleet.reaches("train", state).await;
    }
    shard.patch_status(RUN, "train", &json!({"jobStatus": "FAILED", "observedGeneration": 1})).await;
    fleet.nexus("resync --all").success();
    assert_eq!(fleet.item("train")["state"], "Pending", "that status is of an earlier spec");
    shard.patch_status(RUN, "train", &json!({"observedGeneration": null})).await;
    shard.delete(RUN, "train").await;
    prints(&fleet, "status", &["Failed", "its failure expression holds"]).await;
    fleet.nexus("resync --all").expect_code(1);
    agent.terminate();
    let _restarted = fleet.agent("eu").await.start();
    assert_has(&fleet.nexus("resync --all --timeout 80s").expect_code(1).stderr, &["its failure expression holds"]);
    assert_has(&fleet.nexus("resync cm/train-settings").expect_code(1).stderr, &["only algorithms that run once"]);
    assert!(!fleet.nexus("diff --shard-context eu").stdout.contains("create RayJob"));
    assert_eq!(shard.names(RUN).await, [""; 0]);

    fleet.nexus("resync train").success();
    assert_eq!(has("second").await, true);
    shard.patch_status(RUN, "train", &json!({"jobStatus": "SUCCEEDED"})).await;
    shard.delete(RUN, "train").await;
    prints(&fleet, "status", &["Synced", "ran once"]).await;
    run["spec"]["entrypoint"] = json!("third");
    source.apply(&run).await;
    has("third").await;
}
