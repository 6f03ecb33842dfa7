//! What the tests of the coordinator and of the plugin share.

use base64::{Engine, engine::general_purpose::STANDARD};
use nexus_tests::{
    Client, Fleet, Kind, Relay, Running, SECRET, SYSTEM_NAMESPACE,
    audit::{Mark, Requests},
    eventually, eventually_eq,
    objects::*,
};
use serde_json::{Value, json};

pub const ROLE: Kind = ("rbac.authorization.k8s.io/v1", "Role");
pub const BINDING: Kind = ("rbac.authorization.k8s.io/v1", "RoleBinding");

pub async fn coordinating(fleet: &Fleet, flags: &str) -> Running {
    let coordinator = fleet.coordinator().await.flags(flags).start();
    coordinator.says(200, "coordinating").await;
    coordinator
}

/// Joins a shard with `access: Referenced` and the label `region=<its name>`, and starts its agent.
pub async fn referenced(fleet: &Fleet, shard: &str) -> Running {
    fleet.join(shard, &format!("--label region={shard}"));
    let agent = fleet.agent(shard).await.start();
    agent.says(200, "syncing").await;
    agent
}

pub fn coordinator_writes(fleet: &Fleet, mark: Mark) -> Requests {
    let requests = fleet.controller.plane.audit().since(mark).namespace(&fleet.namespace);
    requests.writes().filter(|request| request.user.ends_with("-coordinator"))
}

/// What the coordinator wrote, besides its Lease, from `mark` until it has renewed that twice more.
pub async fn writes_until_later(fleet: &Fleet, mark: Mark) -> Requests {
    let now = fleet.controller.plane.audit().mark();
    eventually("two renewals", async || match coordinator_writes(fleet, now).resource("leases").len() {
        2.. => Ok(()),
        renewals => Err(renewals),
    })
    .await;
    coordinator_writes(fleet, mark).except_resource("leases")
}

/// Waits for the coordinator to have given each Shard's condition this reason, which is a write in its own time.
pub async fn shards_are(client: &Client, reason: &str) {
    for name in client.names(SHARD).await {
        eventually_eq("the Shard's reason", reason, async || {
            client.get(SHARD, &name).await.unwrap()["status"]["conditions"][0]["reason"].clone()
        })
        .await;
    }
}

pub async fn assert_at_rest(fleet: &Fleet) {
    let writes = writes_until_later(fleet, fleet.controller.plane.audit().mark()).await;
    assert!(writes.is_empty(), "{writes:#?}");
}

/// Waits until the first condition has this reason and speaks of the current generation. Returns the status.
pub async fn condition(client: &Client, kind: Kind<'_>, name: &str, reason: &str) -> Value {
    eventually(&format!("{name} to have the reason {reason}"), async || {
        let object = client.get(kind, name).await.unwrap();
        let first = &object["status"]["conditions"][0];
        let is_it = first["reason"] == reason && first["observedGeneration"] == object["metadata"]["generation"];
        if is_it { Ok(object["status"].clone()) } else { Err(object["status"].to_string()) }
    })
    .await
}

/// The reasons of an object's Events, sorted.
pub async fn events(client: &Client, name: &str) -> Vec<String> {
    let events = client.list(("v1", "Event")).await;
    let own = events.iter().filter(|event| event["involvedObject"]["name"] == name);
    let mut reasons: Vec<_> = own.map(|event| event["reason"].as_str().unwrap().to_owned()).collect();
    reasons.sort();
    reasons
}

pub async fn holds(client: &Client, kind: Kind<'_>, names: &[&str]) {
    eventually_eq(&format!("the names of {}", kind.1), names, async || client.names(kind).await).await;
}

pub async fn relabel(fleet: &Fleet, shard: &str, labels: Value) {
    fleet.controller.client.patch(SHARD, shard, &json!({"metadata": {"labels": labels}})).await;
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// Waits until `kubectl nexus` prints each of `parts`.
pub async fn prints(fleet: &Fleet, line: &str, parts: &[&str]) -> nexus_tests::Output {
    eventually(&format!("`{line}` to print {parts:?}"), async || {
        let output = fleet.nexus(line);
        if parts.iter().all(|part| output.stdout.contains(part)) { Ok(output) } else { Err(output) }
    })
    .await
}

/// Gives a group all that `status` needs but Secrets and ConfigMaps. Returns the flags that act as one of it.
pub async fn viewer(fleet: &Fleet) -> &'static str {
    let groups = ["science.sneaksanddata.com", "nexus.sneaksanddata.com", "coordination.k8s.io"];
    let rules = json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list", "watch"]}]);
    fleet.controller.client.apply(&object(ROLE, "viewer", json!({"rules": rules}))).await;
    let binding = json!({"roleRef": {"kind": "Role", "name": "viewer"}, "subjects": [{"kind": "Group", "name": "ml"}]});
    fleet.controller.client.apply(&object(BINDING, "viewer", binding)).await;
    "--as alice --as-group ml"
}

/// Starts a coordinator whose requests can be made to fail.
pub async fn coordinating_through_relay(fleet: &Fleet) -> (Running, Relay) {
    let relay = Relay::start(&fleet.controller.plane).unwrap();
    let coordinator = fleet.coordinator().await.through(&relay).start();
    coordinator.says(200, "coordinating").await;
    (coordinator, relay)
}

/// The controller cluster, as the shard's agent reaches it.
pub async fn as_shard(fleet: &Fleet, shard: &str) -> Client {
    let system = fleet.shard(shard).client.namespace(SYSTEM_NAMESPACE);
    let deployment = system.get(("apps/v1", "Deployment"), &format!("{}-agent", fleet.namespace)).await.unwrap();
    let name = deployment["spec"]["template"]["spec"]["volumes"][0]["secret"]["secretName"].as_str().unwrap();
    let file = STANDARD.decode(system.get(SECRET, name).await.unwrap()["data"]["kubeconfig"].as_str().unwrap());
    let file: Value = serde_saphyr::from_slice(&file.unwrap()).unwrap();
    let token = file["users"][0]["user"]["token"].as_str().unwrap();
    fleet.controller.plane.admin().token(token).namespace(&fleet.namespace).client()
}

/// The answer to a `GET` below the fleet's namespace in the core group.
pub async fn get(fleet: &Fleet, client: &Client, path: &str) -> u16 {
    client.status_of(&format!("/api/v1/namespaces/{}/{path}", fleet.namespace)).await.unwrap().as_u16()
}

/// Waits until the credential of a shard can get exactly `readable` of these Secrets.
pub async fn can_read(fleet: &Fleet, shard: &str, names: &[&str], readable: &[&str]) {
    let client = as_shard(fleet, shard).await;
    eventually_eq(&format!("what {shard} can read"), readable, async || {
        let mut found = Vec::new();
        for name in names {
            found.extend((get(fleet, &client, &format!("secrets/{name}")).await == 200).then_some(*name));
        }
        found
    })
    .await;
}

pub async fn has_value(fleet: &Fleet, shard: &str, secret: &str, value: Option<&str>) {
    let client = &fleet.shard(shard).client;
    eventually_eq(&format!("{secret} on {shard}"), value.map(str::to_owned), async || {
        client.secret_value(secret).await
    })
    .await;
}

pub fn fleet_with(kinds: &[Kind]) -> Value {
    let kinds: Vec<_> = kinds.iter().map(|(version, kind)| json!({"apiVersion": version, "kind": kind})).collect();
    object(FLEET, "default", json!({"spec": {"kinds": kinds}}))
}
