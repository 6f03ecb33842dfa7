//! Writes the owner references of source Secrets and ConfigMaps.

use nexus_shared::fleet::source_owners;
use serde_json::json;

use super::session::{Coordinator, Turn, all};

pub async fn keep(coordinator: &Coordinator, adopt: bool) -> Turn {
    let patches: Vec<_> = {
        let view = &coordinator.store.lock().view;
        let patch = |(key, owners)| {
            let version = view.dependencies.get(&key)?.version;
            Some((key, json!({"metadata": {"resourceVersion": version, "ownerReferences": owners}})))
        };
        source_owners(view, adopt).into_iter().filter_map(patch).collect()
    };
    let write = patches.iter().map(|(key, patch)| async move {
        coordinator.writer()?.merge_patch(&coordinator.collection(key.kind.name()), &key.name, patch).await?;
        coordinator.wrote(key.kind.name(), "bookkeeping");
        Ok(())
    });
    all(write).await.map(|()| None)
}
