//! What a copy's status says, by `readiness` and `failure`, and whether its one run is over.

use jiff::Timestamp;

use super::AlgorithmItem;
use crate::{
    api::{Latch, Run},
    desired::Readiness,
    model::{Digest, Object, Version},
};

/// The last evaluation of the failure expression.
pub struct Judgement {
    of: Digest,
    /// The version of the copy.
    on: Version,
    has_failed: Result<bool, String>,
}

impl AlgorithmItem {
    fn failure(&self) -> Option<(&Readiness, Digest)> {
        let source = self.source.get()?;
        let failure = source.controls.as_ref().ok()?.failure.as_ref()?;
        Some((failure, Digest::of(&(source.shape, failure.digest()))))
    }

    /// `None` until the copy has been judged as it now is, or was when it went.
    pub fn has_failed(&self) -> Option<Result<bool, &str>> {
        let Some((_, of)) = self.failure() else { return Some(Ok(false)) };
        let is_fresh = |last: &&Judgement| last.of == of && (self.copy.present() == Some(last.on) || self.is_spent());
        let last = self
            .judgement
            .as_deref()
            .filter(is_fresh)
            .map(|last| last.has_failed.as_ref().copied().map_err(|why| &**why));
        last.or(self.is_spent().then_some(Ok(false)))
    }

    /// Whether it has an expression that a change of the copy's status can bear on.
    pub fn heeds_status(&self) -> bool {
        self.awaits_readiness().is_some() || self.failure().is_some()
    }

    pub fn must_be_judged(&self) -> bool {
        let is_probed =
            |of| self.last_probe.as_deref().is_some_and(|(probed, on, _)| (*probed, *on) == (of, self.copy.version()));
        self.has_failed().is_none() || self.awaits_readiness().is_some_and(|(_, of)| !is_probed(of))
    }

    /// `copy` must be the version that the cache has, and current.
    pub fn judge(&mut self, api_version: &str, kind: &str, copy: &Object, now: Timestamp) {
        let on = copy.meta.resource_version;
        if let Some((failure, of)) = self.failure() {
            self.judgement =
                Some(Box::new(Judgement { of, on, has_failed: failure.holds_of(api_version, kind, copy) }));
        }
        if let Some((readiness, of)) = self.awaits_readiness() {
            match readiness.holds_of(api_version, kind, copy) {
                Ok(true) => self.ready = Some(Latch { of, at: now }),
                outcome => self.last_probe = Some(Box::new((of, on, outcome.err()))),
            }
        }
    }

    pub fn note_delivery(&mut self) {
        self.delivered = self.source.get().and_then(|source| source.run);
    }

    /// It ran once, and its copy has been removed on the shard or is being.
    pub fn is_spent(&self) -> bool {
        self.delivered.is_some()
            && self.delivered == self.source.get().and_then(|source| source.run)
            && self.observed().is_none_or(|copy| copy.terminating)
    }

    pub fn recall_run(&mut self, run: Option<&Run>) {
        self.delivered = run.map(|run| run.delivered).filter(|_| self.role != super::Role::Gone);
        if let Some((_, of)) = self.failure().filter(|_| run.is_some_and(|run| run.failed)) {
            self.judgement = Some(Box::new(Judgement { of, on: Version::default(), has_failed: Ok(true) }));
        }
    }
}
