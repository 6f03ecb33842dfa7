//! A namespace that holds no fleet.

use nexus_tests::objects::*;
use serde_json::json;

use crate::{common::installed, coordinator::support::*};

const COMMANDS: [&str; 10] = [
    "status",
    "status -o json",
    "status --summary",
    "shards",
    "shards -o name",
    "wait --all",
    "rollout status",
    "pause --reason typo",
    "resume",
    "resync --all",
];

#[tokio::test]
async fn a_namespace_without_a_fleet_is_an_error_and_an_empty_fleet_is_none() {
    let fleet = installed();
    let (client, rbac) = (&fleet.controller.client, "rbac.authorization.k8s.io/v1");
    let (bare, typo, viewer) = ["bare", "typo", "viewer"].map(|end| format!("{}-{end}", fleet.namespace)).into();
    client.create_namespace(&bare).await;
    let groups = ["nexus.sneaksanddata.com", "science.sneaksanddata.com", "coordination.k8s.io"];
    let rules = json!({"rules": [{"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list", "watch"]}]});
    client.apply(&object((rbac, "ClusterRole"), &viewer, rules)).await;
    let binding =
        json!({"roleRef": {"kind": "ClusterRole", "name": viewer}, "subjects": [{"kind": "User", "name": viewer}]});
    client.apply(&object((rbac, "ClusterRoleBinding"), &viewer, binding)).await;
    let may_list = async || fleet.kubectl.run(&format!("get shards --as {viewer}")).code;
    nexus_tests::eventually_eq("the binding to count", 0, may_list).await;

    for (flags, cause) in [
        (format!("-n {typo}"), format!("there is no namespace \"{typo}\"")),
        (format!("-n {bare}"), format!("found no fleet in namespace \"{bare}\"")),
        (format!("-n {typo} --as {viewer}"), format!("found no fleet in namespace \"{typo}\"")),
    ] {
        for command in COMMANDS {
            let output = fleet.nexus(&format!("{command} {flags}")).expect_code(1);
            assert_has(&output.stderr, &[&cause, "-n or --context"]);
            assert_eq!(output.stdout, "");
        }
    }
    for command in ["doctor", "prune --yes", "leave eu", "uninstall --yes"] {
        assert_has(&fleet.nexus(&format!("{command} -n {typo}")).expect_code(1).stderr, &[&typo]);
    }
    for command in ["diff --shard-context eu", "join eu --shard-context eu --wait=false"] {
        assert_has(&fleet.nexus(&format!("{command} -n {typo}")).expect_code(2).stderr, &[&typo, "correct -n"]);
    }
    assert_has(&fleet.nexus(&format!("status -n {typo} --as carol")).expect_code(2).stderr, &["-n or --context"]);
    assert_has(&fleet.nexus("status").success().stderr, &["found no shards and no algorithms"]);

    fleet.join("eu", "");
    let (audit, mark) = (fleet.controller.plane.audit(), fleet.controller.plane.audit().mark());
    fleet.nexus("status").success();
    let asked = audit.since(mark).user_agent("kubectl-nexus");
    assert!(!asked.clone().namespace(&fleet.namespace).is_empty());
    let names = [fleet.namespace.clone(), format!("{}-coordinator", fleet.namespace)];
    assert!(asked.filter(|request| names.contains(&request.name)).is_empty());
}
