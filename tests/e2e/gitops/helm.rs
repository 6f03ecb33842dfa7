//! Helm releases: Nexus' own, and ours.

use std::fs;

use nexus_tests::{CONFIG_MAP, CRD, Fleet, Output, objects::*, scratch_dir, workspace_root};
use serde_json::{Value, json};

use crate::common::{installed, private};

const TEMPLATES: &str = "nexusalgorithmtemplates.science.sneaksanddata.com";

/// Installs a chart of one object.
fn release(fleet: &Fleet, line: &str, object: &Value) -> Output {
    let chart = scratch_dir();
    fs::create_dir(chart.path().join("templates")).unwrap();
    fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: theirs, version: 1.0.0}").unwrap();
    fs::write(chart.path().join("templates/it.yaml"), serde_saphyr::to_string(object).unwrap()).unwrap();
    fleet.kubectl.shell(&format!("helm install {line} {}", chart.path().display())).unwrap().run()
}

fn ours(fleet: &Fleet, line: &str) -> Output {
    let (chart, namespace) = (workspace_root().join("manifests/chart"), &fleet.namespace);
    let flags = format!("-n {namespace} --set namespace={namespace},crds.install=false,shard.name=eu");
    fleet.kubectl.shell(&format!("helm upgrade --install {line} {} {flags}", chart.display())).unwrap().run()
}

#[tokio::test]
async fn the_chart_does_not_replace_another_charts_release_and_join_does_not_break_its_own() {
    let fleet = installed();
    release(&fleet, "nexus", &config_map("scheduler", "one")).success();
    let refused = ours(&fleet, "nexus --set role=member").expect_code(1);
    assert!(refused.stderr.contains("seems to be of another chart"), "{refused}");
    assert!(fleet.controller.client.get(CONFIG_MAP, "scheduler").await.is_some());

    let roles = ["member --set role=member", "agent --set role=shard,shard.owner= --kube-context eu"];
    fleet.nexus("join eu --shard-context eu --prepare").success();
    for (line, release) in roles.into_iter().zip(["member", "agent"]) {
        ours(&fleet, line).success();
        let refused = fleet.nexus("join eu --shard-context eu --wait=false --image example.org/other").expect_code(1);
        for advice in [&format!("`helm upgrade {release} "), "`kubectl nexus credential eu --shard-context eu`"] {
            assert!(refused.stderr.contains(advice), "{refused}");
        }
    }
    roles.into_iter().for_each(|line| drop(ours(&fleet, line).success()));
    let again = fleet.nexus("join eu --shard-context eu --dry-run=shard").success();
    assert!(again.stdout.contains("name: NEXUS_OWNER\n          value: \"\""), "{again}");
}

#[tokio::test]
async fn a_copied_crd_is_kept_up_to_date_until_helm_adopts_it() {
    let fleet = private();
    let (source, shard) = (&fleet.controller.client, &fleet.shard("eu").client);
    let with = |fields: &[&str]| {
        let fields = Value::from_iter(fields.iter().map(|name| (*name, json!({"type": "string"}))));
        crd(TEMPLATE, "nexusalgorithmtemplates", &json!({"type": "object", "properties": fields}), &anything())
    };
    let versions = async || shard.get(CRD, TEMPLATES).await.unwrap()["spec"]["versions"].take();
    fleet.install();
    // As the first release left it.
    let apply = fleet.kubectl.command("--context eu apply --server-side --field-manager kubectl-nexus -f -");
    apply.stdin(&with(&["a"]).to_string()).run().success();
    for fields in [&["a", "b"][..], &["a", "b", "c"]] {
        source.install_crds(&[with(fields)]).await;
        fleet.join("eu", "");
        assert_eq!(versions().await, with(fields)["spec"]["versions"]);
    }

    release(&fleet, "nexus-crd -n nexus --kube-context eu", &with(&["a", "d"])).success();
    let output = fleet.nexus("join eu --shard-context eu --wait=false").success();
    assert!(output.stderr.contains("not ours to replace, and lacks spec.b, spec.c"), "{output}");
    assert_eq!(versions().await, with(&["a", "d"])["spec"]["versions"]);
}
