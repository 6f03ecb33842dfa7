//! How each shard stands with one staged source.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{
    api::{Holding, State},
    desired::Algorithm,
    fleet::View,
    model::{Digest, Key, Tags},
    placement::{Member, Origin},
};

/// By dependency, the algorithms that refer to it.
pub struct Users<'a>(BTreeMap<&'a Key, Vec<&'a Algorithm>>);

impl<'a> Users<'a> {
    pub fn new(view: &'a View) -> Self {
        let mut users = BTreeMap::<_, Vec<_>>::new();
        for user in view.algorithms.values().map(|source| &source.algorithm) {
            user.references.iter().for_each(|reference| users.entry(&reference.key).or_default().push(user));
        }
        Self(users)
    }

    pub fn of(&self, key: &Key) -> &[&'a Algorithm] {
        self.0.get(key).map_or(&[], |users| users)
    }
}

#[derive(Clone, Debug)]
pub struct Participant<'a> {
    pub name: &'a str,
    pub id: Digest,
    pub labels: &'a Tags,
    /// Its agent knows no revisions, and can only have the source itself.
    pub is_old: bool,
    pub holding: Option<&'a Holding>,
    pub uses: bool,
    /// By a report that is up to date, its copy is what its route leads to.
    pub is_current: bool,
    /// A first revision would replace nothing there: it has that content, or no copy.
    pub is_indifferent: bool,
    /// `offline` or `paused`.
    pub hindrance: Option<&'static str>,
    /// The users that last reported a failure, each with its cause if that report is up to date.
    pub failed: Vec<(&'a Key, Option<&'a str>)>,
}

impl<'a> Participant<'a> {
    pub(super) fn new(shard: &'a Member) -> Self {
        Self {
            name: &shard.name,
            id: shard.id(),
            labels: &shard.labels,
            is_old: false,
            holding: None,
            uses: false,
            is_current: false,
            is_indifferent: false,
            hindrance: None,
            failed: Vec::new(),
        }
    }

    /// The revision that it holds, given the newest.
    pub fn revision(&self, newest: u32) -> Option<u32> {
        if self.is_old { self.is_current.then_some(newest) } else { self.holding.map(|holding| holding.revision) }
    }

    pub(super) fn has(&self, newest: u32) -> bool {
        self.is_current && self.revision(newest) == Some(newest)
    }

    /// Each user that has failed there, as a Rollout notes it.
    pub(super) fn failing(&self) -> impl Iterator<Item = Digest> {
        self.failed.iter().map(|(user, _)| Digest::of(&(self.id, user)))
    }

    /// How many Jobs have succeeded and failed with that revision.
    pub(super) fn jobs(&self, revision: u32) -> (usize, usize) {
        self.holding.filter(|it| it.revision == revision).map_or((0, 0), |it| (it.succeeded.len(), it.failed.len()))
    }
}

impl View {
    /// Every shard. Without `users` it says only what each holds, which is all that a rollout needs once it is over.
    pub fn participants<'a>(&'a self, source: &Key, users: Option<&Users<'a>>, now: Timestamp) -> Vec<Participant<'a>> {
        let names = self.names_of(source);
        let participant = |shard: &'a Member| {
            let holdings = names.iter().filter_map(|name| self.addendum(shard, name)?.holding.as_deref());
            let holding = holdings.filter(|holding| holding.source == *source).min_by_key(|holding| holding.revision);
            (&*shard.name, Participant { holding, is_old: self.has_old_agent(shard), ..Participant::new(shard) })
        };
        let mut all: BTreeMap<_, _> = self.members(None).map(participant).collect();
        for (name, user) in
            names.iter().flat_map(|name| users.into_iter().flat_map(move |it| it.of(name)).map(move |it| (name, *it)))
        {
            for row in self.item(&user.key, None, now).shards.into_iter().filter(|row| !row.leftover) {
                let Some((it, shard)) = all.get_mut(row.name).zip(self.topology.shards.get(row.name)) else { continue };
                let origin = self.route(name, shard).map(|route| route.origin);
                // Where that is undecided, the shard may turn out to need it.
                if !origin.as_ref().is_some_and(|it| it.source() == Some(source) || matches!(it, Origin::Undecided(_)))
                {
                    continue;
                }
                let holds = row.holds(name) == Some(true);
                let is_absent = self.addendum(shard, name).is_some_and(|addendum| addendum.absent);
                (it.uses, it.is_current) = (true, it.is_current || holds);
                it.is_indifferent |= is_absent || holds && matches!(origin, Some(Origin::Unreleased(_)));
                if self.offline(row.name, now).is_some() {
                    it.hindrance = Some("offline");
                } else if self.topology.freeze(shard, now).is_some()
                    || row.entry.is_some_and(|it| it.state == State::Paused)
                {
                    it.hindrance = Some("paused");
                }
                if self.entry(shard, &user.key).is_some_and(|entry| entry.state == State::Failed) {
                    it.failed.push((&user.key, row.entry.map(|entry| entry.message.as_deref().unwrap_or_default())));
                }
            }
        }
        all.into_values().collect()
    }
}
