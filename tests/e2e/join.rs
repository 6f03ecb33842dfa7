//! `join`: what it sets up, what it keeps when repeated, and what it refuses.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use nexus_tests::{Client, Fleet, Relay, SECRET, SYSTEM_NAMESPACE, eventually, eventually_eq, objects::*};
use serde_json::{Value, json};

use crate::{
    common::{installed, joined},
    install::{ROLE, template},
    manifests::objects,
};

/// The agent's kubeconfig, or `Null`.
pub async fn credential(fleet: &Fleet, context: &str) -> Value {
    let system = fleet.shard(context).client.namespace(SYSTEM_NAMESPACE);
    let Some(secret) = system.get(SECRET, &format!("{}-agent-credential", fleet.namespace)).await else {
        return Value::Null;
    };
    let bytes = STANDARD.decode(secret["data"]["kubeconfig"].as_str().unwrap()).unwrap();
    serde_saphyr::from_str(std::str::from_utf8(&bytes).unwrap()).unwrap()
}

async fn token(fleet: &Fleet, context: &str) -> String {
    credential(fleet, context).await["users"][0]["user"]["token"].as_str().unwrap().into()
}

/// The controller cluster, with the token that the agent in `context` has now.
pub async fn as_agent(fleet: &Fleet, context: &str) -> Client {
    fleet.controller.plane.admin().token(&token(fleet, context).await).client()
}

/// Waits until listing Secrets is answered with this code.
pub async fn listing_secrets_gets(fleet: &Fleet, client: &Client, code: u16) {
    let path = format!("/api/v1/namespaces/{}/secrets", fleet.namespace);
    eventually_eq("the answer", code, async || client.status_of(&path).await.unwrap().as_u16()).await;
}

#[tokio::test]
async fn join_succeeds_only_once_the_agent_has_a_heartbeat() {
    let fleet = installed();
    let output = fleet.nexus("join eu --shard-context eu --timeout 1s").expect_code(1);
    assert!(output.stderr.contains(&format!("logs deployment/{}-agent", fleet.namespace)), "{output}");
    assert!(!output.stdout.contains("has joined"));

    let join = fleet.kubectl.command("nexus join eu --shard-context eu --access namespace").spawn();
    let is_applied = async || join.stdout().contains("applied deployment/").then_some(()).ok_or_else(|| join.log());
    eventually("the Deployment", is_applied).await;
    let _agent = fleet.agent("eu").await.start();
    assert!(join.output().success().stdout.contains("eu has joined"));
    assert_eq!(fleet.status()["shards"][0]["online"], true);
}

#[tokio::test]
async fn joining_again_reissues_the_token_and_keeps_every_earlier_setting() {
    let fleet = installed();
    let (source, shard) = (&fleet.controller.client, &fleet.shard("eu").client);
    let relay = Relay::start(&fleet.controller.plane).unwrap();
    relay.cut();
    let flags = "--label region=eu --access namespace --image example.org/mine:1 --owner ncc --token-lifetime 2h";
    fleet.join("eu", &format!("{flags} --controller-url {}", relay.url()));
    let selector = json!({"matchLabels": {"team": "ml"}});
    let edit = annotated(json!({"spec": {"selector": selector}}), "paused", "true");
    let member = source.patch(SHARD, "eu", &edit).await;
    let (pod, first) = (template(&fleet, shard, "agent").await, token(&fleet, "eu").await);

    fleet.join("eu", "--label tier=gpu");

    let after = source.get(SHARD, "eu").await.unwrap();
    assert_eq!(after["spec"], json!({"access": "Namespace", "selector": selector}));
    assert_eq!(after["metadata"]["labels"], json!({"region": "eu", "tier": "gpu"}));
    assert_eq!(after["metadata"]["annotations"], member["metadata"]["annotations"]);
    assert_eq!(template(&fleet, shard, "agent").await, pod);
    assert_eq!(credential(&fleet, "eu").await["clusters"][0]["cluster"]["server"], relay.url());
    let second = token(&fleet, "eu").await;
    assert_ne!(first, second);
    let claims: Value =
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(second.split('.').nth(1).unwrap()).unwrap()).unwrap();
    assert_eq!(claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap(), 7200);

    let agent = as_agent(&fleet, "eu").await;
    listing_secrets_gets(&fleet, &agent, 200).await;
    fleet.join("eu", "--access referenced");
    listing_secrets_gets(&fleet, &agent, 403).await;
}

#[tokio::test]
async fn a_dry_run_has_no_credential_and_changes_nothing() {
    let fleet = installed();
    fleet.join("eu", "");
    let issued = token(&fleet, "eu").await;
    let sites = [&fleet.controller, fleet.shard("eu")];
    let marks = sites.map(|site| site.plane.audit().mark());

    let output = fleet.nexus("join eu --shard-context eu --dry-run --label a=b --access namespace");

    for token in [issued, fleet.controller.plane.admin().token] {
        assert!(!output.to_string().contains(&token));
    }
    assert!(output.stderr.contains("left out: Secret"), "{output}");
    let printed = objects(output);
    assert!(printed.contains_key(&format!("Shard {}/eu", fleet.namespace)));
    assert!(!printed.keys().any(|name| name.starts_with("Secret")));
    let prefix = format!("{}-", fleet.namespace);
    for (site, mark) in sites.into_iter().zip(marks) {
        let requests = site.plane.audit().since(mark).user_agent("kubectl-nexus");
        let ours = requests.filter(|request| request.namespace == fleet.namespace || request.name.starts_with(&prefix));
        assert!(!ours.is_empty() && ours.clone().writes().is_empty(), "{ours:?}");
    }
}

