//! One step of one rollout: what was stored and what is so, to what must be stored.
//!
//! A shard is given a revision in only three ways: by its stage, by the completion of the rollout, or by an undo.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Participant, Policy, Request};
use crate::{
    api::{Assignment, Outcome, Past, Phase, Record, RolloutSpec, StageProgress, StageState},
    model::Version,
};

#[derive(Clone)]
pub struct Facts<'a> {
    pub now: Timestamp,
    pub policy: Result<&'a Policy, String>,
    /// Why nothing may move on, whatever the policy.
    pub obstacle: Option<String>,
    /// Every shard of the fleet.
    pub shards: Vec<Participant<'a>>,
    pub request: Option<Request>,
    /// The numbers of the revisions that exist.
    pub revisions: BTreeSet<u32>,
}

/// What a look at the source has found.
#[derive(Clone, Debug)]
pub struct Recorded {
    /// Of the revision that has its content.
    pub record: Record,
    pub source_version: Version,
    /// The revision at the floor has that content too.
    pub equals_floor: bool,
}

impl Recorded {
    pub fn new(record: Record, source_version: Version, equals_floor: bool) -> Self {
        Self { record, source_version, equals_floor }
    }
}

/// For a staged source that has no Rollout: what the index last said, and what its revisions do.
pub fn recover(published: Option<&Assignment>, records: Vec<Record>) -> RolloutSpec {
    let last = records.iter().map(|record| record.revision).max().unwrap_or(0);
    let (assignment, failure) = match published {
        Some(it) => (it.clone(), (it.phase == Phase::Halted).then_some("it was halted when its Rollout was deleted")),
        // The coordinator may have stopped between the first revision and its Rollout.
        None if last <= 1 => (Assignment::default(), None),
        None => {
            (Assignment { newest: last, ..Assignment::default() }, Some("its Rollout was lost, and with it the stages"))
        }
    };
    let outcome =
        |record: &Record| if record.revision == assignment.floor { Outcome::Complete } else { Outcome::Unknown };
    let past = |record| Past { outcome: outcome(&record), record, ..Past::default() };
    let history = records.into_iter().filter(|record| record.revision <= assignment.newest).map(past).collect();
    RolloutSpec { history, assignment, failure: failure.map(Into::into), ..RolloutSpec::default() }
}

pub fn step(mut rollout: RolloutSpec, recorded: Option<Recorded>, facts: &Facts<'_>) -> RolloutSpec {
    rollout.note_arrivals(&facts.shards);
    if let Ok(policy) = facts.policy {
        let old = |name: &String| rollout.stages.iter().find(|stage| stage.name == *name).cloned();
        let new = |name: &String| StageProgress { name: name.clone(), ..StageProgress::default() };
        rollout.stages =
            policy.stages.iter().map(|stage| old(&stage.name).unwrap_or_else(|| new(&stage.name))).collect();
    }
    if let Some(recorded) = recorded {
        rollout.take(recorded, facts);
    }
    if let Some(request) = &facts.request {
        rollout.refused = rollout.grant(request, facts).err();
    }
    if !rollout.assignment.phase.is_over() {
        (rollout.assignment.phase, rollout.message) = rollout.advance(facts);
    }
    rollout.assign(facts);
    rollout.conclude(facts);
    rollout
}

pub(super) fn is_done(stage: &StageProgress) -> bool {
    matches!(stage.state, StageState::Passed | StageState::Skipped | StageState::Promoted)
}

impl RolloutSpec {
    pub(super) fn newest(&mut self) -> Option<&mut Past> {
        self.history.last_mut().filter(|past| past.record.revision == self.assignment.newest)
    }

