//! The `resync` annotation: read both sides again past every cache, then report the token.

use std::collections::BTreeSet;

use super::{Cause, Planner, Priority, items::Role};
use crate::{
    desired::controls::Token,
    model::{key::Key, stream::Stream},
};

/// The tokens of the Shard and of the Fleet.
type Tokens = [Option<Token>; 2];

#[derive(Default)]
pub(super) struct ScopeResync {
    pub begun: Tokens,
    pub done: Tokens,
    /// The streams whose fresh list is awaited.
    pub relisting: BTreeSet<Stream>,
    relist_asked: bool,
}

impl Planner {
    /// Whether the driver must now list every stream again.
    pub fn take_relist(&mut self) -> bool {
        std::mem::take(&mut self.resync.relist_asked)
    }

    pub(super) fn begin_resync(&mut self, key: &Key) {
        let Some(item) = self.algorithms.get_mut(key).filter(|_| self.blind.is_none()) else { return };
        let token = item.source.get().and_then(|source| source.resync.clone());
        if token.is_none() || item.resync_begun == token || item.role != Role::Wanted {
            return;
        }
        item.resync_begun = token;
        item.progress.force();
        self.reread_dependencies(key, Priority::Resync, true);
        self.wake(key, Priority::Resync, Cause::Changed);
    }

    pub(super) fn reread_dependencies(&mut self, key: &Key, priority: Priority, force: bool) {
        let links = self.algorithms.get(key).map(|item| item.links.clone()).unwrap_or_default();
        for (key, _) in links.iter().filter(|(_, link)| link.wants) {
            let Some(item) = self.dependencies.get_mut(key) else { continue };
            item.progress.reread = true;
            if force {
                item.progress.force();
                item.checked = None;
            }
            self.wake(key, priority, if force { Cause::Changed } else { Cause::Check });
        }
    }

    /// Notes the token as done once the algorithm and its dependencies have each had their pass.
    pub(super) fn settle_resync(&mut self, key: &Key) {
        let Some(item) = self.algorithms.get_mut(key).filter(|item| item.resync_done != item.resync_begun) else {
            return;
        };
        let is_forced = |(key, _): &(Key, _)| self.dependencies.get(key).is_some_and(|item| item.progress.forced);
        if !item.progress.forced && !item.links.iter().any(is_forced) {
            item.resync_done.clone_from(&item.resync_begun);
        }
    }

    pub(super) fn begin_scope_resync(&mut self) {
        let Some(member) = self.member() else { return };
        let tokens = [member.steering.resync.clone(), self.topology.fleet.steering.resync.clone()];
        let is_new = tokens.iter().zip(&self.resync.begun).any(|(token, begun)| token.is_some() && token != begun);
        self.resync.begun = tokens;
        if !is_new {
            return;
        }
        self.resync.relisting = self.followed_streams().into_iter().collect();
        self.resync.relist_asked = true;
        self.algorithms.values_mut().filter(|item| item.role == Role::Wanted).for_each(|item| item.progress.force());
        for item in self.dependencies.values_mut().filter(|item| item.tally.wanted > 0) {
            item.progress.force();
            item.checked = None;
        }
        self.wake_all(Priority::Resync, Cause::Changed);
    }

    pub(super) fn settle_scope_resync(&mut self) {
        if self.resync.done != self.resync.begun
            && self.resync.relisting.is_empty()
            && !self.algorithms.values().any(|item| item.progress.forced)
            && !self.dependencies.values().any(|item| item.progress.forced)
        {
            self.resync.done.clone_from(&self.resync.begun);
        }
    }
}
