//! The `.status` of a Nexus object, in NCC's format.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Item, Source, View};
use crate::{
    api::{Reason, State},
    desired::is_shard_local,
    model::{Kind, Object, text},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NexusStatus {
    pub synced_secrets: Vec<String>,
    pub synced_configurations: Vec<String>,
    pub synced_to_clusters: Vec<String>,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Timestamp>,
}

impl NexusStatus {
    pub const FIELDS: [&str; 4] = ["syncedSecrets", "syncedConfigurations", "syncedToClusters", "conditions"];

    /// One is kept for each algorithm, so it has no spare room.
    pub(super) fn of(object: &Object) -> Self {
        let mut status: Self = object.status();
        status.conditions.shrink_to_fit();
        let lists = [&mut status.synced_secrets, &mut status.synced_configurations, &mut status.synced_to_clusters];
        lists.into_iter().for_each(Vec::shrink_to_fit);
        status
    }

    pub fn ready(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == "Ready")
    }

    /// Empties the fields that the installed schema would drop.
    pub fn keep_only(mut self, kept: &BTreeSet<String>) -> Self {
        let lists = [&mut self.synced_secrets, &mut self.synced_configurations, &mut self.synced_to_clusters];
        for (list, _) in lists.into_iter().zip(Self::FIELDS).filter(|(_, field)| !kept.contains(*field)) {
            list.clear();
        }
        self.conditions.retain(|_| kept.contains("conditions"));
        self
    }
}

/// How an algorithm stands on the shards that it is placed on.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    /// `None` while shards are only yet to report.
    pub reason: Option<Reason>,
    pub message: String,
    pub status: NexusStatus,
}

impl View {
    /// A shard that reported the current version counts even if it has gone offline since.
    pub fn verdict(&self, source: &Source, item: &Item<'_>, now: Timestamp) -> Verdict {
        let behind: Vec<_> = item.targeted().filter(|shard| !shard.current).collect();
        let synced: Vec<_> = item.targeted().filter(|shard| shard.current).map(|shard| shard.name.to_owned()).collect();
        let ready = behind.is_empty() && !synced.is_empty();
        let with = |state| behind.iter().find(|shard| shard.state == state);
        let paused = || item.targeted().find(|shard| shard.state == State::Paused);
        let reason = match (with(State::Failed), paused()) {
            (Some(failed), _) => Some(failed.reason.unwrap_or(Reason::ErrResourceSyncError)),
            _ if item.problem.is_some() && item.state == State::Failed => Some(Reason::ErrResourceSyncError),
            (None, Some(_)) => Some(Reason::ReconciliationPaused),
            (None, None) => ready.then_some(Reason::Synced),
        };
        let message = match item.problem.clone().or_else(|| Item::explain(behind.iter().copied())) {
            Some(cause) => cause,
            None if ready => format!("Synced to {}", text::count(synced.len(), "shard")),
            None => "no shard takes it".into(),
        };
        let condition_reason = match reason {
            _ if ready => "AlgorithmReady".into(),
            Some(reason) => reason.to_string(),
            None => "AlgorithmInitializing".into(),
        };
        let status = if ready { "True" } else { "False" };
        let since = source.status.ready().filter(|old| old.status == status).and_then(|old| old.last_transition_time);
        let condition = Condition {
            r#type: "Ready".into(),
            status: status.into(),
            reason: condition_reason,
            message: message.clone(),
            observed_generation: Some(source.generation),
            last_transition_time: since.or_else(|| Timestamp::from_second(now.as_second()).ok()),
        };
        let others = source.status.conditions.iter().filter(|other| other.r#type != "Ready").cloned();
        let copied = |kind: Kind| {
            let keys = source.algorithm.references.iter().map(|reference| &reference.key);
            let keys = keys.filter(|key| key.kind == kind && !is_shard_local(key) && !synced.is_empty());
            let keys = keys.filter(|key| self.dependency(key, now).is_some_and(|found| found.may_leave()));
            keys.map(|key| key.name.to_string()).collect()
        };
        let status = NexusStatus {
            synced_secrets: copied(Kind::Secret),
            synced_configurations: copied(Kind::ConfigMap),
            conditions: [condition].into_iter().chain(others).collect(),
            synced_to_clusters: synced,
        };
        Verdict { reason, message, status }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        fixtures::at,
        fleet::rollup::tests::{key, report, synced_fleet},
    };

    fn verdict(view: &View, now: i64) -> Verdict {
        view.verdict(&view.algorithms[&key()], &view.item(&key(), None, at(now)), at(now))
    }

    #[test]
    fn ready_lists_what_is_synced_and_survives_shards_going_offline() {
        for now in [1, 3600] {
            let status = verdict(&synced_fleet(), now).status;
            assert_eq!((&*status.conditions[0].status, &*status.conditions[0].reason), ("True", "AlgorithmReady"));
            assert_eq!(status.synced_to_clusters, ["eu", "us"]);
            assert_eq!(status.synced_secrets, ["db"]);
        }
    }

    #[test]
    fn not_ready_names_the_shard_and_the_cause() {
        let mut view = synced_fleet();
        report(&mut view, "us", State::Failed, Some("no room"));
        let status = verdict(&view, 1).status;
        assert_eq!((&*status.conditions[0].status, &*status.conditions[0].message), ("False", "us: no room"));
        assert_eq!(status.synced_to_clusters, ["eu"]);
    }
}
