//! `pause`: freezes copies, and waits until each shard has stopped writing them.

use std::{collections::BTreeSet, time::Duration};

use jiff::{SignedDuration, Timestamp};
use nexus_shared::{
    api::State,
    desired::controls::Pause,
    fleet::View,
    model::{
        key::Key,
        names::annotation,
        object::{Tags, Version},
        text,
    },
};
use serde_json::{Value, json};

use crate::{
    connection::{Connection, ConnectionArgs},
    failure::Outcome,
    fleet::Fleet,
    output,
    select::Selection,
    waiting::{self, Progress, Scope, WaitArgs},
};

/// Freeze the copies of algorithms, of one shard, or of the whole fleet
///
/// Nothing in that scope is changed, repaired or deleted on the shards until it is resumed. A paused algorithm
/// freezes its Secrets and ConfigMaps too. It does not stop a scheduler in the controller cluster from starting Jobs
/// from a new spec.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus pause forecast --reason 'bad model' --for 2h
  kubectl nexus pause secret/db
  kubectl nexus pause --shard eu-1
  kubectl nexus pause                   # the whole fleet

A pause freezes copies on shards. The controller cluster's scheduler still uses a new spec.")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Everything on this shard
    #[arg(long, value_name = "SHARD", conflicts_with_all = ["names", "selector"])]
    shard: Option<String>,
    /// Why; shown in status
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// End the pause by itself after this long
    #[arg(long = "for", value_parser = length, value_name = "DURATION")]
    length: Option<Duration>,
    #[command(flatten)]
    wait: WaitArgs,
}

/// A bare number is refused here: nobody means two seconds by `--for 2`.
fn length(text: &str) -> Result<Duration, String> {
    let length = crate::cli::duration(text)?;
    let is_clear = length >= Duration::from_secs(1) && text.trim().parse::<u64>().is_err();
    if is_clear { Ok(length) } else { Err("use at least a second, with its unit, such as 30m or 2h".into()) }
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Outcome {
        let connection = connection.controller().await?;
        let mut fleet =
            if self.wait.wait { Fleet::follow(connection).await? } else { Fleet::load(connection).await? }.require()?;
        let scopes = Scope::chosen(&fleet, &self.selection, self.shard.as_deref())?;
        let length = self.length.map(|length| SignedDuration::try_from(length).unwrap_or_default());
        let until =
            length.and_then(|length| Timestamp::from_second(fleet.now().as_second() + length.as_secs() + 1).ok());
        let annotations = [
            (annotation::PAUSED, Some("true".to_owned())),
            (annotation::PAUSED_REASON, self.reason.as_deref().map(|reason| text::capped(reason, 1000))),
            (annotation::PAUSED_BY, who(&fleet.connection).await),
            (annotation::PAUSED_UNTIL, until.map(|until| until.to_string())),
        ];
        let set: Tags = annotations.iter().filter_map(|(name, value)| Some(((*name).into(), value.clone()?))).collect();
        let pause = Pause::read(&set).ok().flatten();
        let mut awaited = Vec::new();
        for scope in scopes {
            let earlier = earlier_pause(&fleet, &scope);
            if let Some(earlier) = earlier {
                output::note(&format!("this replaces the pause of {scope} ({})", earlier.summary(fleet.now())));
            }
            let version = scope.annotate(&fleet, &annotations.clone().into()).await?;
            // Agents note the version in which a pause appeared, which is an older one if it was there already.
            let is_algorithm = matches!(&scope, Scope::Object(key) if !key.kind.is_dependency());
            let version = if is_algorithm && earlier == pause.as_ref() { Version::default() } else { version };
            awaited.push((scope, version));
        }
        let acknowledged = match self.wait.wait {
            true => format!(
                "; acknowledged by {}",
                text::count(self.acknowledgements(&mut fleet, &awaited).await?, "shard")
            ),
            false => String::new(),
        };
        let length = length.map(|length| format!(" for {}", text::span(length))).unwrap_or_default();
        output::say(&format!(
            "{} paused{length}{acknowledged}",
            text::some_of(awaited.iter().map(|(scope, _)| scope), 10)
        ))
    }

    async fn acknowledgements(&self, fleet: &mut Fleet, awaited: &[(Scope, Version)]) -> Outcome<usize> {
        let progress = waiting::until(fleet, self.wait.timeout, |view, now| {
            let (mut progress, mut asked) = (Progress::default(), BTreeSet::new());
            for (scope, version) in awaited {
                match answers(view, scope, *version, now) {
                    Err(problem) => progress.failed.push(format!("{scope}: {problem}")),
                    Ok(answers) => answers.into_iter().for_each(|(shard, has_answered)| {
                        asked.insert(shard);
                        if !has_answered {
                            progress.awaits(view, shard, now, || "no acknowledgement".into());
                        }
                    }),
                }
            }
            Progress { done: asked.len(), ..progress }
        });
        let progress = progress.await?;
        let shards = progress.done;
        let silent = |names| format!("the pause is set, but {names} did not answer and may still make changes");
        progress.conclude("the pause is set, but cannot take effect", silent).map(|()| shards)
    }
}

