//! `resume`: ends a pause, and says which others still hold.

use std::collections::BTreeSet;

use nexus_shared::{
    fleet::Scope,
    model::{names::annotation, text},
};

use crate::{connection::ConnectionArgs, failure::Outcome, fleet::Fleet, output, select::Selection};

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
        let scopes = self.selection.scopes(&fleet, self.shard.as_deref())?;
        for scope in &scopes {
            let has_fleet = view.topology.fleet.resource_version != Default::default();
            if *scope != Scope::Fleet || has_fleet {
                fleet.annotate(scope, &annotation::OF_A_PAUSE.map(|name| (name, None))).await?;
            }
            let outcome = if view.may_be_frozen(scope, now) { "resumed" } else { "was not paused" };
            output::say(&format!("{scope} {outcome}"))?;
            let others = view.paused_within(scope, now).into_iter().filter(|other| !scopes.contains(other));
            let others: BTreeSet<_> = others.map(|other| other.to_string()).collect();
            if !others.is_empty() {
                output::say(&format!("  still paused, and affecting it: {}", text::some_of(others, 8)))?;
            }
        }
        Ok(())
    }
}
