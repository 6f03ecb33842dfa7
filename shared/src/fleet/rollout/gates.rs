//! Takes a rollout through its stages, as far as their gates allow.

use jiff::{SignedDuration, Timestamp};

use super::{Facts, Participant, Policy, machine::is_done, policy::Stage};
use crate::{
    api::{Phase, RolloutSpec, StageProgress, StageState},
    model::{Digest, Selector, limits, text},
};

impl RolloutSpec {
    pub(super) fn advance(&mut self, facts: &Facts<'_>) -> (Phase, String) {
        let (newest, is_unused) = (self.assignment.newest, facts.shards.iter().all(|shard| !shard.uses));
        let policy = match facts.obstacle.clone().map_or(facts.policy.clone(), Err) {
            Ok(policy) if newest > 0 => policy,
            problem => {
                // The deadline is for the shards, and they are not at fault.
                self.stages.iter_mut().for_each(|stage| stage.began = None);
                let problem = self.failure.clone().or(problem.err());
                return (Phase::Halted, problem.unwrap_or_else(|| "it has no revision yet".into()));
            }
        };
        let replaces_nothing = || facts.shards.iter().all(|it| !it.uses || it.is_indifferent || it.has(newest));
        if self.assignment.floor == 0 && (is_unused || self.failure.is_none() && replaces_nothing()) {
            self.settle(Phase::Complete, newest);
            return (Phase::Complete, String::new());
        }
        let mut members = vec![Vec::new(); policy.stages.len()];
        // An algorithm that is being recreated leaves its copies behind, and its stage must not be skipped meanwhile.
        for shard in facts.shards.iter().filter(|shard| shard.uses || shard.holding.is_some() && !policy.is_unstaged())
        {
            members[policy.place(shard.labels)].push(shard);
        }
        for shards in members.iter_mut().filter(|shards| shards.iter().any(|shard| shard.uses)) {
            shards.retain(|shard| shard.uses);
        }
        let stages = || policy.stages.iter().zip(&members).enumerate();
        let failure = || stages().find_map(|(index, (it, shards))| Some((index, self.failure_in(index, it, shards)?)));
        // One that has halted stays for people to decide, also if the policy is changed.
        if let Some(failure) = &self.failure {
            return (Phase::Halted, failure.clone());
        } else if let Some((index, failure)) = failure() {
            return self.fail(index, failure, policy, facts);
        }
        for (index, (stage, shards)) in stages() {
            let (progress, name) = (&mut self.stages[index], &stage.name);
            let matches = |selector| facts.shards.iter().any(|shard| Selector::matches(selector, shard.labels));
            match progress.state {
                _ if is_done(progress) => continue,
                _ if stage.selector.as_ref().is_some_and(|selector| !matches(selector)) => {
                    progress.began = None;
                    return (Phase::Halted, format!("stage {name} matches no shard; correct the policy or label one"));
                }
                StageState::Begun if is_unused && shards.is_empty() && !policy.is_unstaged() => {
                    (progress.began, progress.held_since) = (None, None);
                    return (Phase::Progressing, format!("stage {name} waits for an algorithm to use it again"));
                }
                StageState::Waiting | StageState::Begun if shards.is_empty() && !(is_unused && stage.approval) => {
                    (progress.state, progress.revision) = (StageState::Skipped, newest);
                    continue;
                }
                StageState::Waiting | StageState::AwaitingApproval if stage.approval => {
                    progress.state = StageState::AwaitingApproval;
                    return (Phase::AwaitingApproval, format!("stage {name} waits for approval"));
                }
                _ => (progress.state, progress.revision) = (StageState::Begun, newest),
            }
            let began = *progress.began.get_or_insert(facts.now);
            let Some(awaited) = awaited(progress, stage, shards, newest, facts.now) else {
                progress.state = StageState::Passed;
                continue;
            };
            return match policy.deadline.filter(|deadline| facts.now.duration_since(began) > *deadline) {
                Some(limit) => self.fail(
                    index,
                    format!("after {}, stage {name} still waits for {awaited}", text::span(limit)),
                    policy,
                    facts,
                ),
                None => (Phase::Progressing, format!("stage {name} waits for {awaited}")),
            };
        }
        self.settle(Phase::Complete, newest);
        (Phase::Complete, String::new())
    }

    /// A stage that has passed can still fail, for as long as there are shards to protect.
    fn failure_in(&self, index: usize, stage: &Stage, shards: &[&Participant<'_>]) -> Option<String> {
        let newest = self.assignment.newest;
        self.stages.get(index).filter(|it| matches!(it.state, StageState::Begun | StageState::Passed))?;
        let failed = shards.iter().map(|shard| shard.jobs(newest).1).sum::<usize>();
        if stage.jobs.is_some_and(|gate| failed > gate.max_failed as usize) {
            let places = text::some_of(shards.iter().filter(|it| it.jobs(newest).1 > 0).map(|it| it.name), 3);
            return Some(format!("{} failed on {places}, in stage {}", text::count(failed, "Job"), stage.name));
        }
        shards.iter().filter(|shard| self.assignment.revision_of(shard.id) == Some(newest)).find_map(|shard| {
            let mut new =
                shard.failed.iter().filter(|(user, _)| !self.failed_before.contains(&Digest::of(&(shard.id, user))));
            new.find_map(|(user, why)| Some(format!("{user} has failed on {}: {}", shard.name, (*why)?)))
        })
    }

    fn fail(&mut self, stage: usize, why: String, policy: &Policy, facts: &Facts<'_>) -> (Phase, String) {
        let why = text::capped(&why, limits::MESSAGE);
        self.stages[stage].state = StageState::Failed;
        if policy.undoes && self.undo(None, Some(why.clone()), facts).is_ok() {
            return (Phase::Undone, String::new());
        }
        (Phase::Halted, self.failure.insert(why).clone())
    }
}

/// What a stage that has begun waits for. It holds no countdown, so that waiting writes nothing.
fn awaited(
    progress: &mut StageProgress,
    stage: &Stage,
    shards: &[&Participant<'_>],
    newest: u32,
    now: Timestamp,
) -> Option<String> {
    if shards.iter().all(|shard| shard.uses && shard.has(newest)) {
        progress.held_since.get_or_insert(now);
    }
    let hindrance = |shard: &Participant<'_>| if shard.uses { shard.hindrance } else { Some("nothing uses its copy") };
    let hindered = shards.iter().filter_map(|shard| Some(format!("{} ({})", shard.name, hindrance(shard)?)));
    let lacks = |shard: &&&Participant<'_>| hindrance(shard).is_none() && !shard.has(newest);
    let behind: Vec<_> = hindered.chain(shards.iter().filter(lacks).map(|shard| shard.name.into())).collect();
    let soaked = progress.held_since.unwrap_or(now).checked_add(stage.soak).unwrap_or(Timestamp::MAX);
    let succeeded = shards.iter().map(|shard| shard.jobs(newest).0).sum::<usize>();
    let mut gates = Vec::new();
    if !behind.is_empty() {
        return Some(format!("{} to hold revision {newest}", text::some_of(behind, 3)));
    } else if stage.soak > SignedDuration::ZERO && now < soaked {
        gates.push(format!("its soak to end at {}", soaked.strftime("%FT%TZ")));
    }
    if let Some(gate) = stage.jobs.filter(|gate| succeeded < gate.succeeded as usize) {
        gates.push(format!("Jobs to succeed ({succeeded} of {})", gate.succeeded));
    }
    (!gates.is_empty()).then(|| gates.join(", and for "))
}
