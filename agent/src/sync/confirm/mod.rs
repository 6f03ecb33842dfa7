//! Never deletes on doubt: before anything is removed, asks both clusters whether what the caches show is really so.

mod definitions;

use std::time::Duration;

use futures::future::join_all;
use nexus_shared::{cluster::Detail, model::Stream, sync::Side};
use tokio::time::{sleep, timeout};

use self::definitions::Doubt;
use super::session::Session;
use crate::logging::Complaint;

/// Doubles each time that it is not enough, since a slow link may need longer for the proof.
const CATCH_UP: Duration = Duration::from_secs(20);
const LONGEST_CATCH_UP: Duration = Duration::from_mins(10);
const PAUSE_AFTER_DOUBT: Duration = Duration::from_secs(5);

/// Ends with the epoch, and says why.
pub async fn run(session: &Session) -> String {
    let (mut complaint, mut patience) = (Complaint::default(), CATCH_UP);
    loop {
        session.on_confirm.notified().await;
        let round = session.plan(|planner, _| planner.begin_round());
        let outcome = match round {
            Some(_) => confirm(session, &mut patience).await,
            None => check_listed(session).await,
        };
        let outcome = match outcome {
            Ok(()) => Ok(()),
            Err(Doubt::Passing(why)) => Err(why),
            Err(Doubt::EndsEpoch(why)) => return why,
        };
        if let Some(round) = round {
            session.plan(|planner, now| planner.end_round(round, outcome.clone(), now));
        }
        match outcome {
            Ok(()) => complaint.clear(),
            Err(doubt) => {
                complaint.raise(format_args!("removing nothing for now: {doubt}"));
                sleep(PAUSE_AFTER_DOUBT).await;
                session.on_confirm.notify_one();
            }
        }
    }
}

/// A new CRD ends every watch of the old one, so each list is a time to look.
async fn check_listed(session: &Session) -> Result<(), Doubt> {
    loop {
        let Some(kind) = session.newly_listed.lock().pop_first() else { return Ok(()) };
        definitions::check(session, &kind)
            .await
            .inspect_err(|_| _ = session.newly_listed.lock().insert(kind.clone()))?;
    }
}

async fn confirm(session: &Session, patience: &mut Duration) -> Result<(), Doubt> {
    let fleet = &session.fleet;
    let streams = session.inspect(|planner| planner.followed_streams());
    // Both at once and afterwards: an agent that may not read CRDs can only catch one while it is gone.
    let caught_up = session.feeds.lock().catch_up(&streams);
    check_crds(session, &streams).await?;
    let proven = timeout(*patience, caught_up).await;
    *patience = if proven.is_ok() { CATCH_UP } else { LONGEST_CATCH_UP.min(*patience * 2) };
    proven.map_err(|_| "the watches could not be shown to be up to date".to_owned())?;
    let (crds, namespace, shard, beat) = tokio::join!(
        check_crds(session, &streams),
        fleet.namespace_uid(Side::Source),
        check_shard(session),
        session.heart.beat(fleet)
    );
    beat.as_ref().err().inspect(|_| session.heart.hurry());
    crds?;
    Ok(namespace.and(shard).and(beat.map_err(|missed| missed.to_string()))?)
}

async fn check_shard(session: &Session) -> Result<(), String> {
    let fleet = &session.fleet;
    let shard =
        fleet.process.controller.get(&fleet.in_controller("Shard"), &fleet.process.args.shard, Detail::Metadata).await;
    let shard = shard.map_err(|error| format!("cannot see the Shard: {error}"))?;
    let uid = session.inspect(|planner| planner.settings().shard_uid.clone());
    let is_same = shard.is_some_and(|shard| shard.meta.uid == uid && shard.meta.deletion_timestamp.is_none());
    is_same.then_some(()).ok_or_else(|| "the Shard is gone".into())
}

async fn check_crds(session: &Session, streams: &[Stream]) -> Result<(), Doubt> {
    let kinds = streams.iter().filter(|it| !it.is_in_shard()).filter_map(Stream::kind).filter(|it| !it.is_dependency());
    let checks = join_all(kinds.map(|kind| definitions::check(session, kind))).await;
    let doubts = checks.into_iter().filter_map(Result::err);
    doubts.max_by_key(|doubt| matches!(doubt, Doubt::EndsEpoch(_))).map_or(Ok(()), Err)
}
