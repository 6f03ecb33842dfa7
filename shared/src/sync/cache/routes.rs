//! Keeps each dependency on the route that the shard's labels and the sources' annotations give it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Cache, DependencyItem, Neighbours};
use crate::{
    api::{Assignment, Phase},
    desired::{Dependency, Input},
    model::Key,
    placement::{Origin, Route, Routes},
};

/// For a dependency whose copy does not simply come from the source of its own name.
#[derive(PartialEq)]
pub struct Detour {
    pub route: Route,
    pub source: Option<Dependency>,
    /// Whether the lack of a source means that it is absent.
    pub is_heard: bool,
    pub input: Input,
    pub staging: Option<Staging>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Staging {
    /// The coordinator has published its rollout.
    pub is_assigned: bool,
    pub is_deleted: bool,
    /// The source has content that may yet reach this shard.
    pub awaits_newer: bool,
    /// The shard's revision is where an undo went.
    pub is_undone: bool,
    /// How many finished Jobs to count.
    pub jobs: u32,
    pub undone_at: Option<Timestamp>,
}

impl Detour {
    pub fn is_unreleased(&self) -> bool {
        matches!(self.route.origin, Origin::Unreleased(_))
    }
}

/// By source, the other dependencies whose detours pass it.
#[derive(Default)]
pub struct Passing(BTreeMap<Key, BTreeSet<Key>>);

impl Passing {
    pub fn by(&self, source: &Key) -> Vec<Key> {
        self.0.get(source).into_iter().flatten().cloned().collect()
    }

    pub fn has(&self, source: &Key) -> bool {
        self.0.contains_key(source)
    }
}

impl Cache {
    /// The object in the controller cluster to read for an item.
    pub fn origin<'a>(&'a self, key: &'a Key) -> Option<&'a Key> {
        match self.dependencies.get(key).and_then(|item| item.detour.as_ref()) {
            Some(detour) => detour.route.object(),
            None => Some(key),
        }
    }

    /// Whether a paused algorithm freezes it.
    pub fn is_frozen_by_a_user(&self, key: &Key, item: &DependencyItem) -> bool {
        let route = item.detour.as_ref().map(|detour| &detour.route);
        !item.paused_users.is_empty() && !self.routes.bypasses_pauses(key, route)
    }

    fn detour(&self, key: &Key) -> Option<Box<Detour>> {
        self.dependencies.get(key).filter(|item| !item.users.is_empty() || item.our_copy().is_some())?;
        let route = match self.neighbours != Neighbours::Known && self.routes.may_be_variant(key) {
            true => Route::undecided(key, "it may be another shard's variant"),
            false => self.routes.route(key, self.member()?, &self.topology)?,
        };
        let slot = |key: &Key| self.dependencies.get(key).map(|item| &item.namesake);
        let is_heard = |key: &Key| self.watches_dependencies() || slot(key).is_some_and(|slot| slot.is_heard());
        let number = if let Origin::Revision { number, .. } = route.origin { number } else { 0 };
        let staging = route.origin.staged().map(|source| {
            let (assignment, version) = (self.routes.assignment(source), slot(source).and_then(|slot| slot.present()));
            let awaits_newer = |it: &Assignment| {
                number < it.newest && it.phase != Phase::Undone || version.is_some_and(|now| now != it.source_version)
            };
            Staging {
                is_assigned: assignment.is_some(),
                is_deleted: is_heard(source) && version.is_none(),
                awaits_newer: assignment.is_none_or(awaits_newer),
                is_undone: assignment.is_some_and(|it| it.is_undone_to(number)),
                undone_at: assignment.filter(|it| it.is_undone_to(number)).and_then(|it| it.undone_at),
                jobs: assignment.map_or(0, |it| it.jobs),
            }
        });
        Some(Box::new(Detour {
            staging,
            source: route.source(|key| slot(key)?.get()),
            is_heard: route.object().map_or(self.watches_dependencies(), is_heard),
            input: route.input(|key| slot(key)?.present()),
            route,
        }))
    }

    /// Returns whether its source changed by that.
    pub fn reroute(&mut self, key: &Key) -> bool {
        let detour = |cache: &Self| if cache.routes.is_empty() { None } else { cache.detour(key) };
        let mut new = detour(self);
        if let Some(Detour { route, .. }) = new.as_deref() {
            self.neighbours.note_route(route);
            // Answers about each need a place to go.
            let was_dormant = route.objects().any(|source| self.dormant.has(source));
            route.objects().for_each(|source| _ = self.dormant.wake(&mut self.dependencies, source));
            new = if was_dormant { detour(self) } else { new };
        }
        let Some(item) = self.dependencies.get_mut(key).filter(|item| item.detour != new) else { return false };
        let others = |detour: &Option<Box<Detour>>| -> Vec<Key> {
            detour.iter().flat_map(|detour| detour.route.objects()).filter(|other| *other != key).cloned().collect()
        };
        let (left, passed) = (others(&item.detour), others(&new));
        item.detour = new;
        for source in &passed {
            self.passing.0.entry(source.clone()).or_default().insert(key.clone());
        }
        self.note_source(key, true);
        for source in left.iter().filter(|source| !passed.contains(source)) {
            if self.passing.0.get_mut(source).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                self.passing.0.remove(source);
                self.tidy(source);
            }
        }
        true
    }

    /// After news of a source: the dependencies that pass it, and with new annotations also those that may come to.
    pub fn reroute_around(&mut self, source: &Key, has_new_routing: bool) {
        let mut keys = self.passing.by(source);
        if has_new_routing {
            keys.extend(Routes::variants_among(source, &self.dependencies).cloned());
        }
        keys.iter().for_each(|key| _ = self.reroute(key));
    }

    pub fn reroute_all(&mut self) {
        let all = self.dependencies.iter().filter(|_| !self.routes.is_empty());
        let routed = all.filter(|(key, item)| item.detour.is_some() || self.routes.concerns(key)).map(|(key, _)| key);
        routed.cloned().collect::<Vec<_>>().iter().for_each(|key| _ = self.reroute(key));
    }
}
