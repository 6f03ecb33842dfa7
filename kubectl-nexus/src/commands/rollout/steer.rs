//! `rollout promote` and `rollout undo`: an annotation for the coordinator, and the wait for what comes of it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use nexus_shared::{
    api::{Phase, RolloutSpec},
    cluster::{Error, Mode},
    fleet::{
        View,
        rollout::{Promotion, Request, Stop},
    },
    model::{Key, Object, Version, names, text},
};
use serde_json::json;

use super::{model::Rollout, targets::Targets};
use crate::{
    connection::Connection,
    failure::{Doing, Failure, Outcome},
    fleet::Fleet,
    output,
    waiting::{self, Progress, WaitArgs},
};

/// Move a rollout past its present gate: an approval, a soak, its Jobs, or a failure
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus rollout promote secret/db --revision 3
  kubectl nexus rollout promote -l team=risk
  kubectl nexus rollout promote secret/db --full     # to every shard, now")]
pub struct Promote {
    #[command(flatten)]
    targets: Targets,
    /// Past every gate
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    wait: WaitArgs,
}

/// Put an earlier revision on every shard, until the content of the source changes
///
/// The source stays as it is, so a GitOps tool that applies it again changes nothing. Of a name with variants, of -l and
/// of --all, it undoes the rollouts that are under way, or else those of the last rotation.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus rollout undo secret/db --reason mistyped
  kubectl nexus rollout undo secret/db --to-revision 3")]
pub struct Undo {
    #[command(flatten)]
    targets: Targets,
    /// Go back to this one [default: what the fleet held before]
    #[arg(long, value_name = "N")]
    to_revision: Option<u32>,
    /// Why; shown in the history
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    wait: WaitArgs,
}

/// The rollouts that a request is about to be made of.
struct Steering<'a> {
    fleet: Fleet,
    keys: BTreeSet<Key>,
    targets: &'a Targets,
    wait: &'a WaitArgs,
}

fn written(key: &Key, answer: Result<Object, Error>) -> Outcome<Version> {
    if let Err(Error::Forbidden(why)) = &answer {
        let fix = "ask for that permission, or for Role nexus-operator";
        return Err(Failure::Error(format!("cannot steer {key}: {why}; {fix}")));
    }
    Ok(answer.doing(format_args!("write the Rollout of {key}"))?.meta.resource_version)
}

impl<'a> Steering<'a> {
    /// `pick` says which of a group are meant.
    async fn new(
        connection: Connection,
        targets: &'a Targets,
        wait: &'a WaitArgs,
        pick: fn(&View, &[Key], Timestamp) -> Vec<Key>,
    ) -> Outcome<Self> {
        let fleet = Fleet::follow(connection).await?.with_rollouts()?;
        let groups = targets.groups(&fleet).await?;
        let mut it = Self { fleet, keys: groups.iter().flatten().cloned().collect(), targets, wait };
        // Right after a change, it is that change which is meant.
        let is_known = |view: &View, key: &Key, now| view.stand(key, now).stop != Some(Stop::Unexamined);
        it.await_coordinator("nothing was asked, since the last change is not staged yet", is_known).await?;
        it.keys = groups.iter().flat_map(|group| pick(&it.fleet.view, group, it.fleet.now())).collect();
        targets.check_revision(&it.fleet, &it.keys).map(|()| it)
    }

    async fn await_coordinator(&mut self, late: &str, is_done: impl Fn(&View, &Key, Timestamp) -> bool) -> Outcome {
        let waited = waiting::until(&mut self.fleet, self.wait.timeout, |view, now| {
            let why =
                if view.has_coordinator(now) { "no answer from the coordinator" } else { "no coordinator is running" };
            let keys = self.keys.iter().filter(|key| !is_done(view, key, now));
            Progress { waiting: keys.map(|key| (key.to_string(), why.into())).collect(), ..Progress::default() }
        });
        waited.await?.conclude("", |_| format!("{late}; see `kubectl nexus doctor`"))
    }

    fn lost(&self) -> impl Iterator<Item = &Key> {
        self.keys.iter().filter(|key| self.fleet.view.stand(key, self.fleet.now()).stop == Some(Stop::Lost))
    }

    /// A Rollout that names only its source has the coordinator rebuild it.
    async fn rebuild_lost(&mut self) -> Outcome {
        let connection = &self.fleet.connection;
        for key in self.lost() {
            let metadata = json!({"name": names::rollout(key)});
            let stub = json!({"apiVersion": names::API_VERSION, "kind": "Rollout", "metadata": metadata, "spec": {"source": key}});
            written(key, connection.cluster.create(&connection.collection("Rollout"), &stub, Mode::Real).await)?;
        }
        let is_whole = |view: &View, key: &Key, _| view.rollout(key).is_some_and(|it| !it.spec.message.is_empty());
        self.await_coordinator("nothing was asked, since the Rollout is not rebuilt yet", is_whole).await?;
        self.targets.check_revision(&self.fleet, &self.keys)
    }

