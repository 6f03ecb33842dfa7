//! Removes the annotations of pauses that have ended.

use std::{collections::BTreeMap, time::Duration};

use nexus_shared::{cluster::Error, model::names::annotation};
use serde_json::json;

use super::{Coordinator, Turn, all};

/// The API server's clock may be set in the meantime.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub async fn tidy(coordinator: &Coordinator) -> Turn {
    let now = coordinator.reader.now();
    let (ended, running): (Vec<_>, Vec<_>) =
        coordinator.store.lock().view.timed_pauses().cloned().partition(|pause| pause.has_ended(now));
    let removal = BTreeMap::from_iter(annotation::OF_ANY_PAUSE.iter().map(|name| (name, ())));
    all(ended.iter().map(async |pause| {
        let collection = coordinator.feeds.lock().collection(&pause.stream).ok_or(Error::NotFound)?;
        // The version keeps a pause that was just set anew.
        let patch = json!({"metadata": {"resourceVersion": pause.version, "annotations": removal}});
        coordinator.writer()?.merge_patch(&collection, &pause.name, &patch).await?;
        coordinator.metrics.wrote(pause.stream.kind_name(), "bookkeeping");
        tracing::info!(object = %pause, "removed a pause that had ended");
        Ok(())
    }))
    .await?;
    Ok(running.iter().map(|pause| pause.until.duration_since(now).unsigned_abs().min(LONGEST_SLEEP)).min())
}
