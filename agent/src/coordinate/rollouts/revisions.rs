//! Makes, reads and deletes revisions. A body is held only while its revision is made.

use nexus_shared::{
    api::{Record, RolloutSpec, revision::content_of},
    cluster::{Detail, Error, Mode},
    fleet::rollout::Recorded,
    model::{
        Key, Object,
        names::{self, annotation},
    },
};
use serde_json::json;

use super::Coordinator;

async fn get(coordinator: &Coordinator, key: &Key, detail: Detail) -> Result<Option<Object>, Error> {
    coordinator.reader.get(&coordinator.collection(key.kind.name()), &key.name, detail).await
}

pub async fn records(coordinator: &Coordinator, source: &Key, numbers: &[u32]) -> Result<Vec<Record>, Error> {
    let mut records = Vec::new();
    for number in numbers {
        let revision = get(coordinator, &names::revision(source, *number), Detail::Metadata).await?;
        records.extend(revision.as_ref().and_then(Record::of));
    }
    Ok(records)
}

/// Sees to it that revision `last`, or a new one after it, has what the source now has.
pub async fn examine(
    coordinator: &Coordinator,
    key: &Key,
    rollout: &RolloutSpec,
    last: u32,
) -> Result<Recorded, Error> {
    let revision = async |number| match number {
        0 => Ok(None),
        _ => get(coordinator, &names::revision(key, number), Detail::Whole).await,
    };
    let (source, previous) = tokio::try_join!(get(coordinator, key, Detail::Whole), revision(last))?;
    // The cache has vouched for the annotations of that version alone.
    let cached = coordinator.store.lock().view.dependencies.get(key).map(|it| it.dependency.resource_version);
    let source = source.filter(|it| Some(it.meta.resource_version) == cached).ok_or(Error::Conflict)?;
    let (version, content, assignment) = (source.meta.resource_version, content_of(&source), &rollout.assignment);
    let (collection, kind) = (coordinator.collection(key.kind.name()), key.kind.name());

    let same = previous.as_ref().filter(|previous| content_of(previous) == content);
    if let Some((previous, record)) = same.and_then(|previous| Some((previous, Record::of(previous)?))) {
        let wanted = record.pack(key, &source).meta;
        if wanted.annotation(annotation::RECORD) != previous.meta.annotation(annotation::RECORD) {
            let metadata =
                json!({"resourceVersion": previous.meta.resource_version, "annotations": wanted.annotations});
            coordinator.writer()?.merge_patch(&collection, &wanted.name, &json!({"metadata": metadata})).await?;
            coordinator.metrics.wrote(kind, "bookkeeping");
        }
        return Ok(Recorded::new(record, version, false));
    }
    // A revision that was deleted comes back, if the source is known to have its content still.
    let deleted = rollout
        .history
        .last()
        .filter(|past| previous.is_none() && past.record.revision == last && assignment.source_version == version);
    let is_released = coordinator.store.lock().changes.was_released(key, content);
    let record = match deleted {
        Some(past) => past.record.clone(),
        None => Record::new(last.saturating_add(1), &source, previous.as_ref(), is_released, coordinator.reader.now()),
    };
    let floor = if assignment.floor == last { None } else { revision(assignment.floor).await? };
    coordinator.writer()?.create(&collection, &record.pack(key, &source).manifest("v1", kind), Mode::Real).await?;
    coordinator.metrics.wrote(kind, "create");
    Ok(Recorded::new(record, version, floor.is_some_and(|floor| content_of(&floor) == content)))
}

/// Returns `false` for an object that only has the name of a revision, and is left alone.
pub async fn delete(coordinator: &Coordinator, revision: &Key) -> Result<bool, Error> {
    let Some(found) = get(coordinator, revision, Detail::Metadata).await? else { return Ok(true) };
    if Record::of(&found).is_some() {
        let observed = Some((&*found.meta.uid, found.meta.resource_version));
        coordinator.delete(revision.kind.name(), &revision.name, observed).await?;
    }
    Ok(Record::of(&found).is_some())
}
