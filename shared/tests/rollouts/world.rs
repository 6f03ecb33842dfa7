//! One staged Secret, `db`, its algorithm and three shards, and what people and tools do to them.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use nexus_shared::desired::Guard;
use nexus_shared::{
    api::{Phase, RolloutSpec},
    fleet::rollout::{Promotion, Request},
    model::{
        Key, Kind, limits,
        names::{self, annotation},
    },
};
use serde_json::{Value, json};

use crate::{
    coordinator::Coordinator,
    oracle::{Oracle, SOAK, revision},
    site::Site,
    store::Store,
};

const ROLLOUT: &str = "secret.db";
const MLA: &str = "MachineLearningAlgorithm";

pub struct World {
    pub oracle: Oracle,
    rng: Rng,
    now: Timestamp,
    source: Key,
    controller: Store,
    coordinator: Coordinator,
    sites: [Site; 3],
    /// The source's value, also while it does not exist.
    value: String,
    /// What a restore has yet to bring back, with the kind.
    backup: Vec<(String, Value)>,
}

impl World {
    /// The first value is on every shard. `a` is the canary.
    pub fn new(seed: u64) -> Self {
        fastrand::seed(seed);
        let mut world = Self {
            oracle: Oracle::default(),
            rng: Rng::with_seed(seed),
            now: Timestamp::from_second(1_800_000_000).unwrap(),
            source: Key::new(Kind::Secret, "db"),
            controller: Store::default(),
            coordinator: Coordinator::default(),
            sites: ["a", "b", "c"].map(Site::new),
            value: "v0".into(),
            backup: Vec::new(),
        };
        world.note(&format!("NEXUS_MODEL_SEED={seed}"));
        world.oracle.career("v0").is_free = true;
        let canary =
            json!({"name": "canary", "shardSelector": {"matchLabels": {"tier": "canary"}}, "soak": format!("{SOAK}s")});
        let spec = json!({"stages": [canary, {"name": "rest", "approval": true}], "history": 1});
        world.put("RolloutPolicy", json!({"metadata": {"name": "careful"}, "spec": spec}));
        world.gather();
        world.settle();
        world
    }

    fn note(&mut self, event: &str) {
        self.oracle.log.push(event.into());
    }

    fn put(&mut self, kind: &str, object: Value) {
        self.controller.put(kind, object, self.now);
    }

    fn apply_source(&mut self) {
        let metadata = json!({"name": "db", "annotations": {Guard::Rollout.annotation(): "careful"}});
        self.put("Secret", json!({"metadata": metadata, "data": {"value": self.value}}));
    }

    fn rotate(&mut self) {
        self.value = format!("v{}", self.now.as_second() % 100_000);
        self.note(&format!("rotate to {}", self.value));
        self.apply_source();
    }

    fn apply_algorithm(&mut self, selector: Option<&str>) {
        let annotations = selector.map_or(json!({}), |it| json!({annotation::SHARD_SELECTOR: it}));
        let spec = json!({"envFrom": [{"secretRef": {"name": "db"}}]});
        self.put(MLA, json!({"metadata": {"name": "m", "annotations": annotations}, "spec": spec}));
    }

    fn join(&mut self, name: &str, tier: &str) {
        self.note(&format!("{name} joins as {tier}"));
        self.oracle.left.remove(name);
        self.controller.delete("Shard", name);
        self.put(
            "Shard",
            json!({"metadata": {"name": name, "labels": {"tier": tier}}, "spec": {"access": "Namespace"}}),
        );
    }

    /// Puts the source, the algorithm and the shards as they were at first.
    fn gather(&mut self) {
        [("a", "canary"), ("b", "main"), ("c", "main")].into_iter().for_each(|(name, tier)| self.join(name, tier));
        self.apply_source();
        self.apply_algorithm(None);
    }

    fn sync(&mut self, index: usize) {
        let site = &mut self.sites[index];
        site.sync(&mut self.controller, self.now);
        let tier = self.controller.get("Shard", site.name).and_then(|shard| shard.meta.label("tier"));
        self.oracle.synced(site, tier == Some("canary"), self.now);
    }

    fn act(&mut self, crashes: bool) -> bool {
        let algorithm = self.controller.get(MLA, "m");
        if algorithm.is_some_and(|it| it.meta.annotation(annotation::SHARD_SELECTOR).is_some()) {
            self.oracle.career(&self.value).may_need_stand_in = true;
        }
        self.coordinator.act(&mut self.controller, &mut self.oracle, &self.source, crashes, self.now)
    }

    fn coordinate(&mut self) {
        if (0..12).all(|_| self.act(false)) {
            self.oracle.violated("the coordinator never comes to rest");
        }
    }

    fn settle(&mut self) {
        for _ in 0..2 {
            self.coordinate();
            (0..self.sites.len()).for_each(|index| self.sync(index));
        }
        self.coordinate();
    }

    /// The Rollout, once it is up to date. Like the plugin, this has one that was lost rebuilt if it `may`.
    fn rollout(&mut self, may: bool) -> Option<RolloutSpec> {
        self.coordinate();
        let view = &self.coordinator.view;
        if may && view.rollout(&self.source).is_none() && view.lost_history(&self.source, self.now).is_some() {
            self.note("rebuild");
            self.put("Rollout", json!({"metadata": {"name": ROLLOUT}, "spec": {"source": self.source}}));
            self.coordinate();
        }
        self.coordinator.view.rollout(&self.source).map(|stored| stored.spec.clone())
    }

