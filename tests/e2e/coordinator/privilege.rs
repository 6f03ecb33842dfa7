//! Least privilege, with the token that `join` issued.

use http::Method;
use nexus_tests::{CONFIG_MAP, SECRET, eventually, eventually_eq, objects::*};
use serde_json::{Value, json};

use super::support::*;
use crate::common::{installed, joined};

fn code<T>(outcome: kube::Result<T>) -> u16 {
    match outcome {
        Ok(_) => 200,
        Err(kube::Error::Api(status)) => status.code,
        Err(error) => panic!("{error}"),
    }
}

#[tokio::test]
async fn a_shard_can_get_what_is_placed_on_it_and_write_its_own_reports_and_nothing_else() {
    let fleet = installed();
    let _running = (coordinating(&fleet, "").await, referenced(&fleet, "eu").await, referenced(&fleet, "us").await);
    let (source, eu, us) = (&fleet.controller.client, as_shard(&fleet, "eu").await, as_shard(&fleet, "us").await);
    for name in ["db", "unreferenced", "settings"] {
        source.apply(&secret(name, "one")).await;
    }
    source.apply(&config_map("settings", "one")).await;
    let a = mla("a", "v1", &["secret/db", "configmap/settings", "secret/later?"]);
    source.apply(&annotated(a.clone(), "shard-selector", "region=eu")).await;
    fleet.reaches("a", "Synced").await;

    for (path, expected) in [
        ("secrets/db", 200),
        ("configmaps/settings", 200),
        ("secrets/later", 403),
        ("secrets/settings", 403),
        ("secrets/unreferenced", 403),
        ("secrets", 403),
        ("secrets?watch=true", 403),
        ("secrets?fieldSelector=metadata.name%3Ddb", 403),
        ("configmaps", 403),
    ] {
        assert_eq!(get(&fleet, &eu, path).await, expected, "{path}");
        assert_eq!(get(&fleet, &us, path).await, 403, "{path}, with nothing placed");
    }
    let lease = source.names(LEASE).await.into_iter().find(|name| name.ends_with("-us")).unwrap();
    for object in [
        a,
        object(SHARD, "eu", json!({"metadata": {"labels": {"region": "us"}}})),
        object(SHARD, "us", json!({})),
        object(SHARD, "new", json!({})),
        object(FLEET, "default", json!({})),
        object(REPORT, "us.0", json!({})),
        object(REPORT, "new.0", json!({})),
        object(LEASE, &lease, json!({})),
        object(LEASE, "nexus-coordinator", json!({})),
        object(("nexus.sneaksanddata.com/v1", "DependencyIndex"), "grants", json!({})),
        object(ROLE, "mine", json!({})),
        secret("db", "two"),
    ] {
        assert_eq!(code(eu.try_apply(&object).await), 403, "{object}");
    }
    let reports = format!("/apis/{}/namespaces/{}/shardreports", REPORT.0, fleet.namespace);
    assert_eq!(code(eu.request(Method::POST, &reports, Some(&object(REPORT, "new.0", json!({})))).await), 403);
    assert_eq!(code(eu.request(Method::DELETE, &format!("{reports}/us.0"), None).await), 403);

    source.apply(&secret("later", "one")).await;
    holds(&fleet.shard("eu").client, SECRET, &["db", "later"]).await;
    source.delete(MLA, "a").await;
    eventually_eq("the grant to go", 403, async || get(&fleet, &eu, "secrets/db").await).await;
    assert_eq!(get(&fleet, &eu, "secrets/unreferenced").await, 403);
    holds(&fleet.shard("eu").client, SECRET, &[]).await;
}

#[tokio::test]
async fn export_false_withdraws_the_grant_and_the_copy() {
    let fleet = installed();
    let _running = (coordinating(&fleet, "").await, referenced(&fleet, "eu").await);
    let (source, shard, eu) = (&fleet.controller.client, &fleet.shard("eu").client, as_shard(&fleet, "eu").await);
    source.apply(&secret("db", "one")).await;
    source.apply(&mla("a", "v1", &["secret/db"])).await;
    fleet.reaches("a", "Synced").await;

    source.apply(&annotated(secret("db", "one"), "export", "False")).await;
    eventually_eq("the grant to go", 403, async || get(&fleet, &eu, "secrets/db").await).await;
    holds(shard, SECRET, &[]).await;
    assert_has(fleet.reaches("a", "Failed").await["message"].as_str().unwrap(), &["Secret \"db\"", "export"]);

    source.apply(&annotated(secret("db", "two"), "export", "true")).await;
    fleet.reaches("a", "Synced").await;
    assert_eq!(shard.secret_value("db").await.unwrap(), "two");
}

