//! Removes the annotations of pauses that have ended, and what the plugin keeps of them.

use std::{collections::BTreeMap, time::Duration};

use nexus_shared::{cluster::Error, model::names::annotation};
use serde_json::json;

use super::session::{Coordinator, Turn, all};

/// The API server's clock may be set in the meantime.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub async fn tidy(coordinator: &Coordinator) -> Turn {
    let now = coordinator.now();
    let (ended, running): (Vec<_>, Vec<_>) =
        coordinator.store.lock().view.timed_pauses().cloned().partition(|pause| pause.has_ended(now));
    let removal = BTreeMap::from_iter(annotation::OF_ANY_PAUSE.iter().map(|name| (name, ())));
    all(ended.iter().map(async |pause| {
        let collection = coordinator.feeds.lock().collection(&pause.stream).ok_or(Error::NotFound)?;
        // The version keeps a pause that was just set anew.
        let patch = json!({"metadata": {"resourceVersion": pause.version, "annotations": removal}});
        coordinator.writer()?.merge_patch(&collection, &pause.name, &patch).await?;
        coordinator.wrote(pause.stream.kind_name(), "bookkeeping");
        tracing::info!(object = %pause, "removed a pause that had ended");
        Ok(())
    }))
    .await?;
    let keeps_any = tidy_kept(coordinator).await?;
    let ends = running.iter().map(|pause| pause.until.duration_since(now).unsigned_abs().min(LONGEST_SLEEP));
    Ok(ends.chain(keeps_any.then_some(LONGEST_SLEEP)).min())
}

/// Returns whether there were any.
async fn tidy_kept(coordinator: &Coordinator) -> Result<bool, Error> {
    let (mut patches, now) = (BTreeMap::new(), coordinator.now());
    let keeps_any = {
        let view = &coordinator.store.lock().view;
        for (scope, left) in view.kept_pause_changes(now) {
            let version = view.catalog.topology.pauses.version_for(&scope);
            let patch =
                patches.entry(scope.keeper()).or_insert_with(|| json!({"metadata": {"resourceVersion": version}}));
            patch["spec"]["pauses"][scope.to_string()] = json!(left.map(|left| json!({"gone": left.gone})));
        }
        view.catalog.topology.pauses.iter().next().is_some()
    };
    for (name, patch) in patches {
        coordinator.writer()?.merge_patch(&coordinator.collection("Fleet"), name, &patch).await?;
        coordinator.wrote("Fleet", "bookkeeping");
    }
    Ok(keeps_any)
}
