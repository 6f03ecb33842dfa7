//! `nexus-agent coordinate`: the chores in the controller cluster that span shards. Syncing does not wait for them.

mod adoption;
mod alerts;
mod changes;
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
mod rollouts;
mod schema;
mod status;
mod store;
mod webhook;

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use nexus_shared::{
    cluster::{self, Cluster, Collection, Error, Feeds, Mode, backoff},
    model::{Version, names},
};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep},
};

use self::{
    store::Store,
    webhook::{Journal, Webhook},
};
use crate::{
    cli::CoordinateArgs, election::Election, health::Health, logging::Complaint, shutdown, telemetry::Metrics,
};

const MANAGER: &str = "nexus-coordinator";

/// What the chores share for as long as this replica leads.
struct Coordinator {
    /// Writes go through [`Self::writer`].
    reader: Cluster,
    election: Arc<Election>,
    term: lease::Term,
    namespace: String,
    metrics: Arc<Metrics>,
    journal: Arc<Journal>,
    store: Mutex<Store>,
    feeds: Mutex<Feeds>,
    wake: Wake,
    /// Events that the server did not take, to be sent again.
    unsent: Mutex<Vec<serde_json::Value>>,
}

/// One for each chore, and one for the set of feeds.
#[derive(Default)]
struct Wake {
    feeds: Notify,
    status: Notify,
    grants: Notify,
    guards: Notify,
    index: Notify,
    partitions: Notify,
    adoption: Notify,
    cleanup: Notify,
    pauses: Notify,
    rollouts: Notify,
    presence: Notify,
}

/// A chore's turn is done, and it wants another after this long even if nothing wakes it.
type Turn = Result<Option<Duration>, Error>;

pub async fn run(args: CoordinateArgs) -> Result<()> {
    let stop = shutdown::requested()?;
    let cluster = Cluster::new(args.common.source(), MANAGER, args.common.request_timeout);
    cluster.config().await.context("the controller cluster")?;
    let webhook = Webhook::new(&args)?;
    let (health, metrics) = (Health::default(), Arc::new(Metrics::for_coordinator(&cluster)));
    tracing::info!(version = env!("CARGO_PKG_VERSION"), namespace = args.common.namespace, "starting");
    let server = health.serve(args.common.listen.as_deref(), metrics.clone()).await?;
    let election =
        Arc::new(Election::new(args.common.source(), MANAGER, &args.common.namespace, names::COORDINATOR_LEASE));
    let mut holder = lease::Holder::start(election.clone(), health.clone())?;
    let (alerts, alerted) = watch::channel(alerts::Alerts::default());
    let journal = Arc::<Journal>::default();
    let work = async {
        while let Some(term) = holder.terms.recv().await {
            metrics.leader.set(1);
            let coordinator = Arc::new(Coordinator {
                reader: cluster.clone(),
                election: election.clone(),
                term,
                namespace: args.common.namespace.clone(),
                metrics: metrics.clone(),
                journal: journal.clone(),
                store: Mutex::default(),
                feeds: Mutex::default(),
                wake: Wake::default(),
                unsent: Mutex::default(),
            });
            tokio::select! {
                biased;
                () = coordinator.term.closed() => {}
                never = coordinator.lead(&args, &health, &alerts) => match never {},
            }
            metrics.stand_down();
        }
    };
    let outcome = tokio::select! {
        () = work => Err(anyhow!("the Lease can no longer be renewed")),
        stopped = server => Err(stopped),
        never = webhook::run(webhook, alerted, &journal, &metrics) => match never {},
        () = stop => Ok(()),
    };
    holder.resign().await;
    outcome
}

