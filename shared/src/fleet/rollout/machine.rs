//! One step of one rollout: what was stored and what is so, to what must be stored.
//!
//! A shard is given a revision in only four ways: by its stage, as the stand-in for an earlier one, by the completion
//! of the rollout, or by an undo.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Participant, Policy, Recorded, Request};
use crate::{
    api::{Assignment, Outcome, Past, Phase, Record, RolloutSpec, StageProgress, StageState},
    model::{Digest, Version},
};

#[derive(Clone)]
pub struct Facts<'a> {
    pub now: Timestamp,
    pub policy: Result<&'a Policy, String>,
    /// Why nothing may move on, whatever the policy.
    pub obstacle: Option<String>,
    /// The source does not exist.
    pub is_deleted: bool,
    /// Every shard of the fleet.
    pub shards: Vec<Participant<'a>>,
    pub request: Option<Request>,
    /// The revisions that exist.
    pub revisions: BTreeMap<u32, &'a Record>,
}

impl Facts<'_> {
    pub(super) fn is_unused(&self) -> bool {
        self.shards.iter().all(|shard| !shard.uses)
    }
}

pub fn step(mut rollout: RolloutSpec, recorded: Option<Recorded>, facts: &Facts<'_>) -> RolloutSpec {
    rollout.missing_since = facts.is_deleted.then(|| rollout.missing_since.unwrap_or(facts.now));
    rollout.note_history(facts);
    if let Ok(policy) = facts.policy {
        let old = |name: &String| rollout.stages.iter().find(|stage| stage.name == *name).cloned();
        let new = |name: &String| StageProgress { name: name.clone(), ..StageProgress::default() };
        rollout.stages =
            policy.stages.iter().map(|stage| old(&stage.name).unwrap_or_else(|| new(&stage.name))).collect();
    }
    let mut request = facts.request.as_ref().filter(|_| !recorded.as_ref().is_some_and(|it| it.was_asked_for));
    // An undo that had to wait for the coordinator is not overtaken by the next change. A promote is.
    let undo = request.take_if(|it| it.undoes(rollout.assignment.newest)).map(|it| rollout.grant(it, facts));
    if let Some(recorded) = recorded {
        rollout.take(recorded, facts);
    }
    rollout.reopen(facts);
    if let Some(outcome) = undo.or_else(|| Some(rollout.grant(request?, facts))) {
        rollout.refused = outcome.err();
    }
    if !rollout.assignment.phase.is_over() {
        (rollout.assignment.phase, rollout.message) = rollout.advance(facts);
    }
    rollout.assign(facts);
    rollout.conclude(facts);
    rollout.forget_dropped(facts);
    rollout
}

pub(super) fn is_done(stage: &StageProgress) -> bool {
    matches!(stage.state, StageState::Passed | StageState::Skipped | StageState::Promoted)
}

impl RolloutSpec {
    pub(super) fn newest(&mut self) -> Option<&mut Past> {
        self.history.last_mut().filter(|past| past.record.revision == self.assignment.newest)
    }

    /// A newer revision starts again at the first stage, and every shard keeps what it has.
    fn take(&mut self, recorded: Recorded, facts: &Facts<'_>) {
        let Recorded { record, source_version, equals_floor, was_asked_for } = recorded;
        // Without its record, a source that differs from its revisions may be what was undone.
        let was_never_seen = self.assignment.source_version == Version::default();
        let is_in_doubt = was_never_seen && (self.rebuilt || self.assignment.newest > 0) && !was_asked_for;
        self.assignment.source_version = source_version;
        if record.revision <= self.assignment.newest {
            return;
        }
        let is_known = self.is_everywhere_already(&record, facts) || equals_floor && self.assignment.pins.is_empty();
        // Without stages it was every shard's, however many are offline.
        let was_everywhere = facts.policy.as_ref().is_ok_and(|policy| policy.is_unstaged())
            && self.assignment.phase == Phase::Progressing
            && self.stages.iter().all(|stage| stage.state == StageState::Begun);
        if was_everywhere {
            self.settle(Phase::Complete, self.assignment.newest);
        }
        let floor = self.assignment.floor;
        let never_ended = |it: &&mut Past| match it.outcome {
            Outcome::Complete => floor == 0,
            outcome => outcome == Outcome::Progressing,
        };
        self.newest().filter(never_ended).into_iter().for_each(|past| past.outcome = Outcome::Superseded);
        self.assignment.previous = Some(if self.was_undone(floor) { 0 } else { floor });
        (self.assignment.newest, self.assignment.phase) = (record.revision, Phase::Progressing);
        (self.failure, self.refused, self.failing, self.promotes, self.unstaged) = Default::default();
        if is_in_doubt {
            self.halt_as_lost();
        }
        let failing: BTreeSet<_> = facts.shards.iter().flat_map(Participant::failing).collect();
        self.failed_before.retain(|user| failing.contains(user));
        self.history.push(Past { record, ..Past::default() });
        for stage in &mut self.stages {
            let name = std::mem::take(&mut stage.name);
            *stage = StageProgress { name, revision: stage.revision, ..StageProgress::default() };
        }
        if is_known {
            self.settle(Phase::Complete, self.assignment.newest);
        }
    }