fn earlier_pause<'a>(fleet: &'a Fleet, scope: &'a Scope) -> Option<&'a Pause> {
    let (view, now) = (&fleet.view, fleet.now());
    match scope {
        Scope::Fleet => view.topology.fleet.steering.pause(now),
        Scope::Shard(name) => view.topology.shards.get(name)?.steering.pause(now),
        Scope::Object(key) if key.kind.is_dependency() => view.dependency(key, now)??.pause(now),
        Scope::Object(key) => view.algorithms.get(key)?.algorithm.pause(now),
    }
}

/// Each shard that must stop writing, and whether it has.
fn answers<'a>(
    view: &'a View,
    scope: &Scope,
    version: Version,
    now: Timestamp,
) -> Result<Vec<(&'a str, bool)>, String> {
    let shards = view.topology.shards.values();
    let of_algorithm = |key: &Key| {
        let source = &view.algorithms.get(key).ok_or("it was deleted")?.algorithm;
        let is_seen = source.resource_version >= version;
        if let (true, Err(problem)) = (is_seen, &source.controls) {
            return Err(problem.to_string());
        }
        let answer = |name: &'a str| {
            let entry = view.topology.shards.get(name).and_then(|shard| view.entry(shard, key));
            let entry = entry
                .filter(|entry| entry.version == Some(source.version) && !entry.busy && entry.state != State::Pending);
            (name, entry.is_some_and(|entry| entry.paused_in >= Some(version)))
        };
        Ok(view.item(key, None, now).shards.iter().map(|shard| answer(shard.name)).collect())
    };
    match scope {
        Scope::Fleet => Ok(shards
            .map(|shard| (&*shard.name, view.summary(shard).is_some_and(|s| s.fleet_version >= version)))
            .collect()),
        Scope::Shard(name) => {
            let shard = view.topology.shards.get(name).ok_or("it was deleted")?;
            Ok(vec![(&*shard.name, view.summary(shard).is_some_and(|summary| summary.shard_version >= version))])
        }
        Scope::Object(key) if key.kind.is_dependency() => {
            // An entry that is up to date has seen this version of the dependency, and so its pause.
            let is_seen = view.dependency(key, now).flatten().is_some_and(|source| source.resource_version >= version);
            let items =
                view.users(key).map(|user| view.item(&user.key, None, now)).filter(|item| item.problem.is_none());
            let rows = items.flat_map(|item| item.shards).filter(|row| !row.leftover);
            Ok(rows
                .map(|row| (row.name, is_seen && row.entry.is_some_and(|entry| entry.inputs.is_some() && !entry.busy)))
                .collect())
        }
        Scope::Object(key) => of_algorithm(key),
    }
}

/// The caller's name in the cluster, or else on this machine.
async fn who(connection: &Connection) -> Option<String> {
    let (path, review) = ("/apis/authentication.k8s.io/v1/selfsubjectreviews".to_owned(), json!({}));
    let answer: Value = connection.cluster.call(path, Some(&review)).await.unwrap_or_default();
    let in_cluster = answer["status"]["userInfo"]["username"].as_str().map(Into::into);
    in_cluster.or_else(|| ["USER", "USERNAME"].into_iter().find_map(|name| std::env::var(name).ok()))
}
