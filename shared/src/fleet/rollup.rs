//! The state of one algorithm on each shard, and across them.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use super::View;
use crate::{
    api::{Access, Entry, Reason, State},
    catalog::Member,
    desired::{Algorithm, Pause},
    model::{Digest, Key, Kind, is_default, limits, text},
    resolve::{Origin, Placement, Wanted},
};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ShardItem<'a> {
    pub name: &'a str,
    pub state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// It is not placed there any more, but a copy is left.
    #[serde(skip_serializing_if = "is_default")]
    pub leftover: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_at: Option<Timestamp>,
    /// By its last report, however old, the shard holds the current version with all its dependencies.
    #[serde(skip)]
    pub current: bool,
    /// Its entry, if that speaks of the current version of the algorithm and of its dependencies.
    #[serde(skip)]
    pub entry: Option<&'a Entry>,
}

#[derive(Clone, Debug)]
pub struct Item<'a> {
    pub key: Key,
    /// `None` if only copies are left.
    pub algorithm: Option<&'a Algorithm>,
    pub state: State,
    /// What is wrong with it whatever the shard.
    pub problem: Option<String>,
    pub shards: Vec<ShardItem<'a>>,
}

/// The shards that a question is about: all, by default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Among(Option<BTreeSet<String>>);

impl Among {
    pub fn has(&self, shard: &str) -> bool {
        self.0.as_ref().is_none_or(|names| names.contains(shard))
    }

    /// `None` for all.
    pub fn names(&self) -> Option<&BTreeSet<String>> {
        self.0.as_ref()
    }
}

impl From<Option<&str>> for Among {
    fn from(only: Option<&str>) -> Self {
        Self(only.map(|name| [name.to_owned()].into()))
    }
}

impl FromIterator<String> for Among {
    fn from_iter<I: IntoIterator<Item = String>>(names: I) -> Self {
        Self(Some(names.into_iter().collect()))
    }
}

impl<'a> Item<'a> {
    pub fn targeted(&self) -> impl Iterator<Item = &ShardItem<'a>> {
        self.shards.iter().filter(|shard| !shard.leftover)
    }

    /// What is wrong with it, or else on its worst shards.
    pub fn cause(&self) -> Option<String> {
        self.problem.clone().or_else(|| Item::explain(self.shards.iter()))
    }

    /// The cause of the worst state among `shards`, after the names of those that share it.
    pub fn explain<'s>(shards: impl Iterator<Item = &'s ShardItem<'s>> + Clone) -> Option<String> {
        let worst = shards.clone().filter(|shard| shard.state != State::Synced || shard.message.is_some());
        let worst =
            worst.reduce(|a, b| if (b.state, b.message.is_some()) > (a.state, a.message.is_some()) { b } else { a })?;
        let alike = shards.filter(|shard| (shard.state, &shard.message) == (worst.state, &worst.message));
        let names = text::some_of(alike.map(|shard| shard.name), 3);
        Some(worst.message.as_ref().map_or_else(|| format!("waiting for {names}"), |why| format!("{names}: {why}")))
    }
}

impl ShardItem<'_> {
    /// Whether it is held because the shard has a newer copy of a dependency than its source, and not for a removal.
    pub fn is_ahead(&self) -> bool {
        self.state == State::Held && self.hold.is_none()
    }

    /// Whether the shard holds the current version of one dependency; `None` if its report does not say.
    pub fn holds(&self, dependency: &Key) -> Option<bool> {
        let entry = self.entry.filter(|entry| entry.inputs.is_some() && self.state != State::Unknown)?;
        let behind = entry.behind.contains(dependency);
        (behind || entry.behind.len() < Entry::MOST_BEHIND).then_some(!behind)
    }
}

impl View {
    /// Every algorithm, and everything of which only a copy is left.
    pub fn keys(&self) -> BTreeSet<Key> {
        let entries = self.catalog.topology.shards.values().flat_map(|shard| self.entries(shard));
        let leftovers = entries.filter(|entry| entry.version.is_none());
        self.algorithms.keys().chain(leftovers.map(|entry| &entry.name)).cloned().collect()
    }

