//! Runs the chores of one fleet, each when it is woken.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::future::OptionFuture;
use nexus_shared::cluster::backoff;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep},
};

use super::{
    adoption,
    alerts::Alerts,
    cleanup, grants, guards, index, partitions, pauses, presence, rollouts,
    session::{Coordinator, Turn, is_race},
    status,
};
use crate::logging::Complaint;

/// While the store [is flooded](super::store::Store::is_flooded), a chore that can be hurried rests for this many
/// times the length of its turn.
const RESTS_IN_A_FLOOD: u32 = 6;
const LONGEST_REST: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
struct Pace<'a> {
    /// Lets changes pile up before a turn.
    gather: Duration,
    /// Ends the rest after a turn.
    hurry: Option<&'a Notify>,
}

pub async fn run(coordinator: &Arc<Coordinator>, alerts: &watch::Sender<Alerts>) -> Infallible {
    let (mut status, mut index, wake) = (status::Statuses::default(), index::Index::default(), &coordinator.wake);
    let (mut cleanup, mut rollouts) = (cleanup::Cleanup::default(), rollouts::Rollouts::default());
    let (mut presence, mut record) = (presence::Presence::default(), guards::Record::default());
    let mut granter = grants::Granter::default();
    let [at_once, promptly, soon, later] =
        [0, 1, 20, 200].map(|millis| Pace { gather: Duration::from_millis(millis), hurry: None });
    let publishing = Pace { hurry: Some(&wake.hurry_index), ..at_once };
    let granting = Pace { hurry: Some(&wake.hurry_grants), ..promptly };
    tokio::select! {
        never = coordinator.supervise() => never,
        never = repeat(coordinator, "publish versions", &wake.index, publishing, async || index.publish(coordinator).await) => never,
        never = repeat(coordinator, "remember guards", &wake.guards, promptly, async || record.keep(coordinator).await) => never,
        never = repeat(coordinator, "keep rollouts", &wake.rollouts, at_once, async || rollouts.run(coordinator).await) => never,
        never = repeat(coordinator, "keep grants", &wake.grants, granting, async || grants::keep(coordinator, &mut granter).await) => never,
        never = repeat(coordinator, "write statuses", &wake.status, later, async || status.write(coordinator, alerts).await) => never,
        never = repeat(coordinator, "keep partitions", &wake.partitions, soon, async || partitions::keep(coordinator).await) => never,
        never = repeat(coordinator, "own sources", &wake.adoption, later, async || adoption::keep(coordinator, coordinator.process.args.adopt_references).await) => never,
        never = repeat(coordinator, "write the status of Shards", &wake.presence, at_once, async || presence.keep(coordinator).await) => never,
        never = repeat(coordinator, "clean up", &wake.cleanup, later, async || cleanup.run(coordinator).await) => never,
        never = repeat(coordinator, "remove ended pauses", &wake.pauses, soon, async || pauses::tidy(coordinator).await) => never,
    }
}

/// Gives a chore a turn whenever it is woken, but never on part of the picture.
async fn repeat(
    coordinator: &Coordinator,
    what: &str,
    wake: &Notify,
    Pace { gather, hurry }: Pace<'_>,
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
        if coordinator.store.lock().blind().is_some() {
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
        let is_flooded = hurry.is_some() && coordinator.store.lock().is_flooded;
        let rests = if is_flooded { RESTS_IN_A_FLOOD } else { u32::from(!gather.is_zero()) };
        if rests > 0 {
            tokio::select! {
                () = sleep(started.elapsed().min(LONGEST_REST) * rests) => {}
                Some(()) = OptionFuture::from(hurry.map(Notify::notified)) => {}
            }
        }
    }
}
