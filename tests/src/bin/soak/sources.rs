//! The controller cluster's side of the soak: random changes, and a record of what each shard should hold.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use nexus_tests::{CONFIG_MAP, Client, Kind, SECRET, objects::*};
use serde_json::json;

use crate::{
    rollouts::STAGED,
    variants::{VARIED, Variants},
};

/// An algorithm whose Secret, of the same name, exists on every shard and is not ours.
pub const BLOCKED: &str = "blocked";
/// An algorithm that exists on every shard under another owner.
pub const CONTESTED: &str = "contested";
/// Uses every shared dependency and is never deleted, so those are always wanted.
pub const ANCHOR: &str = "anchor";
const SHARED: [(Kind, &str); 4] =
    [(SECRET, "shared-a"), (SECRET, "shared-b"), (CONFIG_MAP, "shared-c"), (CONFIG_MAP, "shared-d")];
/// Large enough to take seconds on a slow link.
const LARGE: &str = "shared-b";
const USUAL_COUNT: usize = 30;
const MOST_PAUSES: usize = 3;

pub type Name = (Kind<'static>, String);

pub struct Sources {
    pub client: Client,
    pub variants: Variants,
    /// With the region that each is placed in, if any. Each has a Secret of its own name. No name is used twice.
    algorithms: BTreeMap<String, Option<&'static str>>,
    paused: BTreeSet<Name>,
    serial: u64,
}

fn reference((kind, name): (Kind, &str)) -> String {
    format!("{}/{name}", kind.1.to_lowercase())
}

impl Sources {
    pub async fn create(client: Client, variants: Variants, rng: &mut Rng) -> Self {
        let mut sources = Self { client, variants, algorithms: BTreeMap::new(), paused: BTreeSet::new(), serial: 0 };
        for (kind, name) in SHARED.into_iter().chain([(SECRET, BLOCKED)]) {
            sources.write_dependency(kind, name).await;
        }
        let shared = Vec::from_iter(SHARED.into_iter().chain([(SECRET, VARIED)]).map(reference));
        sources.client.apply(&mla(ANCHOR, "v0", &Vec::from_iter(shared.iter().map(String::as_str)))).await;
        // The anchor is mostly frozen by some pause, and would hold every stage up.
        sources.client.apply(&mla(STAGED, "v0", &[&reference((SECRET, STAGED))])).await;
        sources.client.apply(&mla(BLOCKED, "v0", &[&reference((SECRET, BLOCKED))])).await;
        sources.client.apply(&mla(CONTESTED, "v0", &[])).await;
        for _ in 0..USUAL_COUNT {
            sources.add(rng).await;
        }
        sources
    }

    pub fn is_permanent(name: &str) -> bool {
        name == ANCHOR || SHARED.iter().any(|(_, shared)| *shared == name)
    }

    /// The copies that a shard in `region` should hold.
    pub fn wanted(&self, region: &str) -> BTreeSet<Name> {
        let placed = self.algorithms.iter().filter(|(_, place)| place.is_none_or(|place| place == region));
        let own = placed.flat_map(|(name, _)| [(MLA, name.clone()), (SECRET, name.clone())]);
        let fixed = [(MLA, ANCHOR), (SECRET, VARIED), (MLA, STAGED), (SECRET, STAGED)];
        own.chain(SHARED.into_iter().chain(fixed).map(|(kind, name)| (kind, name.into()))).collect()
    }

    pub async fn edit(&mut self, rng: &mut Rng) -> &'static str {
        if rng.u8(..10) == 0 {
            let patch = json!({"spec": {"imageTag": self.fresh()}});
            self.client.patch(MLA, if rng.bool() { BLOCKED } else { CONTESTED }, &patch).await;
        } else {
            self.write_algorithm(&self.any(rng), rng).await;
        }
        "algorithm edits"
    }

    pub async fn rotate(&mut self, rng: &mut Rng) -> &'static str {
        let own = self.any(rng);
        let (kind, name) = match rng.u8(..10) {
            0 => (SECRET, BLOCKED),
            1..5 => SHARED[rng.usize(..SHARED.len())],
            _ => (SECRET, own.as_str()),
        };
        self.write_dependency(kind, name).await;
        "rotations"
    }

    pub async fn add_or_delete(&mut self, rng: &mut Rng) -> &'static str {
        if self.algorithms.len() <= USUAL_COUNT - rng.usize(..5) {
            self.add(rng).await;
            return "algorithms created";
        }
        let name = self.any(rng);
        self.algorithms.remove(&name);
        self.paused.remove(&(MLA, name.clone()));
        self.client.delete(MLA, &name).await;
        self.client.delete(SECRET, &name).await;
        "algorithms deleted"
    }

    pub async fn pause_or_resume(&mut self, shard: &str, rng: &mut Rng) -> &'static str {
        let resumed = self.paused.iter().nth(rng.usize(..MOST_PAUSES)).cloned();
        let pause = resumed.is_none();
        let target =
            resumed.unwrap_or_else(|| if rng.u8(..8) == 0 { (SHARD, shard.into()) } else { (MLA, self.any(rng)) });
        self.set_paused(target, pause).await;
        if pause { "pauses" } else { "resumes" }
    }

    pub async fn resume_all(&mut self) {
        for target in self.paused.clone() {
            self.set_paused(target, false).await;
        }
    }

    async fn set_paused(&mut self, target: Name, paused: bool) {
        let annotations = json!({"nexus.sneaksanddata.com/paused": paused.to_string()});
        self.client.patch(target.0, &target.1, &json!({"metadata": {"annotations": annotations}})).await;
        match paused {
            true => self.paused.insert(target),
            false => self.paused.remove(&target),
        };
    }

    async fn add(&mut self, rng: &mut Rng) {
        let name = format!("algorithm-{}", self.fresh());
        self.algorithms.insert(name.clone(), [None, None, Some("eu"), Some("us")][rng.usize(..4)]);
        self.write_dependency(SECRET, &name).await;
        self.write_algorithm(&name, rng).await;
    }

    async fn write_algorithm(&mut self, name: &str, rng: &mut Rng) {
        let uses: Vec<_> = SHARED.into_iter().filter(|_| rng.bool()).chain([(SECRET, name)]).map(reference).collect();
        let mut algorithm = mla(name, &self.fresh(), &uses.iter().map(String::as_str).collect::<Vec<_>>());
        if let Some(region) = self.algorithms[name] {
            algorithm = annotated(algorithm, "shard-selector", &format!("region={region}"));
        }
        self.client.apply(&algorithm).await;
    }

    async fn write_dependency(&mut self, kind: Kind<'_>, name: &str) {
        let value = self.fresh() + &"x".repeat(if name == LARGE { 100_000 } else { 0 });
        self.client.apply(&if kind == SECRET { secret(name, &value) } else { config_map(name, &value) }).await;
    }

    fn any(&self, rng: &mut Rng) -> String {
        rng.choice(self.algorithms.keys()).expect("some algorithms always remain").clone()
    }

    fn fresh(&mut self) -> String {
        self.serial += 1;
        format!("v{}", self.serial)
    }
}
