//! A guard that disappears stays in force.

use nexus_tests::{CONFIG_MAP, SECRET, eventually, eventually_eq, objects::*};
use serde_json::{Value, json};

use super::{Pair, replace};
use crate::{
    coordinator::support::*,
    sync::scene::{Scene, assert_none},
};

const USERS: [&str; 5] = ["secret/withheld", "secret/local", "secret/varied", "secret/frozen", "secret/staged"];

/// Each Secret has one guard, and an algorithm of its name.
async fn guarded() -> Pair {
    let pair = Pair::with(&[
        careful(stage("canary", "eu", json!({}))),
        annotated(secret("withheld", "one"), "export", "false"),
        annotated(secret("local", "one"), "export-to", "region=eu"),
        annotated(secret("varied", "one"), "variant-by", "region"),
        secret("varied.eu", "for eu"),
        secret("varied.us", "for us"),
        secret("frozen", "one"),
        secret("staged", "one"),
    ])
    .await;
    pair.put(&USERS.map(|used| mla(&used["secret/".len()..], "v1", &[used]))).await;
    pair.fleet.nexus("wait varied frozen staged --timeout 80s").success();
    pair.put(&[annotated(secret("frozen", "one"), "paused", "true"), staged("staged", "one")]).await;
    pair.fleet.nexus("rollout status secret/staged --wait --timeout 80s").success();
    has_value(&pair.fleet, "eu", "local", Some("one")).await;
    pair.settle().await;
    pair
}

fn rewrite(pair: &Pair, value: &str, flags: &str) {
    USERS.iter().for_each(|used| replace(&pair.fleet, &secret(&used["secret/".len()..], value), flags));
}

async fn assert_guarded(pair: &Pair, local: &str, canary: &str) {
    pair.settle().await;
    assert_eq!(pair.values("withheld").await, ["", ""]);
    assert_eq!(pair.values("local").await, [local, ""]);
    assert_eq!(pair.values("varied").await, ["for eu", "for us"]);
    assert_eq!(pair.values("frozen").await, ["one", "one"]);
    assert_eq!(pair.values("staged").await, [canary, "one"]);
    can_read(&pair.fleet, "us", &["withheld", "local", "varied", "staged", "varied.us"], &["varied.us"]).await;
}

async fn pages(pair: &Pair) -> Vec<Value> {
    let all = pair.fleet.controller.client.list(CONFIG_MAP).await.into_iter();
    all.filter(|it| it["metadata"]["labels"]["nexus.sneaksanddata.com/guards"].is_string()).collect()
}

#[tokio::test]
async fn every_guard_outlives_a_rewrite_a_recreation_and_the_restart_of_every_part() {
    let mut pair = guarded().await;
    let start = pair.fleet.controller.plane.audit().mark();
    rewrite(&pair, "two", "");
    has_value(&pair.fleet, "eu", "staged", Some("two")).await;
    assert_guarded(&pair, "two", "two").await;

    pair.coordinator.terminate();
    pair.agents.iter_mut().for_each(|agent| _ = agent.terminate());
    rewrite(&pair, "three", "--force");
    pair.start_agents().await;
    assert_guarded(&pair, "three", "two").await;

    pair.coordinator = coordinating(&pair.fleet, "").await;
    has_value(&pair.fleet, "eu", "staged", Some("three")).await;
    assert_guarded(&pair, "three", "three").await;
    assert!(pair.fleet.controller.client.get(SECRET, "nexus-revision.staged.1").await.is_some());

    let requests = || pair.fleet.controller.plane.audit().since(start).namespace(&pair.fleet.namespace);
    assert_none(
        &requests()
            .resource("secrets")
            .name("withheld")
            .filter(|it| it.user.contains("-shard-") && it.code == Some(200)),
    );
    assert_none(&coordinator_writes(&pair.fleet, start).resource("secrets").name("withheld"));
}

#[tokio::test]
async fn a_failure_never_advises_releasing_a_limit_that_lets_the_shard_in() {
    let base = annotated(annotated(secret("db", "one"), "export-to", "region"), "variant-by", "region");
    let pair = Pair::with(&[base, secret("db.eu", "for eu"), mla("a", "v1", &["secret/db.eu"])]).await;
    has_value(&pair.fleet, "eu", "db.eu", Some("for eu")).await;
    replace(&pair.fleet, &secret("db", "two"), "");
    prints(&pair.fleet, "status a", &["variant-by is remembered; to release it:"]).await;
}

