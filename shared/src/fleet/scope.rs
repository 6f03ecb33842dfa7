//! Which pauses bear on a scope.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::View;
use crate::{
    desired::{Pause, PausedOn, Token},
    model::{Key, Scope, Version},
};

/// What the annotations of a scope ask for, in one version.
pub(super) struct Asked<'a> {
    pub version: Version,
    pub pause: Option<&'a Pause>,
    pub resync: Option<&'a Token>,
    pub unreadable: bool,
}

impl View {
    /// `None` if it does not exist, or cannot be seen.
    pub(super) fn asked(&self, scope: &Scope, now: Timestamp) -> Option<Asked<'_>> {
        let (version, pause, resync, unreadable) = match scope {
            Scope::Fleet => {
                let (version, it) =
                    (self.catalog.topology.fleet.resource_version, &self.catalog.topology.fleet.steering);
                (version, it.pause(now), &it.resync, it.unreadable.is_some())
            }
            Scope::Shard(name) => {
                let it = self.catalog.topology.shards.get(name)?;
                (it.resource_version, it.steering.pause(now), &it.steering.resync, it.steering.unreadable.is_some())
            }
            Scope::Object(key) if key.kind.is_dependency() => {
                let it = self.catalog.dependency(key);
                (self.version(key, now)?, it.pause(now), &None, it.unreadable.is_some())
            }
            Scope::Object(key) => {
                let it = &self.algorithms.get(key)?.algorithm;
                (it.resource_version, it.pause(now), &it.resync, it.controls.is_err())
            }
        };
        Some(Asked { version, pause, resync: resync.as_ref(), unreadable })
    }

    /// Whether its own annotations may freeze it. One that cannot be read counts, and so does one that cannot be seen.
    pub fn may_be_frozen(&self, scope: &Scope, now: Timestamp) -> bool {
        self.asked(scope, now).is_none_or(|asked| asked.pause.is_some() || asked.unreadable)
    }

    /// Those of `scopes` that have a pause of their own.
    pub fn paused(&self, scopes: impl IntoIterator<Item = Scope>, now: Timestamp) -> Vec<(Scope, &Pause)> {
        scopes.into_iter().filter_map(|scope| self.asked(&scope, now)?.pause.map(|pause| (scope, pause))).collect()
    }

    /// The pauses that cover an algorithm or a dependency on these shards.
    pub fn pauses_over(&self, key: &Key, shards: &[&str], now: Timestamp) -> Vec<(Scope, &Pause)> {
        let objects = self.covering(key, shards).into_iter().filter(|key| self.is_paused_on_any(key, shards));
        let objects = objects.map(Scope::Object);
        self.paused(objects.chain([Scope::Fleet]).chain(shards.iter().map(|name| Scope::Shard((*name).into()))), now)
    }

    /// The object, and the bases and variants that its routes to these shards pass.
    fn covering(&self, key: &Key, shards: &[&str]) -> BTreeSet<Key> {
        let shards = shards
            .iter()
            .filter(|_| self.catalog.is_routed(key))
            .filter_map(|name| self.catalog.topology.shards.get(*name));
        shards.filter_map(|shard| self.route(key, shard)).flat_map(|route| route.sources).chain([key.clone()]).collect()
    }

    /// A paused algorithm freezes its dependencies, for their other users too.
    pub fn freezers(&self, dependency: &Key, now: Timestamp) -> Vec<(Scope, &Pause)> {
        let users =
            self.users(dependency).filter(|user| user.pause(now).is_some() && !self.bypasses_pauses(dependency));
        self.paused(users.map(|user| Scope::Object(user.key.clone())), now)
    }

    pub fn bypasses_pauses(&self, dependency: &Key) -> bool {
        self.catalog.names_of(dependency).iter().any(|name| self.catalog.dependency(name).bypass_pauses)
    }

    /// Where the pause of an algorithm or a dependency holds, if not everywhere.
    pub fn paused_on(&self, key: &Key) -> Option<&PausedOn> {
        let of_algorithm = self.algorithms.get(key).and_then(|source| source.algorithm.paused_on());
        of_algorithm.or_else(|| self.catalog.dependency(key).paused_on.as_ref())
    }

    /// Whether a pause of the object would hold on one of these shards, or there are none.
    pub fn is_paused_on_any(&self, key: &Key, shards: &[&str]) -> bool {
        let Some(on) = self.paused_on(key).filter(|_| !shards.is_empty()) else { return true };
        shards.iter().filter_map(|name| self.catalog.topology.shards.get(*name)).any(|shard| shard.is_under(Some(on)))
    }

    /// Everything paused that freezes all or part of the scope.
    pub fn paused_within(&self, scope: &Scope, now: Timestamp) -> BTreeSet<Scope> {
        let (only, mut near) = (scope.shard(), BTreeSet::from([Scope::Fleet]));
        let named = if let Scope::Object(key) = scope { Some(key) } else { None };
        near.extend(self.members(only).filter(|_| named.is_none()).map(|shard| Scope::Shard(shard.name.clone())));
        let keys = named.map_or_else(|| self.algorithms.keys().collect(), |key| vec![key]);
        let items = keys.into_iter().map(|key| self.item(key, only, now));
        for item in items.filter(|item| only.is_none() || !item.shards.is_empty()) {
            near.extend(item.shards.iter().map(|shard| Scope::Shard(shard.name.into())));
            let references = item.algorithm.iter().flat_map(|algorithm| algorithm.references.iter());
            for key in references.map(|reference| &reference.key).chain([&item.key]) {
                let users = named.into_iter().flat_map(|_| self.users(key)).map(|user| &user.key);
                let shards = Vec::from_iter(
                    self.members(only).filter(|_| self.catalog.is_routed(key)).map(|shard| &*shard.name),
                );
                near.extend(users.cloned().chain(self.covering(key, &shards)).map(Scope::Object));
            }
        }
        self.paused(near, now).into_iter().map(|(scope, _)| scope).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        fixtures::{at, mla_object},
        fleet::rollup::tests::{annotate, feed, scope, synced_fleet},
        model::{Kind, Stream},
    };

    #[test]
    fn a_pause_bears_on_what_shares_a_shard_or_a_dependency_with_it() {
        // Both algorithms are on both shards. `mla/a` uses `secret/db`, and `mla/c` nothing.
        for (paused, expected) in [
            ("fleet", "fleet shard/eu mla/a mla/c secret/db"),
            ("shard/eu", "fleet shard/eu mla/a mla/c"),
            ("shard/us", "fleet mla/a mla/c"),
            ("mla/a", "fleet shard/eu mla/a secret/db"),
            ("mla/c", "fleet shard/eu mla/c"),
            ("secret/db", "fleet shard/eu mla/a secret/db"),
        ] {
            let mut view = synced_fleet();
            feed(&mut view, Stream::Sources(Kind::Mla), mla_object("c", &[], &[]));
            annotate(&mut view, paused, &[("paused", "true")], 2);
            let asked = ["fleet", "shard/eu", "mla/a", "mla/c", "secret/db"].into_iter();
            let affected = asked.filter(|name| view.paused_within(&scope(name), at(1)).contains(&scope(paused)));
            assert_eq!(Vec::from_iter(affected).join(" "), expected, "{paused}");
        }
    }

    #[test]
    fn a_pause_that_cannot_be_read_freezes_and_one_that_has_ended_does_not() {
        let past = at(0).to_string();
        for name in ["fleet", "shard/eu", "mla/a", "secret/db"] {
            for (annotations, expected) in [
                (&[][..], false),
                (&[("paused", "true")], true),
                (&[("paused", "maybe")], true),
                (&[("paused", "true"), ("paused-until", &past)], false),
            ] {
                let mut view = synced_fleet();
                annotate(&mut view, name, annotations, 2);
                assert_eq!(view.may_be_frozen(&scope(name), at(1)), expected, "{name} {annotations:?}");
            }
        }
        assert!(View::default().may_be_frozen(&scope("secret/unseen"), at(1)));
    }
}
