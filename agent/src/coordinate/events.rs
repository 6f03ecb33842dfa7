//! Kubernetes Events on algorithms: one for each transition, throttled for each object and over all.

use std::{collections::HashMap, num::NonZeroU32};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use nexus_shared::{
    api::Reason,
    cluster::{Error, Mode},
    fleet::{Source, Verdict, View},
    model::{Digest, Key, text},
};
use serde_json::{Value, json};

use super::{Coordinator, MANAGER, all};

const OVER_ALL: Quota = Quota::per_second(NonZeroU32::new(20).unwrap()).allow_burst(NonZeroU32::new(50).unwrap());
const OF_ONE_OBJECT: Quota = Quota::per_minute(NonZeroU32::new(2).unwrap()).allow_burst(NonZeroU32::new(6).unwrap());

/// The object that an Event is about.
pub struct About<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
}

impl About<'_> {
    pub fn event(&self, is_warning: bool, reason: &str, message: &str) -> Value {
        let (Self { api_version, kind, name, uid }, time) = (self, Time(Timestamp::now()));
        let stem = name[..name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
        json!({
            "metadata": {"name": format!("{stem}.{}", Digest::random())},
            "involvedObject": {"apiVersion": api_version, "kind": kind, "name": name, "uid": uid},
            "type": if is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": text::capped(message, 1000),
            "source": {"component": MANAGER},
            "count": 1,
            "firstTimestamp": time,
            "lastTimestamp": time,
        })
    }
}

pub async fn send(coordinator: &Coordinator, mut event: Value) -> Result<(), Error> {
    event["involvedObject"]["namespace"] = json!(coordinator.namespace);
    coordinator.writer()?.create(&coordinator.collection("Event"), &event, Mode::Real).await?;
    coordinator.metrics.wrote("Event", "create");
    Ok(())
}

pub struct Events {
    objects: HashMap<Key, Announced>,
    rate: DefaultDirectRateLimiter,
    /// Taken from `rate` and not used yet, so that an object that is throttled costs the others nothing.
    has_turn: bool,
    due: Vec<Value>,
}

struct Announced {
    uid: String,
    /// The reason, and the generation that it was said of.
    last: Option<(Reason, i64)>,
    rate: DefaultDirectRateLimiter,
}

impl Default for Events {
    fn default() -> Self {
        Self { objects: HashMap::new(), rate: RateLimiter::direct(OVER_ALL), has_turn: false, due: Vec::new() }
    }
}

impl Announced {
    /// What the stored status says was announced by whoever wrote it, so a restart repeats nothing.
    fn new(source: &Source, verdict: &Verdict) -> Self {
        let gist = |status: &nexus_shared::fleet::NexusStatus| {
            status.ready().map(|ready| (ready.reason.clone(), ready.observed_generation))
        };
        let last = verdict
            .reason
            .filter(|_| gist(&source.status) == gist(&verdict.status))
            .map(|reason| (reason, source.generation));
        Self { uid: source.uid.clone(), last, rate: RateLimiter::direct(OF_ONE_OBJECT) }
    }
}

impl Events {
    pub fn forget_deleted(&mut self, view: &View) {
        self.objects
            .retain(|key, announced| view.algorithms.get(key).is_some_and(|source| source.uid == announced.uid));
    }

    /// Returns `false` if there is a transition that must wait for the throttle.
    pub fn consider(&mut self, view: &View, source: &Source, verdict: &Verdict) -> bool {
        let key = &source.algorithm.key;
        let announced = self.objects.entry(key.clone()).or_insert_with(|| Announced::new(source, verdict));
        let Some(reason) = verdict.reason.filter(|reason| announced.last != Some((*reason, source.generation))) else {
            return true;
        };
        self.has_turn = self.has_turn || self.rate.check().is_ok();
        if !self.has_turn || announced.rate.check().is_err() {
            return false;
        }
        self.has_turn = false;
        announced.last = Some((reason, source.generation));
        let lead = if reason == Reason::ReconciliationPaused { "Paused. " } else { "" };
        let is_warning = !matches!(reason, Reason::Synced | Reason::ReconciliationPaused);
        let api_version = view.topology.api_version(&key.kind).unwrap_or_default();
        let about = About { api_version, kind: key.kind.name(), name: &key.name, uid: &source.uid };
        self.due.push(about.event(is_warning, &reason.to_string(), &format!("{lead}{}", verdict.message)));
        true
    }

    /// An Event that cannot be written is dropped; the status says the same.
    pub async fn emit(&mut self, coordinator: &Coordinator) -> Result<(), Error> {
        all(self.due.drain(..).map(|event| send(coordinator, event))).await
    }
}
