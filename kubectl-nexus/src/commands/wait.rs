//! `wait`: a gate for pipelines.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use clap::ArgGroup;
use nexus_shared::{api::State, fleet::Among, model::text};
use tokio::time::Instant;

use crate::{
    connection::ConnectionArgs,
    failure::{Failure, Outcome},
    fleet::Fleet,
    output,
    select::{Selection, Shared},
    waiting::{self, Progress},
};

/// Wait until shards hold the current version; exit 1 if they do not in time
#[derive(clap::Args)]
#[command(group(ArgGroup::new("target").required(true).args(["names", "selector", "all"])))]
#[command(after_help = "Examples:
  kubectl nexus wait forecast
  kubectl nexus wait secret/db                  # every algorithm that uses it
  kubectl nexus wait --all --shard eu-1 --timeout 10m")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Every algorithm
    #[arg(long)]
    all: bool,
    /// Only on this shard
    #[arg(long, value_name = "SHARD")]
    shard: Option<String>,
    /// How long to wait; 0 looks once
    #[arg(long, default_value = "5m", value_parser = crate::cli::duration, value_name = "DURATION")]
    timeout: Duration,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Outcome {
        let mut fleet = Fleet::follow(connection.controller().await?).await?.require()?;
        fleet.caveats().iter().for_each(|caveat| output::warn(caveat));
        let (only, view, now) = (self.shard.as_deref(), &fleet.view, fleet.now());
        only.map(|name| fleet.shard(name)).transpose()?;
        // Each algorithm, with the variants for whose shards alone it is awaited.
        let mut keys = BTreeMap::<_, Option<BTreeSet<String>>>::new();
        for key in self.selection.some_keys(&fleet, Shared::All)? {
            let is_named = !self.selection.names.is_empty();
            let is_placed = |key: &_| only.is_none() || view.item(key, only, now).targeted().next().is_some();
            if !key.kind.is_dependency() && (is_named || view.algorithms.contains_key(&key) && is_placed(&key)) {
                keys.insert(key.clone(), None);
            }
            for user in view.users(&key).filter(|user| is_placed(&user.key)) {
                if user.references.iter().any(|reference| reference.key == key) {
                    keys.insert(user.key.clone(), None);
                    continue;
                }
                let item = view.item(&user.key, only, now);
                for shard in item.targeted().filter(|shard| view.reference_to(&key, user, shard.name).is_some()) {
                    let shards = keys.entry(user.key.clone()).or_insert_with(|| Some(BTreeSet::new()));
                    shards.iter_mut().for_each(|shards| _ = shards.insert(shard.name.into()));
                }
            }
        }
        let among = |shards: Option<BTreeSet<_>>| shards.map_or_else(|| Among::from(only), Among::from_iter);
        let keys: BTreeMap<_, _> = keys.into_iter().map(|(key, shards)| (key, among(shards))).collect();
        if keys.is_empty() {
            let place = only.map(|shard| format!(" on {shard}")).unwrap_or_default();
            return Err(Failure::not_so(format!("that selects no algorithm{place}, so there is nothing to wait for")));
        }
        let deadline = Instant::now() + self.timeout;
        fleet.await_index(keys.keys(), deadline).await;
        let progress = waiting::until(&mut fleet, deadline.saturating_duration_since(Instant::now()), |view, now| {
            let mut progress = Progress::default();
            for item in keys.iter().map(|(key, among)| view.item_among(key, among, now)) {
                if item.algorithm.is_none() {
                    progress.failed.push(format!("{}: it was deleted", item.key));
                } else if item.state != State::Synced {
                    let why = item.cause().unwrap_or_default();
                    progress.waiting.insert(item.key.to_string(), format!("{}, {why}", item.state));
                }
            }
            progress
        });
        let timeout = humantime::format_duration(self.timeout);
        progress
            .await?
            .conclude("it can never be Synced", |names| format!("timed out after {timeout}; not Synced: {names}"))?;
        let what = keys
            .keys()
            .next()
            .filter(|_| keys.len() == 1)
            .map_or_else(|| text::count(keys.len(), "algorithm"), ToString::to_string);
        output::say(&format!("{what} Synced"))
    }
}
