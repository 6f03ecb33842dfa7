//! `resync`: has shards read both sides again, and reports how that went.

use clap::ArgGroup;
use nexus_shared::{
    desired::Token,
    model::{Digest, names::annotation, text},
};

use crate::{
    connection::ConnectionArgs,
    failure::{Failure, Outcome},
    fleet::Fleet,
    output,
    select::Selection,
    waiting::{self, WaitArgs},
};

/// Have shards read both sides again now, past every cache and back-off
#[derive(clap::Args)]
#[command(group(ArgGroup::new("target").required(true).args(["names", "selector", "shard", "all"])))]
#[command(after_help = "Examples:
  kubectl nexus resync forecast
  kubectl nexus resync secret/db        # every algorithm that uses it
  kubectl nexus resync --shard eu-1
  kubectl nexus resync --all --wait=false")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Everything on this shard
    #[arg(long, value_name = "SHARD")]
    shard: Option<String>,
    /// Everything on every shard
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    wait: WaitArgs,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Outcome {
        let connection = connection.controller().await?;
        let mut fleet =
            if self.wait.wait { Fleet::follow(connection).await? } else { Fleet::load(connection).await? }.require()?;
        let scopes = self.selection.scopes(&fleet, self.shard.as_deref())?;
        let scopes = fleet.view.resync_targets(scopes, fleet.now()).map_err(Failure::not_so)?;
        let token = format!("{}-{}", fleet.now().strftime("%FT%TZ"), Digest::random());
        let (what, mut asked) = (text::some_of(&scopes, 10), Vec::new());
        for scope in scopes {
            let version = fleet.annotate(&scope, &[(annotation::RESYNC, Some(token.clone()))]).await?;
            asked.push((scope, version));
        }
        if !self.wait.wait {
            return output::say(&format!("{what}: resync requested"));
        }
        let (token, timeout) = (Token::new(&token), self.wait.timeout);
        let waited = waiting::until(&mut fleet, timeout, |view, now| view.resync_progress(&asked, &token, now)).await?;
        let shards = text::count(waited.0.asked.len(), "shard");
        if !waited.0.skipped.is_empty() {
            output::warn(&format!("left as they are, because of a pause: {}", text::some_of(&waited.0.skipped, 8)));
        }
        let late = |names| format!("the resync is requested, but {names} did not finish it in time");
        waited.conclude("the resync failed", late)?;
        output::say(&format!("{what} resynced on {shards}"))
    }
}