#[tokio::test]
async fn status_shows_what_is_remembered_and_its_command_releases_that() {
    let pair = guarded().await;
    let fleet = &pair.fleet;
    let guard = |name: &str, flags: &str| {
        fleet.nexus(&format!("status secret/{name} -o json {flags}")).success().json()["items"][0]["guards"][0].take()
    };
    assert_eq!((&guard("local", "")["value"], &guard("local", "")["remembered"]), (&json!("region=eu"), &json!(false)));
    rewrite(&pair, "two", "");
    prints(fleet, "status secret/withheld", &["export: false", "remembered", "export=true"]).await;
    prints(fleet, "status local", &["export-to is remembered; to release it:", "export-to=none"]).await;
    let viewer = viewer(fleet).await;
    eventually_eq("what a viewer is shown", json!(true), async || guard("varied", viewer)["remembered"].take()).await;

    for name in ["withheld", "local", "varied", "frozen", "staged"] {
        fleet.kubectl.shell(guard(name, "")["release"].as_str().unwrap()).unwrap().run().success();
        has_value(fleet, "us", name, Some("two")).await;
    }
    eventually("the record to be empty", async || {
        let text = pages(&pair).await[0]["metadata"]["annotations"]["nexus.sneaksanddata.com/guards"].take();
        if text == "{}" { Ok(()) } else { Err(text) }
    })
    .await;
    rewrite(&pair, "three", "");
    fleet.nexus("wait --all --timeout 80s").success();
    holds(&fleet.controller.client, ROLLOUT, &[]).await;
    assert_eq!(pair.values("withheld").await, ["three", "three"]);
}

#[tokio::test]
async fn nothing_is_copied_or_granted_until_a_lost_record_is_back() {
    let mut pair = guarded().await;
    rewrite(&pair, "two", "");
    has_value(&pair.fleet, "eu", "staged", Some("two")).await;
    let client = pair.fleet.controller.client.clone();
    let page = pages(&pair).await.remove(0);
    let name = page["metadata"]["name"].as_str().unwrap();
    client.delete(CONFIG_MAP, name).await;
    eventually_eq("the page to be made again", 1, async || pages(&pair).await.len()).await;

    pair.coordinator.terminate();
    pair.agents[0].terminate();
    client.delete(CONFIG_MAP, name).await;
    pair.coordinator = pair.fleet.coordinator().await.start();
    pair.agents[0] = pair.fleet.agent("eu").await.start();
    pair.coordinator.says(503, name).await;
    pair.agents[0].says(503, name).await;
    prints(&pair.fleet, "status", &[name, "restore it"]).await;

    let metadata = json!({"annotations": page["metadata"]["annotations"], "labels": page["metadata"]["labels"]});
    client.create(&object(CONFIG_MAP, name, json!({"metadata": metadata}))).await;
    pair.coordinator.says(200, "coordinating").await;
    assert_guarded(&pair, "two", "two").await;
}

#[tokio::test]
async fn an_agent_remembers_what_no_coordinator_has_recorded() {
    let (scene, mut agent) = Scene::running().await;
    scene.put(&[annotated(secret("db", "one"), "export", "false"), mla("a", "v1", &["secret/db"])]).await;
    scene.shows("a", "Failed", "export=false").await;
    scene.reported().await;
    agent.terminate();
    replace(&scene.fleet, &secret("db", "two"), "--force");
    let _agent = scene.start().await;
    scene.shows("a", "Failed", "export is remembered").await;
    scene.nexus("status secret/db", 0, "which no coordinator recorded");
    assert_eq!(scene.shard.secret_value("db").await, None);
    scene.annotate(SECRET, "db", "export", Some("true")).await;
    scene.synced("a").await;
}

#[tokio::test]
async fn a_fleet_with_no_guard_has_no_record() {
    let pair = Pair::with(&[secret("db", "one"), mla("a", "v1", &["secret/db"])]).await;
    pair.fleet.nexus("wait a --timeout 80s").success();
    let shard = pair.fleet.controller.client.get(SHARD, "eu").await.unwrap();
    assert_eq!(shard["metadata"]["annotations"]["nexus.sneaksanddata.com/guards-in"], Value::Null);
    assert_eq!(pages(&pair).await, [Value::Null; 0]);
}