    pub fn among<'a>(&'a self, among: &Among) -> impl Iterator<Item = &'a Member> {
        self.catalog.topology.shards.values().filter(|shard| among.has(&shard.name))
    }

    /// `only` narrows it to one shard.
    pub fn item(&self, key: &Key, only: Option<&str>, now: Timestamp) -> Item<'_> {
        self.item_among(key, &Among::from(only), now)
    }

    pub fn item_among(&self, key: &Key, among: &Among, now: Timestamp) -> Item<'_> {
        let algorithm = self.algorithms.get(key).map(|source| &source.algorithm);
        let target = algorithm.map(|algorithm| self.catalog.topology.place(algorithm));
        let routed =
            algorithm.filter(|it| it.references.iter().any(|reference| self.catalog.is_routed(&reference.key)));
        let everywhere = algorithm.filter(|_| routed.is_none()).and_then(|algorithm| self.inputs(algorithm, None, now));
        let distributed = key.distributed();
        let on_shard = |shard| {
            let is_withheld = |source| matches!(self.resolve(source, shard, now).wanted, Wanted::Withdraw(_));
            let is_rid_of = |entry: &Entry| entry.state == State::Synced;
            if distributed.as_ref().is_some_and(is_withheld) && self.entry(shard, key).is_none_or(is_rid_of) {
                return None;
            }

            let inputs = routed.map_or(everywhere, |algorithm| self.inputs(algorithm, Some(shard), now));
            let mut row = match algorithm.zip(target.as_ref()) {
                Some((_, Err(problem))) => failed(shard, problem.0.clone()),
                Some((algorithm, Ok(target))) if target.on(shard) == Placement::Here => {
                    let mut row = self.placed(algorithm, inputs, shard);
                    for reference in routed.iter().flat_map(|algorithm| algorithm.references.iter()) {
                        self.stage_row(&reference.key, shard, &mut row, now);
                        // An agent with no copy does not look at other Shards, and takes a typo for a selector that leaves it out.
                        let route = self
                            .route(&reference.key, shard)
                            .filter(|it| row.entry.is_none() && it.if_matched(&self.catalog, shard).is_some());
                        if let Some(Origin::Undecided(why)) = route.map(|it| it.origin) {
                            row = failed(shard, format!("{}: {why}", reference.key.described()));
                        }
                    }
                    row
                }
                _ => self.leftover(key, shard)?,
            };
            // Honest: such a shard learns of a rotation from the index, and so does whoever lacks `inputs`.
            let is_unproven = inputs.is_none() && row.state == State::Synced && shard.spec.access == Access::Referenced;
            if let Some(why) = self.index_trouble(now).filter(|_| is_unproven) {
                let message = Some(format!("may lack a rotation, as the coordinator cannot publish versions: {why}"));
                row = ShardItem { message, ..blank(shard, State::Unknown) };
            }
            let mut references = algorithm.iter().flat_map(|algorithm| algorithm.references.iter());
            if let Some(why) =
                references.find_map(|reference| self.outdated_for(&reference.key, shard)).filter(|_| !row.leftover)
            {
                row = ShardItem { message: Some(why), ..blank(shard, State::Unknown) };
            }
            if let Some(why) = self.offline(&shard.name, now) {
                (row.state, row.reason, row.message) = (State::Unknown, None, Some(why));
            }
            Some(row)
        };
        let shards: Vec<_> = self.among(among).filter_map(on_shard).collect();
        let (floor, problem) = match &target {
            Some(Err(problem)) => (State::Failed, Some(problem.0.clone())),
            Some(Ok(_)) if self.catalog.topology.shards.is_empty() => {
                (State::Pending, Some("the fleet has no shards".into()))
            }
            Some(Ok(_)) if shards.is_empty() => {
                let names = among.0.as_ref().map(|names| text::some_of(names, 3));
                let problem = names.map_or("no shard takes it".into(), |names| format!("it is not placed on {names}"));
                let problem = distributed.and_then(|source| self.peculiarity(&source, now)).unwrap_or(problem);
                (State::Pending, Some(problem))
            }
            _ => (State::Synced, None),
        };
        let state = shards.iter().map(|shard| shard.state).fold(floor, State::max);
        Item { key: key.clone(), algorithm, state, problem, shards }
    }

    fn placed<'a>(&'a self, algorithm: &Algorithm, inputs: Option<Digest>, shard: &'a Member) -> ShardItem<'a> {
        if self.is_report_malformed(shard, &algorithm.key) {
            return ShardItem { message: Some("its report cannot be read".into()), ..blank(shard, State::Unknown) };
        }
        let entry = self.entry(shard, &algorithm.key).filter(|entry| entry.version == Some(algorithm.version));
        let Some(entry) = entry else { return blank(shard, State::Pending) };
        let up_to_date = match entry.inputs {
            Some(reported) => inputs.is_none_or(|inputs| inputs == reported),
            None => entry.state != State::Synced,
        };
        let has_seen_scope = |summary: &crate::api::Summary| {
            summary.shard_version == shard.resource_version
                && summary.fleet_version == self.catalog.topology.fleet.resource_version
                && summary.pauses_version.is_none_or(|seen| Some(seen) == self.catalog.topology.pauses.version())
        };
        let may_be_resumed = match entry.paused_in {
            Some(_) => algorithm.pause(Timestamp::MIN).is_none(),
            None => !self.summary(shard).is_some_and(has_seen_scope),
        };
        match entry.state {
            State::Paused if may_be_resumed => blank(shard, State::Pending),
            State::Paused if !up_to_date => reported(shard, entry),
            _ if !up_to_date => blank(shard, State::Pending),
            state => {
                let paused_in_step = state == State::Paused && entry.inputs.is_some() && entry.behind.is_empty();
                ShardItem {
                    current: state == State::Synced || paused_in_step,
                    entry: Some(entry),
                    ..reported(shard, entry)
                }
            }
        }
    }

    fn leftover<'a>(&'a self, key: &Key, shard: &'a Member) -> Option<ShardItem<'a>> {
        let entry = self.entry(shard, key)?;
        let version = self.algorithms.get(key).map(|source| source.algorithm.version);
        let row = match entry.state {
            State::Synced => blank(shard, State::Pending),
            _ if entry.version != version && entry.hold.is_none() => blank(shard, State::Pending),
            _ => ShardItem { entry: Some(entry).filter(|entry| entry.version == version), ..reported(shard, entry) },
        };
        Some(ShardItem { leftover: true, ..row })
    }

    /// The pauses that cover an algorithm or a dependency, each with the thing that it is set on.
    pub fn pauses<'a>(&'a self, key: &Key, shards: &[&str], now: Timestamp) -> Vec<(String, &'a Pause)> {
        self.pauses_over(key, shards, now).into_iter().map(|(on, pause)| (on.to_string(), pause)).collect()
    }

    /// A template's workgroup, and the Shard that this names as its cluster.
    pub fn runs_on(&self, key: &Key) -> Option<(Key, &Member)> {
        let template = self.algorithms.get(key).filter(|_| key.kind == Kind::Template)?;
        let workgroup = Key::new(Kind::Workgroup, template.algorithm.runs_on.as_ref()?);
        let shard = self.catalog.topology.shards.get(self.algorithms.get(&workgroup)?.algorithm.runs_on.as_deref()?)?;
        Some((workgroup, shard))
    }

    /// A template's Jobs run on its workgroup's cluster, and would find no Secrets there if it is placed elsewhere.
    pub fn misplaced(&self, key: &Key) -> Option<String> {
        let (template, (workgroup, shard)) = (self.algorithms.get(key)?, self.runs_on(key)?);
        (self.catalog.topology.place(&template.algorithm).ok()?.on(shard) != Placement::Here).then(|| {
            format!("{key} runs on {} through {workgroup}, but its placement leaves that shard out", shard.name)
        })
    }
}

fn blank(shard: &Member, state: State) -> ShardItem<'_> {
    ShardItem {
        name: &shard.name,
        state,
        reason: None,
        message: None,
        leftover: false,
        hold: None,
        ready_at: None,
        current: false,
        entry: None,
    }
}

fn failed(shard: &Member, why: String) -> ShardItem<'_> {
    ShardItem { reason: Some(Reason::ErrResourceSyncError), message: Some(why), ..blank(shard, State::Failed) }
}

fn reported<'a>(shard: &'a Member, entry: &Entry) -> ShardItem<'a> {
    ShardItem {
        reason: entry.reason.or((entry.state == State::Synced).then_some(Reason::Synced)),
        message: entry.message.as_deref().map(|message| text::capped(message, limits::MESSAGE)),
        hold: entry.hold,
        ready_at: entry.ready.as_ref().filter(|_| entry.state == State::Synced).map(|latch| latch.at),
        ..blank(shard, entry.state)
    }
}

#[cfg(test)]
pub(super) mod tests;
