//! How a rollout stands. Its JSON form is part of the public contract.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use nexus_shared::{
    api::{Phase, StageProgress},
    fleet::{
        View,
        rollout::{Participant, Stand, Stop},
    },
    model::{Key, Stream, limits, text},
};
use serde::Serialize;

/// A rollout that is not complete, as other commands mention it.
#[derive(Clone, Serialize)]
pub struct Unfinished {
    pub source: Key,
    pub phase: Phase,
    pub message: String,
    #[serde(skip)]
    pub stop: Option<Stop>,
}

impl Unfinished {
    /// By each name that algorithms know its source by.
    pub fn all(view: &View, now: Timestamp) -> BTreeMap<Key, Vec<Self>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        let is_seen = view.listing(&Stream::rollouts()) == Some(Ok(()));
        for source in view.staged().into_iter().filter(|_| is_seen) {
            let Stand { phase, message, stop, .. } = view.stand(&source, now);
            let it = Self { source, phase, message: text::capped(&message, limits::MESSAGE), stop };
            let names = if phase == Phase::Complete { Vec::new() } else { view.catalog.names_of(&it.source) };
            names.into_iter().for_each(|name| all.entry(name).or_default().push(it.clone()));
        }
        all
    }
}

impl fmt::Display for Unfinished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the rollout of {} is {}: {}", self.source, self.phase, self.message)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout<'a> {
    #[serde(skip)]
    pub key: Key,
    kind: String,
    name: String,
    pub policy: String,
    pub phase: Phase,
    /// The newest.
    pub revision: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<&'a str>,
    pub message: String,
    #[serde(skip)]
    pub stop: Option<Stop>,
    #[serde(skip)]
    previous: Option<u32>,
    pub stages: &'a [StageProgress],
    pub shards: Vec<Shard<'a>>,
}

#[derive(Serialize)]
pub struct Shard<'a> {
    pub name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<&'a str>,
    /// The one that it holds.
    pub revision: Option<u32>,
    /// The one that it is to hold.
    pub target: Option<u32>,
    /// Its agent is recent enough to follow a rollout.
    pub protected: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<&'static str>,
    /// It has what it is to hold.
    #[serde(skip)]
    pub is_current: bool,
    #[serde(skip)]
    pub is_hindered: bool,
    #[serde(skip)]
    has_failed_jobs: bool,
}

impl<'a> Rollout<'a> {
    pub fn new(view: &'a View, key: &Key, now: Timestamp) -> Self {
        let (spec, assignment) =
            (view.rollout(key).map(|it| &it.spec), view.catalog.assignment(key).cloned().unwrap_or_default());
        let assignment = spec.map_or(&assignment, |spec| &spec.assignment);
        let policy = view.catalog.policy(key).or(spec.map(|spec| &*spec.policy)).unwrap_or_default();
        let shard = |it: Participant<'a>| {
            let (revision, target) = (it.revision(), it.shard.revision_in(assignment));
            Shard {
                name: &it.shard.name,
                stage: view.policy(policy).ok().map(|policy| policy.stage_of(&it.shard.labels)),
                revision,
                target,
                protected: view.outdated(it.shard).is_none(),
                message: it.hindrance,
                // An undo may take a key from its users.
                is_current: (it.is_current || !it.failed.is_empty()) && revision == target,
                is_hindered: it.hindrance.is_some(),
                has_failed_jobs: it.holding.is_some_and(|it| it.revision == assignment.newest && !it.failed.is_empty()),
            }
        };
        let shards = view.participants(key, true, now).into_iter().filter(|it| it.uses);
        let (shards, mut stand) = (Vec::from_iter(shards.map(shard)), view.stand(key, now));
        if stand.phase == Phase::Complete && assignment.floor == 0 && !shards.is_empty() {
            (stand.phase, stand.stop) = (Phase::Progressing, Some(Stop::Unexamined));
            stand.message = "it has come into use, and the coordinator has not staged it yet".into();
        }
        Self {
            key: key.clone(),
            kind: key.kind.name().into(),
            name: key.name.to_string(),
            policy: policy.into(),
            phase: stand.phase,
            revision: stand.revision,
            stage: spec.and_then(|spec| spec.stage.as_deref()),
            message: text::capped(&stand.message, 600),
            stop: stand.stop,
            previous: spec.and_then(|spec| spec.previous().ok()),
            stages: spec.map_or(&[], |spec| &spec.stages),
            shards,
        }
    }

    /// The commands that move it, each after its purpose.
    pub fn next_steps(&self, namespace: &str) -> Vec<(String, String)> {
        let command = |verb| format!("kubectl nexus rollout {verb} {}", self.key);
        let undo = self.previous.map(|number| (format!("put revision {number} back on every shard"), command("undo")));
        let promote = |why: &str| Some((why.to_owned(), command("promote")));
        let status = |why: &str| (why.to_owned(), format!("kubectl nexus status {}", self.key));
        let jobs = self.shards.iter().find(|shard| shard.has_failed_jobs).map(|shard| {
            let why = format!("with the kubeconfig context of {}, see which Jobs failed", shard.name);
            (why, format!("kubectl --context CONTEXT -n {namespace} get jobs"))
        });
        let is_held_up = self.shards.iter().any(|it| it.stage == self.stage && it.is_hindered && !it.is_current);
        let steps = match self.phase {
            _ if self.stop == Some(Stop::Unexamined) => vec![],
            Phase::Halted if self.stop == Some(Stop::Stuck) => {
                let full = self
                    .message
                    .contains("matches no shard")
                    .then(|| ("or send it to every shard now".into(), command("promote") + " --full"));
                vec![undo, full]
            }
            Phase::Halted if self.stop == Some(Stop::Lost) => {
                vec![promote("if no restore will bring it back, stage it again")]
            }
            Phase::Halted => vec![jobs, undo, promote("or go on in spite of that")],
            Phase::AwaitingApproval => vec![promote("approve the stage"), undo],
            Phase::Progressing => {
                let cause = is_held_up.then(|| status("see which pause or outage holds the stage up"));
                vec![cause, promote("do not wait for this stage"), undo]
            }
            Phase::Undone => {
                let why = "correct the value at the source, in Git if it comes from there; then follow its rollout";
                vec![Some((why.into(), command("status") + " --wait"))]
            }
            _ => vec![],
        };
        steps.into_iter().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{at, key, view};

    #[test]
    fn only_commands_that_can_move_a_rollout_are_offered() {
        let view = view("secret/db", &[("rollout", "careful")]);
        for (phase, stop, previous, expected) in [
            (Phase::AwaitingApproval, None, Some(1), "promote undo"),
            (Phase::AwaitingApproval, None, None, "promote"),
            (Phase::Halted, Some(Stop::Failed), Some(1), "undo promote"),
            (Phase::Halted, Some(Stop::Stuck), Some(1), "undo"),
            (Phase::Halted, Some(Stop::Lost), Some(1), "promote"),
            (Phase::Progressing, Some(Stop::Unexamined), Some(1), ""),
            (Phase::Undone, None, Some(1), "status"),
            (Phase::Complete, None, Some(1), ""),
        ] {
            let steps =
                Rollout { phase, stop, previous, ..Rollout::new(&view, &key("secret/db"), at(1)) }.next_steps("nexus");
            let verbs = Vec::from_iter(steps.iter().filter_map(|(_, command)| command.split(' ').nth(3)));
            assert_eq!(verbs.join(" "), expected, "{phase}");
        }
    }
}
