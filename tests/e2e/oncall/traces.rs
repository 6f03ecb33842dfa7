//! What is left to see of a rotation that is not staged.

use super::*;

#[tokio::test]
async fn a_rotation_says_who_made_it_and_a_burst_is_folded_into_few_events() {
    let (fleet, [coordinator, _eu, _us]) = sharing().await;
    bind_people(&fleet).await;
    let rotate = |value: &str| {
        let patch = json!({"stringData": {"value": value}}).to_string();
        fleet.kubectl.command("patch secret db --field-manager vault -p").arg(patch).run().success();
    };
    fleet.kubectl.run("label secret db team=risk").success();
    rotate("hunter2");
    let event = announced(&fleet, "db", "Rotated", 1).await.remove(0);
    assert_has(event["message"].as_str().unwrap(), &["by vault", "(2 shards)"]);
    assert!(event["count"] == 1 && !event.to_string().contains("hunter2"), "{event}");
    for shard in &fleet.shards {
        assert_eq!(shard.client.secret_value("db").await.unwrap(), "hunter2");
    }
    for who in ["", "--as alice"] {
        prints(&fleet, &format!("status secret/db {who}"), &["changed", "ago), by vault", "us  Synced"]).await;
    }
    assert_eq!(coordinator.metric("nexus_time_to_sync_seconds_count{change=\"rotation\"").await, 1.0);

    for index in 0..12 {
        rotate(&format!("value-{index}"));
    }
    let events = eventually("every change to be counted", async || {
        let mut events = fleet.controller.client.list(("v1", "Event")).await;
        events.retain(|event| event["reason"] == "Rotated");
        let counted: u64 = events.iter().filter_map(|event| event["count"].as_u64()).sum();
        if counted == 13 { Ok(events.len()) } else { Err(events) }
    });
    assert!(events.await < 13);
}
