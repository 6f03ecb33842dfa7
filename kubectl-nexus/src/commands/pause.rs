//! `pause`: freezes copies, and waits until each shard has stopped writing them.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use nexus_shared::{
    desired::Pause,
    model::{Tags, Version, names::annotation, text},
};
use serde_json::{Value, json};

use crate::{
    connection::{Connection, ConnectionArgs},
    failure::Outcome,
    fleet::Fleet,
    output,
    select::Selection,
    waiting::{self, WaitArgs},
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
        let scopes = self.selection.scopes(&fleet, self.shard.as_deref())?;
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
            for (_, earlier) in fleet.view.paused([scope.clone()], fleet.now()) {
                let summary = earlier.summary(fleet.now());
                let summary = if summary.is_empty() { summary } else { format!(" ({summary})") };
                output::note(&format!("this replaces the pause of {scope}{summary}"));
            }
            let is_alike = fleet.view.is_paused_alike(&scope, pause.as_ref(), fleet.now());
            let version = fleet.annotate(&scope, &annotations).await?;
            awaited.push((scope, if is_alike { Version::default() } else { version }));
        }
        let length = length.map(|length| format!(" for {}", text::span(length))).unwrap_or_default();
        let paused = format!("{} paused{length}", text::some_of(awaited.iter().map(|(scope, _)| scope), 10));
        if !self.wait.wait {
            return output::say(&paused);
        }
        let waited =
            waiting::until(&mut fleet, self.wait.timeout, |view, now| view.pause_progress(&awaited, now)).await?;
        let shards = text::count(waited.0.asked.len(), "shard");
        let silent = |names| format!("the pause is set, but {names} did not answer and may still make changes");
        waited.conclude("the pause is set, but cannot take effect", silent)?;
        output::say(&format!("{paused}; acknowledged by {shards}"))
    }
}

/// The caller's name in the cluster, or else on this machine.
async fn who(connection: &Connection) -> Option<String> {
    let (path, review) = ("/apis/authentication.k8s.io/v1/selfsubjectreviews".to_owned(), json!({}));
    let answer: Value = connection.cluster.call(path, Some(&review)).await.unwrap_or_default();
    let in_cluster = answer["status"]["userInfo"]["username"].as_str().map(Into::into);
    in_cluster.or_else(|| ["USER", "USERNAME"].into_iter().find_map(|name| std::env::var(name).ok()))
}