impl Coordinator {
    async fn lead(
        self: &Arc<Self>,
        args: &CoordinateArgs,
        health: &Health,
        alerts: &watch::Sender<alerts::Alerts>,
    ) -> Infallible {
        let (mut status, mut index, wake) = (status::Statuses::default(), index::Index::default(), &self.wake);
        let (mut cleanup, mut rollouts) = (cleanup::Cleanup::default(), rollouts::Rollouts::default());
        let (mut presence, mut record) = (presence::Presence::default(), guards::Record::default());
        let soon = Duration::from_millis(20);
        let later = Duration::from_millis(200);
        tokio::select! {
            never = self.supervise(health) => never,
            never = self.repeat("publish versions", &wake.index, Duration::ZERO, async || index.publish(self).await) => never,
            never = self.repeat("remember guards", &wake.guards, Duration::from_millis(1), async || record.keep(self).await) => never,
            never = self.repeat("keep rollouts", &wake.rollouts, Duration::ZERO, async || rollouts.run(self).await) => never,
            never = self.repeat("keep grants", &wake.grants, Duration::from_millis(1), async || grants::keep(self).await) => never,
            never = self.repeat("write statuses", &wake.status, later, async || status.write(self, alerts).await) => never,
            never = self.repeat("keep partitions", &wake.partitions, soon, async || partitions::keep(self).await) => never,
            never = self.repeat("own sources", &wake.adoption, later, async || adoption::keep(self, args.adopt_references).await) => never,
            never = self.repeat("write the status of Shards", &wake.presence, Duration::ZERO, async || presence.keep(self).await) => never,
            never = self.repeat("clean up", &wake.cleanup, later, async || cleanup.run(self).await) => never,
            never = self.repeat("remove ended pauses", &wake.pauses, soon, async || pauses::tidy(self).await) => never,
        }
    }

    /// Gives a chore a turn whenever it is woken, but never on part of the picture. `gather` lets changes pile up.
    async fn repeat(
        &self,
        what: &str,
        wake: &Notify,
        gather: Duration,
        mut chore: impl AsyncFnMut() -> Turn,
    ) -> Infallible {
        let (mut complaint, mut failures, mut again) = (Complaint::default(), 0, None);
        loop {
            tokio::select! {
                () = wake.notified() => {}
                () = sleep(again.unwrap_or_default()), if again.is_some() => {}
            }
            if !gather.is_zero() {
                sleep(gather).await;
            }
            if self.store.lock().blind().is_some() {
                again = None;
                continue;
            }
            let started = Instant::now();
            match chore().await {
                Ok(next) => {
                    (failures, again) = (0, next);
                    complaint.clear();
                }
                Err(error) => {
                    if !is_race(&error) {
                        complaint.raise(format_args!("cannot {what}: {error}"));
                    }
                    again = Some(backoff(Duration::from_millis(250), Duration::from_secs(16), failures));
                    failures = failures.saturating_add(1);
                }
            }
            // In a large fleet that keeps changing, no chore takes more than half of the time.
            if !gather.is_zero() {
                sleep(started.elapsed().min(Duration::from_secs(2))).await;
            }
        }
    }

    /// Asked for each write, since a term can end in the middle of a turn.
    fn writer(&self) -> Result<&Cluster, Error> {
        self.election.leads().then_some(&self.reader).ok_or(Error::Conflict)
    }

    /// Only if it is still the object that was `observed`.
    async fn delete(&self, kind: &str, name: &str, observed: Option<(&str, Version)>) -> Result<(), Error> {
        self.writer()?.delete(&self.collection(kind), name, observed, Mode::Real).await?;
        self.metrics.wrote(kind, "delete");
        Ok(())
    }

    fn collection(&self, kind: &str) -> Collection {
        cluster::resource(kind).within(&self.namespace)
    }
}

/// Someone else was first, which the next turn sorts out.
fn is_race(error: &Error) -> bool {
    matches!(error, Error::Conflict | Error::AlreadyExists | Error::NotFound)
}

/// What the notice on the Lease says of a turn.
fn failure<T>(outcome: &Result<T, Error>) -> Option<String> {
    outcome.as_ref().err().filter(|error| !is_race(error)).map(ToString::to_string)
}

/// Runs a few requests at a time. One that fails stops no other; the first error is returned.
async fn all(requests: impl IntoIterator<Item = impl Future<Output = Result<(), Error>>>) -> Result<(), Error> {
    use futures::StreamExt;
    futures::stream::iter(requests).buffer_unordered(4).fold(Ok(()), async |first, next| first.and(next)).await
}
