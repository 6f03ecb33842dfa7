//! `--help`, and what the chart has for dashboards.

use nexus_tests::{Program, client::read_yaml, workspace_root};

use super::*;
use crate::{common::product, manifests::chart};

#[test]
fn help_starts_with_examples_and_leaves_the_connection_flags_to_options() {
    let run = |line: &str| Program::new(&product().plugin).args(line.split(' ')).run().success().stdout;
    for command in ["--help", "status --help", "pause -h", "rollout undo --help", "help shards"] {
        let help = run(command);
        assert!(help.find("Examples:").unwrap() < help.find("Usage:").unwrap(), "{help}");
        assert!(help.contains("kubectl nexus options") && !help.contains("--client-key"), "{help}");
    }
    assert_has(&run("options"), &["--client-key", "--namespace", "--as-group"]);
}

#[test]
fn the_chart_brings_the_monitor_the_rules_and_the_dashboard_only_when_asked() {
    let of_kind = |objects: &crate::manifests::Objects, kind| objects.values().find(|it| it["kind"] == kind).cloned();
    let monitoring = json!({"podMonitor": true, "prometheusRule": true, "dashboard": true, "labels": {"release": "p"}});
    for role in ["controller", "shard"] {
        let plain = chart(role, &json!({"shard": {"name": "eu"}}));
        let all = chart(role, &json!({"shard": {"name": "eu"}, "monitoring": monitoring}));
        assert_eq!(all.len(), plain.len() + 3);
        let [pod, monitor, rules, board] =
            ["Deployment", "PodMonitor", "PrometheusRule", "ConfigMap"].map(|kind| of_kind(&all, kind).unwrap());
        assert_eq!(monitor["spec"]["selector"], pod["spec"]["selector"]);
        let port = &pod["spec"]["template"]["spec"]["containers"][0]["ports"][0]["name"];
        assert_eq!(&monitor["spec"]["podMetricsEndpoints"][0]["port"], port);
        assert_eq!(rules["spec"], read_yaml(workspace_root().join("manifests/alerts.yaml"))[0]);
        assert_eq!(rules["metadata"]["labels"]["release"], "p");
        assert_eq!(board["data"]["nexus-sync.json"], include_str!("../../../manifests/dashboard.json"));
    }
}