    fn ask(&mut self, request: &Request) {
        self.note(&format!("{request:?}"));
        let annotations = request.annotations().into_iter().filter_map(|(name, value)| Some((name, value?)));
        self.controller.edit("Rollout", ROLLOUT, self.now, |it| it["metadata"]["annotations"] = annotations.collect());
        self.coordinate();
    }

    /// Without `how`, as the plugin does.
    fn promote(&mut self, how: Option<Promotion>) {
        let may_rebuild = how.is_none() && (self.backup.is_empty() || self.rng.u8(..4) == 0);
        let Some(spec) = self.rollout(may_rebuild) else { return };
        let (is_plugins, how) = (how != Some(Promotion::Once(1)), how.unwrap_or(spec.next_promotion()));
        let newest = self.controller.value(&revision(spec.assignment.newest)).unwrap_or(self.value.clone());
        let it = self.oracle.career(&newest);
        let is_repeated = !it.promotes.insert(format!("{how:?}"));
        it.is_free |= how == Promotion::Full;
        // Who promotes what has lost its record says that it may go out.
        it.is_undone &= !(spec.rebuilt && is_plugins || spec.unrecorded && (is_plugins || !is_repeated));
        self.oracle.reach("a repeated promote", is_repeated && spec.assignment.phase == Phase::AwaitingApproval);
        self.ask(&Request::Promote { revision: spec.assignment.newest, how });
    }

    fn undo(&mut self) {
        let is_told = self.rng.u8(..4) == 0;
        let Some(spec) = self.rollout(is_told) else { return };
        let to = self.rng.choice(&spec.history).map(|past| past.record.revision).filter(|_| is_told);
        self.ask(&Request::Undo { revision: spec.assignment.newest, to, reason: None });
    }

    /// If no shard had a copy, nothing would be left to say that there was a history.
    fn lose_everything(&mut self) {
        if self.sites.iter().all(|site| site.store.value("db").is_some()) {
            self.note("the controller cluster is lost");
            self.backup = self.controller.wipe();
            self.backup.retain(|(kind, _)| kind != "Lease");
            self.rng.shuffle(&mut self.backup);
            self.coordinator = Coordinator::default();
        }
    }

    /// With a new UID, unless its name is taken.
    fn restore_one(&mut self) {
        let Some((kind, object)) = self.backup.pop() else { return };
        let name = object["metadata"]["name"].as_str().unwrap().to_owned();
        if self.controller.get(&kind, &name).is_none() {
            self.note(&format!("restore {kind} {name}"));
            self.put(&kind, object);
        }
        if self.backup.is_empty() {
            let is_undone = self.rollout(false).is_some_and(|it| it.assignment.phase == Phase::Undone);
            self.oracle.reach("an undo that outlived a restore", is_undone);
        }
    }

    pub fn random_event(&mut self) {
        self.now += SignedDuration::from_secs(self.rng.i64(1..4));
        let (index, is_restoring) = (self.rng.usize(..self.sites.len()), !self.backup.is_empty());
        let name = self.sites[index].name;
        if is_restoring && self.rng.bool() {
            (0..self.rng.u8(1..4)).for_each(|_| self.restore_one());
            return self.coordinate();
        }
        match self.rng.u8(..40) {
            0..4 => self.rotate(),
            4..10 => self.settle(),
            10..15 => self.sync(index),
            15..17 => self.coordinate(),
            17 => {
                self.act(true);
                self.coordinator = Coordinator::default();
            }
            18..21 => self.promote(None),
            21..25 => self.promote(Some(Promotion::Once(1))),
            25 => self.promote(Some(Promotion::Full)),
            26..29 => self.undo(),
            29 => {
                self.note("the source is made again");
                self.controller.delete("Secret", "db");
                self.coordinate();
                self.apply_source();
            }
            30 => {
                self.note(&format!("{name} leaves"));
                self.oracle.left.insert(name);
                self.controller.delete("Shard", name);
                names_of_reports(name).for_each(|report| self.controller.delete("ShardReport", &report));
            }
            31..33 => {
                let is_canary = (index == 0) == (self.rng.u8(..4) > 0);
                self.join(name, if is_canary { "canary" } else { "main" });
            }
            _ if is_restoring => {}
            33 => {
                self.note("the Rollout is deleted");
                self.controller.delete("Rollout", ROLLOUT);
            }
            34 => {
                self.note("the source and its algorithm are made again");
                self.controller.delete("Secret", "db");
                self.controller.delete(MLA, "m");
                self.settle();
                self.apply_source();
                self.apply_algorithm(None);
            }
            35 => {
                self.note("the algorithm leaves the canary");
                self.apply_algorithm(Some("tier!=canary"));
            }
            36..38 => self.apply_algorithm(None),
            _ => self.lose_everything(),
        }
    }

    /// Whatever has happened, a new value can be taken to every shard.
    pub fn comes_to_rest(&mut self) {
        (0..self.backup.len()).for_each(|_| self.restore_one());
        self.now += SignedDuration::from_secs(1);
        self.gather();
        self.rotate();
        for _ in 0..8 {
            self.settle();
            if self.sites.iter().all(|site| site.store.value("db").as_ref() == Some(&self.value)) {
                return;
            }
            self.promote(None);
        }
        self.oracle.violated("the last value did not reach every shard");
    }
}

fn names_of_reports(shard: &str) -> impl Iterator<Item = String> {
    (0..limits::REPORT_SLICES).map(move |slice| names::report(shard, slice))
}