    /// Makes the request for each newest revision, and keeps those that were granted. Returns why the others were not.
    async fn ask(&mut self, request: impl Fn(&RolloutSpec) -> Request) -> Outcome<Vec<String>> {
        self.rebuild_lost().await?;
        let (connection, mut versions) = (&self.fleet.connection, BTreeMap::new());
        for key in &self.keys {
            let annotations = BTreeMap::from_iter(request(&self.fleet.rollout(key)?.spec).annotations());
            let (rollouts, patch) =
                (connection.collection("Rollout"), json!({"metadata": {"annotations": annotations}}));
            let answer = connection.cluster.merge_patch(&rollouts, &names::rollout(key), &patch).await;
            versions.insert(key.clone(), written(key, answer)?);
        }
        if !self.wait.wait {
            let keys = std::mem::take(&mut self.keys);
            return keys.iter().try_for_each(|key| output::say(&format!("{key}: requested"))).map(|()| Vec::new());
        }
        let is_handled = |view: &View, key: &Key, _| {
            view.rollout(key).is_some_and(|it| Some(&it.version) > versions.get(key) && it.request.is_none())
        };
        self.await_coordinator("it is requested, and happens once the coordinator sees it", is_handled).await?;
        let mut refusals = Vec::new();
        self.keys.retain(|key| {
            let refused = self.fleet.view.rollout(key).and_then(|it| it.spec.refused.as_ref());
            let see = format!("see `kubectl nexus rollout history {key}`");
            refusals.extend(refused.map(|why| format!("nothing was done to {key}: {why}; {see}")));
            refused.is_none()
        });
        Ok(refusals)
    }
}

fn conclude(faults: Vec<String>) -> Outcome {
    if faults.is_empty() { Ok(()) } else { Err(Failure::NotSo(faults)) }
}

impl Promote {
    pub async fn run(self, connection: Connection) -> Outcome {
        let mut it = Steering::new(connection, &self.targets, &self.wait, View::meant_by_promote).await?;
        if it.keys.is_empty() {
            return output::say("nothing to promote: each of those rollouts is Complete");
        }
        conclude(awaiting_an_undo(&it.fleet.view, &it.keys))?;
        let how = |spec: &RolloutSpec| if self.full { Promotion::Full } else { spec.next_promotion() };
        let mut faults = it.ask(|spec| Request::Promote { revision: spec.assignment.newest, how: how(spec) }).await?;
        for key in &it.keys {
            let spec = &it.fleet.rollout(key)?.spec;
            let said = format!("{key} is {}: {}", spec.assignment.phase, spec.message);
            match spec.assignment.phase {
                Phase::Undone => faults.push(said),
                Phase::Progressing if it.keys.len() == 1 => {
                    output::say(&said)?;
                    output::say(
                        &it.fleet.connection.aimed(&format!("Next: kubectl nexus rollout status {key} --wait")),
                    )?;
                }
                _ => output::say(&said)?,
            }
        }
        conclude(faults)
    }
}

impl Undo {
    pub async fn run(self, connection: Connection) -> Outcome {
        let mut it = Steering::new(connection, &self.targets, &self.wait, View::meant_by_undo).await?;
        conclude(Vec::from_iter(it.lost().filter(|_| self.to_revision.is_none()).map(|key| {
            format!("nothing was done, as the Rollout of {key} was lost; restore it, or give --to-revision")
        })))?;
        let (view, now) = (&it.fleet.view, it.fleet.now());
        let held = |key: &Key| {
            let shards = Rollout::new(view, key, now).shards;
            (key.clone(), BTreeMap::from_iter(shards.iter().map(|shard| (shard.name.to_owned(), shard.revision))))
        };
        let before: BTreeMap<_, _> = it.keys.iter().map(held).collect();
        let reason = self.reason.as_deref().map(|reason| text::capped(reason, 200));
        let request = |spec: &RolloutSpec| Request::Undo {
            revision: spec.assignment.newest,
            to: self.to_revision,
            reason: reason.clone(),
        };
        let mut faults = it.ask(request).await?;
        for (key, before) in before.iter().filter(|(key, _)| it.keys.contains(key)) {
            match self.follow(&mut it.fleet, key, before).await {
                Err(Failure::NotSo(lines)) => faults.extend(lines),
                outcome => outcome?,
            }
        }
        conclude(faults)
    }

