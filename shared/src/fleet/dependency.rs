//! How a dependency stands. Shards report on algorithms, so that is read from the entries of its users.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Among, Item, Scope, ShardItem, View};
use crate::{
    api::{Reason, State},
    catalog::Presence,
    desired::{Algorithm, Reference, is_shard_local},
    model::Key,
    resolve::Wanted,
};

impl View {
    /// What keeps a dependency from being synced as usual.
    pub fn peculiarity(&self, key: &Key, now: Timestamp) -> Option<String> {
        if is_shard_local(key) {
            return Some("each shard uses its own".into());
        }
        if self.presence(key, now) == Presence::Absent {
            return Some("does not exist".into());
        }
        let source = self.dependency(key, now)?;
        let withheld = source.withheld.as_ref().map(|why| format!("{why}, so it never leaves the controller cluster"));
        withheld.or(source.unreadable.as_deref().or(source.pause(now).map(|_| "is paused")).map(Into::into))
    }

    /// As [`Self::item`], with a row for each shard on which the dependency has a user.
    pub fn dependency_item(&self, key: &Key, only: Option<&str>, now: Timestamp) -> Item<'_> {
        self.dependency_among(key, &Among::from(only), now)
    }

    pub fn dependency_among(&self, key: &Key, among: &Among, now: Timestamp) -> Item<'_> {
        let item = self.item_among(key, among, now);
        let mut rows: BTreeMap<_, _> = item.shards.into_iter().map(|row| (row.name, (false, row))).collect();
        for user in self.users(key) {
            for mut row in self.item_among(&user.key, among, now).shards.into_iter().filter(|row| !row.leftover) {
                let (Some(key), Some(shard)) =
                    (self.reference_to(key, user, row.name), self.catalog.topology.shards.get(row.name))
                else {
                    continue;
                };
                let holds = row.holds(key);
                (row.state, row.reason, row.message) = match (holds, row.state) {
                    (Some(true), _) => (State::Synced, Some(Reason::Synced), None),
                    (_, State::Unknown | State::Paused) => (row.state, row.reason, row.message),
                    (_, State::Synced) => (State::Pending, None, row.message),
                    _ if self.culprit(user, &row, now) == Some(key) => (row.state, row.reason, row.message),
                    _ => (State::Pending, None, None),
                };
                (row.current, row.ready_at) = (holds == Some(true), None);
                if row.state != State::Unknown {
                    self.stage_row(key, shard, &mut row, now);
                }
                // An entry that says whether the shard holds it outranks one that does not; then the worst counts.
                if rows.get(row.name).is_none_or(|(says, old)| (holds.is_some(), row.state) > (*says, old.state)) {
                    rows.insert(row.name, (holds.is_some(), row));
                }
            }
        }
        let (names, shards): (Vec<_>, Vec<_>) = rows.into_iter().map(|(name, (_, row))| (name, row)).unzip();
        let is_frozen = !self.pauses_over(key, &names, now).is_empty()
            || self
                .freezers(key, now)
                .iter()
                .any(|(user, _)| matches!(user, Scope::Object(user) if self.is_paused_on_any(user, &names)));
        let state = match shards.iter().map(|shard| shard.state).max().unwrap_or(State::Pending) {
            State::Synced if is_frozen => State::Paused,
            state => state,
        };
        let unused = match self.users(key).next() {
            None => shards.is_empty().then(|| "no algorithm uses it".into()),
            Some(_) => {
                (shards.is_empty() && self.catalog.names_of(key).len() > 1).then(|| "it is no shard's variant".into())
            }
        };
        // No shard lacks it.
        let state = if unused.is_some() { State::Synced } else { state };
        Item { state, problem: self.peculiarity(key, now).or(unused), shards, ..item }
    }

    /// The dependency that a user's trouble is put down to. An entry tells of the first with the worst trouble and has
    /// no field that names it, so this is the first that is behind and best fits the entry's reason.
    pub fn culprit<'a>(&self, user: &'a Algorithm, row: &ShardItem<'_>, now: Timestamp) -> Option<&'a Key> {
        row.message.as_ref().and(row.entry?.inputs)?;
        let shard = self.catalog.topology.shards.get(row.name)?;
        let behind = user.references.iter().filter(|reference| row.holds(&reference.key) != Some(true));
        let best = behind.min_by_key(|Reference { key, optional }| {
            let resolution = self.resolve(key, shard, now);
            let is_absent =
                matches!(resolution.wanted, Wanted::Absent | Wanted::Lacking | Wanted::Deleted | Wanted::Withdraw(_));
            let is_frozen = resolution.pause.is_some_and(|pause| pause.holds_at(now));
            match row.reason {
                Some(Reason::ErrResourceMissing) => (*optional, !is_absent, user.keys_of(key).next().is_none()),
                _ => (is_absent, is_frozen || !self.freezers(key, now).is_empty(), false),
            }
        });
        best.map(|reference| &reference.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        api::{Reason::*, State::*},
        fixtures::{at, mla_object},
        fleet::rollup::tests::{annotate, feed, report_as, synced_fleet},
        model::{Kind, Stream},
    };

    #[test]
    fn a_users_trouble_shows_only_on_the_dependency_that_causes_it() {
        // `mla/a` uses the Secrets `cold`, which is paused, `db`, and `gone`, which does not exist.
        let secrets = ["cold", "db", "gone"].map(|name| Key::new(Kind::Secret, name));
        for (state, reason, behind, expected) in [
            (State::Synced, None, &[][..], [Paused, State::Synced, State::Synced]),
            (Failed, Some(ErrResourceSyncError), &[], [Paused, State::Synced, State::Synced]),
            (Failed, Some(ErrResourceMissing), &[1, 2], [Paused, Pending, Failed]),
            (Failed, Some(ErrResourceMissing), &[1], [Paused, Failed, State::Synced]),
            (Failed, Some(ErrResourceExists), &[0, 1, 2], [Pending, Failed, Pending]),
            (Paused, Some(ReconciliationPaused), &[1], [Paused, Paused, State::Synced]),
        ] {
            let mut view = synced_fleet();
            feed(&mut view, Stream::Sources(Kind::Mla), mla_object("a", &[], &["cold", "db", "gone"]));
            annotate(&mut view, "secret/cold", &[("paused", "true")], 2);
            report_as(&mut view, "eu", |entry, _| {
                (entry.state, entry.reason, entry.message) = (state, reason, Some("why".into()));
                entry.behind = behind.iter().map(|index: &usize| secrets[*index].clone()).collect();
            });
            let states = secrets.each_ref().map(|key| view.dependency_item(key, Some("eu"), at(1)).state);
            assert_eq!(states, expected, "{reason:?} {behind:?}");
        }
    }

    #[test]
    fn a_user_whose_entry_does_not_say_gives_way_to_one_whose_entry_does() {
        let mut view = synced_fleet();
        for unreported in ["0", "z"] {
            feed(&mut view, Stream::Sources(Kind::Mla), mla_object(unreported, &[], &["db"]));
        }
        assert_eq!(view.dependency_item(&Key::new(Kind::Secret, "db"), None, at(1)).state, State::Synced);
    }

    #[test]
    fn the_peculiarity_that_is_told_is_the_one_that_weighs_most() {
        for (name, annotations, expected) in [
            ("secret/db", &[][..], None),
            ("secret/db", &[("paused", "true")], Some("is paused")),
            ("secret/db", &[("paused", "true"), ("export", "maybe")], Some("maybe")),
            ("secret/db", &[("paused", "maybe"), ("export", "false")], Some("never leaves")),
            ("secret/gone", &[], Some("does not exist")),
            ("configmap/kube-root-ca.crt", &[], Some("its own")),
            ("configmap/unseen", &[], None),
        ] {
            let mut view = synced_fleet();
            annotate(&mut view, "secret/db", annotations, 2);
            let told = view.peculiarity(&name.parse().unwrap(), at(1));
            assert_eq!(told.is_some(), expected.is_some(), "{name} {told:?}");
            assert!(told.iter().zip(expected).all(|(told, words)| told.contains(words)), "{name} {told:?}");
        }
    }
}
