//! `Fleet.spec.kinds`, and the annotations that come into their own with custom resources.

use nexus_tests::{Kind, SECRET, eventually, objects::*};
use serde_json::{Value, json};

use super::support::*;
use crate::common::{installed, joined};

#[tokio::test]
async fn a_kind_is_added_and_dropped_without_a_restart_and_a_wrong_one_is_explained() {
    const WIDGET: Kind = ("kinds.example.com/v1", "Widget");
    const GLOBAL: Kind = ("kinds.example.com/v1", "Global");
    let fleet = installed();
    let _running = (coordinating(&fleet, "").await, referenced(&fleet, "eu").await);
    let (source, shard) = (&fleet.controller.client, &fleet.shard("eu").client);
    let mut global = open_crd(GLOBAL, "globals");
    global["spec"]["scope"] = json!("Cluster");
    source.install_crds(&[open_crd(WIDGET, "widgets"), global]).await;
    source.apply(&secret("db", "one")).await;
    let widget = |size: u32| {
        let pod = json!({"volumes": [{"name": "db", "secret": {"secretName": "db"}}]});
        object(WIDGET, "w", json!({"spec": {"size": size, "template": {"spec": pod}}}))
    };
    source.apply(&widget(1)).await;

    source.apply(&fleet_with(&[WIDGET, GLOBAL, ("kinds.example.com/v1", "Typo"), ("apps/v1", "Deployment")])).await;
    let faults =
        ["Global is cluster-scoped", "does not serve Typo", "Deployment (apps/v1) is built into", "not permitted"];
    prints(&fleet, "status", &faults).await;
    assert_has(&fleet.nexus("doctor").expect_code(1).stdout, &faults);
    source.apply(&mla("a", "v1", &[])).await;
    fleet.reaches("a", "Synced").await;

    fleet.join("eu", "");
    assert_has(&fleet.nexus("doctor").stdout, &["the coordinator may not watch widgets"]);
    fleet.install();
    fleet.nexus("wait widget/w --timeout 80s").success();
    assert_eq!(shard.secret_value("db").await.unwrap(), "one");
    assert_eq!(source.get(WIDGET, "w").await.unwrap().get("status"), None);

    source.apply(&fleet_with(&[])).await;
    fleet.nexus("resync --all --timeout 80s").success();
    source.apply(&widget(2)).await;
    fleet.nexus("resync --all --timeout 80s").success();
    assert_eq!(shard.get(WIDGET, "w").await.unwrap()["spec"]["size"], 1);
    assert_eq!(shard.names(SECRET).await, ["db"]);
    assert_eq!(fleet.item("w"), Value::Null);
}

#[tokio::test]
async fn readiness_is_latched_for_one_version_of_the_source_even_across_a_restart() {
    let fleet = installed();
    let mut agent = joined(&fleet, "eu").await;
    let (source, shard) = (&fleet.controller.client, &fleet.shard("eu").client);
    let gated = |tag| annotated(mla("a", tag, &[]), "readiness", "'warm' in self.status.syncedSecrets");
    source.apply(&gated("v1")).await;
    prints(&fleet, "status", &["Pending", "readiness"]).await;
    fleet.nexus("resync a").success();

    shard.patch_status(MLA, "a", &json!({"syncedSecrets": ["warm"]})).await;
    let since = fleet.reaches("a", "Synced").await["shards"][0]["readyAt"].take();
    assert!(since.is_string());
    shard.patch_status(MLA, "a", &json!({"syncedSecrets": []})).await;
    agent.terminate();
    let _restarted = fleet.agent("eu").await.start();
    fleet.nexus("resync --all --timeout 80s").success();
    assert_eq!(fleet.reaches("a", "Synced").await["shards"][0]["readyAt"], since);

    source.apply(&gated("v2")).await;
    prints(&fleet, "status", &["Pending", "readiness"]).await;
    assert_eq!(shard.image_tag("a").await.unwrap(), "v2");
    source.apply(&annotated(mla("a", "v3", &[]), "readiness", "self.status ==")).await;
    prints(&fleet, "status", &["Failed", "readiness", "syntax error"]).await;
}

#[tokio::test]
async fn an_algorithm_with_its_own_interval_is_checked_when_nothing_else_is() {
    let fleet = installed();
    fleet.join("eu", "--access namespace");
    let agent = fleet.agent("eu").await.flags("--check-interval 1h").start();
    fleet.controller.client.apply(&annotated(mla("a", "v1", &[]), "reconcile-interval", "1ms")).await;
    fleet.reaches("a", "Synced").await;
    let before = agent.metric("nexus_reconcile_total").await;
    let more = eventually("two more checks", async || match agent.metric("nexus_reconcile_total").await - before {
        more @ 2.0.. => Ok(more),
        more => Err(more),
    })
    .await;
    assert!(more < 20.0, "the interval has no minimum");
}

#[tokio::test]
async fn a_kind_that_is_dropped_and_added_in_one_breath_stays_in_sight() {
    const GIZMO: Kind = ("breath.example.com/v1", "Gizmo");
    let fleet = installed();
    let source = &fleet.controller.client;
    source.install_crds(&[open_crd(GIZMO, "gizmos")]).await;
    source.apply(&fleet_with(&[GIZMO])).await;
    source.apply(&object(GIZMO, "early", json!({"spec": {}}))).await;
    fleet.install();
    let (coordinator, watch) =
        (coordinating(&fleet, "").await, fleet.kubectl.command("nexus status -w -o yaml").spawn());
    let shows = async |names: &[&str]| {
        eventually("the last page", async || {
            let page = watch.stdout().rsplit("---\n").next().unwrap().to_owned();
            if names.iter().all(|name| page.contains(name)) { Ok(()) } else { Err(page) }
        })
        .await;
    };
    shows(&["early"]).await;

    coordinator.freeze();
    watch.freeze();
    source.apply(&fleet_with(&[])).await;
    source.apply(&fleet_with(&[GIZMO])).await;
    source.apply(&mla("later", "v1", &[])).await;
    coordinator.thaw();
    watch.thaw();
    tokio::join!(shows(&["early", "later"]), condition(source, MLA, "later", "AlgorithmInitializing"));
}
