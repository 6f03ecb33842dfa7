//! Stores the Rollout that a step has led to.

use std::collections::BTreeMap;

use nexus_shared::{
    api::RolloutSpec,
    cluster::{Error, Mode},
    fleet::rollout::{Request, Stored},
    model::{Key, Version, names},
};
use serde_json::{Value, json};

use super::announce;
use crate::coordinate::Coordinator;

/// Stores `new`, if the Rollout is still at the version that it was decided on. Returns whether it wrote.
pub async fn store(
    coordinator: &Coordinator,
    key: &Key,
    version: Option<Version>,
    new: RolloutSpec,
) -> Result<bool, Error> {
    let stored = coordinator.store.lock().view.rollout(key).cloned();
    let is_same = |stored: &Stored| stored.spec == new && stored.request.is_none();
    if stored.as_ref().map(|stored| stored.version) != version || stored.as_ref().is_some_and(is_same) {
        return Ok(false);
    }
    let (rollouts, name) = (coordinator.collection("Rollout"), names::rollout(key));
    let written = match &stored {
        None => {
            let rollout =
                json!({"apiVersion": names::API_VERSION, "kind": "Rollout", "metadata": {"name": name}, "spec": new});
            coordinator.writer()?.create(&rollouts, &rollout, Mode::Real).await?
        }
        Some(stored) => {
            // A request goes in the write that carries it out, so it counts once.
            let mut patch = json!({"metadata": {"resourceVersion": stored.version}, "spec": difference(&json!(stored.spec), json!(new))});
            if stored.request.is_some() {
                patch["metadata"]["annotations"] = json!(BTreeMap::from(Request::ANNOTATIONS.map(|name| (name, ()))));
            }
            coordinator.writer()?.merge_patch(&rollouts, &name, &patch).await?
        }
    };
    coordinator.wrote("Rollout", if stored.is_some() { "update" } else { "create" });
    let old = stored.map(|stored| stored.spec).unwrap_or_default();
    // The Rollout says the same, so an Event that cannot be written is dropped.
    if let Err(error) = announce::change(coordinator, key, &written.meta, [&old, &new]).await {
        tracing::warn!("cannot write an Event for the rollout of {key}: {error}");
    }
    Ok(true)
}

/// The merge patch that turns `old` into `new`.
fn difference(old: &Value, mut new: Value) -> Value {
    if let (Value::Object(old), Value::Object(new)) = (old, &mut new) {
        for (name, old) in old {
            let field = new.entry(name).or_insert(Value::Null);
            *field = difference(old, field.take());
        }
    }
    new
}
