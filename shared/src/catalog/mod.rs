//! What the controller cluster says, with annotations and guards already read. The agent, the coordinator and the plugin
//! each fill a [`Catalog`] as news arrives, and ask [`crate::resolve`] what it means for a shard.

mod book;
mod member;
mod pauses;
mod settings;
mod steering;
mod topology;
mod variants;

use std::{collections::BTreeMap, sync::LazyLock};

pub(crate) use self::{
    book::{Book, StoredPage},
    variants::Variants,
};
pub use self::{member::Member, pauses::KeptPauses, settings::FleetSettings, steering::Steering, topology::Topology};
use crate::{
    api::Assignment,
    desired::{Algorithm, Dependency, is_shard_local},
    model::{Change, Key, Object, Scope, Stream, Version, names},
};

/// What is known of whether a source exists. Each program keeps that itself, since each hears of it in its own way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    Unknown,
    Absent,
    At(Version),
}

impl Presence {
    pub fn known(version: Option<Version>) -> Self {
        version.map_or(Self::Absent, Self::At)
    }

    pub fn version(self) -> Option<Version> {
        if let Self::At(version) = self { Some(version) } else { None }
    }
}

/// It holds nothing for a dependency that has none of our annotations and never had a guard.
#[derive(Default)]
pub struct Catalog {
    pub topology: Topology,
    pub(crate) book: Book,
    in_force: BTreeMap<Key, Box<Dependency>>,
    pub(crate) variants: Variants,
    assignments: BTreeMap<Key, Box<Assignment>>,
    /// A sign of a rollout has been seen. Until then, nothing about them is asked for.
    pub(crate) has_rollouts: bool,
}

impl Catalog {
    pub(crate) fn for_an_agent() -> Self {
        Self { book: Book::for_an_agent(), ..Self::default() }
    }

    /// Takes in a change of one of [`Topology::STREAMS`]. Returns the objects whose kept pauses changed by that.
    pub(crate) fn observe(&mut self, stream: &Stream, change: Change<Object>) -> Vec<Key> {
        let earlier = (*stream == Stream::Fleet).then(|| self.topology.pauses.clone());
        self.topology.observe(stream, change);
        if *stream == Stream::Shards {
            self.variants.note_shards(&self.topology);
        }
        let changed = earlier.iter().flat_map(|earlier| self.topology.pauses.changed_since(earlier));
        changed.filter_map(|scope| if let Scope::Object(key) = scope { Some(key) } else { None }).collect()
    }

    /// Works out again what is in force on a source, after any news of it or of its guards. Returns whether that can
    /// change the route of a name that does not pass it yet.
    pub(crate) fn refresh(&mut self, key: &Key, presence: Presence) -> bool {
        self.book.apply_rules(key, presence.version(), &self.topology.fleet.rules);
        let in_force = || self.book.in_force(key, &self.topology);
        let new = match presence {
            Presence::At(_) => in_force(),
            Presence::Absent => in_force().without_its_source(),
            Presence::Unknown => Dependency::default(),
        };
        self.has_rollouts |= new.rollout.is_some() || names::of_revision(&key.name).is_some();
        let is_respelled = self.variants.note_existence(key, presence.version().is_some());
        let old = self.dependency(key);
        if *old == new {
            return is_respelled;
        }
        let is_rerouted = old.differs_by_shard() || new.differs_by_shard();
        self.variants.set_base(key, new.variant_by.as_ref().map(Vec::len));
        match new == Dependency::default() {
            true => self.in_force.remove(key),
            false => self.in_force.insert(key.clone(), Box::new(new)),
        };
        is_rerouted || is_respelled
    }

    /// Returns whether that is news.
    pub(crate) fn assign(&mut self, source: &Key, assignment: Option<&Assignment>) -> bool {
        let is_news = self.assignment(source) != assignment;
        match assignment {
            Some(new) if is_news => self.assignments.insert(source.clone(), Box::new(new.clone())),
            Some(_) => None,
            None => self.assignments.remove(source),
        };
        is_news
    }

    pub fn dependency(&self, key: &Key) -> &Dependency {
        static PLAIN: LazyLock<Dependency> = LazyLock::new(Dependency::default);
        self.in_force.get(key).map_or(&PLAIN, |dependency| dependency)
    }

    /// The user that a source stands in for itself, if it is distributed.
    pub(crate) fn distributor(&self, source: &Key) -> Option<Algorithm> {
        self.dependency(source)
            .distribution
            .as_ref()
            .filter(|_| !is_shard_local(source))
            .map(|it| Algorithm::distributing(source, it))
    }

    /// The sources on which anything is in force.
    pub(crate) fn steered(&self) -> impl Iterator<Item = (&Key, &Dependency)> {
        self.in_force.iter().map(|(key, dependency)| (key, &**dependency))
    }

    pub fn assignment(&self, source: &Key) -> Option<&Assignment> {
        self.assignments.get(source).map(|assignment| &**assignment)
    }

    pub(crate) fn assigned(&self) -> impl Iterator<Item = &Key> {
        self.assignments.keys()
    }

    pub(crate) fn assignments(&self) -> &BTreeMap<Key, Box<Assignment>> {
        &self.assignments
    }

    /// The policy that a source names, or else its base does.
    pub fn policy(&self, source: &Key) -> Option<&str> {
        let named = |key: &Key| self.dependency(key).rollout.as_deref();
        // A rule for all Secrets must not let a variant round the stages of its base.
        let own = named(source).filter(|_| !self.dependency(source).is_policy_ruled);
        own.or_else(|| self.variants.bases_of(source).into_iter().find_map(named)).or_else(|| named(source))
    }

    /// It fails closed: a source that is deleted, or loses its annotation, is staged until the coordinator lets it go.
    pub fn is_staged(&self, source: &Key) -> bool {
        self.assignments.contains_key(source) || self.policy(source).is_some()
    }

    /// The names that algorithms know a source by: its own, and then those of the bases whose variant it is.
    pub fn names_of(&self, source: &Key) -> Vec<Key> {
        [source].into_iter().chain(self.variants.bases_of(source)).cloned().collect()
    }

    /// Whether shards may differ in what they get under this name.
    pub fn is_routed(&self, key: &Key) -> bool {
        self.dependency(key).differs_by_shard()
            || self.assignments.contains_key(key)
            || !self.variants.bases_of(key).is_empty()
    }

    /// Whether any name is routed.
    pub fn has_routes(&self) -> bool {
        !self.assignments.is_empty() || self.in_force.values().any(|dependency| dependency.differs_by_shard())
    }

    /// Whether any guard, its own or its base's, bears on this name.
    pub fn is_guarded(&self, key: &Key) -> bool {
        let dependency = self.dependency(key);
        self.is_routed(key)
            || dependency.pause.is_some()
            || dependency.distribution.is_some()
            || !dependency.may_leave()
    }

    /// Whether every shard simply gets the source of this name, if that exists.
    pub(crate) fn is_plain(&self, key: &Key) -> bool {
        !self.in_force.contains_key(key) && !self.is_routed(key)
    }
}
