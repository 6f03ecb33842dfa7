//! `doctor`: looks for what is wrong or about to go wrong, and says how to fix it.

mod access;
mod agents;
mod evidence;
mod finding;
mod ncc;
mod neighbours;
mod report;
mod rollouts;
mod schemas;
mod sources;
mod states;
mod surroundings;
mod workgroups;

use nexus_shared::model::{Outage, Stream};

use self::{
    evidence::Evidence,
    finding::{Inside, serious},
};
use crate::{
    connection::ConnectionArgs,
    failure::Outcome,
    fleet::Fleet,
    fleets::{Everywhere, Layout},
    setup::Presence,
};

/// Check the fleet and say how to fix what is wrong; exit 1 if anything is serious
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus doctor
  kubectl nexus doctor --shard-context eu-1     # also look inside a shard")]
pub struct Args {
    /// The kubeconfig context of a shard to look inside
    #[arg(long, value_name = "CONTEXT")]
    shard_context: Option<String>,
    #[command(flatten)]
    everywhere: Everywhere,
}

impl Args {
    pub async fn run(self, flags: &ConnectionArgs) -> Outcome {
        self.everywhere.run(flags, Layout::Text, async |flags| self.run_in(flags).await).await
    }

    async fn run_in(&self, connection: &ConnectionArgs) -> Outcome {
        let fleet = Fleet::snapshot(connection.controller().await?).await;
        let is_missing =
            |stream: &Stream| stream.kind().is_none() && fleet.view.listing(stream) == Some(Err(&Outage::NotInstalled));
        if fleet.view.streams().iter().any(is_missing) {
            let what = format!("our CRDs are not all installed for {}", fleet.connection.place);
            let crds = ("CRDs", Ok(vec![serious(what, "kubectl nexus install")]));
            let versions = neighbours::too_old(&fleet, None).await.map(neighbours::kubernetes);
            return report::print(&fleet.connection, vec![crds, ("Kubernetes versions", versions)]);
        }
        fleet.check()?;
        let fleet = &fleet.require()?;
        let inside = match &self.shard_context {
            None => None,
            Some(context) => {
                let connection = connection.shard(context, &fleet.connection).await?;
                Some(Inside { presence: Presence::find(fleet, &connection).await?, connection })
            }
        };
        let evidence = Evidence::gather(fleet, inside.as_ref()).await;
        report::print(&fleet.connection, evidence.weigh(fleet, inside.as_ref()))
    }
}
