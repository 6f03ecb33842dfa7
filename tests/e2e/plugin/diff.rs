//! `diff`: the agent's plan, shown and not carried out.

use nexus_tests::{CONFIG_MAP, Fleet, Output, SECRET, objects::*};
use serde_json::json;

use crate::{
    common::{installed, joined},
    coordinator::support::*,
    install::DEPLOYMENT,
    sync::scene::ours,
};

/// Also checks that it wrote nothing, and showed no value of a Secret.
fn diff(fleet: &Fleet, flags: &str) -> Output {
    let logs = [&fleet.controller, fleet.shard("eu")].map(|site| (site.plane.audit(), site.plane.audit().mark()));
    let output = fleet.nexus(&format!("diff --shard-context eu {flags}"));
    for (log, mark) in logs {
        let writes = log.since(mark).namespace(&fleet.namespace).user_agent("kubectl-nexus").writes();
        assert!(writes.is_empty(), "{writes:#?}");
    }
    assert!(!["hunter", "aHVudGVy"].iter().any(|value| output.to_string().contains(value)), "{output}");
    output
}

#[tokio::test]
async fn it_previews_a_takeover_and_is_clean_once_the_agent_has_done_it() {
    let fleet = installed();
    let (source, shard) = (&fleet.controller.client, &fleet.shard("eu").client);
    source
        .apply(&object(SECRET, "db", json!({"stringData": {"value": "hunter2", "same": "hunter", "added": "hunter"}})))
        .await;
    source.apply(&mla("a", "v2", &["secret/db"])).await;
    assert_has(&diff(&fleet, "").expect_code(1).stdout, &["create mla/a", "create secret/db"]);

    shard.create_namespace(&fleet.namespace).await;
    source.apply(&secret("key", "hunter2")).await;
    source.apply(&config_map("settings", "visible")).await;
    source.apply(&mla("blocked", "v1", &["secret/key"])).await;
    source.apply(&annotated(mla("placed", "v1", &["configmap/settings"]), "shard-selector", "region=eu")).await;
    shard.apply(&ours(mla("a", "v1", &["secret/db"]))).await;
    shard.apply(&ours(mla("left-behind", "v1", &[]))).await;
    let mut old = ours(object(SECRET, "db", json!({"stringData": {"value": "hunter1", "same": "hunter"}})));
    old["metadata"]["annotations"] = json!({"kubectl.kubernetes.io/last-applied-configuration": "hunter1"});
    shard.apply(&old).await;
    shard.apply(&secret("key", "hunter0")).await;

    let preview = diff(&fleet, "--label region=eu").expect_code(1);
    assert_has(&preview.stderr, &["eu has not joined"]);
    assert_has(
        &preview.stdout,
        &["update mla/a", "-  imageTag: v1", "+  imageTag: v2", "create mla/placed", "+  value: visible"],
    );
    assert_has(&preview.stdout, &["update secret/db", "+  added: (hidden)", "   same: (hidden)", "(hidden, new)"]);
    assert_has(&preview.stdout, &["refuse mla/blocked: Secret \"key\"", "hold mla/left-behind"]);
    for names in ["a", "secret/db"] {
        let narrowed = diff(&fleet, names).expect_code(1).stdout;
        assert!(narrowed.contains("secret/db") && !narrowed.contains("blocked"), "{narrowed}");
    }

    assert_has(&diff(&fleet, "secret/key").expect_code(1).stdout, &["refuse mla/blocked"]);

    shard.delete(SECRET, "key").await;
    let mut agent = joined(&fleet, "eu").await;
    fleet.nexus("wait --all --timeout 80s").success();
    fleet.reaches("left-behind", "Held").await;
    assert_has(&diff(&fleet, "").success().stderr, &["no differences"]);

    agent.terminate();
    source.delete(MLA, "placed").await;
    shard.patch(SECRET, "db", &json!({"stringData": {"drift": "hunter"}})).await;
    assert_has(
        &diff(&fleet, "").expect_code(1).stdout,
        &["delete mla/placed", "delete configmap/settings", "-  drift: (hidden)"],
    );

    for target in ["", "--shard eu", "a", "secret/db"] {
        fleet.nexus(&format!("pause {target} --wait=false")).success();
    }
    for names in ["", "secret/db"] {
        let frozen = diff(&fleet, names).expect_code(1);
        assert!(frozen.stdout.contains("frozen mla/a") && !frozen.stdout.contains("drift"), "{frozen}");
        assert_has(&diff(&fleet, &format!("{names} --resumed")).expect_code(1).stdout, &["-  drift: (hidden)"]);
    }
    assert_has(
        &fleet.nexus("diff --shard-context controller").expect_code(2).stderr,
        &["the controller cluster itself"],
    );
}

#[tokio::test]
async fn it_holds_what_the_agents_delete_budget_would() {
    let fleet = installed();
    let (source, mut agent) = (&fleet.controller.client, joined(&fleet, "eu").await);
    source.apply(&mla("a", "v1", &[])).await;
    fleet.reaches("a", "Synced").await;
    agent.terminate();
    source.delete(MLA, "a").await;

    let (system, name) = (fleet.shard("eu").client.namespace("nexus-system"), format!("{}-agent", fleet.namespace));
    system.apply(&object(CONFIG_MAP, &name, json!({"data": {"NEXUS_DELETE_BUDGET": "0"}}))).await;
    assert_has(&diff(&fleet, "").expect_code(1).stdout, &["hold mla/a"]);
    let mut spec = system.get(DEPLOYMENT, &name).await.unwrap()["spec"].take();
    spec["template"]["spec"]["containers"][0]["args"] = json!(["sync", "--delete-budget", "1"]);
    system.patch(DEPLOYMENT, &name, &json!({"spec": spec})).await;
    assert_has(&diff(&fleet, "").expect_code(1).stdout, &["delete mla/a"]);
}

#[tokio::test]
async fn a_403_is_the_shards_refusal_unless_the_caller_lacks_the_right() {
    let fleet = installed();
    let (shard, group) = (fleet.shard("eu"), "admissionregistration.k8s.io/v1");
    fleet.join("eu", "");
    fleet.controller.client.apply(&mla("a", "v1", &[])).await;
    let rule = json!({"apiGroups": ["science.sneaksanddata.com"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["*"]});
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": fleet.namespace}});
    let policy = json!({"spec": {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [{"expression": "false", "reason": "Forbidden", "message": "closed"}],
    }});
    let binding = json!({"spec": {"policyName": fleet.namespace, "validationActions": ["Deny"]}});
    shard.client.apply(&object((group, "ValidatingAdmissionPolicy"), &fleet.namespace, policy)).await;
    shard.client.apply(&object((group, "ValidatingAdmissionPolicyBinding"), &fleet.namespace, binding)).await;
    prints(&fleet, "diff --shard-context eu", &["refuse mla/a", "closed"]).await;

    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]);
    shard.client.apply(&object(ROLE, "reader", json!({"rules": rules}))).await;
    let binding =
        json!({"roleRef": {"kind": "Role", "name": "reader"}, "subjects": [{"kind": "User", "name": "alice"}]});
    shard.client.apply(&object(BINDING, "reader", binding)).await;
    let contexts = [("controller", fleet.controller.plane.admin()), ("eu", shard.plane.user("alice"))];
    fleet.kubeconfig.rewrite(&contexts.map(|(name, access)| (name, access.namespace(&fleet.namespace))));
    let output = prints(&fleet, "diff --shard-context eu", &["create mla/a"]).await;
    assert_has(&output.stderr, &["you may not create machinelearningalgorithms"]);
}
