//! One shard of the soak: its agent, its two links, and what is done to them.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use fastrand::Rng;
use http::Method;
use nexus_tests::{
    CONFIG_MAP, Client, ControlPlane, Fleet, Kind, Pod, Relay, Running, SECRET,
    audit::{Mark, Requests},
    objects::*,
    relay::Request,
};
use serde_json::{Value, json};

use crate::sources::{ANCHOR, BLOCKED, CONTESTED, Name, Sources};

pub const OWNER_LABEL: &str = "science.sneaksanddata.com/configuration-owner";
const APP_LABEL: &str = "science.sneaksanddata.com/controller-app";
/// Long enough, at times, to lose the Lease and let the heartbeat go stale.
pub const FAULT_SECONDS: std::ops::Range<u64> = 2..40;

pub struct Member {
    pub name: String,
    pub region: &'static str,
    pub client: Client,
    plane: std::sync::Arc<ControlPlane>,
    pod: Pod,
    agent: Running,
    /// To the controller cluster and to its own, each with the end of its fault.
    links: [(Relay, Option<Instant>); 2],
    /// What is not ours, as it was created.
    pub foreign: Vec<(Name, Value)>,
    audited: Mark,
    pub wrongly_deleted: BTreeSet<Name>,
}

pub fn plural(kind: Kind) -> String {
    kind.1.to_lowercase() + "s"
}

impl Member {
    pub async fn join(fleet: &Fleet, name: &str, region: &'static str, access: &str) -> Result<Self> {
        let site = fleet.shard(name);
        let (up, down) = (Relay::start(&fleet.controller.plane)?, Relay::start(&site.plane)?);
        fleet.join(name, &format!("--access {access} --label region={region} --controller-url {}", up.url()));
        let mut contested = mla(CONTESTED, "theirs", &[]);
        contested["metadata"]["labels"] = json!({APP_LABEL: "nexus-configuration-controller", OWNER_LABEL: "another"});
        let mut foreign = Vec::new();
        for (kind, name, object) in [
            (MLA, CONTESTED, contested),
            (MLA, "local", mla("local", "theirs", &["secret/local"])),
            (SECRET, BLOCKED, secret(BLOCKED, "theirs")),
            (SECRET, "local", secret("local", "theirs")),
            (CONFIG_MAP, "local", config_map("local", "theirs")),
        ] {
            foreign.push(((kind, name.into()), site.client.apply(&object).await));
        }
        let pod = fleet.agent(name).await.through(&down).flags("--delete-budget unlimited --renew-token-after 1m");
        Ok(Self {
            name: name.into(),
            region,
            client: site.client.clone(),
            plane: site.plane.clone(),
            agent: pod.start(),
            pod,
            links: [(up, None), (down, None)],
            foreign,
            audited: Mark::default(),
            wrongly_deleted: BTreeSet::new(),
        })
    }

    /// Ends the faults that are due. Fails if the agent has exited.
    pub fn tend(&mut self) -> Result<()> {
        for (relay, until) in &mut self.links {
            if until.take_if(|until| *until <= Instant::now()).is_some() {
                relay.pass();
            }
        }
        ensure!(self.agent.is_running(), "the agent of {} exited:\n{}", self.name, self.agent.log());
        Ok(())
    }

    pub fn mend(&mut self) {
        for (relay, until) in &mut self.links {
            *until = None;
            relay.pass();
        }
    }

    pub fn is_foreign(&self, name: &Name) -> bool {
        self.foreign.iter().any(|(foreign, _)| foreign == name)
    }

    pub fn warnings(&self) -> String {
        self.agent.log().split_inclusive('\n').filter(|line| !line.contains(" INFO ")).collect()
    }

