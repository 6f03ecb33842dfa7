//! The annotations of a Secret or ConfigMap that make shards differ.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    PausedOn, Shards, Unreadable,
    controls::{flag, list, read, read_guard},
};
use crate::model::{
    Tags, is_default,
    names::{self, annotation},
    selector::is_label_key,
};

const MOST_LABELS: usize = 4;
/// A longer name would be cut in its variants' names, and they could not be told for its own.
const LONGEST_BASE: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Routing {
    /// The label keys of `variant-by`, sorted. Empty if it cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) variant_by: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) export_to: Option<Shards>,
    /// The name of its RolloutPolicy. Empty if that cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rollout: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) paused_on: Option<PausedOn>,
    /// No pause of an algorithm freezes it.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) bypass_pauses: bool,
    /// It has `shard-selector`, which does nothing on a dependency.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) misplaced_selector: bool,
    /// The source does not exist, and this is what is remembered of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub(crate) deleted: Option<Deleted>,
}

/// What a source that was deleted still means for its variants.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Deleted {
    /// Each goes to its own shards.
    Free,
    /// It was withheld or paused, so they stay where they are.
    #[serde(other)]
    Barred,
}

impl Routing {
    /// `None` for a dependency that is the same everywhere.
    pub(crate) fn read(name: &str, annotations: &Tags) -> (Option<Box<Self>>, Option<Unreadable>) {
        let labels = |value: &str| {
            let key = |key: &str| is_label_key(key).then(|| key.to_owned()).ok_or_else(String::new);
            match list(value, key) {
                _ if name.len() > LONGEST_BASE => Err(format!("give it a name of at most {LONGEST_BASE} characters")),
                Ok(keys) if (1..=MOST_LABELS).contains(&keys.len()) => Ok(keys),
                _ => Err(format!("list 1 to {MOST_LABELS} label keys of Shards, such as region")),
            }
        };
        let variant_by = read_guard(annotations, annotation::VARIANT_BY, labels);
        let export_to = read_guard(annotations, annotation::EXPORT_TO, str::parse);
        let rollout = read_guard(annotations, annotation::ROLLOUT, |name| match name.trim_matches(['"', '\'']) {
            name if names::is_object_name(name) => Ok(name.to_owned()),
            _ => Err("give the name of a RolloutPolicy, or none".into()),
        });
        let (paused_on, bypass) = (PausedOn::read(annotations), read(annotations, annotation::BYPASS_PAUSES, flag));
        let problems =
            [variant_by.as_ref().err(), export_to.as_ref().err(), rollout.as_ref().err(), paused_on.as_ref().err()];
        let problem = problems.into_iter().flatten().chain(bypass.as_ref().err()).next().cloned();
        let routing = Self {
            variant_by: variant_by.unwrap_or(Some(Vec::new())),
            export_to: export_to.unwrap_or_default(),
            rollout: rollout.unwrap_or(Some(String::new())),
            paused_on: paused_on.unwrap_or_default(),
            bypass_pauses: bypass == Ok(Some(true)),
            misplaced_selector: annotations.contains_key(annotation::SHARD_SELECTOR),
            deleted: None,
        };
        ((routing != Self::default()).then(|| Box::new(routing)), problem)
    }
}
