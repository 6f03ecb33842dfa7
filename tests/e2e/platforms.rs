//! Earlier versions of Kubernetes, and what OpenShift and EKS do differently.
//!
//! Every control plane of the tests enforces OpenShift's rule for owner references.

use std::sync::Arc;

use nexus_tests::{CONFIG_MAP, ControlPlane, Fleet, SECRET, SYSTEM_NAMESPACE, eventually_eq, objects::*};
use serde_json::json;

use crate::{
    common::{installed, joined, product},
    coordinator::support::*,
    install::DEPLOYMENT,
    manifests::objects,
};

const OLDEST: &str = "1.25.3";
const TOO_OLD: &str = "1.24.3";

#[tokio::test]
async fn the_oldest_kubernetes_syncs_and_an_older_one_is_refused() {
    let start = |version| {
        let builder = ControlPlane::builder().version(version).flag("--service-account-max-token-expiration=24h");
        Arc::new(builder.start().unwrap())
    };
    let fleet =
        Fleet::new(product(), "nexus", &start(OLDEST), &[("eu", &start(OLDEST)), ("old", &start(TOO_OLD))]).unwrap();
    let (source, shard, old) = (&fleet.controller.client, &fleet.shard("eu").client, fleet.shard("old"));
    fleet.install();
    let narrow = json!({"type": "object", "properties": {"a": {"type": "string"}}});
    source.install_crds(&[open_crd(TEMPLATE, "nexusalgorithmtemplates")]).await;
    shard.install_crds(&[crd(TEMPLATE, "nexusalgorithmtemplates", &narrow, &anything())]).await;
    let joining = fleet.nexus("join eu --shard-context eu --wait=false").success();
    assert_has(&joining.stderr, &["shortened the token to 1d", "down for more than 16h"]);
    let _running = [coordinating(&fleet, "").await, fleet.agent("eu").await.start()];
    source.apply(&mla("a", "v1", &["secret/db"])).await;
    source.apply(&object(TEMPLATE, "wide", json!({"spec": {"b": "dropped"}}))).await;
    for value in ["one", "two"] {
        source.apply(&secret("db", value)).await;
        eventually_eq("the copy", Some(value.to_owned()), async || shard.secret_value("db").await).await;
    }
    fleet.nexus("pause a").success();
    fleet.nexus("resume a").success();
    fleet.nexus("resync a").success();
    assert!(fleet.reaches("wide", "Failed").await.to_string().contains("spec.b"));
    source.delete(MLA, "a").await;
    holds(shard, MLA, &[]).await;
    holds(shard, SECRET, &[]).await;

    for line in
        ["join old --shard-context old", "install --context old", "doctor --context old", "doctor --shard-context old"]
    {
        assert_has(&fleet.nexus(line).expect_code(1).to_string(), &["Kubernetes v1.24"]);
    }
    assert_eq!(source.names(SHARD).await, ["eu"]);
    old.client.create_namespace("nexus").await;
    let mut pod = fleet.agent("eu").await;
    pod.own = old.plane.admin();
    pod.start().says(503, "upgrade it to 1.25 or later").await;
}

#[tokio::test]
async fn a_shard_uses_its_own_service_ca_and_gets_no_marks_of_other_tools() {
    let fleet = installed();
    let (source, shard, _agent) = (&fleet.controller.client, &fleet.shard("eu").client, joined(&fleet, "eu").await);
    source.apply(&config_map("openshift-service-ca.crt", "the controller's")).await;
    let own = shard.apply(&config_map("openshift-service-ca.crt", "the shard's")).await;
    let mut issued = secret("tls", "one");
    issued["metadata"]["annotations"] = json!({"cert-manager.io/certificate-name": "tls", "team": "ml"});
    source.apply(&issued).await;
    for name in ["a", "b"] {
        source.apply(&mla(name, "v1", &["configmap/openshift-service-ca.crt", "secret/tls"])).await;
        fleet.reaches(name, "Synced").await;
    }
    let copy = async || shard.get(SECRET, "tls").await.unwrap()["metadata"].take();
    eventually_eq("its owners", Some(2), async || copy().await["ownerReferences"].as_array().map(Vec::len)).await;
    let annotations = copy().await["annotations"].take();
    assert!(annotations["team"] == "ml" && annotations.get("cert-manager.io/certificate-name").is_none());
    assert_eq!(
        shard.get(CONFIG_MAP, "openshift-service-ca.crt").await.unwrap()["metadata"]["resourceVersion"],
        own["metadata"]["resourceVersion"]
    );
}

#[tokio::test]
async fn a_deployment_of_the_first_release_keeps_its_selector_and_loses_its_user_and_instance() {
    let fleet = installed();
    let (system, name) = (fleet.shard("eu").client.namespace(SYSTEM_NAMESPACE), format!("{}-agent", fleet.namespace));
    let printed = fleet.nexus("join eu --shard-context eu --dry-run=shard").success();
    assert!(!printed.stdout.contains("app.kubernetes.io/instance") && !printed.stdout.contains("runAsUser"));
    let mut released = objects(printed).remove(&format!("Deployment {SYSTEM_NAMESPACE}/{name}")).unwrap();
    released["metadata"]["labels"]["app.kubernetes.io/instance"] = json!("nexus");
    let labels = released["metadata"]["labels"].clone();
    released["spec"]["selector"]["matchLabels"] = labels.clone();
    released["spec"]["template"]["metadata"]["labels"] = labels.clone();
    released["spec"]["template"]["spec"]["securityContext"]["runAsUser"] = json!(65532);
    fleet.nexus("join eu --shard-context eu --prepare").success();
    let apply = fleet.kubectl.command("--context eu apply --server-side --field-manager kubectl-nexus -f -");
    apply.stdin(&released.to_string()).run().success();

    fleet.join("eu", "");

    let now = system.get(DEPLOYMENT, &name).await.unwrap();
    assert_eq!(now["spec"]["selector"]["matchLabels"], labels);
    assert_eq!(now["metadata"]["labels"].get("app.kubernetes.io/instance"), None);
    assert_eq!(now["spec"]["template"]["spec"]["securityContext"].get("runAsUser"), None);
}
