//! `nexus-agent coordinate`: the chores in the controller cluster that span shards. Syncing does not wait for them.

mod adoption;
mod alerts;
mod changes;
mod chores;
mod cleanup;
mod condition;
mod events;
mod grants;
mod guards;
mod index;
mod lease;
mod partitions;
mod pauses;
mod presence;
mod process;
mod rollouts;
mod schema;
mod session;
mod status;
mod store;
mod stored_grant;
mod webhook;

use std::sync::Arc;

use anyhow::{Result, anyhow};
use tokio::sync::watch;

use self::{process::Process, session::Coordinator, webhook::Webhook};
use crate::{cli::CoordinateArgs, shutdown};

pub async fn run(args: CoordinateArgs) -> Result<()> {
    let stop = shutdown::requested()?;
    let process = Arc::new(Process::connect(args).await?);
    let Process { args, health, metrics, journal, election, .. } = &*process;
    let webhook = Webhook::new(args)?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), namespace = args.common.namespace, "starting");
    let server = health.serve(args.common.listen.as_deref(), metrics.clone()).await?;
    let mut holder = lease::Holder::start(election.clone(), health.clone())?;
    let (alerts, alerted) = watch::channel(alerts::Alerts::default());
    let work = async {
        while let Some(term) = holder.terms.recv().await {
            metrics.leader.set(1);
            let coordinator = Arc::new(Coordinator::new(process.clone(), &args.common.namespace, term));
            tokio::select! {
                biased;
                () = coordinator.term.closed() => {}
                never = chores::run(&coordinator, &alerts) => match never {},
            }
            metrics.stand_down();
        }
    };
    let outcome = tokio::select! {
        () = work => Err(anyhow!("the Lease can no longer be renewed")),
        stopped = server => Err(stopped),
        never = webhook::run(webhook, alerted, journal, metrics) => match never {},
        () = stop => Ok(()),
    };
    holder.resign().await;
    outcome
}
