//! Takes one staged source a step through the state machine, and stores what comes of it.

use std::collections::BTreeMap;

use nexus_shared::{
    api::RolloutSpec,
    cluster::{Error, Mode},
    fleet::rollout::{Recorded, Request, Stored, Users, recover, step},
    model::{Key, Version, names},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{announce, revisions};
use crate::coordinate::{Coordinator, is_race, store::Store};

/// What is read from the cluster before a step.
pub struct Examined {
    pub rollout: RolloutSpec,
    pub recorded: Option<Result<Recorded, String>>,
}

pub fn next(
    Store { view, changes, .. }: &Store,
    key: &Key,
    examined: Examined,
    users: Option<&Users<'_>>,
    now: jiff::Timestamp,
) -> RolloutSpec {
    let Examined { mut rollout, recorded } = examined;
    rollout.source = Some(key.clone());
    if let Some(policy) = view.policy_name(key) {
        rollout.policy = policy.into();
        rollout.named_by = view.naming_policy(key).and_then(|key| changes.uid(&key));
        rollout.base = view.names_of(key).into_iter().nth(1).or(rollout.base);
    }
    let mut facts = view.rollout_facts(key, &rollout.policy, users, now);
    rollout.unrecorded = matches!(recorded, Some(Err(_)));
    let recorded = recorded.and_then(|it| it.map_err(|why| facts.obstacle = Some(why)).ok());
    step(rollout, recorded, &facts)
}

/// Returns whether it wrote the Rollout.
pub async fn examine(
    coordinator: &Coordinator,
    key: &Key,
    numbers: &[u32],
    failures: &Mutex<Vec<(Key, String)>>,
) -> Result<bool, Error> {
    let (stored, published, is_barred) = {
        let view = &coordinator.store.lock().view;
        (view.rollout(key).cloned(), view.assignment(key).cloned(), view.obstacle(key).is_some())
    };
    let (version, rollout) = match stored {
        Some(stored) => (Some(stored.version), stored.spec),
        None => (None, recover(published.as_ref(), revisions::records(coordinator, key, numbers).await?)),
    };
    let last = numbers.iter().copied().fold(rollout.assignment.newest, u32::max);
    let recorded = match is_barred {
        true => None,
        false => Some(match revisions::examine(coordinator, key, &rollout, last).await {
            // The event that the cache has yet to get brings another turn.
            Err(Error::Conflict) => return Ok(false),
            Err(error) if is_race(&error) || matches!(error, Error::Unreachable(_)) => return Err(error),
            Err(error) => {
                let why = format!("no revision of the source can be made: {error}");
                failures.lock().push((key.clone(), why.clone()));
                Err(why)
            }
            Ok(recorded) => Ok(recorded),
        }),
    };
    let new = {
        let store = &coordinator.store.lock();
        next(store, key, Examined { rollout, recorded }, Some(&Users::new(&store.view)), coordinator.reader.now())
    };
    store(coordinator, key, version, new).await
}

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
    coordinator.metrics.wrote("Rollout", if stored.is_some() { "update" } else { "create" });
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
