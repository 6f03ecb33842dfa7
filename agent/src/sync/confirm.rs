//! Guarantee 5: before anything is removed, asks both clusters whether what the caches show is really so.

use std::{convert::Infallible, time::Duration};

use nexus_shared::{cluster::Detail, stream::Stream};
use tokio::time::{sleep, timeout};

use super::{Side, session::Session};
use crate::logging::Complaint;

const CATCH_UP: Duration = Duration::from_secs(20);
const PAUSE_AFTER_DOUBT: Duration = Duration::from_secs(5);

pub async fn run(session: &Session) -> Infallible {
    let mut complaint = Complaint::default();
    loop {
        session.on_confirm.notified().await;
        let Some(round) = session.plan(|planner, _| planner.begin_round()) else { continue };
        let outcome = confirm(session).await;
        session.plan(|planner, now| planner.end_round(round, outcome.clone(), now));
        match outcome {
            Ok(()) => complaint.clear(),
            Err(doubt) => {
                complaint.raise(format_args!("removing nothing for now: {doubt}"));
                sleep(PAUSE_AFTER_DOUBT).await;
            }
        }
    }
}

async fn confirm(session: &Session) -> Result<(), String> {
    let agent = &session.agent;
    let streams = session.inspect(|planner| planner.followed_streams());
    // Both before and after: a CRD can be deleted and made again within the second that catching up takes.
    check_crds(session, &streams).await?;
    let caught_up = session.feeds.lock().catch_up(&streams);
    timeout(CATCH_UP, caught_up).await.map_err(|_| "the watches could not be shown to be up to date")?;
    check_crds(session, &streams).await?;

    agent.namespace_uid(Side::Controller).await?;
    let shard = agent.controller.get(&agent.in_controller("Shard"), &agent.args.shard, Detail::Metadata).await;
    let shard = shard.map_err(|error| format!("cannot see the Shard: {error}"))?;
    let uid = session.inspect(|planner| planner.settings().shard_uid.clone());
    if !shard.is_some_and(|shard| shard.meta.uid == uid && shard.meta.deletion_timestamp.is_none()) {
        return Err("the Shard is gone".into());
    }
    session.heart.beat(agent).await.map_err(|missed| {
        session.heart.hurry();
        missed.to_string()
    })
}

async fn check_crds(session: &Session, streams: &[Stream]) -> Result<(), String> {
    for stream in streams {
        let Stream::Sources(kind) = stream else { continue };
        let api_version = session.inspect(|planner| planner.topology().api_version(kind).map(str::to_owned));
        let Some(api_version) = api_version.filter(|_| !kind.is_dependency()) else { continue };
        // Just long enough for the kinds of one group to share an answer.
        let served = session.agent.controller.discover(&api_version, kind.name(), Duration::from_millis(20)).await;
        if served.map_err(|error| format!("cannot see {stream}: {error}"))?.is_none_or(|served| served.terminating) {
            session.plan(|planner, _| planner.doubt_kind(kind));
        }
    }
    Ok(())
}
