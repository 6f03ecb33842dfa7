//! The Helm chart, the kustomize bases and the plugin all describe the same installation.

use std::collections::BTreeMap;

use nexus_tests::{
    CRD, Fleet, Output, Program,
    assets::Tool,
    eventually,
    objects::{FLEET, SHARD, mla, object, secret},
    workspace_root,
};
use serde_json::{Value, json};

use crate::common::{installed, private};

const IMAGE: &str = "example.org/agent:v9";

pub type Objects = BTreeMap<String, Value>;

/// By `Kind namespace/name`, without what has no effect on the cluster: the order of rules, and marks for Helm.
/// A selector names its fleet by the plugin's label.
#[track_caller]
pub fn objects(output: Output) -> Objects {
    let yaml =
        output.success().stdout.replace("      app.kubernetes.io/instance", "      nexus.sneaksanddata.com/fleet");
    let documents: Vec<Value> = serde_saphyr::from_multiple(&yaml).unwrap();
    let entry = |mut object: Value| {
        let metadata = object["metadata"].as_object_mut().unwrap();
        for (field, mark) in [("annotations", "helm.sh/resource-policy"), ("labels", "app.kubernetes.io/managed-by")] {
            if let Some(Value::Object(mut tags)) = metadata.remove(field) {
                tags.remove(mark);
                metadata.extend((!tags.is_empty()).then(|| (field.into(), tags.into())));
            }
        }
        if let Some(Value::Array(rules)) = object.get_mut("rules") {
            rules.sort_by_key(Value::to_string);
        }
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        (format!("{} {}/{}", text("/kind"), text("/metadata/namespace"), text("/metadata/name")), object)
    };
    documents.into_iter().filter(|document| !document.is_null()).map(entry).collect()
}

#[track_caller]
pub fn assert_same(left: &Objects, right: &Objects) {
    assert!(!left.is_empty());
    assert_eq!(left.keys().collect::<Vec<_>>(), right.keys().collect::<Vec<_>>());
    for (name, object) in left {
        assert!(*object == right[name], "{name} differs:\n{object}\n{}", right[name]);
    }
}

fn helm(line: &str, values: &Value) -> Program {
    let chart = workspace_root().join("manifests/chart");
    let helm = Program::new(Tool::Helm.path().unwrap());
    helm.args(line.split_whitespace()).arg(chart).arg("--values=-").stdin(&values.to_string())
}

pub fn chart(role: &str, values: &Value) -> Objects {
    let flags = "createNamespaces=false,image.repository=example.org/agent,image.tag=v9";
    objects(helm(&format!("template --set role={role},{flags}"), values).run())
}

fn base(fleet: &Fleet, name: &str) -> Objects {
    let mut output = fleet.kubectl.command("kustomize").arg(workspace_root().join("manifests").join(name)).run();
    output.stdout = output.stdout.replace("image: nexus-agent", &format!("image: {IMAGE}"));
    objects(output)
}

/// For the roles controller, member and shard.
fn dry_runs(fleet: &Fleet, shard: &str, flags: &str) -> [Objects; 3] {
    let join = |side| format!("join {shard} --shard-context eu --dry-run={side} {flags}");
    ["install --dry-run".into(), join("controller"), join("shard")]
        .map(|line| objects(fleet.nexus(&format!("{line} --image {IMAGE}"))))
}

const ROLES: [&str; 3] = ["controller", "member", "shard"];

#[test]
fn the_chart_the_bases_and_the_plugin_agree_by_default() {
    let shared = installed();
    let fleet =
        Fleet::new(shared.product, "nexus", &shared.controller.plane, &[("eu", &shared.shard("eu").plane)]).unwrap();
    fleet.install();
    for (role, plugin) in ROLES.into_iter().zip(dry_runs(&fleet, "my-shard", "")) {
        assert_same(&plugin, &base(&fleet, role));
        assert_same(&plugin, &chart(role, &json!({"shard": {"name": "my-shard"}})));
    }
}

#[test]
fn the_chart_and_the_plugin_agree_on_every_setting_and_on_the_default_image() {
    let fleet = installed();
    let subjects = json!([{"kind": "User", "name": "alice", "apiGroup": "rbac.authorization.k8s.io"}]);
    let cases = [
        ("--label gpu=no,v=1.10 --owner 7", json!({"name": "123", "labels": {"gpu": "no", "v": "1.10"}, "owner": "7"})),
        ("--access namespace --subject User:alice", json!({"name": "no", "access": "Namespace", "subjects": subjects})),
    ];
    for (flags, shard) in cases {
        let values = json!({"namespace": fleet.namespace, "shard": shard});
        for (role, plugin) in ROLES.into_iter().zip(dry_runs(&fleet, shard["name"].as_str().unwrap(), flags)) {
            assert_same(&plugin, &chart(role, &values));
        }
    }
    let by_default =
        helm("template", &json!({"role": "controller", "namespace": fleet.namespace, "createNamespaces": false})).run();
    assert_same(&objects(fleet.nexus("install --dry-run")), &objects(by_default));
}

