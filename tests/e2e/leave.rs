//! `leave`: access always ends, and copies go only when that is asked for and confirmed.

use nexus_tests::{Fleet, SECRET, SYSTEM_NAMESPACE, eventually, eventually_eq, free_port, objects::*};
use serde_json::json;

use crate::{
    common::{installed, joined},
    install::{BINDING, ROLE, template},
    join::{as_agent, listing_secrets_gets},
};

async fn sync_an_algorithm(fleet: &Fleet) {
    fleet.controller.client.apply(&secret("db", "one")).await;
    fleet.controller.client.apply(&mla("a", "v1", &["secret/db"])).await;
    fleet.reaches("a", "Synced").await;
}

#[tokio::test]
async fn leave_revokes_the_token_and_every_grant_and_the_running_agent_keeps_its_copies() {
    let fleet = installed();
    let (source, shard) = (&fleet.controller.client, &fleet.shard("eu").client);
    fleet.join("eu", "");
    let (_coordinator, agent) = (fleet.coordinator().await.start(), fleet.agent("eu").await.start());
    sync_an_algorithm(&fleet).await;
    let former = as_agent(&fleet, "eu").await;

    fleet.nexus("leave eu").success();

    listing_secrets_gets(&fleet, &former, 401).await;
    agent.says(503, "").await;
    let roles = ["nexus-author", "nexus-coordinator", "nexus-operator", "nexus-viewer"];
    eventually_eq("the Roles", roles, async || source.names(ROLE).await).await;
    for kind in [BINDING, LEASE] {
        eventually_eq(kind.1, ["nexus-coordinator"], async || source.names(kind).await).await;
    }
    for kind in [SHARD, REPORT] {
        eventually_eq(kind.1, [""; 0], async || source.names(kind).await).await;
    }
    assert_eq!((shard.names(MLA).await, shard.names(SECRET).await), (vec!["a".into()], vec!["db".into()]));

    fleet.nexus("leave eu --shard-context eu").success();
    assert_eq!(template(&fleet, shard, "agent").await, None);
    let credential = format!("{}-agent-credential", fleet.namespace);
    assert_eq!(shard.namespace(SYSTEM_NAMESPACE).get(SECRET, &credential).await, None);
    assert_eq!(shard.names(ROLE).await, [""; 0]);
    assert_eq!(shard.secret_value("db").await.unwrap(), "one");

    fleet.join("eu", "");
    listing_secrets_gets(&fleet, &as_agent(&fleet, "eu").await, 403).await;
    listing_secrets_gets(&fleet, &former, 401).await;
}

#[tokio::test]
async fn a_dead_shard_can_leave_but_a_mistyped_name_or_context_cannot() {
    let fleet = installed();
    fleet.join("eu", "");
    fleet.join("us", "");
    let wrong = fleet.nexus("leave eu --shard-context us --purge --yes").expect_code(2);
    assert!(wrong.stderr.contains("that cluster is shard us"), "{wrong}");
    fleet.nexus("leave eu --shard-context controller --purge --yes").expect_code(2);

    let dead = fleet.shard("eu").plane.admin().server(&format!("https://127.0.0.1:{}", free_port()));
    fleet
        .kubeconfig
        .rewrite(&[("controller", fleet.controller.plane.admin().namespace(&fleet.namespace)), ("eu", dead)]);
    for line in ["leave ue", "leave ue --shard-context eu"] {
        assert!(!fleet.nexus(line).expect_code(1).stdout.contains("has left"));
    }
    assert_eq!(fleet.controller.client.names(SHARD).await, ["eu", "us"]);

    let output = fleet.nexus("leave eu --shard-context eu").success();
    assert!(output.stderr.contains("cannot reach the shard"), "{output}");
    assert_eq!(fleet.controller.client.names(SHARD).await, ["us"]);
    let near = fleet.nexus("leave us-2").expect_code(1).stderr;
    assert!(near.contains("may have left already") && !near.contains("did you mean"), "{near}");
}

#[tokio::test]
async fn purge_asks_first_and_deletes_only_what_is_still_ours() {
    let fleet = installed();
    let (source, shard) = (&fleet.controller.client, &fleet.shard("eu").client);
    let agent = joined(&fleet, "eu").await;
    sync_an_algorithm(&fleet).await;
    source.apply(&mla("b", "v1", &[])).await;
    fleet.reaches("b", "Synced").await;
    drop(agent);
    shard.apply(&secret("local", "one")).await;
    shard.apply(&mla("local", "v1", &[])).await;

    let purge = fleet.kubectl.command("nexus leave eu --shard-context eu --purge");
    for answer in ["", "n\n"] {
        let output = purge.clone().stdin(answer).run().expect_code(1);
        assert!(output.stdout.contains("to delete: secret/db") && !output.stdout.contains("local"), "{output}");
    }
    assert_eq!(source.names(SHARD).await, ["eu"]);
    assert_eq!(shard.names(MLA).await, ["a", "b", "local"]);

    // The answer comes only once two copies have changed under the question.
    let folder = nexus_tests::scratch_dir();
    let script = r#"{ until [ -e "$0/go" ]; do sleep 0.05; done; echo y; } | "$1" leave eu --shard-context eu --purge"#;
    let shell = nexus_tests::Program::new("sh").args(["-c", script]).arg(folder.path()).arg(&fleet.product.plugin);
    let purge = shell.env("KUBECONFIG", &fleet.kubeconfig).spawn();
    eventually("the question", async || purge.stderr().contains("[y/N]").then_some(()).ok_or_else(|| purge.log()))
        .await;
    shard.patch(MLA, "a", &json!({"metadata": {"annotations": {"touched": "yes"}}})).await;
    let owner = json!({"science.sneaksanddata.com/configuration-owner": "another"});
    shard.patch(MLA, "b", &json!({"metadata": {"labels": owner}})).await;
    std::fs::write(folder.path().join("go"), "").unwrap();
    purge.output().success();

    assert_eq!(shard.names(MLA).await, ["b", "local"]);
    assert_eq!(shard.names(SECRET).await, ["local"]);
    assert_eq!((source.names(MLA).await.len(), source.names(SECRET).await.len()), (2, 1));
}
