//! Notices a CRD that was deleted and made again. To a watch, and to any later list, its objects were just deleted.

use std::{collections::BTreeMap, time::Duration};

use nexus_shared::{
    api::Definitions,
    cluster::{self, Detail, Error},
    model::{Digest, Kind, Stream, names},
};

use super::Doubt;
use crate::sync::{Agent, session::Session};

/// What an earlier agent stored beside the ledger.
pub async fn load(agent: &Agent) -> Result<Definitions, Error> {
    let leases = cluster::resource("Lease").within(&agent.shard_namespace);
    let lease = agent.shard.get(&leases, names::AGENT_LEASE, Detail::Metadata).await?;
    let annotations = lease.map_or_else(BTreeMap::new, |lease| lease.meta.annotations);
    Ok(Definitions::read(&annotations, agent.ledger.lock().epoch))
}

pub async fn check(session: &Session, kind: &Kind) -> Result<(), Doubt> {
    let (agent, stream) = (&session.agent, Stream::Sources(kind.clone()));
    let Some(resource) = session.feeds.lock().collection(&stream).map(|found| found.resource) else { return Ok(()) };
    let unseen = |error| Doubt::Passing(format!("cannot see {stream}: {error}"));
    let (crds, name) =
        (cluster::resource("CustomResourceDefinition"), format!("{}.{}", resource.plural, resource.group()));
    let uid = match agent.controller.get(&crds.cluster_wide(), &name, Detail::Metadata).await {
        Ok(crd) => crd.filter(|crd| crd.meta.deletion_timestamp.is_none()).map(|crd| crd.meta.uid),
        Err(Error::Forbidden(_)) => None,
        Err(error) => return Err(unseen(error)),
    };
    if uid.is_none() {
        // Just long enough for the kinds of one group to share an answer.
        let served = agent.controller.discover(&resource.api_version, kind.name(), Duration::from_millis(20)).await;
        if served.map_err(unseen)?.is_none_or(|served| served.terminating) {
            session.plan(|planner, _| planner.doubt_kind(kind));
            return Ok(());
        }
    }
    let known = session.definitions.lock().uid(kind).map(str::to_owned);
    match (known, uid) {
        (None, Some(uid)) => {
            let (name, value) = session.definitions.lock().learn(kind, uid);
            agent.election.annotate(name, value);
            // The keeper of the Lease stores it anyway, and deals with a failure.
            let _ = agent.election.renew().await;
            Ok(())
        }
        (Some(known), uid) if uid.as_ref() != Some(&known) => {
            let shard_uid = session.inspect(|planner| planner.settings().shard_uid.clone());
            agent.note(|ledger| ledger.begin_epoch(&shard_uid, Digest::random()));
            Err(Doubt::EndsEpoch(format!(
                "CRD {name} was made anew, or can no longer be read; copies whose sources are gone will be held"
            )))
        }
        _ => Ok(()),
    }
}
