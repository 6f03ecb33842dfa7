//! Sources, CRDs and whole controller clusters that come back as something else.

use nexus_tests::{CRD, Kind, SECRET, eventually_eq, objects::*, workspace_root};
use serde_json::{Value, json};

use super::{policy::Policy, scene::*};
use crate::common::{installed, private};

const STORE: Kind = ("recreation.example.com/v1", "Store");
const GADGET: Kind = ("recreation.example.com/v1", "Gadget");

async fn recreate_crd(scene: &Scene) {
    let name = "machinelearningalgorithms.science.sneaksanddata.com";
    scene.source.delete(CRD, name).await;
    eventually_eq("the CRD", None, async || scene.source.get(CRD, name).await).await;
    scene.source.install_crds_from(workspace_root().join("manifests/mla")).await;
}

#[tokio::test]
async fn copies_are_held_when_their_crd_was_made_anew_unseen() {
    let fleet = private();
    fleet.install();
    let scene = Scene::of(fleet, "namespace").await;
    let mut agent = scene.start().await;
    scene.put(&[secret("db", "one"), mla("away", "v1", &["secret/db"]), mla("back", "v1", &[])]).await;
    scene.synced("away back").await;
    let before = scene.mark();

    agent.terminate();
    recreate_crd(&scene).await;
    scene.put(&[mla("back", "v2", &[]), mla("quick", "v1", &[])]).await;
    agent = scene.start().await;
    scene.shows("away", "Held", "CRD").await;
    scene.synced("back quick").await;

    agent.freeze();
    recreate_crd(&scene).await;
    scene.put(&[mla("back", "v3", &[])]).await;
    agent.thaw();
    scene.shows("quick", "Held", "CRD").await;
    scene.synced("back").await;
    assert_none(&scene.on_shard(before).verb("delete"));

    scene.source.delete(MLA, "back").await;
    scene.gone(MLA, "back").await;

    // An agent that may not read the CRD doubts a kind that it finds empty, but no deletion that it watches.
    scene.source.delete(("rbac.authorization.k8s.io/v1", "ClusterRoleBinding"), "nexus-definitions").await;
    scene.put(&[mla("unproven", "v1", &[])]).await;
    scene.synced("unproven").await;
    agent.terminate();
    recreate_crd(&scene).await;
    let _agent = scene.start().await;
    scene.shows("unproven", "Held", "CRD").await;
    scene.settle().await;
}

#[tokio::test]
async fn only_a_recreated_source_replaces_a_copy_whose_field_cannot_change() {
    let fleet = installed();
    let fixed = json!({"type": "string", "maxLength": 9, "x-kubernetes-validations": [{"rule": "self == oldSelf"}]});
    let mut spec = anything();
    fleet.controller.client.install_crds(&[crd(STORE, "stores", &spec, &Value::Null)]).await;
    spec["properties"] = json!({"class": fixed});
    fleet.shard("eu").client.install_crds(&[crd(STORE, "stores", &spec, &Value::Null)]).await;
    let kinds = json!({"spec": {"kinds": [{"apiVersion": STORE.0, "kind": STORE.1}]}});
    fleet.controller.client.apply(&object(FLEET, "default", kinds)).await;
    let scene = Scene::of(fleet, "namespace").await;
    let store = |name, class: &str| object(STORE, name, json!({"spec": {"class": class, "secretRef": {"name": name}}}));
    let names = ["recreated", "edited", "invalid", "frozen"];
    let mut agent = scene.start().await;
    for name in names {
        scene.put(&[secret(name, "one"), store(name, "slow")]).await;
    }
    scene.synced(&names.join(" ")).await;
    let policy = Policy::install(&scene, "UPDATE", "stores", "!object.metadata.name.startsWith('frozen')").await;
    policy.refuses(|word| object(STORE, "frozen-probe", json!({"spec": {"word": word}}))).await;

    agent.terminate();
    let before = scene.mark();
    for (name, class) in [("recreated", "fast"), ("invalid", "far too fast"), ("frozen", "fast")] {
        scene.source.delete(STORE, name).await;
        scene.put(&[store(name, class)]).await;
    }
    scene.put(&[store("edited", "fast")]).await;
    let _agent = scene.start().await;
    scene.synced("recreated").await;
    assert_eq!(scene.copy(STORE, "recreated").await["spec"]["class"], "fast");
    scene.becomes(SECRET, "recreated", "/metadata/ownerReferences/0/uid", scene.uid(STORE, "recreated").await).await;
    for name in &names[1..] {
        scene.shows(name, "Failed", "").await;
    }
    scene.settle().await;
    let deletes = scene.on_shard(before).verb("delete").filter(|request| request.name != "canary");
    assert_eq!(deletes.iter().map(|request| &request.name).collect::<Vec<_>>(), ["recreated"]);
}