#[tokio::test]
async fn without_a_coordinator_rotations_arrive_and_a_refused_name_is_pending() {
    let fleet = installed();
    let (mut coordinator, _agent) = (coordinating(&fleet, "").await, referenced(&fleet, "eu").await);
    let (source, shard) = (&fleet.controller.client, &fleet.shard("eu").client);
    source.apply(&secret("db", "one")).await;
    source.apply(&config_map("new", "one")).await;
    source.apply(&mla("a", "v1", &["secret/db"])).await;
    fleet.reaches("a", "Synced").await;

    coordinator.terminate();
    source.apply(&mla("optional", "v1", &["configmap/new?"])).await;
    source.apply(&mla("required", "v1", &["configmap/new"])).await;
    source.apply(&secret("db", "two")).await;
    fleet.nexus("wait a --timeout 80s").success();
    assert_eq!(shard.secret_value("db").await.unwrap(), "two");
    for name in ["optional", "required"] {
        assert_eq!((&fleet.item(name)["state"], shard.get(MLA, name).await), (&json!("Pending"), None));
    }
    assert_has(&fleet.nexus("status").success().stdout, &["no coordinator is running"]);
    assert_has(&fleet.nexus("doctor").expect_code(1).stdout, &["problem  no coordinator is running"]);

    let _restarted = coordinating(&fleet, "").await;
    fleet.nexus("wait --all --timeout 80s").success();
    assert!(shard.get(CONFIG_MAP, "new").await.is_some());
}

#[tokio::test]
async fn a_report_that_lies_or_is_malformed_affects_only_its_own_shard() {
    let fleet = installed();
    let (_coordinator, _eu, us) =
        (coordinating(&fleet, "").await, joined(&fleet, "eu").await, referenced(&fleet, "us").await);
    let (source, liar) = (&fleet.controller.client, as_shard(&fleet, "us").await);
    source.apply(&annotated(mla("european", "v1", &[]), "shard-selector", "region=eu")).await;
    source.apply(&mla("a", "v1", &[])).await;
    fleet.nexus("wait --all --timeout 80s").success();
    let uid = source.get(SHARD, "us").await.unwrap()["metadata"]["uid"].take();
    // Frozen, it cannot put its reports right. Nothing below depends on its heartbeat staying fresh.
    us.freeze();
    let report = async |entries: Value| {
        for slice in 0..8 {
            let spec = json!({"shardUid": uid, "entries": entries});
            liar.apply(&object(REPORT, &format!("us.{slice}"), json!({"spec": spec}))).await;
        }
    };

    let lie = |name| json!({"name": name, "state": "Failed", "message": "lie\u{1b}[2J", "hold": "0123456789abcdef"});
    report(json!([lie("mla/european"), lie("mla/\u{9b}2J\u{202e}")])).await;
    for format in ["", "-o wide", "-o json", "-o yaml"] {
        let output = fleet.nexus(&format!("status {format}")).success().stdout;
        assert!(!output.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{output:?}");
    }
    assert_eq!(fleet.item("european")["shards"][0], json!({"name": "eu", "state": "Synced", "reason": "Synced"}));
    source.apply(&annotated(mla("european", "v2", &[]), "shard-selector", "region=eu")).await;
    assert_eq!(condition(source, MLA, "european", "AlgorithmReady").await["syncedToClusters"], json!(["eu"]));

    report(json!([{"name": "no kind", "state": "Synced", "version": "no digest"}])).await;
    eventually("only its row to be unknown", async || {
        let rows = fleet.item("a")["shards"].take();
        if rows[0]["state"] == "Synced" && rows[1]["state"] == "Unknown" { Ok(()) } else { Err(rows) }
    })
    .await;
    fleet.reaches("european", "Synced").await;
    assert_has(&fleet.nexus("doctor").expect_code(1).stdout, &["the report of shard us cannot be read"]);
}