    pub fn crash(&mut self) -> &'static str {
        self.agent.kill();
        self.agent = self.pod.start();
        "agent SIGKILLs"
    }

    pub fn break_link(&mut self, rng: &mut Rng) -> &'static str {
        let side = rng.usize(..2);
        let (relay, until) = &mut self.links[side];
        *until = Some(Instant::now() + Duration::from_secs(rng.u64(FAULT_SECONDS)));
        let status = [401, 403, 404, 410, 429, 500, 503][rng.usize(..7)];
        match rng.u8(..8) {
            0 => relay.cut(),
            1 => relay.stall(),
            2 => relay.stall_if(Request::is_watch),
            3 => relay.delay_if(Duration::from_secs(3), Request::is_watch),
            4 => relay.answer_if(status, Request::is_write),
            5 => relay.withhold_if(Request::is_watch),
            _ => relay.answer(status),
        }
        ["faults on a link to the controller cluster", "faults on a link to a shard"][side]
    }

    pub fn slow_link(&mut self, rng: &mut Rng) -> &'static str {
        let (relay, until) = &mut self.links[rng.usize(..2)];
        *until = Some(Instant::now() + Duration::from_secs(rng.u64(FAULT_SECONDS)));
        relay.throttle(rng.u32(128_000..2_000_000));
        "slow links"
    }

    /// Makes an object that has the marks of a copy, and is not ours.
    pub async fn add_lookalike(&mut self, sources: &Sources, rng: &mut Rng) -> &'static str {
        let sort = rng.u8(..4);
        let (kind, name) = match sort {
            0 | 1 => rng.choice(sources.wanted(self.region)).expect("some copies are always wanted"),
            _ => (MLA, ANCHOR.into()),
        };
        let Some(copy) = self.client.get(kind, &name).await else { return "lookalikes that found no copy" };
        let (meta, new_name) = (&copy["metadata"], format!("{name}-like-{}", self.foreign.len()));
        let owner =
            json!([{"apiVersion": kind.0, "kind": kind.1, "name": name, "uid": meta["uid"], "controller": true}]);
        let (kind, mut lookalike, annotations, owners, step) = match sort {
            0 | 1 => (kind, copy.clone(), &meta["annotations"], Value::Null, "backups of a copy"),
            2 => (SECRET, secret("", "theirs"), &meta["annotations"], owner, "child Secrets with all marks"),
            _ => (SECRET, secret("", "theirs"), &Value::Null, owner, "child Secrets with the labels"),
        };
        lookalike["metadata"] =
            json!({"name": new_name, "labels": meta["labels"], "annotations": annotations, "ownerReferences": owners});
        self.foreign.push(((kind, new_name), self.client.create(&lookalike).await));
        step
    }

    pub async fn drift(&self, sources: &Sources, rng: &mut Rng) -> &'static str {
        let (kind, name) = rng.choice(sources.wanted(self.region)).expect("some copies are always wanted");
        let root = if kind == MLA { "apis" } else { "api" };
        let path = format!("/{root}/{}/namespaces/nexus/{}/{name}", kind.0, plural(kind));
        let patch = match (rng.u8(..5), kind == MLA) {
            (0, _) => None,
            // A copy without its label is never deleted, so only those that stay wanted lose it.
            (1, _) if Sources::is_permanent(&name) => Some(json!({"metadata": {"labels": {OWNER_LABEL: null}}})),
            (_, true) => Some(json!({"spec": {"imageTag": "drifted"}})),
            (2, false) => Some(json!({"metadata": {"ownerReferences": null}})),
            (3, false) => Some(json!({"data": {"added": "ZHJpZnQ="}})),
            (_, false) => Some(json!({"data": {"value": "ZHJpZnQ="}})),
        };
        let method = if patch.is_some() { Method::PATCH } else { Method::DELETE };
        match self.client.request(method, &path, patch.as_ref()).await {
            Ok(_) if patch.is_some() => "copies edited on a shard",
            Ok(_) => "copies deleted on a shard",
            Err(_) => "drifts that found no copy",
        }
    }

    /// Notes the deletions, since the last call, of what is still wanted.
    pub fn audit(&mut self, sources: &Sources) {
        let from = std::mem::replace(&mut self.audited, self.plane.audit().mark());
        let deletes = self.agent_writes(from).verb("delete");
        let deleted = |(kind, name): &Name| deletes.iter().any(|it| it.resource == plural(*kind) && it.name == *name);
        self.wrongly_deleted.extend(sources.wanted(self.region).into_iter().filter(deleted));
    }

    pub fn agent_writes(&self, from: Mark) -> Requests {
        self.plane.audit().since(from).user_agent("nexus-agent").namespace("nexus").writes().except_resource("leases")
    }
}