    /// Puts every shard on one revision.
    pub(super) fn settle(&mut self, phase: Phase, floor: u32) {
        let it = &mut self.assignment;
        (it.phase, it.floor) = (phase, floor);
        (it.pins, it.pinned_uids, it.undone_at) = Default::default();
        (self.failure, self.failed_before, self.failing, self.at_stake, self.rebuilt) = Default::default();
        self.stages.iter_mut().for_each(|stage| stage.revision = 0);
        let outcome = if phase == Phase::Undone { Outcome::Undone } else { Outcome::Complete };
        self.newest().into_iter().for_each(|past| (past.outcome, past.reason) = (outcome, None));
    }

    /// Gives each shard what its stage has. One whose stage has less keeps only what it already holds.
    fn assign(&mut self, facts: &Facts<'_>) {
        let floor = self.assignment.floor;
        let (mut pins, mut uids) = (BTreeMap::new(), BTreeSet::new());
        for it in &facts.shards {
            let had = it.shard.revision_in(&self.assignment).unwrap_or(0);
            let place = facts.policy.as_ref().ok().map(|policy| policy.place(&it.shard.labels));
            let due = place.map_or(had, |place| self.stages.get(place).map_or(0, |stage| stage.revision));
            let stands_in = self.stages.iter().any(|stage| stage.stand_in.as_ref() == Some(&it.shard.name));
            let keeps = stands_in || !it.has_reported || it.revision() == Some(had);
            let revision = if keeps { due.max(had) } else { due };
            if revision > floor {
                // What fails under a revision that never completed excuses nothing in the next.
                self.failed_before.extend(it.failing().filter(|_| had == floor));
                pins.insert(it.id, revision);
                uids.insert(Digest::of(&it.shard.uid));
            }
        }
        let it = &mut self.assignment;
        (it.pins, it.pinned_uids) = (pins, uids);
        it.jobs = if it.phase.is_over() { 0 } else { facts.policy.as_ref().map_or(it.jobs, |policy| policy.jobs()) };
    }

    /// Gives one shard the newest revision ahead of its stage.
    pub(super) fn pin(&mut self, it: &Participant<'_>, facts: &Facts<'_>) {
        let assignment = &mut self.assignment;
        if it.shard.revision_in(assignment).unwrap_or(0) == assignment.floor {
            self.failed_before.extend(it.failing());
        }
        // Pins that were stored without UIDs hold for any.
        let pinned = facts.shards.iter().filter(|other| other.shard.revision_in(assignment) > Some(assignment.floor));
        assignment.pinned_uids = pinned.chain([it]).map(|pinned| Digest::of(&pinned.shard.uid)).collect();
        assignment.pins.insert(it.id, assignment.newest);
    }

    /// Words where it stands.
    fn conclude(&mut self, facts: &Facts<'_>) {
        let Assignment { phase, newest, floor, .. } = self.assignment;
        let failure = self.failure.clone();
        let open = self.stages.iter().filter(|stage| !is_done(stage) && !phase.is_over());
        self.stage = open.min_by_key(|stage| stage.state != StageState::AwaitingApproval).map(|it| it.name.clone());
        if let Some(past) = self.newest() {
            past.outcome = match phase {
                Phase::Complete => Outcome::Complete,
                Phase::Undone => Outcome::Undone,
                _ if failure.is_some() => Outcome::Halted,
                _ => Outcome::Progressing,
            };
            past.reason = past.reason.take().filter(|_| phase == Phase::Undone).or(failure);
        }
        let reason = self.newest().and_then(|past| past.reason.as_ref()).map(|why| format!(" ({why})"));
        let gist = match phase {
            Phase::Complete if floor == 0 => format!("revision {newest} is recorded, and no shard uses it yet"),
            Phase::Complete if self.unstaged => format!(
                "revision {newest} is released to every shard, and was not staged: a Nexus algorithm moved to this \
                 name, and its Jobs could not start without it"
            ),
            Phase::Complete => format!("revision {newest} is released to every shard"),
            Phase::Undone => format!("back at revision {floor} until the source changes{}", reason.unwrap_or_default()),
            _ => return,
        };
        let trouble = facts.obstacle.as_ref().or(facts.policy.as_ref().err());
        self.message = trouble.map_or_else(|| gist.clone(), |why| format!("{gist}; {why}"));
    }
}