    fn note_arrivals(&mut self, shards: &[Participant<'_>]) {
        for (shard, holding) in shards.iter().filter_map(|shard| Some((shard.name, shard.holding?))) {
            let past = self.history.iter_mut().find(|past| past.record.revision == holding.revision);
            past.into_iter().for_each(|past| _ = past.arrivals.entry(shard.into()).or_insert(holding.since));
        }
    }

    /// A newer revision starts again at the first stage, and every shard keeps what it has.
    fn take(&mut self, Recorded { record, source_version, equals_floor }: Recorded, facts: &Facts<'_>) {
        self.assignment.source_version = source_version;
        if record.revision <= self.assignment.newest {
            return;
        }
        let is_known = record.released && self.history.is_empty() || equals_floor && self.assignment.pins.is_empty();
        // Without stages it was every shard's, however many are offline.
        let was_everywhere = facts.policy.as_ref().is_ok_and(|policy| policy.is_unstaged())
            && self.assignment.phase == Phase::Progressing
            && self.stages.iter().all(|stage| stage.state == StageState::Begun);
        if was_everywhere {
            self.settle(Phase::Complete, self.assignment.newest);
        }
        if let Some(past) = self.newest().filter(|past| past.outcome == Outcome::Progressing) {
            past.outcome = Outcome::Superseded;
        }
        (self.assignment.newest, self.assignment.phase) = (record.revision, Phase::Progressing);
        (self.failure, self.refused, self.assignment.undone_at) = Default::default();
        let failing: BTreeSet<_> = facts.shards.iter().flat_map(Participant::failing).collect();
        self.failed_before.retain(|user| failing.contains(user));
        self.history.push(Past { record, ..Past::default() });
        for stage in &mut self.stages {
            (stage.state, stage.began, stage.held_since) = Default::default();
        }
        if is_known {
            self.settle(Phase::Complete, self.assignment.newest);
        }
    }

    /// Puts every shard on one revision.
    pub(super) fn settle(&mut self, phase: Phase, floor: u32) {
        (self.assignment.phase, self.assignment.floor) = (phase, floor);
        (self.assignment.pins, self.failure, self.failed_before) = Default::default();
        self.stages.iter_mut().for_each(|stage| stage.revision = 0);
        let outcome = if phase == Phase::Undone { Outcome::Undone } else { Outcome::Complete };
        self.newest().into_iter().for_each(|past| (past.outcome, past.reason) = (outcome, None));
    }

    /// Gives each shard what its stage has. None goes back.
    fn assign(&mut self, facts: &Facts<'_>) {
        let it = &mut self.assignment;
        if let Ok(policy) = facts.policy {
            it.jobs = policy.jobs();
            for shard in &facts.shards {
                let due = self.stages.get(policy.place(shard.labels)).map_or(0, |stage| stage.revision);
                // What fails under a revision that never completed excuses nothing in the next.
                if due > it.revision_of(shard.id).unwrap_or(0) && it.pins.insert(shard.id, due).is_none() {
                    self.failed_before.extend(shard.failing());
                }
            }
        }
        if it.phase.is_over() {
            it.jobs = 0;
        }
        let must_borrow = |shard: &&Participant<'_>| shard.is_old && shard.uses && !shard.is_current;
        let borrowers = facts.shards.iter().filter(must_borrow).map(|shard| shard.id);
        it.lent = borrowers.filter(|id| it.revision_of(*id) == Some(it.newest)).collect();
    }

    /// Words where it stands, and forgets the revisions that may go.
    fn conclude(&mut self, facts: &Facts<'_>) {
        let (Assignment { phase, newest, floor, .. }, failure) = (self.assignment.clone(), self.failure.clone());
        self.stage = self.stages.iter().find(|stage| !is_done(stage) && !phase.is_over()).map(|it| it.name.clone());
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
        let trouble = facts.obstacle.as_ref().or(facts.policy.as_ref().err()).map(|why| format!("; {why}"));
        let (reason, trouble) = (reason.unwrap_or_default(), trouble.unwrap_or_default());
        match phase {
            Phase::Complete => self.message = format!("revision {newest} is released to every shard{trouble}"),
            Phase::Undone => {
                self.message = format!("back at revision {floor} until the source changes{reason}{trouble}")
            }
            _ => {}
        }
        if let Ok(policy) = facts.policy {
            let mut held = self.assignment.revisions();
            held.extend(self.stages.iter().map(|stage| stage.revision));
            held.extend(facts.shards.iter().filter_map(|shard| Some(shard.holding?.revision)));
            let oldest = self.history.iter().rev().nth(policy.history - 1).map_or(0, |past| past.record.revision);
            self.history.retain(|past| past.record.revision >= oldest || held.contains(&past.record.revision));
        }
    }
}
