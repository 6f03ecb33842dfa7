//! The state of the work on an item, the same for algorithms and dependencies.

use jiff::Timestamp;

use super::repairs::Repairs;
use crate::{
    desired::Pause,
    model::{Digest, Version},
    ownership::{Marks, Observed},
    sync::step::{Action, Failure},
};

/// What the source's annotations ask for, kept for when the source is gone.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Intent {
    pub paused: bool,
    pub until: Option<Timestamp>,
    pub orphan: bool,
}

impl Intent {
    pub fn new(pause: Option<&Pause>, orphan: bool) -> Self {
        Self { paused: pause.is_some(), until: pause.and_then(|pause| pause.until), orphan }
    }

    pub fn is_paused(&self, now: Timestamp) -> bool {
        self.paused && self.until.is_none_or(|until| now < until)
    }

    pub fn ends(&self, now: Timestamp) -> Option<std::time::Duration> {
        self.until.filter(|_| self.is_paused(now)).map(|until| until.duration_since(now).unsigned_abs())
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Activity {
    #[default]
    Idle,
    /// A pass is open.
    Planning,
    /// That pass has sent a write.
    Writing,
}

#[derive(Default)]
pub struct Progress {
    pub activity: Activity,
    pub failure: Option<Failure>,
    /// The next pass starts by reading both sides.
    pub must_reread: bool,
    pub awaits_resync: bool,
    /// A write was sent and its outcome is not known: it is under way, or it failed and may have landed all the same.
    pub in_doubt: Option<Action>,
    pub upkeep_failed: bool,
    /// `None` until a copy drifts.
    pub repairs: Option<Box<Repairs>>,
    /// A digest of the marks and owners that we last sent, and the version that came of it.
    pub last_upkeep: Option<(Digest, Version)>,
    /// The first round that can confirm its removal.
    pub first_round: Option<u64>,
    /// When the deletion of this copy was counted against the budget.
    pub counted_at: Option<Timestamp>,
    /// From the last source whose annotations could be read.
    pub intent: Option<Intent>,
    /// The annotations of the last source could not be read.
    pub is_unreadable: bool,
}

impl Progress {
    pub fn intent(&self, copy: Option<&Observed>) -> Intent {
        let marked = |marks: &Marks| Intent { paused: marks.paused, until: marks.paused_until, orphan: marks.orphan };
        self.intent.or_else(|| copy?.marks.as_ref().map(marked)).unwrap_or_default()
    }

    /// A new version of the source, or a resync, deserves a fresh start.
    pub fn start_afresh(&mut self) {
        (self.failure, self.repairs, self.last_upkeep) = Default::default();
    }

    pub fn resync(&mut self) {
        self.start_afresh();
        (self.must_reread, self.awaits_resync) = (true, true);
    }

    pub fn is_contested(&self) -> bool {
        self.repairs.as_ref().is_some_and(|repairs| repairs.is_contested())
    }

    pub fn is_idle(&self) -> bool {
        self.activity == Activity::Idle
    }

    pub fn is_writing(&self) -> bool {
        self.activity == Activity::Writing
    }

    pub fn may_be_changing(&self) -> bool {
        self.in_doubt.is_some_and(Action::is_change)
    }

    /// Whether labels that go missing are our own doing, and no drift.
    pub fn is_releasing(&self) -> bool {
        self.in_doubt == Some(Action::Orphan)
    }

    /// Content that cannot be read or written must not keep owners and marks from being right, nor the other way
    /// round, so after a failure they take turns.
    pub fn upkeep_goes_first(&self) -> bool {
        matches!(self.failure, Some(Failure::Error(_) | Failure::Ungranted)) && !self.upkeep_failed
    }

    pub fn error(&self) -> Option<&str> {
        match &self.failure {
            Some(Failure::Error(message)) => Some(message),
            _ => None,
        }
    }
}