#[tokio::test]
async fn a_kind_that_is_dropped_and_added_again_at_once_is_still_followed() {
    let fleet = installed();
    for site in [&fleet.controller, fleet.shard("eu")] {
        site.client.install_crds(&[open_crd(GADGET, "gadgets")]).await;
    }
    let listing = |kinds: Value| object(FLEET, "default", json!({"spec": {"kinds": kinds}}));
    let listed = listing(json!([{"apiVersion": GADGET.0, "kind": GADGET.1}]));
    fleet.controller.client.apply(&listed).await;
    let (scene, gadget) =
        (Scene::of(fleet, "namespace").await, |size: u8| object(GADGET, "g", json!({"spec": {"size": size}})));
    let agent = scene.start().await;
    scene.put(&[gadget(1)]).await;
    scene.synced("g").await;

    agent.freeze();
    scene.put(&[listing(json!([])), listed]).await;
    agent.thaw();
    scene.reported().await;
    scene.put(&[gadget(2)]).await;
    scene.becomes(GADGET, "g", "/spec/size", json!(2)).await;
}

#[tokio::test]
async fn a_secret_follows_rotations_after_a_restore_that_lost_only_the_last_moments() {
    let fleet = private();
    fleet.install();
    let mut scene = Scene::of(fleet, "referenced").await;
    let (relay, _kubeconfig) = scene.relay_controller().await;
    let _coordinator = scene.fleet.coordinator().await.start();
    let agent = scene.start().await;
    scene.put(&[secret("db", "one"), mla("a", "v1", &["secret/db"])]).await;
    scene.synced("a").await;
    // With the beats that are still to come, the backup is as if taken after the last one, so no epoch ends.
    let lease = scene.source.get(LEASE, "nexus-shard-eu").await.unwrap();
    let beat = lease["metadata"]["annotations"]["nexus.sneaksanddata.com/heartbeat"].as_str().unwrap();
    let mut beat: Value = serde_json::from_str(beat).unwrap();
    beat["sequence"] = json!(1000);
    relay.answer_if(503, |request| request.is_write() && request.path.contains("/leases/"));
    scene.annotate(LEASE, "nexus-shard-eu", "heartbeat", Some(&beat.to_string())).await;
    let plane = &scene.fleet.controller.plane;
    let backup = plane.snapshot();
    for count in 0..300 {
        scene.source.patch(SECRET, "db", &json!({"metadata": {"annotations": {"count": count.to_string()}}})).await;
    }
    let arrives = async |value: &str| {
        eventually_eq("the Secret", Some(value.into()), async || scene.shard.secret_value("db").await).await;
    };
    scene.put(&[secret("db", "lost")]).await;
    arrives("lost").await;

    plane.restore(&backup);
    relay.pass();
    scene.shows("a", "Held", "older").await;
    scene.put(&[secret("db", "two")]).await;
    arrives("two").await;
    assert!(!agent.log().contains("was restored"), "the restore was noticed, so this tests nothing");
}
