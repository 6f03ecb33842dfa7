//! Never deletes on doubt: whether a copy that should go may go, for algorithms and dependencies alike.

use crate::ownership::HoldReason;

pub fn decide(facts: &Facts) -> Verdict {
    let keeps_hold = match (facts.held.filter(|reason| !facts.has_ended(*reason)), facts.reason_to_hold()) {
        (Some(_), _) if !facts.is_pruned => return Verdict::Wait { keeps_hold: true },
        (None, Some(reason)) => return Verdict::Hold(reason),
        // A hold that was pruned stays on it, so that the `prune` still names it.
        (held, _) => held.is_some(),
    };
    let is_counted = !keeps_hold && matches!(facts.cost, Cost::WithinBudget | Cost::OverBudget);
    match (facts.proof, facts.last_step) {
        (Proof::Impossible, _) => Verdict::Wait { keeps_hold },
        _ if facts.by_pods != Usage::Unused => Verdict::AwaitPods { keeps_hold },
        (Proof::Lacking, _) => Verdict::Confirm { keeps_hold },
        (_, LastStep::AwaitDependencies) => Verdict::AwaitDependencies,
        (_, LastStep::AskForSource) => Verdict::AskForSource,
        _ if is_counted && facts.cost == Cost::OverBudget => Verdict::Hold(HoldReason::OverBudget),
        (_, LastStep::Announce) => Verdict::Announce { is_counted },
        (_, LastStep::Done) if facts.cost == Cost::Orphaned => Verdict::Orphan,
        (_, LastStep::Done) => Verdict::Delete { is_counted },
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// It stays until `prune`.
    Hold(HoldReason),
    Wait {
        keeps_hold: bool,
    },
    /// A pod refers to it, or may.
    AwaitPods {
        keeps_hold: bool,
    },
    /// It waits for a round of confirmation.
    Confirm {
        keeps_hold: bool,
    },
    /// Have an algorithm's dependencies drop it as their owner, or the garbage collector would take them with it.
    Announce {
        is_counted: bool,
    },
    AwaitDependencies,
    AskForSource,
    Orphan,
    Delete {
        is_counted: bool,
    },
}

/// Gathered by `facts::removal`.
#[derive(Clone, Copy, Debug)]
pub struct Facts {
    /// The hold that the copy has.
    pub held: Option<HoldReason>,
    pub is_pruned: bool,
    /// As the source is, or was last seen.
    pub is_paused: bool,
    pub is_unreadable: bool,
    pub has_source: bool,
    /// What speaks against taking the source's absence, or its placement, at its word.
    pub doubt: Option<HoldReason>,
    pub by_pods: Usage,
    pub proof: Proof,
    pub cost: Cost,
    pub last_step: LastStep,
}

impl Facts {
    fn reason_to_hold(&self) -> Option<HoldReason> {
        let paused = self.is_paused.then_some(HoldReason::Paused);
        paused.or(self.is_unreadable.then_some(HoldReason::Unreadable)).or(self.doubt)
    }

    /// Only a source that still exists can say so.
    fn has_ended(&self, held: HoldReason) -> bool {
        match held {
            HoldReason::Paused => self.has_source && !self.is_paused,
            HoldReason::Unreadable => self.has_source && !self.is_unreadable,
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Usage {
    /// Or pods have no say, as in a withdrawal.
    Unused,
    Used,
    Unknown,
}

/// That the caches showed the truth when the copy became unwanted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Proof {
    /// The shard is frozen, or the controller cluster has no CRD to ask.
    Impossible,
    Lacking,
    Given,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cost {
    /// Its source said `orphan`, so it is not deleted.
    Orphaned,
    /// It goes with its last algorithm.
    Free,
    WithinBudget,
    OverBudget,
}

/// What is still to do once the removal is allowed, in order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LastStep {
    Announce,
    AwaitDependencies,
    AskForSource,
    Done,
}