#[tokio::test]
async fn an_existing_identity_replaces_the_token_and_its_kubeconfig_is_kept() {
    let fleet = installed();
    fleet.join("eu", "");
    let former = as_agent(&fleet, "eu").await;
    fleet.join("eu", "--subject User:bob");
    assert_eq!(
        credential(&fleet, "eu").await["users"][0]["user"],
        json!({"tokenFile": "/var/run/nexus/identity/token"})
    );

    let with_file =
        fleet.kubectl.command("nexus join eu --shard-context eu --wait=false --subject User:bob --agent-kubeconfig");
    let everything = with_file.clone().arg(&fleet.kubeconfig).run().expect_code(2);
    assert!(everything.stderr.contains("one cluster and one user"), "{everything}");
    let bob = fleet.controller.plane.user("bob");
    let file = bob.clone().kubeconfig();
    with_file.arg(file.path()).run().success();
    fleet.join("eu", "--subject User:bob");
    fleet.join("eu", "");
    assert_eq!(token(&fleet, "eu").await, bob.token);

    let _running = [fleet.coordinator().await.start(), fleet.agent("eu").await.start()];
    fleet.controller.client.apply(&secret("db", "one")).await;
    fleet.controller.client.apply(&mla("a", "v1", &["secret/db"])).await;
    fleet.reaches("a", "Synced").await;
    listing_secrets_gets(&fleet, &bob.client(), 403).await;
    listing_secrets_gets(&fleet, &former, 401).await;
}

#[test]
fn join_warns_of_a_controller_url_that_no_pod_could_reach() {
    let fleet = installed();
    let warns = |flags: &str| {
        let output = fleet.nexus(&format!("join eu --shard-context eu --dry-run {flags}")).success();
        output.stderr.contains("could not reach the controller cluster")
    };
    assert!(warns(""));
    assert!(warns("--controller-url https://kubernetes.default.svc"));
    assert!(!warns("--controller-url https://controller.example"));
}

#[tokio::test]
async fn join_refuses_the_wrong_cluster_or_a_wrong_flag_before_it_changes_anything() {
    let fleet = installed();
    let _agent = joined(&fleet, "eu").await;
    eventually_eq("eu to be online", true, async || fleet.status()["shards"][0]["online"] == true).await;
    let roles = fleet.controller.client.names(ROLE).await;
    let cases = [
        ("x --shard-context controller", 2, "the controller cluster itself"),
        ("x --shard-context nowhere", 2, "nowhere"),
        ("x --shard-context us -n no-fleet", 2, "kubectl nexus install"),
        ("x --shard-context eu", 1, "already shard eu"),
        ("eu --shard-context us", 1, "another cluster is already shard eu"),
        ("x --shard-context us --token-lifetime 1m", 2, "10m"),
        ("x --shard-context us --controller-url http://controller.example", 2, "https"),
        ("x --shard-context us --subject ServiceAccount:/", 2, "NAMESPACE/NAME"),
    ];
    for (line, code, complaint) in cases {
        let output = fleet.nexus(&format!("join {line} --wait=false")).expect_code(code);
        assert!(output.stderr.contains(complaint), "{line}: {output}");
    }
    assert_eq!(fleet.controller.client.names(SHARD).await, ["eu"]);
    assert_eq!(fleet.controller.client.names(ROLE).await, roles);
    assert_eq!(credential(&fleet, "us").await, Value::Null);

    fleet.nexus("leave eu").success();
    let output = fleet.nexus("join x --shard-context eu --wait=false").expect_code(1);
    assert!(output.stderr.contains("`kubectl nexus leave eu --shard-context eu`"), "{output}");
    fleet.nexus("leave eu --shard-context eu").success();
    fleet.nexus("join x --shard-context eu --wait=false").success();
}

#[tokio::test]
async fn a_cluster_that_is_replaced_loses_its_token_and_cannot_take_its_successor_out() {
    let fleet = installed();
    let online =
        async |is: bool| eventually_eq("online", is, async || fleet.status()["shards"][0]["online"] == true).await;
    let agent = joined(&fleet, "eu").await;
    online(true).await;
    let former = as_agent(&fleet, "eu").await;
    drop(agent);
    online(false).await;

    fleet.nexus("join eu --shard-context us --wait=false").success();
    let _agent = fleet.agent("us").await.start();
    online(true).await;
    listing_secrets_gets(&fleet, &former, 401).await;

    let output = fleet.nexus("leave eu --shard-context eu").success();
    assert_eq!(template(&fleet, &fleet.shard("eu").client, "agent").await, None);
    assert!(output.stderr.contains("another cluster is now shard eu"), "{output}");
    listing_secrets_gets(&fleet, &as_agent(&fleet, "us").await, 200).await;
}
