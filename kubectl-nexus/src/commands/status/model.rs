//! What `status` shows. Its JSON form is part of the public contract.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use nexus_shared::{
    api::{Access, Reason, State},
    desired::{
        controls::Pause,
        source::{Algorithm, is_shard_local},
    },
    fleet::{Item, ShardItem, View},
    model::{key::Key, object::Tags, text},
    placement::Member,
};
use serde::Serialize;

use crate::{connection::Connection, fleet::Fleet};

const MOST_ENDED_PAUSES: usize = 10;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status<'a> {
    #[serde(skip)]
    pub connection: &'a Connection,
    pub namespace: &'a str,
    pub items: Vec<ItemStatus<'a>>,
    pub shards: Vec<ShardStatus<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause: Option<&'a Pause>,
    pub coordinator_online: bool,
    pub warnings: Vec<String>,
    /// `None` while watching, where a running clock would make everything a change.
    #[serde(skip)]
    pub now: Option<Timestamp>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ItemStatus<'a> {
    #[serde(skip)]
    pub key: Key,
    pub kind: String,
    pub name: String,
    pub state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    pub shards: Vec<ShardItem<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pauses: Vec<Covering<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<DependencyStatus<'a>>,
    /// For a dependency.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub used_by: Vec<&'a Key>,
}

/// A pause, and what it is set on.
#[derive(Serialize)]
pub struct Covering<'a> {
    pub on: String,
    #[serde(flatten)]
    pub pause: &'a Pause,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DependencyStatus<'a> {
    #[serde(skip)]
    pub key: &'a Key,
    pub kind: &'a str,
    pub name: &'a str,
    pub optional: bool,
    /// What keeps it from being synced as usual.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ShardStatus<'a> {
    pub name: &'a str,
    pub online: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_heartbeat: Option<Timestamp>,
    /// Of the algorithms shown: how many it holds in their current version, and how many are placed on it.
    pub synced: usize,
    pub placed: usize,
    pub labels: &'a Tags,
    pub access: Access,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause: Option<&'a Pause>,
}

fn is_up_to_date(shard: &ShardItem<'_>) -> bool {
    shard.current && shard.state != State::Unknown
}

impl<'a> Status<'a> {
    pub fn new(fleet: &'a Fleet, keys: &[Key], only: Option<&str>, is_named: bool, watching: bool) -> Self {
        let (view, now) = (&fleet.view, fleet.now());
        let item = |key: &Key| match key.kind.is_dependency() && is_named {
            true => ItemStatus::of_dependency(view, key, only, now),
            false => ItemStatus::new(view, view.item(key, only, now), now),
        };
        let items: Vec<_> =
            keys.iter().map(item).filter(|item| is_named || only.is_none() || !item.shards.is_empty()).collect();
        let mut counts = BTreeMap::<_, (usize, usize)>::new();
        for shard in items.iter().flat_map(|item| &item.shards).filter(|shard| !shard.leftover) {
            let (synced, placed) = counts.entry(shard.name).or_default();
            *synced += usize::from(is_up_to_date(shard));
            *placed += 1;
        }
        let members: Vec<_> =
            view.topology.shards.values().filter(|shard| only.is_none_or(|name| name == shard.name)).collect();
        let shard = |shard: &&'a Member| {
            let (heartbeat, offline) = (view.heartbeats.get(&shard.name), view.offline(&shard.name, now));
            let (synced, placed) = counts.get(&*shard.name).copied().unwrap_or_default();
            ShardStatus {
                name: &shard.name,
                online: offline.is_none(),
                message: offline,
                last_heartbeat: heartbeat.and_then(|heartbeat| heartbeat.at).filter(|_| !watching),
                synced,
                placed,
                labels: &shard.labels,
                access: shard.spec.access,
                version: heartbeat.map(|heartbeat| text::capped(&heartbeat.beat.version, 40)),
                pause: shard.steering.pause(now),
            }
        };
        let shards = members.iter().map(shard).collect();
        let warnings = warnings(fleet, &members, keys);
        Self {
            connection: &fleet.connection,
            namespace: &fleet.connection.namespace,
            items,
            shards,
            pause: view.topology.fleet.steering.pause(now),
            coordinator_online: view.has_coordinator(now),
            warnings,
            now: (!watching).then_some(now),
        }
    }

    /// `"bad model", by ada, 1h52m left`
    pub fn describe(&self, pause: &Pause) -> String {
        let until = pause.until.filter(|_| self.now.is_none()).map(|until| format!("until {until}"));
        let summary = Pause { until: pause.until.filter(|_| until.is_none()), ..pause.clone() }
            .summary(self.now.unwrap_or_default());
        [Some(summary).filter(|summary| !summary.is_empty()), until]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(", ")
    }
}

