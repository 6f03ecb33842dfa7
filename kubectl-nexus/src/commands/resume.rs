//! `resume`: ends a pause, and says which others still hold.

use std::collections::BTreeSet;

use jiff::Timestamp;
use nexus_shared::{
    fleet::View,
    model::{key::Key, names::annotation, text},
};

use crate::{connection::ConnectionArgs, failure::Outcome, fleet::Fleet, output, select::Selection, waiting::Scope};

/// End a pause
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus resume forecast
  kubectl nexus resume --shard eu-1
  kubectl nexus resume                  # the fleet's own pause, and no other")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// The pause of this shard
    #[arg(long, value_name = "SHARD", conflicts_with_all = ["names", "selector"])]
    shard: Option<String>,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Outcome {
        let fleet = Fleet::load(connection.controller().await?).await?.require()?;
        let (view, now) = (&fleet.view, fleet.now());
        let scopes = Scope::chosen(&fleet, &self.selection, self.shard.as_deref())?;
        let resumed: BTreeSet<_> = scopes.iter().map(ToString::to_string).collect();
        for scope in &scopes {
            let has_fleet = view.topology.fleet.resource_version != Default::default();
            if *scope != Scope::Fleet || has_fleet {
                scope.annotate(&fleet, &annotation::OF_A_PAUSE.map(|name| (name, None)).into()).await?;
            }
            output::say(&format!(
                "{scope} {}",
                if was_frozen(view, scope, now) { "resumed" } else { "was not paused" }
            ))?;
            let others: Vec<_> =
                covering(view, scope, now).into_iter().filter(|other| !resumed.contains(other)).collect();
            if !others.is_empty() {
                output::say(&format!("  still paused, and affecting it: {}", text::some_of(others, 8)))?;
            }
        }
        Ok(())
    }
}

/// An annotation that cannot be read counts, and so does one that cannot be seen.
fn was_frozen(view: &View, scope: &Scope, now: Timestamp) -> bool {
    match scope {
        Scope::Fleet => view.topology.fleet.steering.freeze("", now).is_some(),
        Scope::Shard(name) => {
            view.topology.shards.get(name).is_some_and(|shard| shard.steering.freeze("", now).is_some())
        }
        Scope::Object(key) => match view.algorithms.get(key) {
            Some(source) => source.algorithm.controls.is_err() || source.algorithm.pause(now).is_some(),
            None => view
                .dependency(key, now)
                .flatten()
                .is_none_or(|source| source.unreadable.is_some() || source.pause(now).is_some()),
        },
    }
}

/// Everything paused that freezes all or part of the scope.
fn covering(view: &View, scope: &Scope, now: Timestamp) -> BTreeSet<String> {
    let pauses = |key: &Key, only: Option<&str>| {
        let item = view.item(key, only, now);
        let shards: Vec<_> = item.shards.iter().map(|shard| shard.name).collect();
        let references = item.algorithm.iter().flat_map(|algorithm| algorithm.references.iter());
        let keys =
            references.map(|reference| &reference.key).chain([key]).filter(|_| only.is_none() || !shards.is_empty());
        keys.flat_map(|key| view.pauses(key, &shards, now)).map(|(on, _)| on).collect::<Vec<_>>()
    };
    let everything = |only: Option<&str>| {
        let shards = view.topology.shards.values().filter(|shard| only.is_none_or(|name| name == shard.name));
        let shards =
            shards.filter(|shard| shard.steering.pause(now).is_some()).map(|shard| format!("shard/{}", shard.name));
        let fleet = view.topology.fleet.steering.pause(now).map(|_| Scope::Fleet.to_string());
        view.algorithms.keys().flat_map(|key| pauses(key, only)).chain(shards).chain(fleet).collect()
    };
    match scope {
        Scope::Fleet => everything(None),
        Scope::Shard(name) => everything(Some(name)),
        Scope::Object(key) => {
            let shared: Vec<_> = match view.algorithms.get(key) {
                Some(source) => source.algorithm.references.iter().map(|reference| &reference.key).collect(),
                None => vec![key],
            };
            let paused =
                view.algorithms.values().map(|source| &source.algorithm).filter(|other| other.pause(now).is_some());
            let freezers =
                paused.filter(|other| other.references.iter().any(|reference| shared.contains(&&reference.key)));
            freezers.map(|other| other.key.to_string()).chain(pauses(key, None)).collect()
        }
    }
}
