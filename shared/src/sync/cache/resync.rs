//! The `resync` annotation: read both sides again past every cache, then report the token.

use std::collections::BTreeSet;

use super::{Cache, Role};
use crate::sync::step::{Cause, Priority};

use crate::{
    desired::Token,
    model::{Key, Stream},
};

/// The tokens of the Shard and of the Fleet.
type Tokens = [Option<Token>; 2];

#[derive(Default)]
pub struct ScopeResync {
    pub begun: Tokens,
    pub done: Tokens,
    /// The streams whose fresh list is awaited.
    pub relisting: BTreeSet<Stream>,
    pub must_relist: bool,
}

impl Cache {
    pub fn begin_resync(&mut self, key: &Key) {
        let Some(item) = self.algorithms.get_mut(key).filter(|_| self.blind.is_none()) else { return };
        let token = item.source.get().and_then(|source| source.resync.clone());
        if token.is_none() || item.resync_begun == token || item.role != Role::Wanted {
            return;
        }
        item.resync_begun = token;
        if item.delivered.take().is_some() {
            item.ready = None;
        }
        item.resync();
        for key in item.wanted() {
            self.dependencies.get_mut(&key).into_iter().for_each(|item| item.resync());
            self.wake(&key, Priority::Resync, Cause::Changed);
        }
        self.wake(key, Priority::Resync, Cause::Changed);
    }

    pub fn reread_dependencies(&mut self, key: &Key, priority: Priority) {
        for key in self.algorithms.get(key).map(|item| item.wanted()).unwrap_or_default() {
            self.progress_mut(&key).into_iter().for_each(|progress| progress.must_reread = true);
            self.wake(&key, priority, Cause::Check);
        }
    }

    /// Notes the token as done once the algorithm and its dependencies have each had their pass.
    pub fn settle_resync(&mut self, key: &Key) {
        let Some(item) = self.algorithms.get_mut(key).filter(|item| item.resync_done != item.resync_begun) else {
            return;
        };
        let is_awaited =
            |(key, _): &(Key, _)| self.dependencies.get(key).is_some_and(|item| item.progress.awaits_resync);
        if !item.progress.awaits_resync && !item.links.iter().any(is_awaited) {
            item.resync_done.clone_from(&item.resync_begun);
        }
    }

    pub fn begin_scope_resync(&mut self) {
        let Some(member) = self.member() else { return };
        let tokens = [member.steering.resync.clone(), self.catalog.topology.fleet.steering.resync.clone()];
        let is_new = tokens.iter().zip(&self.resync.begun).any(|(token, begun)| token.is_some() && token != begun);
        self.resync.begun = tokens;
        if !is_new {
            return;
        }
        self.resync.relisting = self.followed_streams().into_iter().collect();
        self.resync.must_relist = true;
        self.algorithms.values_mut().filter(|item| item.role == Role::Wanted).for_each(|item| item.resync());
        self.dependencies.values_mut().filter(|item| item.counts.wanted > 0).for_each(|item| item.resync());
        self.wake_all(Priority::Resync, Cause::Changed);
    }

    pub fn settle_scope_resync(&mut self) {
        if self.resync.done != self.resync.begun
            && self.resync.relisting.is_empty()
            && !self.algorithms.values().any(|item| item.progress.awaits_resync)
            && !self.dependencies.values().any(|item| item.progress.awaits_resync)
        {
            self.resync.done.clone_from(&self.resync.begun);
        }
    }
}
