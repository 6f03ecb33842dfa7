//! `status` and `wait`.

use nexus_tests::{Daemon, Fleet, Program, eventually, objects::*};
use serde_json::{Value, json};

use crate::{
    common::{installed, joined},
    coordinator::support::*,
};

async fn shows(daemon: &Daemon, words: &str) {
    eventually(words, async || if daemon.stdout().contains(words) { Ok(()) } else { Err(daemon.log()) }).await;
}

/// Runs a shell line in which `$NEXUS` is the plugin.
fn shell(fleet: &Fleet, line: &str) -> Program {
    Program::new("bash").args(["-c", line]).env("NEXUS", &fleet.product.plugin).env("KUBECONFIG", &fleet.kubeconfig)
}

#[tokio::test]
async fn every_form_of_status_tells_the_same_story() {
    let fleet = installed();
    let _agents = (joined(&fleet, "eu").await, joined(&fleet, "us").await);
    let source = &fleet.controller.client;
    fleet.shard("us").client.apply(&secret("key", "theirs")).await;
    for name in ["db", "key"] {
        source.apply(&secret(name, "hunter2")).await;
    }
    source.apply(&mla("churn", "v1", &["secret/db"])).await;
    source.apply(&mla("forecast", "v1", &["secret/key"])).await;
    fleet.reaches("churn", "Synced").await;
    let table =
        prints(&fleet, "status", &["mla/churn     2/2     Synced", "mla/forecast  1/2     Failed  us: Secret"]).await;
    assert_has(&table.success().stdout, &["SHARD  HEARTBEAT", "region=eu"]);
    assert_has(&fleet.nexus("status -o wide").stdout, &["SYNCED TO", "eu,us", "secret/key", "Namespace"]);
    assert_has(
        &fleet.nexus("status forecast").stdout,
        &["secret/key", "eu  Synced", "us  Failed", "Next:", "adopt=true"],
    );
    let json = fleet.status();
    let yaml: Value = serde_saphyr::from_str(&fleet.nexus("status -o yaml").success().stdout).unwrap();
    assert_eq!(yaml["items"], json["items"]);
    assert_eq!(json["items"][1]["shards"][1]["reason"], "ErrResourceExists");
    assert_eq!((&json["shards"][0]["name"], &json["shards"][0]["online"]), (&json!("eu"), &json!(true)));
    assert_eq!(fleet.nexus("status --shard eu -o json").json()["items"][1]["state"], "Synced");
    assert_eq!(fleet.nexus("status -l team=none -o json").success().json()["items"], json!([]));
    assert_has(&fleet.nexus("status forcast").expect_code(1).stderr, &["did you mean mla/forecast?"]);
    assert_has(&fleet.nexus("status --shard eu1").expect_code(1).stderr, &["did you mean eu?"]);

    fleet.nexus("wait forecast --shard eu").success();
    let behind = fleet.nexus("wait --all --timeout 1s").expect_code(1).stderr;
    assert_has(&behind, &["timed out", "mla/forecast: Failed, us: Secret \"key\""]);
    assert!(!behind.contains("churn"), "{behind}");

    fleet.nexus("pause churn --reason bad-model").success();
    source.apply(&secret("db", "hunter3")).await;
    fleet.nexus("wait secret/db --timeout 0").expect_code(1);
    let frozen = ["frozen by", "mla/churn  \"bad-model\"", "used by", "eu  Paused", "0/2", "resume mla/churn"];
    prints(&fleet, "status secret/db", &frozen).await;
    let targeted = format!("status churn --context controller -n {}", fleet.namespace);
    let next = format!("kubectl nexus --context controller -n {} resume mla/churn", fleet.namespace);
    assert_has(&fleet.nexus(&targeted).stdout, &[&next]);
}

