//! The annotations of a Secret or ConfigMap that make shards differ.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Unreadable,
    controls::{list, read},
};
use crate::model::{
    Meta, Selector, Tags, is_default,
    names::{self, annotation},
    selector::is_label_key,
};

const MOST_LABELS: usize = 4;
/// A longer name would be cut in its variants' names, and they could not be told for its own.
const LONGEST_BASE: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Routing {
    /// The label keys of `variant-by`, sorted. Empty if it cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) variant_by: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) export_to: Option<Shards>,
    /// The name of its RolloutPolicy. Empty if that cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rollout: Option<String>,
    /// It has `shard-selector`, which does nothing on a dependency.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) misplaced_selector: bool,
}

impl Routing {
    /// `None` for a dependency that is the same everywhere.
    pub(crate) fn read(meta: &Meta) -> (Option<Box<Self>>, Option<Unreadable>) {
        let labels = |value: &str| {
            let key = |key: &str| is_label_key(key).then(|| key.to_owned()).ok_or_else(String::new);
            match list(value, key) {
                _ if meta.name.len() > LONGEST_BASE => {
                    Err(format!("give it a name of at most {LONGEST_BASE} characters"))
                }
                Ok(keys) if (1..=MOST_LABELS).contains(&keys.len()) => Ok(keys),
                _ => Err(format!("list 1 to {MOST_LABELS} label keys of Shards, such as region")),
            }
        };
        let variant_by = read(&meta.annotations, annotation::VARIANT_BY, labels);
        let export_to = read(&meta.annotations, annotation::EXPORT_TO, str::parse);
        let rollout = read(&meta.annotations, annotation::ROLLOUT, |name| match name.trim_matches(['"', '\'']) {
            name if names::is_object_name(name) => Ok(name.to_owned()),
            _ => Err("give the name of a RolloutPolicy, or remove the annotation".into()),
        });
        let problem = variant_by.as_ref().err().or(export_to.as_ref().err()).or(rollout.as_ref().err()).cloned();
        let routing = Self {
            variant_by: variant_by.unwrap_or(Some(Vec::new())),
            export_to: export_to.unwrap_or_default(),
            rollout: rollout.unwrap_or(Some(String::new())),
            misplaced_selector: meta.annotations.contains_key(annotation::SHARD_SELECTOR),
        };
        ((routing != Self::default()).then(|| Box::new(routing)), problem)
    }
}

/// A selector of shards, with the text that it was read from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Shards(Box<str>, Selector);

impl Shards {
    pub fn include(&self, labels: &Tags) -> bool {
        self.1.matches(labels)
    }
}

impl FromStr for Shards {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim_matches(|c: char| c.is_whitespace() || ",\"'".contains(c));
        match text.len() {
            // As from a variable that is not set. It would select every shard.
            0 => Err("give labels of Shards, such as region=eu".into()),
            1..=4096 => Ok(Self(text.into(), text.parse()?)),
            _ => Err("keep the selector within 4096 bytes".into()),
        }
    }
}

impl fmt::Display for Shards {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

crate::model::stored_as_string!(Shards);
