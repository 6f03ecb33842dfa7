//! Honest: a user is `Synced` only where the shard holds the source's content. An agent vouches for its revision.

use jiff::Timestamp;

use crate::{
    api::{Phase, Reason, State},
    catalog::Member,
    fleet::{ShardItem, View},
    model::{Key, limits},
    resolve::Origin,
};

/// Without a revision to go by, an agent compares its copy with the source itself.
fn has_source(origin: &Origin, reference: &Key, row: &ShardItem<'_>) -> bool {
    matches!(origin, Origin::Unreleased(_)) && row.holds(reference) == Some(true)
}

impl View {
    /// Whether a source has changed since the coordinator last compared it with its newest revision.
    pub fn is_unexamined(&self, source: &Key, now: Timestamp) -> bool {
        let examined = self.rollout(source).map(|it| &it.spec.assignment).or(self.catalog.assignment(source));
        let version = self.version(source, now);
        examined.is_none_or(|examined| version.is_some_and(|version| version != examined.source_version))
    }

    /// Why a shard is not to have the content of a staged source, with the state that this gives its users.
    fn held_back(&self, origin: &Origin, now: Timestamp) -> Option<(State, String)> {
        let source = origin.staged()?;
        let (what, assignment) = (source.described(), self.catalog.assignment(source));
        if assignment.is_none() && self.rollouts().len() >= limits::STAGED {
            let limit = limits::STAGED;
            return Some((
                State::Failed,
                format!("{what} cannot be staged, as {limit} are; split the fleet over namespaces"),
            ));
        }
        let Some(assignment) = assignment.filter(|it| it.phase == Phase::Halted || !self.is_unexamined(source, now))
        else {
            return Some((State::Pending, format!("{what} has changed, and waits for the coordinator to stage it")));
        };
        let (newest, floor) = (assignment.newest, assignment.floor);
        Some(match assignment.phase {
            _ if matches!(origin, Origin::Revision { number, .. } if *number == newest)
                && !self.is_unexamined(source, now) =>
            {
                return None;
            }
            Phase::Halted => (State::Failed, format!("the rollout of {what} is halted")),
            Phase::Undone => (State::Paused, format!("the rollout of {what} was undone, to revision {floor}")),
            Phase::AwaitingApproval => (State::Pending, format!("revision {newest} of {what} waits for approval")),
            _ => (State::Pending, format!("revision {newest} of {what} waits for an earlier stage")),
        })
    }

    /// The staged source that keeps this shard from the content behind a reference.
    pub fn holding_back(&self, reference: &Key, row: &ShardItem<'_>, now: Timestamp) -> Option<Key> {
        let shard = self.catalog.topology.shards.get(row.name).filter(|_| self.catalog.is_routed(reference))?;
        let origin = self.route(reference, shard)?.origin;
        self.held_back(&origin, now).filter(|_| !has_source(&origin, reference, row))?;
        origin.staged().cloned()
    }

    /// Corrects the row of a user, or of the dependency itself, for the rollout behind one reference.
    pub(in crate::fleet) fn stage_row(&self, reference: &Key, shard: &Member, row: &mut ShardItem<'_>, now: Timestamp) {
        let Some(origin) = self.route(reference, shard).map(|it| it.origin).filter(|it| it.staged().is_some()) else {
            return;
        };
        if let Some((state, message)) = self.held_back(&origin, now).filter(|_| !has_source(&origin, reference, row)) {
            (row.current, row.ready_at) = (false, None);
            if state > row.state || state == row.state && state == State::Pending {
                let reason = match state {
                    State::Failed => Some(Reason::ErrResourceSyncError),
                    State::Paused => Some(Reason::ReconciliationPaused),
                    _ => None,
                };
                (row.state, row.reason, row.message) = (state, reason, Some(message));
            }
        }
    }
}
