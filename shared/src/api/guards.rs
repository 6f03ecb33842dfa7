//! The record of guards: ConfigMaps that the coordinator keeps, each with one page of it in an annotation.
//!
//! Whoever watches the sources sees them at no further request. Their names are random, so that a page that comes back
//! from a backup never meets one that was begun meanwhile.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    desired::{Guard, Guards, Pause},
    model::{Key, Version, is_default},
};

const OUTLIVES_ITS_SOURCE: SignedDuration = SignedDuration::from_hours(30 * 24);

pub type Page = BTreeMap<Key, Remembered>;

/// What stays in force on an object, though its annotations disappear.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Remembered {
    pub guards: Guards,
    /// The version of the object that last changed them.
    pub version: Version,
    /// Since when the object has been missed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub gone: Option<Timestamp>,
    /// It has had a Rollout, so the lack of one is a loss.
    #[serde(skip_serializing_if = "is_default")]
    pub history: bool,
}

impl Remembered {
    /// Of two accounts of one object, the later has the last word on each guard that it names.
    pub(crate) fn with(&self, other: &Self) -> Self {
        let (earlier, later) = if other.version >= self.version { (self, other) } else { (other, self) };
        Self {
            guards: later.guards.over(&earlier.guards),
            version: later.version,
            gone: later.gone.or(earlier.gone),
            history: self.history || other.history,
        }
    }

    /// What is left of it by `now`. `is_needed` is asked only of an object that has been gone for long.
    pub(crate) fn aged(self, now: Timestamp, exists: bool, is_needed: impl FnOnce() -> bool) -> Option<Self> {
        let has_ended = self.pause().is_some_and(|pause| !pause.holds_at(now));
        let guards = self.guards.binding().only(|guard| guard != Guard::Paused || !has_ended);
        let gone = (!exists).then(|| self.gone.unwrap_or(now));
        let is_expired = gone.is_some_and(|gone| now.duration_since(gone) > OUTLIVES_ITS_SOURCE) && !is_needed();
        (!is_expired && (self.history || !guards.is_empty())).then_some(Self { guards, gone, ..self })
    }

    pub(crate) fn pause(&self) -> Option<Pause> {
        self.guards.has(Guard::Paused).then(|| Pause::read(&self.guards.annotations()).ok()?)?
    }
}
