//! The main job: algorithms and their dependencies arrive, change and go.

use nexus_tests::{SECRET, eventually_eq, objects::*};

use crate::common::{installed, joined, private};

#[tokio::test]
async fn an_algorithm_arrives_changes_and_goes_with_its_dependencies() {
    let fleet = installed();
    let _agent = joined(&fleet, "eu").await;
    let (source, shard) = (&fleet.controller.client, &fleet.shard("eu").client);
    source.apply(&secret("db", "one")).await;
    source.apply(&secret("unrelated", "one")).await;
    source.apply(&mla("a", "v1", &["secret/db"])).await;
    fleet.reaches("a", "Synced").await;
    assert_eq!(shard.names(SECRET).await, ["db"]);

    source.apply(&secret("db", "two")).await;
    source.apply(&mla("a", "v2", &["secret/db"])).await;
    fleet.nexus("wait a").success();
    assert_eq!(
        (shard.image_tag("a").await.unwrap(), shard.secret_value("db").await.unwrap()),
        ("v2".into(), "two".into())
    );

    source.delete(MLA, "a").await;
    eventually_eq("the copies to go", (None, None), async || {
        (shard.get(MLA, "a").await, shard.get(SECRET, "db").await)
    })
    .await;
}

#[tokio::test]
async fn bare_clusters_become_a_syncing_fleet() {
    let fleet = private();
    fleet.install();
    let _agent = joined(&fleet, "eu").await;
    fleet.controller.client.apply(&mla("a", "v1", &[])).await;
    fleet.reaches("a", "Synced").await;
    assert_eq!(fleet.shard("eu").client.image_tag("a").await.unwrap(), "v1");
}
