//! The states of an object that the agent may believe in: all since the last that it must know of.

use std::rc::Rc;

use nexus_shared::{
    api::{Access, DependencyIndexSpec, index_name},
    model::{key::Key, names::FLEET, stream::Stream},
    sync::Side,
};

use crate::{
    cluster::{State, Stored},
    driver::Model,
    facts::{Place, TEAM, forbids_change, has_pause, is_paused, is_unreadable, place},
    world::{SHARD, stream},
};

impl Model {
    fn position(&self, stream: &Stream) -> u64 {
        self.agent.feeds.get(stream).map_or(0, |feed| feed.position)
    }

    pub(super) fn beliefs(&self, stream: &Stream, name: &str) -> Vec<State> {
        self.world.cluster(stream).since(stream, name, self.position(stream))
    }

    pub(super) fn sources(&self, key: &Key) -> Vec<State> {
        let stream = stream(Side::Source, key);
        if self.world.access == Access::Namespace || !key.kind.is_dependency() {
            return self.beliefs(&stream, &key.name);
        }
        let slice = if self.world.has_routes { key.name.to_string() } else { index_name(0) };
        let index = self.world.controller.get_at(&Stream::Index, &slice, self.position(&Stream::Index));
        let entries = index.map(|index| index.spec::<DependencyIndexSpec>().unwrap().entries).unwrap_or_default();
        let published = entries.into_iter().find(|entry| entry.name == *key).and_then(|entry| entry.source);
        self.world.controller.since(&stream, &key.name, published.map_or(0, |source| source.resource_version.0))
    }

    /// It must also know what it has written itself.
    pub(super) fn copies(&self, key: &Key) -> Vec<State> {
        let (stream, written) = (stream(Side::Copy, key), self.record.written.get(key).copied().unwrap_or(0));
        self.world.shard.since(&stream, &key.name, self.position(&stream).max(written))
    }

    pub(super) fn members(&self) -> Vec<Rc<Stored>> {
        self.beliefs(&Stream::Shards, SHARD).into_iter().flatten().collect()
    }

    pub(super) fn places(&self, sources: &[State]) -> Vec<Place> {
        let members = self.members();
        sources.iter().flat_map(|source| members.iter().map(|member| place(source.as_deref(), member))).collect()
    }

    pub(super) fn knows_shard_is_frozen(&self) -> bool {
        let freezes = |state: &State| state.as_ref().is_some_and(|scope| forbids_change(scope, self.world.now));
        self.beliefs(&Stream::Shards, SHARD).iter().all(freezes)
            || self.beliefs(&Stream::Fleet, FLEET).iter().all(freezes)
    }

    /// A source that is gone counts as the shard last saw it.
    pub(super) fn knows_that(&self, key: &Key, fact: impl Fn(&Stored) -> bool) -> bool {
        let remembered = self.record.remembered.get(key).map(|(_, source)| source);
        self.sources(key).iter().all(|source| source.as_ref().or(remembered).is_some_and(|source| fact(source)))
    }

    pub(super) fn knows_is_paused(&self, key: &Key) -> bool {
        self.knows_that(key, |source| is_paused(source, self.world.now))
    }

    /// Whether the algorithm is placed here and its source refers to the dependency as `how` asks.
    pub(super) fn knows_it_wants(&self, algorithm: &Key, how: impl Fn(&Stored) -> bool) -> bool {
        let sources = self.sources(algorithm);
        self.places(&sources).iter().all(|place| *place == Place::Here)
            && sources.iter().flatten().all(|source| how(source))
            && !self.copies(algorithm).iter().flatten().any(|copy| crate::facts::has_other_owner(copy))
    }

    pub(super) fn may_think_paused(&self, key: &Key) -> bool {
        self.sources(key).iter().any(|source| match source.as_ref().filter(|source| !is_unreadable(source)) {
            Some(source) => has_pause(source),
            None => self.record.ever_paused.contains(key),
        })
    }

    /// Faithful.
    pub(super) fn is_faithful(&self, key: &Key, source: &Stored, copy: &Stored) -> bool {
        let tags = [Some(&source.meta), Some(&copy.meta)].map(|meta| meta.map(|m| (m.label(TEAM), m.annotation(TEAM))));
        let may_linger = source.meta.label(TEAM).is_none() && self.record.orphaned.contains(key);
        source.essence == copy.essence && (tags[0] == tags[1] || may_linger)
    }

    pub(super) fn may_think_current(&self, key: &Key, accept: impl Fn(&Stored) -> bool) -> bool {
        let copies = self.copies(key);
        let holds = |source: &Rc<Stored>| {
            copies.iter().flatten().any(|copy| self.record.may_be_ours(copy) && self.is_faithful(key, source, copy))
        };
        self.sources(key).iter().flatten().filter(|source| accept(source)).any(holds)
    }
}
