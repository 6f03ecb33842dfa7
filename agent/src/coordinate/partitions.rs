//! Keeps the Partitions of each PartitionSet, and its status.

use std::collections::BTreeMap;

use nexus_shared::{
    api::{Partition, PartitionSetSpec, PartitionSetStatus, PartitionSpec},
    cluster::{Detail, Error, Filter, Mode},
    fleet::{Partitioning, partition_set_label},
    model::{
        Object, OwnerReference,
        names::{self, label},
        text,
    },
};
use serde_json::json;

use super::{
    condition::ready,
    session::{Coordinator, Turn},
};

fn set_that_owns(partition: &Object) -> Option<&OwnerReference> {
    let mut owners = partition.meta.owner_references.iter();
    owners.find(|owner| owner.kind == "PartitionSet" && owner.api_version == names::API_VERSION)
}

pub async fn keep(coordinator: &Coordinator) -> Turn {
    let (sets, partitions, topology) = {
        let store = coordinator.store.lock();
        (store.sets.clone(), store.partitions.clone(), store.view.catalog.topology.clone())
    };
    let mut outcome = Ok(());
    for set in sets.values().filter(|set| set.meta.deletion_timestamp.is_none()) {
        let spec = set.spec::<PartitionSetSpec>().map_err(|error| format!("the spec cannot be read: {error}"));
        let owned = |partition: &&Object| set_that_owns(partition).is_some_and(|owner| owner.uid == set.meta.uid);
        let (count, fault) = match spec.and_then(|spec| Partitioning::new(&set.meta.name, &spec, &topology)) {
            // Its Partitions stay, since algorithms are placed by them. Only an edit of the set can cure it.
            Err(invalid) => (partitions.values().filter(owned).count(), Some(("InvalidSpec", invalid))),
            Ok(Partitioning(wanted)) => {
                let (count, fault, written) = apply(coordinator, set, wanted, &partitions).await;
                outcome = outcome.and(written);
                (count, fault)
            }
        };
        outcome = outcome.and(write_status(coordinator, set, count, fault).await);
    }
    // What the garbage collector would do, for the clusters that have none.
    let abandoned = |partition: &&Object| set_that_owns(partition).is_some_and(|owner| !sets.contains_key(&owner.name));
    let abandoned: Vec<_> = partitions.values().filter(abandoned).collect();
    if !abandoned.is_empty() {
        // The cache of the sets may be behind that of the Partitions.
        let collection = coordinator.collection("PartitionSet");
        let (live, _) =
            coordinator.process.reader.list(&collection, &Filter::All, Detail::Metadata, |set| set.meta.name).await?;
        for partition in abandoned {
            if set_that_owns(partition).is_some_and(|owner| !live.contains(&owner.name)) {
                outcome = outcome.and(delete(coordinator, partition).await);
            }
        }
    }
    outcome.map(|()| None)
}

type Fault = Option<(&'static str, String)>;

/// Returns how many of the wanted Partitions now exist, and what stood in the way of the others.
async fn apply(
    coordinator: &Coordinator,
    set: &Object,
    wanted: BTreeMap<String, PartitionSpec>,
    partitions: &BTreeMap<String, Object>,
) -> (usize, Fault, Result<(), Error>) {
    let set_label = partition_set_label(&set.meta.name);
    let is_ours = |partition: &Object| match set_that_owns(partition) {
        Some(owner) => owner.name == set.meta.name,
        None => partition.meta.label(label::PARTITION_SET) == Some(&set_label),
    };
    let (mut count, mut fault, mut outcome) = (0, None, Ok(()));
    for (name, spec) in &wanted {
        let stored = partitions.get(name);
        let has_spec = |stored: &Object| stored.spec::<PartitionSpec>().is_ok_and(|stored| stored == *spec);
        if stored.is_some_and(|stored| !is_ours(stored) && (set_that_owns(stored).is_some() || !has_spec(stored))) {
            let message = format!("Partition \"{name}\" exists and is not this set's; delete or rename it");
            fault = Some(("ErrResourceExists", message));
            continue;
        }
        let is_right = |stored: &Object| {
            has_spec(stored)
                && stored.meta.label(label::PARTITION_SET) == Some(&set_label)
                && set_that_owns(stored).is_some_and(|owner| owner.uid == set.meta.uid)
        };
        let written =
            if stored.is_some_and(is_right) { Ok(()) } else { write(coordinator, set, name, spec, stored).await };
        // A conflict means that the cache was behind, and that the Partition exists.
        count += usize::from(matches!(written, Ok(()) | Err(Error::AlreadyExists | Error::Conflict)));
        outcome = outcome.and(written);
    }
    for (_, partition) in
        partitions.iter().filter(|(name, partition)| is_ours(partition) && !wanted.contains_key(*name))
    {
        outcome = outcome.and(delete(coordinator, partition).await);
    }
    let failed = outcome.as_ref().err().filter(|error| !matches!(error, Error::AlreadyExists | Error::Conflict));
    (count, fault.or(failed.map(|error| ("ErrResourceSyncError", error.to_string()))), outcome)
}

async fn write(
    coordinator: &Coordinator,
    set: &Object,
    name: &str,
    spec: &PartitionSpec,
    stored: Option<&Object>,
) -> Result<(), Error> {
    let mut partition = Partition::new(name, spec.clone());
    let meta = stored.map(|stored| stored.meta.clone()).unwrap_or_default();
    let mut labels = meta.labels;
    labels.insert(label::PARTITION_SET.into(), partition_set_label(&set.meta.name));
    partition.metadata.labels = Some(labels);
    partition.metadata.annotations =
        Some(meta.annotations.into_iter().filter(|(_, value)| !value.is_empty()).collect());
    partition.metadata.resource_version = stored.map(|_| meta.resource_version.to_string());
    partition.metadata.owner_references = Some(vec![OwnerReference {
        api_version: names::API_VERSION.into(),
        kind: "PartitionSet".into(),
        name: set.meta.name.clone(),
        uid: set.meta.uid.clone(),
        controller: Some(true),
        block_owner_deletion: None,
    }]);
    let partitions = coordinator.collection("Partition");
    match stored {
        Some(_) => coordinator.writer()?.update(&partitions, name, &partition).await?,
        None => coordinator.writer()?.create(&partitions, &partition, Mode::Real).await?,
    };
    coordinator.wrote("Partition", if stored.is_some() { "update" } else { "create" });
    Ok(())
}

async fn delete(coordinator: &Coordinator, partition: &Object) -> Result<(), Error> {
    let meta = &partition.meta;
    coordinator.delete("Partition", &meta.name, Some((&meta.uid, meta.resource_version))).await
}

async fn write_status(coordinator: &Coordinator, set: &Object, count: usize, fault: Fault) -> Result<(), Error> {
    let old: PartitionSetStatus = set.status();
    let outcome = fault.map_or_else(|| Ok(("PartitionsReady", text::count(count, "Partition"))), Err);
    let conditions = vec![ready(outcome, set.meta.generation, old.conditions.first())];
    let status = PartitionSetStatus { count: count.try_into().unwrap_or(u32::MAX), conditions };
    if status != old {
        let patch = json!({"metadata": {"resourceVersion": set.meta.resource_version}, "status": status});
        coordinator.writer()?.merge_status(&coordinator.collection("PartitionSet"), &set.meta.name, &patch).await?;
        coordinator.wrote("PartitionSet", "status");
    }
    Ok(())
}
