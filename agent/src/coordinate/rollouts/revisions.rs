//! Makes, reads and deletes revisions. A body is held only while its revision is made.

use nexus_shared::{
    api::{Record, revision::content_of},
    cluster::{Detail, Error, Mode},
    fleet::rollout::{Examination, Finding, Recorded},
    model::{Key, Object},
};
use serde_json::json;

use crate::coordinate::session::Coordinator;

async fn get(coordinator: &Coordinator, key: &Key, detail: Detail) -> Result<Option<Object>, Error> {
    coordinator.process.reader.get(&coordinator.collection(key.kind.name()), &key.name, detail).await
}

/// Sees to it that a revision has what the source now has, or says why that is in doubt.
pub async fn record(coordinator: &Coordinator, it: &Examination) -> Result<Result<Recorded, String>, Error> {
    let read = async |key: Option<Key>| match key {
        Some(key) => get(coordinator, &key, Detail::Whole).await,
        None => Ok(None),
    };
    let [last, floor] = it.revisions();
    let (source, last, floor) = tokio::try_join!(read(Some(it.source.clone())), read(last), read(floor))?;
    let (source, kind) = (source.ok_or(Error::Conflict)?, it.source.kind.name());
    let was_released = coordinator.store.lock().changes.was_released(&it.source, content_of(&source));
    let collection = coordinator.collection(kind);
    match it.find(&source, [last.as_ref(), floor.as_ref()], was_released, coordinator.now()) {
        Finding::Stale => Err(Error::Conflict),
        Finding::Doubt(why) => Ok(Err(why)),
        Finding::Same(recorded, None) => Ok(Ok(recorded)),
        Finding::Same(recorded, Some(Object { meta, .. })) => {
            let patch =
                json!({"metadata": {"resourceVersion": meta.resource_version, "annotations": meta.annotations}});
            coordinator.writer()?.merge_patch(&collection, &meta.name, &patch).await?;
            coordinator.wrote(kind, "bookkeeping");
            Ok(Ok(recorded))
        }
        Finding::New(recorded, revision) => {
            coordinator.writer()?.create(&collection, &revision.manifest("v1", kind), Mode::Real).await?;
            coordinator.wrote(kind, "create");
            Ok(Ok(recorded))
        }
    }
}

/// An object that only has the name of a revision is left alone.
pub async fn delete(coordinator: &Coordinator, revision: &Key) -> Result<(), Error> {
    let found = get(coordinator, revision, Detail::Metadata).await?;
    let Some(Object { meta, .. }) = found.filter(|found| Record::of(found).is_some()) else { return Ok(()) };
    coordinator.delete(revision.kind.name(), &revision.name, Some((&meta.uid, meta.resource_version))).await
}
