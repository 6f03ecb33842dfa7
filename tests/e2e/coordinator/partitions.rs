//! PartitionSets and the Partitions that they keep.

use nexus_tests::{Client, Kind, eventually_eq, objects::*};
use serde_json::{Value, json};

use super::support::*;
use crate::common::installed;

const SET: Kind = ("nexus.sneaksanddata.com/v1", "PartitionSet");
const PARTITION: Kind = ("nexus.sneaksanddata.com/v1", "Partition");

pub fn set(name: &str, spec: Value) -> Value {
    object(SET, name, json!({"spec": spec}))
}

fn shard(name: &str, labels: Value) -> Value {
    object(SHARD, name, json!({"metadata": {"labels": labels}, "spec": {"access": "Namespace"}}))
}

async fn counts(client: &Client, name: &str, count: u32) {
    eventually_eq("the count", count, async || client.get(SET, name).await.unwrap()["status"]["count"].take()).await;
}

#[tokio::test]
async fn there_is_one_partition_for_each_combination_whatever_is_done_to_them() {
    let fleet = installed();
    let (source, mut coordinator) = (&fleet.controller.client, coordinating(&fleet, "").await);
    for (name, labels) in [
        ("a", json!({"region": "eu", "cloud": "aws"})),
        ("b", json!({"region": "eu", "cloud": "aws"})),
        ("c", json!({"region": "us", "cloud": "gcp"})),
        ("lacking", json!({"region": "asia"})),
        ("unselected", json!({"region": "mars", "cloud": "aws", "retired": "yes"})),
    ] {
        source.apply(&shard(name, labels)).await;
    }
    let selector = json!({"matchExpressions": [{"key": "retired", "operator": "DoesNotExist"}]});
    let spec = json!({"dimensions": ["region", "cloud", "region"], "shardSelector": selector});
    let stored = source.apply(&set("s", spec)).await;
    holds(source, PARTITION, &["s.aws.eu", "s.gcp.us"]).await;
    let eu = source.get(PARTITION, "s.aws.eu").await.unwrap();
    assert_eq!(eu["metadata"]["ownerReferences"][0]["uid"], stored["metadata"]["uid"]);
    assert_eq!(eu["spec"]["selector"]["matchLabels"], json!({"region": "eu", "cloud": "aws"}));
    assert_eq!(eu["spec"]["selector"]["matchExpressions"], selector["matchExpressions"]);

    source.patch(PARTITION, "s.aws.eu", &json!({"spec": {"selector": {"matchLabels": {"region": "us"}}}})).await;
    source.delete(PARTITION, "s.gcp.us").await;
    holds(source, PARTITION, &["s.aws.eu", "s.gcp.us"]).await;
    eventually_eq("the repaired spec", eu["spec"].clone(), async || {
        source.get(PARTITION, "s.aws.eu").await.unwrap()["spec"].take()
    })
    .await;

    relabel(&fleet, "c", json!({"cloud": null})).await;
    holds(source, PARTITION, &["s.aws.eu"]).await;
    counts(source, "s", 1).await;
    relabel(&fleet, "lacking", json!({"cloud": "On_Prem"})).await;
    counts(source, "s", 2).await;
    condition(source, SET, "s", "PartitionsReady").await;
    assert!(source.names(PARTITION).await[1].starts_with("s.on-prem.asia-"));

    shards_are(source, "NeverOnline").await;
    coordinator.terminate();
    let mark = fleet.controller.plane.audit().mark();
    let _restarted = coordinating(&fleet, "").await;
    source.patch(SHARD, "a", &json!({"metadata": {"annotations": {"note": "no label"}}})).await;
    let writes = writes_until_later(&fleet, mark).await;
    assert!(writes.is_empty(), "{writes:#?}");

    source.delete(SET, "s").await;
    holds(source, PARTITION, &[]).await;
}

#[tokio::test]
async fn a_set_that_fails_says_why_and_is_not_retried() {
    let fleet = installed();
    let (source, _coordinator) = (&fleet.controller.client, coordinating(&fleet, "").await);
    source.apply(&shard("a", json!({"region": "eu"}))).await;
    let theirs = object(PARTITION, "taken.eu", json!({"spec": {"selector": {"matchLabels": {"by": "hand"}}}}));
    let theirs = source.apply(&theirs).await;
    source.apply(&set("taken", json!({"dimensions": ["region"]}))).await;
    source.apply(&set("s", json!({"dimensions": ["region"]}))).await;
    counts(source, "s", 1).await;

    let invalid = json!({"matchExpressions": [{"key": "region", "operator": "In"}]});
    source.apply(&set("s", json!({"dimensions": ["region"], "shardSelector": invalid}))).await;
    let status = condition(source, SET, "s", "InvalidSpec").await;
    assert_eq!((&status["count"], &status["conditions"][0]["status"]), (&json!(1), &json!("False")));
    assert_eq!(condition(source, SET, "taken", "ErrResourceExists").await["count"], 0);
    shards_are(source, "NeverOnline").await;
    assert_at_rest(&fleet).await;
    assert_eq!(source.names(PARTITION).await, ["s.eu", "taken.eu"]);
    assert_eq!(source.get(PARTITION, "taken.eu").await.unwrap(), theirs);
}
