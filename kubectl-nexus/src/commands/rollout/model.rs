//! How a rollout stands. Its JSON form is part of the public contract.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use nexus_shared::{
    api::{Phase, StageProgress},
    fleet::{
        View,
        rollout::{Participant, Stored, Users},
    },
    model::{Key, limits, text},
};
use serde::Serialize;

/// A rollout that is not complete, as other commands mention it.
#[derive(Clone, Serialize)]
pub struct Unfinished<'a> {
    pub source: &'a Key,
    pub phase: Phase,
    pub message: String,
}

impl<'a> Unfinished<'a> {
    /// By each name that algorithms know its source by.
    pub fn all(view: &'a View) -> BTreeMap<Key, Vec<Self>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for Stored { source, spec, .. } in view.rollouts().filter(|it| it.spec.assignment.phase != Phase::Complete) {
            let it =
                Self { source, phase: spec.assignment.phase, message: text::capped(&spec.message, limits::MESSAGE) };
            view.names_of(source).into_iter().for_each(|name| all.entry(name).or_default().push(it.clone()));
        }
        all
    }
}

impl fmt::Display for Unfinished<'_> {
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
    /// The coordinator has not looked at the source as it now is.
    #[serde(skip)]
    pub is_unexamined: bool,
    /// It waits for its policy or its source to be corrected, and not for a decision.
    #[serde(skip)]
    is_stuck: bool,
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
    /// Whether the rollout can hold it back.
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
    pub fn new(view: &'a View, key: &Key, users: &Users<'a>, now: Timestamp) -> Self {
        let (spec, assignment) =
            (view.rollout(key).map(|it| &it.spec), view.assignment(key).cloned().unwrap_or_default());
        let assignment = spec.map_or(&assignment, |spec| &spec.assignment);
        let policy = view.policy_name(key).or(spec.map(|spec| &*spec.policy)).unwrap_or_default();
        let shard = |it: Participant<'a>| {
            let protected = !view.topology.shards.get(it.name).is_some_and(|shard| view.is_unprotected(shard));
            let (revision, target) = (it.revision(assignment.newest), assignment.revision_of(it.id));
            let old = match protected {
                true => "its agent is too old for revisions: it is held back, but cannot be repaired or undone",
                false => "its agent is too old for rollouts, and takes the source at once",
            };
            Shard {
                name: it.name,
                stage: view.policy(policy).ok().map(|policy| policy.stage_of(it.labels)),
                revision,
                target,
                protected,
                message: it.hindrance.or(it.is_old.then_some(old)),
                is_current: it.is_current && revision == target,
                is_hindered: it.hindrance.is_some() || it.is_old,
                has_failed_jobs: it.holding.is_some_and(|it| it.revision == assignment.newest && !it.failed.is_empty()),
            }
        };
        // What the coordinator cannot record, it has said why.
        let is_unexamined = view.is_unexamined(key, now) && assignment.phase != Phase::Halted || spec.is_none();
        let away = if view.has_coordinator(now) { "" } else { "; no coordinator is running, so nothing moves" };
        let message = match spec.filter(|_| !is_unexamined) {
            Some(spec) if assignment.phase.is_over() => spec.message.clone(),
            Some(spec) => format!("{}{away}", spec.message),
            None if view.rollouts().len() >= limits::STAGED && spec.is_none() => {
                format!("it cannot be staged, as {} are; split the fleet over namespaces", limits::STAGED)
            }
            None => {
                let known = spec.map(|spec| format!(" (before that: {})", spec.message)).unwrap_or_default();
                format!("the source has changed, and the coordinator has not staged it yet{away}{known}")
            }
        };
        let bare =
            "; it was made again without its annotation: put that back, or delete its Rollout to end the staging";
        let message = if view.has_lost_its_annotation(key) { message + bare } else { message };
        Self {
            key: key.clone(),
            kind: key.kind.name().into(),
            name: key.name.to_string(),
            policy: policy.into(),
            phase: if is_unexamined { Phase::Progressing } else { assignment.phase },
            revision: assignment.newest,
            stage: spec.and_then(|spec| spec.stage.as_deref()),
            message: text::capped(&message, 600),
            is_unexamined,
            is_stuck: spec.is_some_and(|spec| spec.failure.is_none()),
            previous: spec.and_then(|spec| spec.previous()),
            stages: spec.map_or(&[], |spec| &spec.stages),
            shards: view.participants(key, Some(users), now).into_iter().filter(|it| it.uses).map(shard).collect(),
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
            _ if self.is_unexamined => vec![],
            Phase::Halted if self.is_stuck => vec![undo],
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
