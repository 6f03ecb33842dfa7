//! `rollout promote` and `rollout undo`: an annotation for the coordinator, and the wait for what comes of it.

use std::collections::BTreeMap;

use nexus_shared::{
    api::Phase,
    cluster::Error,
    fleet::{
        View,
        rollout::{Request, Users},
    },
    model::{Key, names, text},
};
use serde_json::json;

use super::model::Rollout;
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
  kubectl nexus rollout promote secret/db
  kubectl nexus rollout promote secret/db --full     # to every shard, now")]
pub struct Promote {
    /// A staged Secret or ConfigMap: secret/db
    #[arg(value_name = "NAME")]
    staged: String,
    /// Past every gate
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    wait: WaitArgs,
}

/// Put an earlier revision on every shard, until the content of the source changes
///
/// The source stays as it is, so a GitOps tool that applies it again changes nothing.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus rollout undo secret/db --reason mistyped
  kubectl nexus rollout undo secret/db --to-revision 3")]
pub struct Undo {
    /// A staged Secret or ConfigMap: secret/db
    #[arg(value_name = "NAME")]
    staged: String,
    /// Go back to this one [default: the last that completed]
    #[arg(long, value_name = "N")]
    to_revision: Option<u32>,
    /// Why; shown in the history
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    wait: WaitArgs,
}

async fn await_coordinator(
    fleet: &mut Fleet,
    wait: &WaitArgs,
    late: &str,
    is_done: impl Fn(&View, jiff::Timestamp) -> bool,
) -> Outcome {
    let waited = waiting::until(fleet, wait.timeout, |view, now| {
        let (mut progress, why) =
            (Progress::default(), if view.has_coordinator(now) { "no answer" } else { "it is not running" });
        progress.waiting.extend((!is_done(view, now)).then(|| ("the coordinator".into(), why.into())));
        progress
    });
    waited.await?.conclude("", |_| format!("{late}; see `kubectl nexus doctor`"))
}

/// Makes the request for the newest revision. Returns the fleet once the coordinator has granted it.
async fn ask(
    connection: Connection,
    typed: &str,
    wait: &WaitArgs,
    request: impl FnOnce(u32) -> Request,
) -> Outcome<Option<(Fleet, Key)>> {
    let mut fleet = Fleet::follow(connection).await?.with_rollouts()?;
    let key = fleet.staged(typed)?;
    // Right after a change, it is that change which is meant.
    let is_known = |view: &View, now| {
        let is_barred = || view.obstacle(&key).is_some() || view.rollout(&key).is_some_and(|it| it.spec.unrecorded);
        view.rollout(&key).is_some() && (!view.is_unexamined(&key, now) || is_barred())
    };
    await_coordinator(
        &mut fleet,
        wait,
        &format!("nothing was asked, since the last change of {key} is not staged yet"),
        is_known,
    )
    .await?;

    let annotations = BTreeMap::from(request(fleet.rollout(&key)?.spec.assignment.newest).annotations());
    let (rollouts, patch) = (fleet.connection.collection("Rollout"), json!({"metadata": {"annotations": annotations}}));
    let written = fleet.connection.cluster.merge_patch(&rollouts, &names::rollout(&key), &patch).await;
    if let Err(Error::Forbidden(why)) = &written {
        return Err(Failure::Error(format!(
            "cannot steer {key}: {why}; ask for that permission, or for Role nexus-operator"
        )));
    }
    let version = written.doing(format_args!("annotate the Rollout of {key}"))?.meta.resource_version;
    if !wait.wait {
        return output::say(&format!("{key}: requested")).map(|()| None);
    }
    let is_handled = |view: &View, _| view.rollout(&key).is_some_and(|it| it.version > version && it.request.is_none());
    await_coordinator(&mut fleet, wait, "it is requested, and happens once the coordinator sees it", is_handled)
        .await?;
    match &fleet.rollout(&key)?.spec.refused {
        Some(why) => {
            Err(Failure::not_so(format!("nothing was done to {key}: {why}; see `kubectl nexus rollout history {key}`")))
        }
        None => Ok(Some((fleet, key))),
    }
}

impl Promote {
    pub async fn run(self, connection: Connection) -> Outcome {
        let request = |revision| Request::Promote { revision, is_full: self.full };
        let Some((fleet, key)) = ask(connection, &self.staged, &self.wait, request).await? else { return Ok(()) };
        let spec = &fleet.rollout(&key)?.spec;
        output::say(&format!("{key} is {}: {}", spec.assignment.phase, spec.message))?;
        if spec.assignment.phase == Phase::Progressing {
            output::say(&fleet.connection.aimed(&format!("Next: kubectl nexus rollout status {key} --wait")))?;
        }
        Ok(())
    }
}

impl Undo {
    pub async fn run(self, connection: Connection) -> Outcome {
        let reason = self.reason.as_deref().map(|reason| text::capped(reason, 200));
        let request = |revision| Request::Undo { revision, to: self.to_revision, reason };
        let Some((mut fleet, key)) = ask(connection, &self.staged, &self.wait, request).await? else { return Ok(()) };
        let (floor, mut passed_over) = (fleet.rollout(&key)?.spec.assignment.floor, Vec::new());
        let waited = waiting::until(&mut fleet, self.wait.timeout, |view, now| {
            let mut progress = Progress::default();
            passed_over.clear();
            for shard in Rollout::new(view, &key, &Users::new(view), now).shards {
                if shard.is_current {
                    progress.asked.insert(shard.name.into());
                } else if shard.is_hindered {
                    passed_over.push(format!("{} ({})", shard.name, shard.message.unwrap_or_default()));
                } else {
                    progress.awaits(view, shard.name, now, || format!("see `kubectl nexus status {key}`"));
                }
            }
            progress
        });
        let waited = waited.await?;
        let shards = text::count(waited.0.asked.len(), "shard");
        waited.conclude("", |names| format!("it is undone, but revision {floor} has not reached {names}"))?;
        if !passed_over.is_empty() {
            output::warn(&format!("not moved for now: {}", text::some_of(passed_over, 8)));
        }
        output::say(&format!("{key} is back at revision {floor} on {shards}, until the content of the source changes"))
    }
}
