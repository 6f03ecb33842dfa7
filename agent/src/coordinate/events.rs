//! Kubernetes Events. Those of algorithms and rotations are throttled, and what is held back is folded into the next.

use std::{collections::HashMap, num::NonZeroU32};

use governor::{DefaultDirectRateLimiter, DefaultKeyedRateLimiter, Quota, RateLimiter};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use nexus_shared::{
    api::Reason,
    fleet::{Changed, Source, Verdict, View},
    model::{Digest, Key, names::annotation, text},
};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::process::MANAGER;

const OVER_ALL: Quota = Quota::per_second(NonZeroU32::new(20).unwrap()).allow_burst(NonZeroU32::new(50).unwrap());
const OF_ONE_OBJECT: Quota = Quota::per_minute(NonZeroU32::new(2).unwrap()).allow_burst(NonZeroU32::new(6).unwrap());

const REASONS: [Reason; 5] = [
    Reason::Synced,
    Reason::ReconciliationPaused,
    Reason::ErrResourceExists,
    Reason::ErrResourceMissing,
    Reason::ErrResourceSyncError,
];

pub struct Rotation {
    pub uid: String,
    pub changed: Option<Changed>,
    /// How many changes it stands for.
    pub count: u32,
    /// When the last was seen, until its arrival is measured.
    pub seen: Option<Instant>,
}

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

pub struct Events {
    objects: HashMap<Key, Announced>,
    rate: DefaultDirectRateLimiter,
    /// Taken from `rate` and not used yet, so that an object that is throttled costs the others nothing.
    has_turn: bool,
    rotation_rates: DefaultKeyedRateLimiter<Key>,
    due: Vec<Value>,
}

struct Announced {
    uid: String,
    /// The reason, and the generation that it was said of.
    last: Option<(Reason, i64)>,
    /// The transitions since the last Event: how many, and one bit for each reason among them.
    untold: (u32, u8),
    rate: DefaultDirectRateLimiter,
}

impl Default for Events {
    fn default() -> Self {
        Self {
            objects: HashMap::new(),
            rate: RateLimiter::direct(OVER_ALL),
            has_turn: false,
            rotation_rates: RateLimiter::keyed(OF_ONE_OBJECT),
            due: Vec::new(),
        }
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
        Self { uid: source.uid.clone(), last, untold: (0, 0), rate: RateLimiter::direct(OF_ONE_OBJECT) }
    }
}

impl Events {
    pub fn forget_deleted(&mut self, view: &View) {
        self.rotation_rates.retain_recent();
        self.objects
            .retain(|key, announced| view.algorithms.get(key).is_some_and(|source| source.uid == announced.uid));
    }

    /// Returns `false` if there is a transition that must wait for the throttle.
    pub fn consider(&mut self, view: &View, source: &Source, verdict: &Verdict) -> bool {
        let key = &source.algorithm.key;
        let announced = self.objects.entry(key.clone()).or_insert_with(|| Announced::new(source, verdict));
        if announced.uid != source.uid {
            *announced = Announced::new(source, verdict);
        }
        if let Some(reason) = verdict.reason.filter(|reason| announced.last != Some((*reason, source.generation))) {
            announced.last = Some((reason, source.generation));
            announced.untold = (announced.untold.0.saturating_add(1), announced.untold.1 | 1 << reason as u8);
        }
        let (count, reasons) = announced.untold;
        let Some(reason) = verdict.reason.filter(|_| count > 0) else { return count == 0 };
        self.has_turn = self.has_turn || self.rate.check().is_ok();
        if !self.has_turn || announced.rate.check().is_err() {
            return false;
        }
        self.has_turn = false;
        announced.untold = (0, 0);
        let lead = if reason == Reason::ReconciliationPaused { "Paused. " } else { "" };
        let is_warning = !matches!(reason, Reason::Synced | Reason::ReconciliationPaused);
        let api_version = view.catalog.topology.api_version(&key.kind).unwrap_or_default();
        let about = About { api_version, kind: key.kind.name(), name: &key.name, uid: &source.uid };
        let among = REASONS.into_iter().filter(|other| reasons & 1 << *other as u8 != 0);
        let folded = (count > 1).then(|| format!(" (the last of {count} changes: {})", text::some_of(among, 5)));
        let message = format!("{lead}{}{}", verdict.message, folded.unwrap_or_default());
        let mut event = about.event(is_warning, &reason.to_string(), &message);
        event["count"] = json!(count);
        self.due.push(event);
        true
    }

    /// Marks the arrival of a rotation on every shard. Returns `false` if that must wait for the throttle.
    pub fn arrived(&mut self, key: &Key, rotation: &Rotation, shards: usize) -> bool {
        self.has_turn = self.has_turn || self.rate.check().is_ok();
        if !self.has_turn || self.rotation_rates.check_key(key).is_err() {
            return false;
        }
        self.has_turn = false;
        let what =
            if rotation.count > 1 { format!("The last of {} changes", rotation.count) } else { "The change".into() };
        let by = rotation.changed.as_ref().map(|it| format!(", by {} at {},", it.manager, it.time)).unwrap_or_default();
        let message = format!("{what}{by} has reached every shard that uses it ({})", text::count(shards, "shard"));
        let about = About { api_version: "v1", kind: key.kind.name(), name: &key.name, uid: &rotation.uid };
        let mut event = about.event(false, "Rotated", &message);
        event["count"] = json!(rotation.count);
        event["metadata"]["annotations"] = json!({annotation::CHANGED: json!(rotation.changed).to_string()});
        self.due.push(event);
        true
    }

    /// Follows `Rotated`. Returns `false` if it must wait for the throttle.
    pub fn consumed(&mut self, key: &Key, uid: &str) -> bool {
        if !std::mem::take(&mut self.has_turn) && self.rate.check().is_err() {
            return false;
        }
        let about = About { api_version: "v1", kind: key.kind.name(), name: &key.name, uid };
        self.due.push(about.event(false, "Consumed", "No pod on any shard uses an earlier value"));
        true
    }

    pub fn take_due(&mut self) -> Vec<Value> {
        std::mem::take(&mut self.due)
    }
}

#[cfg(test)]
mod tests {
    use nexus_shared::{
        fleet::Seen,
        model::{Change, Kind, Stream},
    };

    use super::*;

    #[test]
    fn an_algorithm_that_is_made_anew_gets_its_own_event() {
        let (mut view, mut events, stream) = (View::default(), Events::default(), Stream::Sources(Kind::Mla));
        for (uid, expected) in [("old", 1), ("old", 0), ("new", 1)] {
            let object = serde_json::from_str(&json!({"metadata": {"name": "a", "uid": uid}}).to_string()).unwrap();
            view.observe(&stream, Change::Applied(Seen::new(&stream, object, &Default::default())));
            let (source, now) = (view.algorithms.values().next().unwrap(), Timestamp::UNIX_EPOCH);
            let verdict = view.verdict(source, &view.item(&source.algorithm.key, None, now), now);
            events.consider(&view, source, &Verdict { reason: Some(Reason::Synced), ..verdict });
            assert_eq!(events.take_due().len(), expected, "{uid}");
        }
    }
}
