//! Keeps the pauses that the plugin sets in the Fleet objects made for that, where no rewrite of what is paused ends them.

use std::collections::BTreeMap;

use nexus_shared::{
    api::{self, FleetSpec},
    cluster::Error,
    desired::{Pause, PausedOn},
    fleet::Scope,
    model::{Version, names::annotation},
};
use serde_json::{Value, json};

use crate::fleet::Fleet;

/// `None` takes one off.
pub type Annotations = Vec<(&'static str, Option<String>)>;

/// All that a pause consists of, so that nothing of an earlier one is left.
pub fn annotations(pause: &Pause, on: Option<&PausedOn>) -> Annotations {
    vec![
        (annotation::PAUSED, Some("true".into())),
        (annotation::PAUSED_REASON, pause.reason.clone()),
        (annotation::PAUSED_BY, pause.by.clone()),
        (annotation::PAUSED_UNTIL, pause.until.map(|until| until.to_string())),
        (annotation::PAUSED_ON, on.map(ToString::to_string)),
    ]
}

/// By the object that keeps them.
#[derive(Default)]
pub struct Changes(BTreeMap<&'static str, BTreeMap<String, Value>>);

impl Changes {
    /// `version` is that of the object once it had these annotations.
    pub fn keep(&mut self, scope: &Scope, annotations: &[(&str, Option<String>)], version: Version) {
        let guards = BTreeMap::from_iter(annotations.iter().map(|(name, value)| (annotation::short(name), value)));
        let pause = json!({"guards": guards, "version": version, "gone": null});
        self.0.entry(scope.keeper()).or_default().insert(scope.to_string(), pause);
    }

    pub fn end(&mut self, fleet: &Fleet, scope: &Scope) {
        if fleet.view.catalog.topology.pauses.of(scope).is_some() {
            self.0.entry(scope.keeper()).or_default().insert(scope.to_string(), Value::Null);
        }
    }

    pub async fn write(self, fleet: &Fleet) -> Result<(), Error> {
        let (cluster, fleets) = (&fleet.connection.cluster, fleet.connection.collection("Fleet"));
        for (name, pauses) in self.0 {
            let patch = json!({"spec": {"pauses": pauses}});
            if let Err(error) = cluster.merge_patch(&fleets, name, &patch).await {
                let Error::NotFound = error else { return Err(error) };
                // Only an apply can be permitted to create one name and no other.
                cluster.apply(&fleets, name, &api::Fleet::new(name, FleetSpec::default())).await?;
                cluster.merge_patch(&fleets, name, &patch).await?;
            }
        }
        Ok(())
    }
}
