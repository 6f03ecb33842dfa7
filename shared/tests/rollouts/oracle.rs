//! The invariants. They go by the values that shards hold and by what people asked for, not by a Rollout's stages.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use nexus_shared::{
    api::{Assignment, Outcome, Phase, RolloutSpec},
    fleet::rollout::Request,
    model::names::annotation,
};
use serde_json::Value;

use crate::{site::Site, store::Store};

pub const SOAK: i64 = 10;

pub const SITUATIONS: [&str; 8] = [
    "an approved value",
    "a stand-in",
    "an undo",
    "a repeated promote",
    "a dropped revision",
    "a lost Rollout",
    "a missing revision",
    "an undo that outlived a restore",
];

/// What has happened to one value of the source.
#[derive(Default)]
pub struct Career {
    /// The distinct promotes that were given while it was the source's.
    pub promotes: BTreeSet<String>,
    /// It may go anywhere: it is the first, or was promoted in full, or an undo named it.
    pub is_free: bool,
    pub is_undone: bool,
    pub may_need_stand_in: bool,
    first_held: Option<Timestamp>,
}

#[derive(Default)]
pub struct Oracle {
    pub log: Vec<String>,
    pub reached: BTreeSet<&'static str>,
    /// The shards that were taken out of the fleet on purpose.
    pub left: BTreeSet<&'static str>,
    careers: BTreeMap<String, Career>,
    /// By shard, the value of its copy and the revision in its marks.
    copies: BTreeMap<&'static str, (String, String)>,
    /// The revision at the floor when the newest revision began.
    before: Option<String>,
}

pub fn revision(number: impl std::fmt::Display) -> String {
    format!("nexus-revision.db.{number}")
}

impl Oracle {
    pub fn violated(&self, what: &str) -> ! {
        panic!("{}\n{what}", self.log.join("\n"))
    }

    pub fn reach(&mut self, situation: &'static str, is_reached: bool) {
        self.reached.extend(is_reached.then_some(situation));
    }

    pub fn career(&mut self, value: &str) -> &mut Career {
        self.careers.entry(value.into()).or_default()
    }

    /// After a shard has synced.
    pub fn synced(&mut self, site: &Site, is_canary: bool, now: Timestamp) {
        let (name, old) = (site.name, self.copies.remove(site.name));
        let Some((value, copy)) = site.store.value("db").zip(site.store.get("Secret", "db")) else { return };
        let marks: Value = serde_json::from_str(copy.meta.annotation(annotation::MARKS).unwrap()).unwrap();
        self.copies.insert(name, (value.clone(), revision(&marks["source"]["revision"])));
        if old.is_some_and(|(old, _)| old == value) {
            return;
        }
        self.log.push(format!("    {name} gets {value}"));
        let it = self.career(&value);
        let has_soaked = now.as_second() - it.first_held.get_or_insert(now).as_second() >= SOAK;
        let is_approved = it.promotes.len() + usize::from(has_soaked) >= 2;
        let (stands_in, is_free) = (it.may_need_stand_in && !it.promotes.is_empty(), it.is_free);
        if it.is_undone {
            self.violated(&format!("{name} got {value}, which was undone"));
        } else if !(is_canary || is_free || is_approved || stands_in) {
            self.violated(&format!("{name} got {value}, which was not released to its stage"));
        }
        self.reach("an approved value", !is_canary && !is_free && is_approved);
        self.reach("a stand-in", !is_canary && !is_free && !is_approved);
    }

    pub fn deleting(&mut self, controller: &Store, name: &str) {
        let value = controller.value(name).unwrap();
        self.log.push(format!("    {name} is deleted"));
        let mut copies = self.copies.iter().filter(|(shard, _)| !self.left.contains(*shard));
        if copies.any(|(_, (held, revision))| (held, &**revision) == (&value, name)) {
            self.violated(&format!("{name} was deleted while a shard holds it"));
        } else if self.before.as_deref() == Some(name) {
            self.violated(&format!("{name} was deleted, and an undo would go to it"));
        }
        self.reach("a dropped revision", true);
    }

    pub fn storing(&mut self, controller: &Store, was: &Assignment, request: Option<&Request>, new: &RolloutSpec) {
        let (is, value) = (&new.assignment, |number| controller.value(&revision(number)));
        self.log
            .push(format!("    {} of {}, floor {}: {} {:?}", is.phase, is.newest, is.floor, new.message, new.refused));
        if let (Some(Request::Undo { revision: undone, to, .. }), None) = (request, &new.refused) {
            let target = value(is.floor).unwrap();
            if to.is_some() {
                let it = self.career(&target);
                (it.is_free, it.is_undone) = (true, false);
            } else if was.phase != Phase::Undone && self.before != Some(revision(is.floor)) {
                self.violated(&format!("an undo went to revision {}, and not to {:?}", is.floor, self.before));
            }
            // A restore can leave one value under two numbers.
            value(*undone).filter(|it| *it != target).into_iter().for_each(|it| self.career(&it).is_undone = true);
            self.reach("an undo", true);
        }
        if new.rebuilt && is.previous == Some(0) {
            self.before = None;
        } else if is.newest > was.newest {
            let floor = if is.floor == is.newest { was.floor } else { is.floor };
            let was_undone = new.history.iter().any(|it| (it.record.revision, it.outcome) == (floor, Outcome::Undone));
            self.before = (!was_undone).then(|| revision(floor));
        }
        if is.phase == Phase::Undone {
            self.before = Some(revision(is.floor));
        }
    }
}