#[test]
fn the_chart_names_the_value_that_is_missing_or_wrong() {
    let cases = [
        (json!({}), "set role"),
        (json!({"role": "shard"}), "set shard.name"),
        (json!({"role": "member", "shard": {"name": "eu", "access": "all"}}), "'Referenced', 'Namespace'"),
        (json!({"role": "shard", "shard": {"name": "eu", "lables": {}}}), "lables"),
        (json!({"role": "controller", "namespace": "nexus-system"}), "cannot hold a fleet"),
        (json!({"role": "controller", "extraKinds": [{"apiGroup": "example.com"}]}), "needs a resource"),
    ];
    for (values, complaint) in cases {
        let output = helm("template", &values).run().expect_code(1);
        assert!(output.stderr.contains(complaint), "{output}");
    }
}

#[tokio::test]
async fn a_fleet_installed_by_helm_syncs_and_its_data_outlasts_the_releases() {
    let fleet = private();
    let (source, shard) = (&fleet.controller.client, &fleet.shard("eu").client);
    // As where NCC ran before.
    source.create_namespace("nexus").await;
    let toleration = json!([{"key": "system", "operator": "Exists"}]);
    let values = json!({
        "shard": {"name": "eu"}, "crds": {"mla": true}, "tolerations": toleration, "priorityClassName": "high",
        "env": [{"name": "NEXUS_LOG_FORMAT", "value": "json"}], "resources": {"limits": {"memory": "1Gi"}},
        "extraKinds": [{"apiGroup": "example.com", "resource": "widgets"}], "podLabels": {"team": "ml"},
    });
    let place = |role| format!("-n default --kube-context {}", if role == "shard" { "eu" } else { "controller" });
    let release = |role| {
        let line = format!("upgrade --install --set role={role} {} {role}", place(role));
        helm(&line, &values).env("KUBECONFIG", &fleet.kubeconfig).run().success();
    };
    release("controller");
    eventually("our CRDs to be served", async || source.try_get(SHARD, "eu").await).await;
    for role in ["member", "shard", "controller"] {
        release(role);
    }
    let token = source.namespace("nexus-system").service_account_token("nexus-shard-eu").await;
    let kubeconfig = fleet.controller.plane.admin().token(&token).kubeconfig();
    let create = "--context eu -n nexus-system create secret generic nexus-agent-credential --from-file";
    fleet.kubectl.command(create).arg(&kubeconfig).run().success();

    let running = [fleet.coordinator().await.start(), fleet.agent("eu").await.start()];
    source.apply(&secret("db", "one")).await;
    source.apply(&mla("a", "v1", &["secret/db"])).await;
    fleet.reaches("a", "Synced").await;
    let agent = shard.namespace("nexus-system").get(("apps/v1", "Deployment"), "nexus-agent").await.unwrap();
    let pod = &agent["spec"]["template"]["spec"];
    assert_eq!((&pod["tolerations"], &pod["priorityClassName"]), (&toleration, &json!("high")));
    let resources = json!({"limits": {"memory": "1Gi"}, "requests": {"cpu": "20m", "memory": "32Mi"}});
    assert_eq!(pod["containers"][0]["resources"], resources);
    drop(running);

    let widgets = [nexus_tests::objects::open_crd(("example.com/v1", "Widget"), "widgets")];
    source.install_crds(&widgets).await;
    shard.install_crds(&widgets).await;
    source
        .apply(&object(
            FLEET,
            "default",
            json!({"spec": {"kinds": [{"apiVersion": "example.com/v1", "kind": "Widget"}]}}),
        ))
        .await;
    // The plugin keeps the resources that the pods have.
    let values = json!({"shard": {"name": "eu"}, "extraKinds": values["extraKinds"], "resources": values["resources"]});
    for (role, plugin) in ROLES.into_iter().zip(dry_runs(&fleet, "eu", "")) {
        assert_same(&plugin, &chart(role, &values));
    }

    for role in ROLES {
        let line = format!("uninstall {role} {}", place(role));
        let helm = Program::new(Tool::Helm.path().unwrap()).env("KUBECONFIG", &fleet.kubeconfig);
        helm.args(line.split_whitespace()).run().success();
    }
    assert_eq!(shard.secret_value("db").await.unwrap(), "one");
    for client in [source, shard] {
        assert_eq!(client.image_tag("a").await.unwrap(), "v1");
        let kept = [client.list(CRD).await, client.list(nexus_tests::NAMESPACE).await].concat();
        assert!(kept.iter().all(|object| object["metadata"]["deletionTimestamp"].is_null()));
    }
}
