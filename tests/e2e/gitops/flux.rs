//! Flux, imitated: before it applies an object, it takes over the fields of every manager named `kubectl...`.

use nexus_tests::{Client, Fleet, Kind, NAMESPACE, SECRET, SYSTEM_NAMESPACE, objects::*};
use serde_json::{Value, json};

use crate::{common::installed, install::DEPLOYMENT, manifests::objects};

const MANAGER: &str = "kustomize-controller";

async fn reconcile(fleet: &Fleet, client: &Client, kind: Kind<'_>, mut object: Value) -> Value {
    let name = object["metadata"]["name"].as_str().unwrap().to_owned();
    object["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"] = json!("apps");
    let live = client.get(kind, &name).await.unwrap_or_default();
    let entries = live["metadata"]["managedFields"].as_array().cloned().unwrap_or_default();
    let is_taken =
        |entry: &Value| entry["manager"].as_str().is_some_and(|it| it.starts_with("kubectl") || it == MANAGER);
    let (taken, mut entries): (Vec<_>, Vec<_>) = entries.into_iter().partition(is_taken);
    if let Some(mut own) = taken.first().cloned() {
        taken.iter().for_each(|entry| unite(&mut own["fieldsV1"], &entry["fieldsV1"]));
        (own["manager"], own["operation"]) = (json!(MANAGER), json!("Apply"));
        entries.push(own);
        client.patch(kind, &name, &json!({"metadata": {"managedFields": entries}})).await;
    }
    let apply = format!("apply --server-side --force-conflicts --field-manager {MANAGER} -o json -f -");
    fleet.kubectl.command(&apply).stdin(&object.to_string()).run().success().json()
}

fn unite(fields: &mut Value, more: &Value) {
    for (name, below) in more.as_object().unwrap() {
        unite(fields.as_object_mut().unwrap().entry(name).or_insert(json!({})), below);
    }
}

#[tokio::test]
async fn a_pause_and_the_commands_that_we_print_outlast_flux() {
    let fleet = installed();
    let source = &fleet.controller.client;
    let has = async |kind, object: Value, name: &str| {
        let after = reconcile(&fleet, source, kind, object).await;
        after["metadata"]["annotations"].get(format!("nexus.sneaksanddata.com/{name}")).is_some()
    };
    let is_paused = async || has(MLA, mla("a", "v1", &[]), "paused").await;
    let by_kubectl = || fleet.kubectl.run("annotate mla/a nexus.sneaksanddata.com/paused=true").success();
    assert!(!is_paused().await);
    by_kubectl();
    assert!(fleet.nexus("doctor").stdout.contains("Flux will remove nexus.sneaksanddata.com/paused from mla/a"));
    assert!(!is_paused().await, "this is what Flux does");
    for was_paused in [false, true] {
        was_paused.then(by_kubectl);
        fleet.nexus("pause a --wait=false").success();
        assert!(!fleet.nexus("doctor").stdout.contains("Flux will remove"));
        assert!(is_paused().await);
        fleet.nexus("resume a").success();
        assert!(!is_paused().await);
    }

    let is_withheld = async || has(SECRET, secret("admin", "clusters: [server: x]\nusers: []"), "export").await;
    assert!(!is_withheld().await);
    let advice = Vec::from_iter(fleet.nexus("doctor").stdout.split_whitespace()).join(" ");
    let (_, advice) = advice.split_once("holds a kubeconfig").unwrap();
    let command = advice.split_once("kubectl ").unwrap().1.split_inclusive("--field-manager=nexus").next().unwrap();
    fleet.kubectl.run(command).success();
    assert!(is_withheld().await);
}

#[tokio::test]
async fn a_namespace_that_flux_has_from_the_first_release_is_listed_until_it_is_safe() {
    let fleet = installed();
    let (source, name) = (&fleet.controller.client, format!("{}-tracked", fleet.namespace));
    let dry_run = || objects(fleet.nexus(&format!("install --dry-run -n {name}")));
    let deployment = dry_run().remove(&format!("Deployment {SYSTEM_NAMESPACE}/{name}-coordinator")).unwrap();
    let namespace = async || reconcile(&fleet, source, NAMESPACE, object(NAMESPACE, &name, json!({}))).await;
    namespace().await;
    let listed = || dry_run().remove(&format!("Namespace /{name}"));
    assert_eq!(listed(), None, "it is the user's own to prune");
    let mut deployment = deployment;
    deployment["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"] = json!("apps");
    source.namespace(SYSTEM_NAMESPACE).apply(&deployment).await;
    source.namespace(&name).apply(&mla("a", "v1", &[])).await;

    let is_kept = |it: Value| it["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/prune"] == "disabled";
    assert!(listed().is_some_and(is_kept));
    assert!(fleet.nexus(&format!("doctor -n {name}")).expect_code(1).stdout.contains("could prune"));
    fleet.nexus(&format!("install --prepare -n {name}")).success();
    assert!(is_kept(namespace().await));
    assert_eq!(listed(), None);
    source.namespace(SYSTEM_NAMESPACE).delete(DEPLOYMENT, &format!("{name}-coordinator")).await;
}
