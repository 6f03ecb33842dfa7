//! `diff`: the agent's plan, shown and not carried out.

use nexus_tests::{Fleet, Output, SECRET, objects::*};
use serde_json::json;

use crate::{
    common::{installed, joined},
    coordinator::support::*,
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
