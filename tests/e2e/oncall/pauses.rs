//! Pauses on some shards, and the rotations that pauses are in the way of.

use super::*;

#[tokio::test]
async fn a_pause_on_one_shard_freezes_that_object_there_and_nothing_else() {
    let (fleet, _running) = sharing().await;
    let (source, tag) = (&fleet.controller.client, async |shard, name| fleet.shard(shard).client.image_tag(name).await);
    for command in ["pause a", "resume", "resync", "wait a", "status", "prune", "shards"] {
        let refused = fleet.nexus(&format!("{command} --shard-selector region=mars")).expect_code(1);
        assert_has(&refused.stderr, &["matches region=mars"]);
    }
    assert_has(&fleet.nexus("pause a --shard us").success().stdout, &["mla/a paused on us; acknowledged by 1 shard"]);
    // An older agent reads this alone.
    assert_eq!(
        source.get(MLA, "a").await.unwrap()["metadata"]["annotations"]["nexus.sneaksanddata.com/paused"],
        "true"
    );
    for name in ["a", "b"] {
        source.apply(&mla(name, "v2", &["secret/db"])).await;
    }
    fleet.nexus("wait a --shard-selector region=eu").success();
    fleet.nexus("wait b").success();
    prints(&fleet, "status a", &["eu  Synced", "us  Paused", "on (us)"]).await;
    assert_eq!([tag("eu", "a").await.unwrap(), tag("us", "a").await.unwrap()], ["v2", "v1"]);

    let joined = fleet.nexus("pause a --shard-selector region=eu --for 1s").success();
    assert_has(&joined.stderr, &["joins the pause of mla/a", "has no end"]);
    assert_has(&fleet.nexus("resume a --shard us").success().stdout, &["resumed on us; it stays paused on eu"]);
    source.apply(&mla("a", "v3", &["secret/db"])).await;
    fleet.nexus("wait a --shard us").success();
    prints(&fleet, "status a", &["eu  Paused"]).await;
    assert_eq!(tag("eu", "a").await.unwrap(), "v2");
    fleet.nexus("resume a").success();

    fleet.nexus("pause secret/db --shard us").success();
    source.apply(&secret("db", "two")).await;
    has_value(&fleet, "eu", "db", Some("two")).await;
    prints(&fleet, "status secret/db", &["eu  Synced", "us  Paused"]).await;
    assert_eq!(fleet.shard("us").client.secret_value("db").await.unwrap(), "one");
    fleet.nexus("resume secret/db --shard us").success();
    fleet.nexus("wait --all").success();
    assert_has(&fleet.nexus("resync --shard-selector region=us").success().stdout, &["shard/us resynced on 1 shard"]);
}

#[tokio::test]
async fn whoever_may_edit_a_secret_can_let_it_past_an_authors_pause() {
    let (fleet, [coordinator, _eu, _us]) = sharing().await;
    bind_people(&fleet).await;
    assert_has(&fleet.nexus("pause a --as bob").success().stderr, &["also freezes secret/db for mla/b"]);
    fleet.controller.client.apply(&secret("db", "two")).await;
    prints(&fleet, "doctor", &["a change of secret/db cannot reach mla/b", "--bypass-pauses"]).await;
    eventually_eq("the gauge", 1.0, async || coordinator.metric("nexus_blocked_rotations").await).await;
    assert_has(&fleet.nexus("resume secret/db --bypass-pauses --as bob").expect_code(2).stderr, &["patch", "secrets"]);

    fleet.nexus("resume secret/db --bypass-pauses --as carol").success();
    fleet.controller.client.apply(&mla("a", "v2", &["secret/db"])).await;
    fleet.nexus("wait b").success();
    assert_has(&fleet.nexus("status secret/db").stdout, &["do not freeze it"]);
    for shard in &fleet.shards {
        assert_eq!(
            [shard.client.secret_value("db").await.unwrap(), shard.client.image_tag("a").await.unwrap()],
            ["two", "v1"]
        );
    }
    eventually_eq("the gauge", 0.0, async || coordinator.metric("nexus_blocked_rotations").await).await;
}
