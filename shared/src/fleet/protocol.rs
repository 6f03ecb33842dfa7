//! The one place that knows of programs of other releases.

use super::View;
use crate::{api::PROTOCOL, catalog::Member, model::Key};

impl View {
    pub(super) fn is_outdated(&self, shard: &str) -> bool {
        self.heartbeats.get(shard).is_some_and(|heartbeat| heartbeat.beat.protocol < PROTOCOL)
    }

    /// What to do about a shard whose agent is older than this program.
    pub fn outdated(&self, shard: &Member) -> Option<String> {
        self.is_outdated(&shard.name).then(|| {
            format!(
                "its agent is too old for guards and rollouts; upgrade it with `kubectl nexus join {} --shard-context \
                 CONTEXT`",
                shard.name
            )
        })
    }

    /// The same, if that bears on this dependency. The shard is then granted nothing for it, and its word on it counts
    /// for nothing.
    pub(super) fn outdated_for(&self, key: &Key, shard: &Member) -> Option<String> {
        self.outdated(shard).filter(|_| self.catalog.is_guarded(key))
    }
}
