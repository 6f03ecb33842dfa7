//! What a copy's status says, by `readiness` and `failure`, and whether its one run is over.

use jiff::Timestamp;

use super::AlgorithmItem;
use crate::{
    api::{Latch, Run},
    desired::{Generation, Readiness},
    model::{Digest, Object, Version},
    ownership::MadeFrom,
    sync::decide::algorithm::Succession,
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
        self.awaits_readiness().is_some() || self.failure().is_some() || self.succession().is_some()
    }

    pub fn must_be_judged(&self) -> bool {
        let is_probed =
            |of| self.last_probe.as_deref().is_some_and(|(probed, on, _)| (*probed, *on) == (of, self.copy.version()));
        self.has_failed().is_none() || self.awaits_readiness().is_some_and(|(_, of)| !is_probed(of))
    }

    /// `copy` must be the version that the cache has, and current.
    pub fn judge(&mut self, api_version: &str, kind: &str, copy: &Object, now: Timestamp) {
        let (on, controls) = (copy.meta.resource_version, self.source.get().and_then(|it| it.controls.as_ref().ok()));
        // A run that is never edited into another has no status but its own.
        let by_generation = controls.is_none_or(|it| it.profile.generation == Generation::Own && it.ended.is_none());
        let outdated = self.observed().and_then(|copy| copy.basis()?.outdated);
        let is_outdated = outdated.is_some_and(|outdated| outdated == Digest::of(&copy.status));
        let holds = |test: &Readiness| {
            if is_outdated { Ok(false) } else { test.holds_of(api_version, kind, copy, by_generation) }
        };
        if let Some((failure, of)) = self.failure() {
            self.judgement = Some(Box::new(Judgement { of, on, has_failed: holds(failure) }));
        }
        if let Some((readiness, of)) = self.awaits_readiness() {
            match holds(readiness) {
                Ok(true) => self.ready = Some(Latch { of, at: now }),
                outcome => self.last_probe = Some(Box::new((of, on, outcome.err()))),
            }
        }
    }

    /// What stands between the copy and the run that is wanted, if it is an earlier one.
    pub fn succession(&self) -> Option<Succession> {
        let (source, copy) = (self.source.get()?, &self.our_copy()?.observed);
        source.controls.as_ref().ok()?.ended.as_ref()?;
        let is_earlier = match copy.basis() {
            Some(basis)
                if source.resync.is_some() && basis.resync.is_some_and(|it| it != Digest::of(&source.resync)) =>
            {
                return Some(Succession::Due);
            }
            Some(basis) => Some(basis.essence) != source.run(),
            // Its content may differ by defaults alone, and a run must not be repeated for that.
            None => {
                copy.made_from().is_some_and(|from| *from != MadeFrom::Algorithm(source.identity))
                    || self.delivered.is_some_and(|run| !source.is_run(run))
            }
        };
        is_earlier.then(|| match self.last_end.as_deref().filter(|(on, _)| *on == copy.resource_version) {
            Some((_, true)) => Succession::Due,
            Some((_, false)) => Succession::Running,
            None => Succession::Unjudged,
        })
    }

    /// One that has no status yet has not begun.
    pub fn judge_end(&mut self, api_version: &str, kind: &str, copy: &Object) {
        let ended = self.source.get().and_then(|source| source.controls.as_ref().ok()?.ended.as_ref());
        let has_ended = ended.is_some_and(|ended| ended.holds_of(api_version, kind, copy, false) == Ok(true));
        let has_begun = copy.status.as_ref().is_some_and(|status| !["{}", "null"].contains(&status.get()));
        self.last_end = Some(Box::new((copy.meta.resource_version, has_ended || !has_begun)));
    }

    /// A new run has no part in the last one's result.
    pub fn note_delivery(&mut self) {
        let run = self.source.get().and_then(|source| source.run());
        let is_another = self.delivered.zip(self.source.get()).is_some_and(|(old, source)| !source.is_run(old));
        self.ready.take_if(|_| is_another && run.is_some());
        self.delivered = run;
    }

    /// It ran once, and its copy has been removed on the shard or is being.
    pub fn is_spent(&self) -> bool {
        self.delivered.zip(self.source.get()).is_some_and(|(run, source)| source.is_run(run))
            && self.observed().is_none_or(|copy| copy.terminating)
    }

    pub fn recall_run(&mut self, run: Option<&Run>) {
        self.delivered = run.map(|run| run.delivered).filter(|_| self.role != super::Role::Gone);
        if let Some((_, of)) = self.failure().filter(|_| run.is_some_and(|run| run.failed)) {
            self.judgement = Some(Box::new(Judgement { of, on: Version::default(), has_failed: Ok(true) }));
        }
    }
}
