//! `install` and `uninstall`, and the CRDs that they and `join` add or leave alone.

use nexus_tests::{CRD, Client, Fleet, Kind, SECRET, SYSTEM_NAMESPACE, eventually_eq, objects::*};
use serde_json::{Value, json};

use crate::{
    common::{installed, joined, private},
    manifests::objects,
};

pub const DEPLOYMENT: Kind = ("apps/v1", "Deployment");
pub const ROLE: Kind = ("rbac.authorization.k8s.io/v1", "Role");
pub const BINDING: Kind = ("rbac.authorization.k8s.io/v1", "RoleBinding");

const GROUP: &str = "science.sneaksanddata.com";
const MLA_CRD: &str = "machinelearningalgorithms.science.sneaksanddata.com";

/// The pod template of `agent` or `coordinator`, if it is deployed.
pub async fn template(fleet: &Fleet, client: &Client, component: &str) -> Option<Value> {
    let name = format!("{}-{component}", fleet.namespace);
    Some(client.namespace(SYSTEM_NAMESPACE).get(DEPLOYMENT, &name).await?["spec"]["template"].take())
}

/// The name and spec of each CRD of Nexus.
async fn nexus_crds(client: &Client) -> Vec<(Value, Value)> {
    let crds = client.list(CRD).await.into_iter().filter(|crd| crd["spec"]["group"] == GROUP);
    crds.map(|crd| (crd["metadata"]["name"].clone(), crd["spec"].clone())).collect()
}

#[tokio::test]
async fn a_nexus_crd_is_added_only_where_there_is_none_and_is_never_replaced() {
    let fleet = private();
    let (source, shard) = (&fleet.controller.client, &fleet.shard("eu").client);
    let theirs = [
        ("v1", "algorithms"),
        ("v1", "machinelearningalgorithms"),
        ("v2", "machinelearningalgorithms"),
        ("v2", "algorithms"),
    ];
    for (version, plural) in theirs {
        source.install_crds(&[open_crd((&format!("{GROUP}/{version}"), MLA.1), plural)]).await;
        let before = nexus_crds(source).await;
        let output = fleet.nexus("install").success();
        assert_eq!(nexus_crds(source).await, before, "{version} {plural}");
        assert_eq!(output.stderr.contains("serves no namespaced v1"), version == "v2", "{output}");
        source.delete(CRD, &format!("{plural}.{GROUP}")).await;
        eventually_eq("the CRDs", 0, async || nexus_crds(source).await.len()).await;
        let is_served = async || source.status_of(&format!("/apis/{GROUP}/{version}")).await.unwrap() == 200;
        eventually_eq("their discovery", false, is_served).await;
    }
    fleet.install();
    assert!(source.get(CRD, MLA_CRD).await.is_some());

    source.install_crds(&[open_crd(TEMPLATE, "nexusalgorithmtemplates")]).await;
    source.install_crds(&[open_crd(WORKGROUP, "nexusalgorithmworkgroups")]).await;
    shard
        .install_crds(&[open_crd(MLA, "algorithms"), open_crd((&format!("{GROUP}/v2"), WORKGROUP.1), "workgroups")])
        .await;
    let mut expected = nexus_crds(shard).await;
    expected.insert(1, nexus_crds(source).await.remove(1));
    let output = fleet.nexus("join eu --shard-context eu --wait=false").success();
    assert_eq!(nexus_crds(shard).await, expected);
    assert!(output.stderr.contains("the NexusAlgorithmWorkgroup CRD cannot simply be copied"), "{output}");
}

#[tokio::test]
async fn dry_runs_apply_to_bare_clusters_and_uninstall_leaves_all_that_was_synced() {
    let fleet = private();
    let (source, shard) = (&fleet.controller.client, &fleet.shard("eu").client);
    let apply = |context: &str, line: &str| {
        let yaml = fleet.nexus(line).success().stdout;
        assert!(!yaml.contains("kind: Namespace\n") && !yaml.contains(MLA_CRD), "no removal may take these:\n{yaml}");
        let apply = format!("--context {context} create --validate=strict --warnings-as-errors -f -");
        fleet.kubectl.command(&apply).stdin(&yaml).run().success();
    };
    assert!(fleet.nexus("install --dry-run").stderr.contains("first run `kubectl nexus install --prepare`"));
    fleet.nexus("install --prepare").success();
    apply("controller", "install --dry-run");
    eventually_eq("status", 0, async || fleet.nexus("status").code).await;
    nexus_tests::eventually("the MLA CRD", async || source.try_get(MLA, "a").await).await;
    assert!(fleet.nexus("join eu --shard-context eu --dry-run").stderr.contains(&format!("CRD {MLA_CRD}; first run")));
    fleet.nexus("join eu --shard-context eu --prepare").success();
    apply("eu", "join eu --shard-context eu --dry-run=shard");
    apply("controller", "join eu --shard-context eu --dry-run=controller --label gpu=no,v=1.10,y=on,n=0o7,t=1_0");
    let labels = json!({"gpu": "no", "v": "1.10", "y": "on", "n": "0o7", "t": "1_0"});
    assert_eq!(source.get(SHARD, "eu").await.unwrap()["metadata"]["labels"], labels);
    let copied = shard.get(CRD, MLA_CRD).await.unwrap();
    assert_eq!(copied["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/prune"], "disabled");

    let agent = joined(&fleet, "eu").await;
    source.apply(&secret("db", "one")).await;
    source.apply(&mla("a", "v1", &["secret/db"])).await;
    fleet.reaches("a", "Synced").await;

    fleet.nexus("uninstall").expect_code(1);
    assert!(fleet.nexus("uninstall -n second --yes").expect_code(1).stderr.contains("correct -n"));
    fleet.nexus("install -n second").success();
    assert!(fleet.nexus("uninstall -n second --yes").success().stdout.contains("kept our CRDs"));
    assert_eq!(fleet.item("a")["state"], "Synced");
    let may = |verb: &str| {
        let account = "system:serviceaccount:nexus-system:nexus-shard-eu";
        fleet.kubectl.run(&format!("auth can-i {verb} customresourcedefinitions -A --as {account}")).code == 0
    };
    assert!(may("get") && !may("list"));

    fleet.kubectl.command("nexus uninstall").stdin("y\n").run().success();
    eventually_eq("the CRDs", [MLA_CRD], async || source.names(CRD).await).await;
    agent.says(503, "").await;
    for client in [source.clone(), source.namespace(SYSTEM_NAMESPACE)] {
        for kind in [ROLE, BINDING, DEPLOYMENT, ("v1", "ServiceAccount")] {
            assert_eq!(client.names(kind).await, [""; 0], "{kind:?}");
        }
    }
    for kind in ["ClusterRole", "ClusterRoleBinding"] {
        assert!(!source.names((ROLE.0, kind)).await.iter().any(|name| name.ends_with("-definitions")));
    }
    fleet.nexus("uninstall --yes").success();
    fleet.nexus("leave eu --shard-context eu").success();
    assert_eq!(template(&fleet, shard, "agent").await, None);
    for client in [source, shard] {
        assert_eq!((client.names(MLA).await, client.names(SECRET).await), (vec!["a".into()], vec!["db".into()]));
    }
}

