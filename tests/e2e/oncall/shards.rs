//! A shard that goes offline and comes back.

use super::*;

#[tokio::test]
async fn an_offline_shard_is_one_line_an_event_and_no_reason_for_every_wait_to_fail() {
    let (fleet, [_coordinator, _eu, us]) = sharing().await;
    let listed = async |line: &str| {
        eventually(line, async || {
            let table = fleet.kubectl.run("get shards").success().stdout;
            let is_there = |row: &str| row.starts_with("us ") && row.contains(line);
            if table.contains("ONLINE") && table.lines().any(is_there) { Ok(()) } else { Err(table) }
        })
        .await
    };
    listed("True").await;
    let only_us = annotated(mla("far", "v1", &[]), "shard-selector", "region=us");
    fleet.controller.client.apply(&only_us).await;
    fleet.nexus("wait far").success();
    assert_has(&fleet.nexus("wait far --shard eu").expect_code(1).stderr, &["mla/far is not placed on eu"]);
    assert_eq!(fleet.nexus("shards -l region=us -o name").success().stdout, "us\n");

    us.freeze();
    listed("False").await;
    announced(&fleet, "us", "ShardOffline", 1).await;
    let summary = fleet.nexus("status --summary").success().stdout;
    assert_has(
        &summary,
        &["1 of 2 shards online", "us has been silent for", "last had 3 of 3", "kubectl nexus shards us"],
    );
    assert_eq!(summary.matches("Unknown").count(), 2, "{summary}");
    assert_has(&fleet.nexus("shards").stdout, &["Offline for", "3 Synced", "Referenced", "left", "stopped sending"]);
    assert_has(&fleet.nexus("shards us").stdout, &["region=us", "logs deployment", "--online-only"]);
    let shard = fleet.nexus("shards us -o json").json()["items"][0].take();
    assert_eq!((&shard["online"], &shard["offlineSince"]), (&json!(false), &shard["lastHeartbeat"]));

    fleet.controller.client.apply(&mla("a", "v2", &["secret/db"])).await;
    fleet.nexus("wait a --timeout 1s").expect_code(1);
    assert_has(&fleet.nexus("wait a --online-only").success().stderr, &["passed over, as offline: us"]);
    assert_eq!(fleet.shard("eu").client.image_tag("a").await.unwrap(), "v2");
    assert_has(&fleet.nexus("wait far --online-only").expect_code(1).stderr, &["is offline"]);
    assert_has(&fleet.nexus("wait --all --shard us --online-only").expect_code(1).stderr, &["no shard is left"]);

    fleet.nexus("pause b --shard eu").success();
    assert_eq!(prints(&fleet, "status --state paused -o name", &["mla/b"]).await.stdout, "mla/b\n");

    us.thaw();
    listed("True").await;
    announced(&fleet, "us", "ShardOnline", 1).await;
    announced(&fleet, "eu", "ShardOffline", 0).await;
}
