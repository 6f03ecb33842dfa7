//! Never deletes on doubt, where a watch is healthy but behind.

use nexus_tests::{Kind, SECRET, eventually, eventually_eq, objects::*, relay::Request};
use serde_json::{Value, json};

use super::linked::{Linked, Side};
use crate::common::installed;

const JOB: Kind = ("batch/v1", "Job");
/// More than a proof lists at once.
const MANY: usize = 501;

fn job(name: &str, secret: &str) -> Value {
    let container = json!({"name": "run", "image": "x", "envFrom": [{"secretRef": {"name": secret}}]});
    object(JOB, name, json!({"spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}}))
}

async fn with_jobs(count: usize) -> Linked {
    let linked = Linked::join(installed()).await;
    for index in 0..count {
        linked.fleet.shard("eu").client.create(&job(&format!("old-{index}"), "unrelated")).await;
    }
    linked
}

fn watches_jobs(request: &Request) -> bool {
    request.is_watch() && request.path.contains("/jobs?")
}

/// Adds an algorithm and removes it again, which takes a proof that the watches have caught up.
async fn remove_one(linked: &Linked) {
    let (source, shard) = (&linked.fleet.controller.client, &linked.fleet.shard("eu").client);
    source.apply(&mla("passing", "v1", &[])).await;
    linked.fleet.reaches("passing", "Synced").await;
    source.delete(MLA, "passing").await;
    eventually_eq("the removed copy", None, async || shard.image_tag("passing").await).await;
}

async fn a_secret_stays_under_a_job_that_the_watch_has_not_shown(other_jobs: usize) {
    let linked = with_jobs(other_jobs).await;
    let (source, shard) = (&linked.fleet.controller.client, &linked.fleet.shard("eu").client);
    let _agent = linked.start().await;
    linked.relay(Side::Shard).withhold_if(watches_jobs);
    // The number of Jobs stays the same.
    shard.delete(JOB, "old-0").await;
    shard.create(&job("new", "db")).await;
    source.delete(MLA, "a").await;
    eventually_eq("the removed copy", None, async || shard.image_tag("a").await).await;
    remove_one(&linked).await;
    assert!(shard.get(SECRET, "db").await.is_some(), "the Secret was deleted under its Job");

    // Nor does a deletion go unseen, which leaves no newer version behind.
    shard.delete(JOB, "new").await;
    if other_jobs < MANY {
        remove_one(&linked).await;
        eventually_eq("the Secret", None, async || shard.secret_value("db").await).await;
    }
}

#[tokio::test]
async fn a_secret_stays_under_a_new_job_while_the_watch_of_a_few_jobs_lags() {
    a_secret_stays_under_a_job_that_the_watch_has_not_shown(1).await;
}

#[tokio::test]
async fn a_secret_stays_under_a_new_job_while_the_watch_of_many_jobs_lags_and_has_no_bookmarks() {
    a_secret_stays_under_a_job_that_the_watch_has_not_shown(MANY).await;
}

#[tokio::test]
async fn a_bookmark_spares_a_removal_the_list_of_a_large_collection() {
    let linked = with_jobs(MANY).await;
    let (_agent, relay) = (linked.start().await, linked.relay(Side::Shard));
    eventually("a removal that asks for one Job only", async || {
        let before = relay.requests().len();
        remove_one(&linked).await;
        let paths = relay.requests().split_off(before).into_iter().map(|request| request.path);
        let lists: Vec<_> = paths.filter(|path| path.contains("/jobs?limit")).collect();
        if !lists.is_empty() && lists.iter().all(|path| path.ends_with("limit=1")) { Ok(()) } else { Err(lists) }
    })
    .await;
}
