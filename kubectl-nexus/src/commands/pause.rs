//! `pause`: freezes copies, and waits until each shard has stopped writing them.

use std::{collections::BTreeSet, time::Duration};

use jiff::{SignedDuration, Timestamp};
use nexus_shared::{
    desired::{Pause, PausedOn, Shards},
    fleet::{Among, Scope},
    model::{Key, Tags, names::annotation, text},
};
use serde_json::{Value, json};

use crate::{
    connection::{Connection, ConnectionArgs},
    failure::{Failure, Outcome},
    fleet::Fleet,
    output, pauses,
    select::{self, OnShards, Selection},
    waiting::{self, WaitArgs},
};

/// Freeze the copies of algorithms, of shards, or of the whole fleet
///
/// Nothing in that scope is changed, repaired or deleted on the shards until it is resumed. A paused algorithm
/// freezes its Secrets and ConfigMaps too.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus pause forecast --reason 'bad model' --for 2h
  kubectl nexus pause secret/db
  kubectl nexus pause forecast --shard eu-1
  kubectl nexus pause --shard-selector region=eu    # everything there
  kubectl nexus pause                               # the whole fleet

A pause freezes copies on shards. The controller cluster's scheduler still uses a new spec.")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    shards: OnShards,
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
        let among = self.shards.among(&fleet)?;
        let scopes = self.selection.scopes(&fleet, &among)?;
        let length = self.length.map(|length| SignedDuration::try_from(length).unwrap_or_default());
        let until =
            length.and_then(|length| Timestamp::from_second(fleet.now().as_second() + length.as_secs() + 1).ok());
        let (by, mut awaited, mut keys, mut is_exact) = (who(&fleet.connection).await, Vec::new(), Vec::new(), true);
        let mut kept = pauses::Changes::default();
        for scope in &scopes {
            let (mut until, mut reason) = (until, self.reason.as_deref().map(|reason| text::capped(reason, 1000)));
            for (_, earlier) in fleet.view.paused([scope.clone()], fleet.now()) {
                let summary = earlier.summary(fleet.now());
                let summary = if summary.is_empty() { summary } else { format!(" ({summary})") };
                if !matches!(scope, Scope::Object(key) if is_paused_beyond(&fleet, key, &among)) {
                    output::note(&format!("this replaces the pause of {scope}{summary}"));
                    continue;
                }
                // A pause on other shards must not end sooner for this one.
                is_exact = false;
                until = until.zip(earlier.until).map(|(new, old)| new.max(old));
                reason = Some(Vec::from_iter(earlier.reason.clone().into_iter().chain(reason)).join("; "))
                    .filter(|it| !it.is_empty());
                let end = until.map_or("has no end".into(), |until| format!("ends at {until}"));
                output::note(&format!(
                    "this joins the pause of {scope}{summary}, which is one for all its shards, and now {end}"
                ));
            }
            let mut annotations = vec![
                (annotation::PAUSED, Some("true".to_owned())),
                (annotation::PAUSED_REASON, reason),
                (annotation::PAUSED_BY, by.clone()),
                (annotation::PAUSED_UNTIL, until.map(|until| until.to_string())),
            ];
            let set: Tags =
                annotations.iter().filter_map(|(name, value)| Some(((*name).into(), value.clone()?))).collect();
            let pause = Pause::read(&set).ok().flatten();
            if let Scope::Object(key) = scope {
                annotations.push((annotation::PAUSED_ON, self.paused_on(&fleet, key)?.map(|it| it.to_string())));
                keys.push(key);
            }
            let awaits = fleet.view.pause_awaits(scope, pause.as_ref(), &among, fleet.now());
            let version = fleet.annotate(scope, &annotations).await?;
            kept.keep(scope, &annotations, version);
            awaited.extend(awaits(version));
        }
        if let Err(error) = kept.write(&fleet).await {
            output::warn(&fleet.connection.aimed(&format!(
                "this pause may end if what it is set on is replaced, as it cannot be kept elsewhere: {error}; \
                 `kubectl nexus install` brings the CRD and the Roles for that"
            )));
        }
        say_whom_it_affects(&fleet, &keys, &among);
        let length =
            length.filter(|_| is_exact).map(|length| format!(" for {}", text::span(length))).unwrap_or_default();
        let on = if keys.is_empty() { String::new() } else { select::on(&among) };
        let paused = format!("{} paused{on}{length}", text::some_of(&scopes, 10));
        if !self.wait.wait {
            return output::say(&paused);
        }
        let waited =
            waiting::until(&mut fleet, self.wait.timeout, |view, now| view.pause_progress_among(&awaited, now)).await?;
        let shards = text::count(waited.0.asked.len(), "shard");
        let silent = |names| format!("the pause is set, but {names} did not answer and may still make changes");
        waited.conclude("the pause is set, but cannot take effect", silent)?;
        output::say(&format!("{paused}; acknowledged by {shards}"))
    }

    /// Where the object is paused already, and on the shards that were named. `None` is everywhere.
    fn paused_on(&self, fleet: &Fleet, key: &Key) -> Outcome<Option<PausedOn>> {
        let named =
            self.shards.shard.as_deref().map(|name| Shards::named([name])).transpose().map_err(Failure::Error)?;
        let Some(more) = named.or_else(|| self.shards.shard_selector.clone()) else { return Ok(None) };
        let is_paused = !fleet.view.paused([Scope::Object(key.clone())], fleet.now()).is_empty();
        let earlier = fleet.view.paused_on(key).filter(|_| is_paused);
        if is_paused && earlier.is_none() {
            output::note(&format!("{key} is paused on every shard, and stays so"));
            return Ok(None);
        }
        Ok(Some(PausedOn::widened(earlier, more)))
    }
}