fn warnings(fleet: &Fleet, members: &[&Member], keys: &[Key]) -> Vec<String> {
    let (view, mut warnings) = (&fleet.view, fleet.caveats());
    for shard in members {
        warnings.extend(
            shard.steering.unreadable.iter().map(|problem| format!("shard/{} is frozen: its {problem}", shard.name)),
        );
    }
    warnings.extend(
        view.topology.fleet.steering.unreadable.iter().map(|problem| format!("the fleet is frozen: its {problem}")),
    );
    warnings.extend(fleet.shard_warnings(members.iter().copied()));
    warnings.extend(keys.iter().filter_map(|key| view.misplaced(key)));
    let mut ended = fleet.ended_pauses().map(|(what, fix)| format!("{what}; run `{}`", fleet.connection.aimed(&fix)));
    warnings.extend(ended.by_ref().take(MOST_ENDED_PAUSES));
    if let more @ 1.. = ended.count() {
        warnings.push(format!("and {} like that", text::count(more, "more pause")));
    }
    warnings.extend(fleet.coordinator_faults());
    let is_away = !view.has_coordinator(fleet.now()) && view.notice(fleet.now()).is_none();
    if is_away && members.iter().any(|shard| shard.spec.access == Access::Referenced) {
        warnings.push("no coordinator is running, so new Secrets and ConfigMaps cannot be granted to shards".into());
    }
    warnings.iter().map(|warning| text::capped(warning, 600)).collect()
}

/// What keeps a dependency from being synced as usual.
fn peculiarity(view: &View, key: &Key, now: Timestamp) -> Option<String> {
    if is_shard_local(key) {
        return Some("each shard uses its own".into());
    }
    let Some(source) = view.dependency(key, now)? else { return Some("does not exist".into()) };
    let withheld = source.withheld.as_ref().map(|why| format!("{why}, so it never leaves the controller cluster"));
    withheld
        .or_else(|| source.unreadable.as_deref().map(Into::into))
        .or_else(|| source.pause(now).map(|_| "is paused".into()))
}

impl<'a> ItemStatus<'a> {
    fn new(view: &'a View, item: Item<'a>, now: Timestamp) -> Self {
        let shards: Vec<_> = item.shards.iter().map(|shard| shard.name).collect();
        let references = item.algorithm.iter().flat_map(|algorithm| algorithm.references.iter());
        let dependencies = references.map(|reference| DependencyStatus {
            key: &reference.key,
            kind: reference.key.kind.name(),
            name: &reference.key.name,
            optional: reference.optional,
            message: peculiarity(view, &reference.key, now),
        });
        Self {
            kind: item.key.kind.name().into(),
            name: text::capped(&item.key.name, 253),
            state: item.state,
            message: item.problem.clone().or_else(|| Item::explain(item.shards.iter())),
            pauses: view
                .pauses(&item.key, &shards, now)
                .into_iter()
                .map(|(on, pause)| Covering { on, pause })
                .collect(),
            dependencies: dependencies.collect(),
            used_by: Vec::new(),
            shards: item.shards,
            key: item.key,
        }
    }

    /// Shards report on algorithms, so how a dependency stands is read from the entries of its users.
    fn of_dependency(view: &'a View, key: &Key, only: Option<&str>, now: Timestamp) -> Self {
        let users: Vec<&Algorithm> = view.users(key).collect();
        let mut item = view.item(key, only, now);
        let mut rows: BTreeMap<_, _> = item.shards.drain(..).map(|row| (row.name, row)).collect();
        let (mut answered, mention) = (BTreeSet::new(), key.described());
        for mut row in users.iter().flat_map(|user| view.item(&user.key, only, now).shards).filter(|row| !row.leftover)
        {
            let holds = row.holds(key);
            let is_about_it = row.message.as_ref().is_some_and(|message| message.contains(&mention));
            (row.state, row.reason, row.message) = match (holds, row.state) {
                (Some(true), _) => (State::Synced, Some(Reason::Synced), None),
                (_, State::Unknown | State::Paused) => (row.state, row.reason, row.message),
                _ if is_about_it => (row.state, row.reason, row.message),
                _ => (State::Pending, None, None),
            };
            (row.current, row.ready_at) = (holds == Some(true), None);
            // A user whose entry does not say gives way to one whose entry does.
            let is_first_answer = holds.is_some() && answered.insert(row.name);
            let is_worse = rows.get(row.name).is_none_or(|old| row.state > old.state);
            if is_first_answer || is_worse && (holds.is_some() || !answered.contains(row.name)) {
                rows.insert(row.name, row);
            }
        }
        item.shards = rows.into_values().collect();
        item.problem = peculiarity(view, key, now)
            .or_else(|| (users.is_empty() && item.shards.is_empty()).then(|| "no algorithm uses it".into()));
        item.state = item.shards.iter().map(|shard| shard.state).max().unwrap_or(State::Pending);
        let mut status = Self::new(view, item, now);
        let freezers =
            users.iter().filter_map(|user| Some(Covering { on: user.key.to_string(), pause: user.pause(now)? }));
        status.pauses.extend(freezers);
        if status.state == State::Synced && !status.pauses.is_empty() {
            status.state = State::Paused;
        }
        status.used_by = users.iter().map(|user| &user.key).collect();
        status
    }

    /// `2/3`
    pub fn tally(&self) -> String {
        let placed = self.shards.iter().filter(|shard| !shard.leftover);
        format!("{}/{}", placed.clone().filter(|shard| is_up_to_date(shard)).count(), placed.count())
    }
}
