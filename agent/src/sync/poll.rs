//! With `access: Referenced`: asks for each dependency by name while no coordinator publishes their versions.

use std::{convert::Infallible, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use jiff::SignedDuration;
use nexus_shared::{
    api::heartbeat::held_since,
    cluster::{Detail, Error},
    fleet::Notice,
    model::{Key, names},
};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until};

use super::session::Session;
use crate::logging::Complaint;

/// From the start of one round of polling to the next, unless it takes longer.
const INTERVAL: Duration = Duration::from_secs(6);
const COORDINATOR_SILENCE: SignedDuration = SignedDuration::from_secs(15);
/// Every shard polls at once when the coordinator goes, so each keeps to 20 requests a second.
const BETWEEN_REQUESTS: Duration = Duration::from_millis(50);
/// Enough for that rate across the world.
const AT_ONCE: usize = 8;

pub async fn run(session: &Session) -> Infallible {
    let (mut complaint, mut next) = (Complaint::default(), Instant::now() + INTERVAL);
    loop {
        sleep_until(next).await;
        let time_left = coordinator_time_left(session).await;
        session.plan(|planner, _| planner.set_index_live(time_left.is_some()));
        next = Instant::now() + time_left.unwrap_or(INTERVAL);
        if time_left.is_some() {
            complaint.clear();
            continue;
        }
        complaint
            .raise("no coordinator publishes versions: polling dependencies, and new ones may wait for their grants");
        let until_it_is_back = async {
            sleep(INTERVAL).await;
            while coordinator_time_left(session).await.is_none() {
                sleep(INTERVAL).await;
            }
        };
        tokio::select! {
            _ = ask_for_each(session) => {}
            () = until_it_is_back => {}
        }
    }
}

async fn ask_for_each(session: &Session) -> Result<(), Error> {
    let mut pace = interval(BETWEEN_REQUESTS);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let pace = tokio::sync::Mutex::new(pace);
    let ask = async |key: Key| {
        pace.lock().await.tick().await;
        let sources = session.fleet.in_controller(key.kind.name());
        let metadata = match session.fleet.process.controller.get(&sources, &key.name, Detail::Metadata).await {
            Err(Error::Forbidden(_)) => None,
            answer => answer?,
        };
        session.plan(|planner, _| planner.polled(&key, metadata.as_ref()));
        Ok(())
    };
    stream::iter(session.inspect(|planner| planner.wanted_dependencies()))
        .map(Ok)
        .try_for_each_concurrent(AT_ONCE, ask)
        .await
}

/// How long until the coordinator counts as away unless it renews its Lease, or `None` if it does now. So does one that
/// has been unable to publish for a while.
async fn coordinator_time_left(session: &Session) -> Option<Duration> {
    let controller = &session.fleet.process.controller;
    match controller.get(&session.fleet.in_controller("Lease"), names::COORDINATOR_LEASE, Detail::Whole).await {
        Ok(lease) => {
            let lease = lease.filter(|lease| Notice::read(lease).is_none_or(|notice| !notice.lasting));
            let age = controller.now().duration_since(held_since(&lease?)?).max(SignedDuration::ZERO);
            Duration::try_from(COORDINATOR_SILENCE - age).ok().map(|left| left + Duration::from_secs(1))
        }
        Err(Error::Forbidden(_)) => None,
        Err(_) => Some(INTERVAL),
    }
}
