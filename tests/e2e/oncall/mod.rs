//! Finding the trouble in a fleet, and what each kind of person may do about it.

mod help;
mod pauses;
mod roles;
mod shards;
mod summary;
mod traces;

use nexus_tests::{Fleet, Running, eventually, eventually_eq, objects::*};
use serde_json::{Value, json};

use crate::{
    common::{installed, joined},
    coordinator::support::*,
};

/// `eu` has `access: Namespace` and `us` has `Referenced`. The algorithms `a` and `b` share the Secret `db`.
async fn sharing() -> (Fleet, [Running; 3]) {
    let fleet = installed();
    let running = [coordinating(&fleet, "").await, joined(&fleet, "eu").await, referenced(&fleet, "us").await];
    for object in [secret("db", "one"), mla("a", "v1", &["secret/db"]), mla("b", "v1", &["secret/db"])] {
        fleet.controller.client.apply(&object).await;
    }
    fleet.nexus("wait --all --timeout 80s").success();
    (fleet, running)
}

/// Gives alice, bob and carol the Roles of a viewer, an author and an operator.
async fn bind_people(fleet: &Fleet) {
    for (user, role) in [("alice", "nexus-viewer"), ("bob", "nexus-author"), ("carol", "nexus-operator")] {
        let binding = json!({"roleRef": {"kind": "Role", "name": role}, "subjects": [{"kind": "User", "name": user}]});
        fleet.controller.client.apply(&object(BINDING, user, binding)).await;
        prints(fleet, &format!("status --summary --as {user}"), &["online"]).await;
    }
}

/// Waits until an object has this many Events with this reason, and returns them.
async fn announced(fleet: &Fleet, name: &str, reason: &str, count: usize) -> Vec<Value> {
    eventually(&format!("{count} {reason} for {name}"), async || {
        let mut events = fleet.controller.client.list(("v1", "Event")).await;
        events.retain(|event| event["involvedObject"]["name"] == name && event["reason"] == reason);
        if events.len() == count { Ok(events) } else { Err(events) }
    })
    .await
}
