//! With `access: Referenced`: asks for each dependency by name while no coordinator publishes their versions.

use std::{convert::Infallible, time::Duration};

use jiff::SignedDuration;
use nexus_shared::{
    api::heartbeat::held_since,
    cluster::{Detail, Error},
    model::names,
};
use tokio::time::{Instant, sleep, sleep_until};

use super::session::Session;
use crate::logging::Complaint;

const INTERVAL: Duration = Duration::from_secs(6);
const COORDINATOR_SILENCE: SignedDuration = SignedDuration::from_secs(15);
/// Every shard polls at once when the coordinator goes, so each keeps to 20 requests a second.
const BETWEEN_REQUESTS: Duration = Duration::from_millis(50);

pub async fn run(session: &Session) -> Infallible {
    let mut complaint = Complaint::default();
    loop {
        sleep(INTERVAL).await;
        if !is_coordinator_away(session).await {
            complaint.clear();
            continue;
        }
        complaint
            .raise("no coordinator publishes versions: polling dependencies, and new ones may wait for their grants");
        let mut asked = Instant::now();
        for key in session.inspect(|planner| planner.wanted_dependencies()) {
            let next = Instant::now() + BETWEEN_REQUESTS;
            let sources = session.agent.in_controller(key.kind.name());
            match session.agent.controller.get(&sources, &key.name, Detail::Metadata).await {
                Ok(metadata) => session.plan(|planner, _| planner.polled(&key, metadata.as_ref())),
                Err(Error::Forbidden(_)) => session.plan(|planner, _| planner.polled(&key, None)),
                Err(_) => break,
            }
            if asked.elapsed() > INTERVAL {
                asked = Instant::now();
                if !is_coordinator_away(session).await {
                    break;
                }
            }
            sleep_until(next).await;
        }
    }
}

/// One that runs but cannot publish leaves its Lease without a holder, and so counts.
async fn is_coordinator_away(session: &Session) -> bool {
    let controller = &session.agent.controller;
    match controller.get(&session.agent.in_controller("Lease"), names::COORDINATOR_LEASE, Detail::Whole).await {
        Ok(lease) => lease
            .as_ref()
            .and_then(held_since)
            .is_none_or(|at| controller.now().duration_since(at) > COORDINATOR_SILENCE),
        Err(error) => matches!(error, Error::Forbidden(_)),
    }
}