#[tokio::test]
async fn watch_and_wait_follow_changes() {
    let fleet = installed();
    let (source, agent) = (&fleet.controller.client, joined(&fleet, "eu").await);
    source.apply(&mla("a", "v1", &["secret/db"])).await;
    let watch = fleet.kubectl.command("nexus status -w").spawn();
    let wait = fleet.kubectl.command("nexus wait a").spawn();
    shows(&watch, "Failed").await;
    source.apply(&secret("db", "one")).await;
    shows(&watch, "1/1     Synced").await;
    assert_eq!(wait.output().success().stdout, "mla/a Synced\n");
    assert!(!watch.stdout().contains('\x1b'));

    agent.freeze();
    source.apply(&secret("db", "two")).await;
    assert_has(&fleet.nexus("wait a --timeout 0").expect_code(1).stderr, &["mla/a: "]);
    agent.thaw();
    fleet.nexus("wait a").success();
}

#[tokio::test]
async fn a_viewer_who_may_not_read_secrets_sees_the_same() {
    let fleet = installed();
    let (_coordinator, agent) = (coordinating(&fleet, "").await, referenced(&fleet, "eu").await);
    let source = &fleet.controller.client;
    let refused = fleet.nexus("status --as alice").expect_code(2).stderr;
    assert_has(&refused, &["no access", "ask for"]);
    assert_eq!(refused.lines().count(), 1);

    let viewer = viewer(&fleet).await;
    source.apply(&secret("db", "one")).await;
    source.apply(&mla("a", "v1", &["secret/db"])).await;
    prints(&fleet, &format!("status secret/db {viewer}"), &["mla/a", "eu  Synced"]).await;
    fleet.nexus(&format!("wait a {viewer}")).success();
    assert_has(&fleet.nexus(&format!("doctor {viewer}")).success().stdout, &["skipped", "you cannot pause"]);

    agent.freeze();
    source.apply(&secret("db", "two")).await;
    prints(&fleet, &format!("status {viewer}"), &["mla/a  0/1     Pending"]).await;
}

#[tokio::test]
async fn output_is_safe_for_terminals_and_pipes() {
    let fleet = installed();
    let (source, _agent) = (&fleet.controller.client, joined(&fleet, "eu").await);
    let hostile = "x\u{1b}]0;title\u{7}\u{9b}2J\u{7f}\u{202e}\r";
    let paused = annotated(mla("a", hostile, &[&format!("secret/{hostile}")]), "paused", "true");
    source.apply(&annotated(annotated(paused, "paused-reason", hostile), "paused-by", hostile)).await;
    source.apply(&annotated(mla("b", "v1", &[]), "shard-selector", hostile)).await;
    source.apply(&mla("c", hostile, &[])).await;
    source.apply(&annotated(annotated(secret("db", "x"), "paused", "true"), "paused-on", hostile)).await;
    source.patch(SHARD, "eu", &annotated(annotated(json!({}), "paused", "true"), "paused-reason", hostile)).await;
    let formats = ["status", "status a b", "status -o wide", "status -o json", "status -o yaml"];
    for line in formats.into_iter().chain([
        "status --summary",
        "status -o name",
        "shards",
        "shards eu",
        "status secret/db",
        "doctor",
        "wait --all --timeout 0",
        "diff --shard-context us",
        "__complete status s",
    ]) {
        let output = fleet.nexus(line);
        let is_hostile = |c: char| c == '\u{202e}' || c.is_control() && c != '\n';
        assert!(
            output.code < 2 && !output.stdout.contains(is_hostile) && !output.stderr.contains(is_hostile),
            "{line}: {output:?}"
        );
    }

    for line in ["status", "status -w", "status -o json", "--help", "completion"] {
        // The reader has gone before the plugin starts.
        let closed = shell(&fleet, &format!("exec > >(true); wait $!; \"$NEXUS\" {line}")).run();
        assert_eq!((closed.code, &*closed.stderr), (0, ""), "{line}");
    }
    let on_terminal = shell(&fleet, "script -qec '\"$NEXUS\" status' /dev/null").env("TERM", "xterm");
    assert_has(&on_terminal.run().success().stdout, &["\x1b[31mFailed"]);
    let plain = on_terminal.env("NO_COLOR", "1").run().success().stdout;
    assert!(plain.contains("Failed") && !plain.contains('\x1b'), "{plain:?}");
}