fn is_paused_beyond(fleet: &Fleet, key: &Key, among: &Among) -> bool {
    fleet.view.members(None).any(|shard| !among.has(&shard.name) && shard.is_under(fleet.view.paused_on(key)))
}

fn say_whom_it_affects(fleet: &Fleet, keys: &[&Key], among: &Among) {
    let view = &fleet.view;
    let blocked = view.blocked_by(keys, Some(among), fleet.now());
    let lines = blocked.iter().map(|(key, it)| {
        let others = text::some_of(&it.others, 5);
        format!(
            "this also freezes {key} for {others}; `kubectl nexus resume {key} --bypass-pauses` would end that for good"
        )
    });
    output::at_most(lines, 10).for_each(|line| output::warn(&fleet.connection.aimed(&line)));
    let references =
        keys.iter().filter_map(|key| view.algorithms.get(key)).flat_map(|it| it.algorithm.references.iter());
    let free: BTreeSet<_> = references.map(|it| &it.key).filter(|key| view.bypasses_pauses(key)).collect();
    if !free.is_empty() {
        output::warn(&format!("not frozen, because of {}: {}", annotation::BYPASS_PAUSES, text::some_of(free, 5)));
    }
    let old =
        view.members(None).filter(|shard| !keys.is_empty() && !among.has(&shard.name) && view.has_old_agent(shard));
    if let old @ [_, ..] = &*Vec::from_iter(old.map(|shard| &shard.name)) {
        output::warn(&format!("this holds on {} too, where the agent is too old to tell", text::some_of(old, 5)));
    }
}

/// The caller's name in the cluster, or else on this machine.
async fn who(connection: &Connection) -> Option<String> {
    let (path, review) = ("/apis/authentication.k8s.io/v1/selfsubjectreviews".to_owned(), json!({}));
    let answer: Value = connection.cluster.call(path, Some(&review)).await.unwrap_or_default();
    let in_cluster = answer["status"]["userInfo"]["username"].as_str().map(Into::into);
    in_cluster.or_else(|| ["USER", "USERNAME"].into_iter().find_map(|name| std::env::var(name).ok()))
}
