//! Removes the reports, heartbeat and access of a Shard that was deleted.

use std::collections::BTreeMap;

use nexus_shared::{
    cluster::{Detail, Mode},
    names,
    object::Version,
};

use super::{Coordinator, Turn, all};

/// A kind, a name, and the UID and version that were observed, if known.
type Leftover = (String, String, Option<(String, Version)>);

pub async fn run(coordinator: &Coordinator) -> Turn {
    let mut leftovers = BTreeMap::<String, Vec<_>>::new();
    {
        let store = coordinator.store.lock();
        let is_gone = |shard: &str| names::is_object_name(shard) && !store.view.topology.shards.contains_key(shard);
        // Access goes first, so that an agent that is still running cannot write the rest again.
        for (stream, grants) in &store.grants {
            for (name, grant) in grants.iter().filter(|(_, grant)| is_gone(&grant.shard)) {
                let observed = Some((grant.uid.clone(), grant.version));
                leftovers.entry(grant.shard.clone()).or_default().push((
                    stream.kind_name().to_owned(),
                    name.clone(),
                    observed,
                ));
            }
        }
        for (shard, slice) in store.view.report_slices().filter(|(shard, _)| is_gone(shard)) {
            leftovers.entry(shard.into()).or_default().push(("ShardReport".into(), names::report(shard, slice), None));
        }
        for shard in store.view.heartbeats.keys().filter(|shard| is_gone(shard)) {
            leftovers.entry(shard.clone()).or_default().push(("Lease".into(), names::heartbeat(shard), None));
        }
    }
    let remove = |(shard, objects): (String, Vec<Leftover>)| async move {
        // The cache may be behind a Shard that was just made.
        if coordinator.cluster.get(&coordinator.collection("Shard"), &shard, Detail::Metadata).await?.is_none() {
            for (kind, name, observed) in objects {
                let observed = observed.as_ref().map(|(uid, version)| (uid.as_str(), *version));
                coordinator.cluster.delete(&coordinator.collection(&kind), &name, observed, Mode::Real).await?;
                coordinator.metrics.wrote(&kind, "delete");
            }
            tracing::info!(shard, "cleaned up after a deleted Shard");
        }
        Ok(())
    };
    all(leftovers.into_iter().map(remove)).await.map(|()| None)
}