#[tokio::test]
async fn install_can_be_repeated_and_keeps_a_chosen_image_and_its_dry_run_writes_nothing() {
    let fleet = installed();
    fleet.nexus("install --image example.org/mine:1").success();
    let before = template(&fleet, &fleet.controller.client, "coordinator").await.unwrap();
    assert_eq!(before["spec"]["containers"][0]["image"], "example.org/mine:1");
    assert!(fleet.nexus("install").success().stderr.contains("keeping the image"));
    assert_eq!(template(&fleet, &fleet.controller.client, "coordinator").await.unwrap(), before);

    let other = format!("{}-dry", fleet.namespace);
    let mark = fleet.controller.plane.audit().mark();
    assert!(
        objects(fleet.nexus(&format!("install --dry-run -n {other}")))
            .contains_key(&format!("Role {other}/nexus-coordinator"))
    );
    let requests = fleet.controller.plane.audit().since(mark).filter(|request| request.uri.contains(&other));
    assert!(!requests.is_empty() && requests.clone().writes().is_empty(), "{requests:?}");
}

#[tokio::test]
async fn install_and_join_add_the_memory_limit_but_keep_resources_that_someone_has_sized() {
    let fleet = installed();
    fleet.join("eu", "");
    for (client, component, line, request, limit) in [
        (&fleet.controller.client, "coordinator", "install", "64Mi", "1Gi"),
        (&fleet.shards[0].client, "agent", "join eu --shard-context eu --wait=false", "32Mi", "256Mi"),
    ] {
        let requests = json!({"cpu": "20m", "memory": request});
        let raised = json!({"requests": requests, "limits": {"memory": "3Gi"}});
        let unlimited = json!({"requests": {"cpu": "20m", "memory": "2Gi"}});
        for (deployed, expected) in [
            (json!({"requests": requests}), json!({"requests": requests, "limits": {"memory": limit}})),
            (raised.clone(), raised),
            (unlimited.clone(), unlimited),
        ] {
            let (system, name) = (client.namespace(SYSTEM_NAMESPACE), format!("{}-{component}", fleet.namespace));
            let mut pod = template(&fleet, client, component).await.unwrap();
            pod["spec"]["containers"][0]["resources"] = deployed;
            system.patch(DEPLOYMENT, &name, &json!({"spec": {"template": pod}})).await;
            fleet.nexus(line).success();
            let pod = template(&fleet, client, component).await.unwrap();
            assert_eq!(pod["spec"]["containers"][0]["resources"], expected, "{line}");
        }
    }
}

#[test]
fn no_fleet_is_installed_beside_the_agents_credentials() {
    let fleet = installed();
    for line in ["install", "join eu --shard-context eu"] {
        let output = fleet.nexus(&format!("{line} -n nexus-system")).expect_code(2);
        assert!(output.stderr.contains("cannot hold a fleet"), "{output}");
    }
}

#[tokio::test]
async fn both_pods_pass_the_restricted_level_that_their_namespace_enforces() {
    let fleet = installed();
    fleet.join("eu", "");
    for (site, component) in [(&fleet.controller, "coordinator"), (fleet.shard("eu"), "agent")] {
        let mut pod = object(("v1", "Pod"), &fleet.namespace, template(&fleet, &site.client, component).await.unwrap());
        let create =
            fleet.kubectl.command(&format!("--context {} -n nexus-system create --dry-run=server -f -", site.name));
        create.clone().stdin(&pod.to_string()).run().success();

        let security = &mut pod["spec"]["containers"][0]["securityContext"];
        assert_eq!(security["readOnlyRootFilesystem"], true);
        security["allowPrivilegeEscalation"] = json!(true);
        let refused = create.stdin(&pod.to_string()).run().expect_code(1);
        assert!(refused.stderr.contains("PodSecurity \"restricted"), "{refused}");
    }
}
