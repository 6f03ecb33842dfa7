//! A syncing shard whose agent reaches both clusters through relays.

use std::time::Instant;

use nexus_tests::{Fleet, Pod, Relay, Running, SECRET, eventually, eventually_eq, objects::*};
use serde_json::Value;

#[derive(Clone, Copy, Debug)]
pub enum Side {
    Controller,
    Shard,
}

impl Side {
    /// As the agent's messages name it.
    pub fn words(self) -> &'static str {
        match self {
            Self::Controller => "controller cluster",
            Self::Shard => "shard cluster",
        }
    }
}

/// The shard `eu`, with the algorithm `a` and its Secret `db` at the source.
pub struct Linked {
    pub fleet: Fleet,
    pub pod: Pod,
    relays: [Relay; 2],
}

impl Linked {
    pub async fn join(fleet: Fleet) -> Self {
        let relays = [&fleet.controller, fleet.shard("eu")].map(|site| Relay::start(&site.plane).unwrap());
        fleet.join("eu", &format!("--access namespace --controller-url {}", relays[0].url()));
        let pod = fleet.agent("eu").await.through(&relays[1]);
        publish(&fleet, "first").await;
        Self { fleet, pod, relays }
    }

    pub async fn start(&self) -> Running {
        let agent = self.pod.start();
        self.caught_up(&agent, "first").await;
        agent
    }

    pub fn relay(&self, side: Side) -> &Relay {
        &self.relays[side as usize]
    }

    /// Prints how long it took, for `--nocapture`.
    pub async fn caught_up(&self, agent: &Running, version: &str) {
        let started = Instant::now();
        arrives(&self.fleet, "eu", version).await;
        agent.says(200, "syncing").await;
        self.fleet.reaches("a", "Synced").await;
        println!("caught up with {version} in {:.1?}", started.elapsed());
    }

    #[track_caller]
    pub fn assert_nothing_was_deleted(&self) {
        let requests = self.fleet.shard("eu").plane.audit().since(Default::default());
        let writes = requests.namespace(&self.fleet.namespace).user_agent("nexus-agent").writes();
        assert!(!writes.is_empty());
        let deletes = writes.verb("delete");
        assert!(deletes.is_empty(), "{deletes:#?}");
    }
}

pub async fn publish(fleet: &Fleet, version: &str) {
    fleet.controller.client.apply(&secret("db", version)).await;
    fleet.controller.client.apply(&mla("a", version, &["secret/db"])).await;
}

pub async fn arrives(fleet: &Fleet, shard: &str, version: &str) {
    let (shard, expected) = (&fleet.shard(shard).client, Some(version.to_owned()));
    eventually_eq("the copies", (expected.clone(), expected), async || {
        (shard.image_tag("a").await, shard.secret_value("db").await)
    })
    .await;
}

/// The kubeconfig that a new pod of the shard `eu` would mount.
pub async fn stored_kubeconfig(fleet: &Fleet) -> Value {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let system = fleet.shard("eu").client.namespace(nexus_tests::SYSTEM_NAMESPACE);
    let secret = system.get(SECRET, &format!("{}-agent-credential", fleet.namespace)).await.unwrap();
    serde_json::from_slice(&BASE64_STANDARD.decode(secret["data"]["kubeconfig"].as_str().unwrap()).unwrap()).unwrap()
}

pub async fn logs(agent: &Running, words: &str) {
    eventually(&format!("the log to say {words:?}"), async || agent.log().contains(words).then_some(()).ok_or(()))
        .await;
}

/// Panics unless every line is a JSON object with a time, a level and a message.
#[track_caller]
pub fn assert_json_lines(log: &str) {
    assert!(!log.is_empty());
    for line in log.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
        let entry: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        assert!(["timestamp", "level", "message"].iter().all(|field| entry[field].is_string()), "{line}");
    }
}