    /// Waits for the shards to go back. `before` has the revision that each held.
    async fn follow(&self, fleet: &mut Fleet, key: &Key, before: &BTreeMap<String, Option<u32>>) -> Outcome {
        let floor = fleet.rollout(key)?.spec.assignment.floor;
        let waited = waiting::until(fleet, self.wait.timeout, |view, now| going_back(view, key, floor, now));
        let waited = waited.await?;
        let late = |names| format!("{key} is undone, but revision {floor} has not reached {names}");
        let (shards, left) = (text::count(waited.0.asked.len(), "shard"), passed_over(&waited.0, before, floor));
        waited.conclude("", late)?;
        let left = left.map_err(|names| Failure::not_so(late(names) + ", so no shard has moved"))?;
        left.iter().for_each(|names| output::warn(&format!("not moved for now: {names}")));
        output::say(&format!("{key} is back at revision {floor} on {shards}, until the content of the source changes"))
    }
}

/// Why nothing may be promoted: it would cancel that.
fn awaiting_an_undo(view: &View, keys: &BTreeSet<Key>) -> Vec<String> {
    let is_undoing = |key: &&Key| view.rollout(key).is_some_and(|it| matches!(it.request, Some(Request::Undo { .. })));
    let why =
        |key| format!("nothing was done, as an undo of {key} waits for the coordinator; see `kubectl nexus doctor`");
    keys.iter().filter(is_undoing).map(why).collect()
}

/// The shards that could not go back, if any. They are an error unless another has.
fn passed_over(
    progress: &Progress,
    before: &BTreeMap<String, Option<u32>>,
    floor: u32,
) -> Result<Option<String>, String> {
    let has_moved = progress.asked.iter().any(|shard| before.get(shard) != Some(&Some(floor)));
    match (!progress.skipped.is_empty()).then(|| text::some_of(&progress.skipped, 8)) {
        Some(names) if !has_moved => Err(names),
        names => Ok(names),
    }
}

/// `asked` gets the shards that have the revision `floor`, and `skipped` those that cannot move for now.
fn going_back(view: &View, key: &Key, floor: u32, now: Timestamp) -> Progress {
    let mut progress = Progress::default();
    for shard in Rollout::new(view, key, now).shards {
        if shard.is_current || shard.is_hindered && shard.revision == Some(floor) {
            progress.asked.insert(shard.name.into());
        } else if shard.is_hindered {
            progress.skipped.insert(format!("{} ({})", shard.name, shard.message.unwrap_or_default()));
        } else {
            progress.awaits(view, shard.name, now, || format!("see `kubectl nexus status {key}`"));
        }
    }
    progress
}

#[cfg(test)]
mod tests {
    use nexus_shared::model::Stream;

    use super::*;
    use crate::fixtures::{at, feed, key, report, roll_out, view};

    #[test]
    fn an_undo_waits_for_a_shard_that_can_move_and_names_one_that_cannot() {
        // What `eu` holds, and the second at which it is looked at. Its last heartbeat is of second 0.
        for (revision, second, expected) in [(2, 1, [1, 0, 0]), (2, 99, [0, 0, 1]), (1, 99, [0, 1, 0])] {
            let mut view = view("secret/db", &[("rollout", "careful")]);
            view.catalog.topology.shards.remove("us");
            roll_out(&mut view, "Undone", 2, json!({}));
            let holding = json!({"source": "secret/db", "revision": revision, "since": at(0)});
            report(&mut view, "eu", "secret/db", json!({"state": "Synced", "staged": {"holding": holding}}));
            let Progress { waiting, asked, skipped, .. } = going_back(&view, &key("secret/db"), 1, at(second));
            assert_eq!([waiting.len(), asked.len(), skipped.len()], expected, "{revision} {second}");
        }
    }

    #[test]
    fn an_undo_fails_if_it_moved_no_shard_that_needed_it() {
        // What `eu`, which has revision 1 now, held before; and whether `us` cannot move.
        for (held, is_stuck, expected) in
            [(2, false, Ok(None)), (1, false, Ok(None)), (2, true, Ok(Some("us".into()))), (1, true, Err("us".into()))]
        {
            let skipped = is_stuck.then(|| "us".into()).into_iter().collect();
            let progress = Progress { asked: ["eu".into()].into(), skipped, ..Progress::default() };
            assert_eq!(passed_over(&progress, &[("eu".into(), Some(held))].into(), 1), expected);
        }
    }

    #[test]
    fn a_promote_never_takes_the_place_of_an_undo() {
        let (undo, promote) = (
            Request::Undo { revision: 2, to: None, reason: None },
            Request::Promote { revision: 2, how: Promotion::Full },
        );
        for (request, expected) in [(undo, 1), (promote, 0)] {
            let annotations =
                BTreeMap::from_iter(request.annotations().into_iter().filter(|(_, value)| value.is_some()));
            let (mut view, metadata) = (view("fleet", &[]), json!({"name": "secret.db", "annotations": annotations}));
            feed(&mut view, &Stream::rollouts(), &json!({"metadata": metadata, "spec": {"source": "secret/db"}}));
            assert_eq!(awaiting_an_undo(&view, &[key("secret/db")].into()).len(), expected);
        }
    }
}
