//! What the annotations of a Shard or of the Fleet ask for.

use jiff::Timestamp;

use crate::{
    desired::{Pause, Token, Unreadable, controls, slip},
    model::{Meta, Tags, names::annotation},
};

/// The annotations of a Shard or of the Fleet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Steering {
    pub pause: Option<Pause>,
    pub resync: Option<Token>,
    /// Its `accept-older`.
    pub accepted_at: Option<Timestamp>,
    pub unreadable: Option<Unreadable>,
    /// It has the annotation `paused`, with whatever value.
    pub(crate) says_paused: bool,
}

impl Steering {
    pub(super) fn new(meta: &Meta, other: Option<Unreadable>) -> Self {
        let annotations = &meta.annotations;
        let (pause, accepted_at) = (Pause::read(annotations), controls::accepted_at(annotations));
        Self {
            resync: Token::read(annotations),
            unreadable: slip(meta).or(pause.clone().err()).or(accepted_at.clone().err()).or(other),
            accepted_at: accepted_at.unwrap_or_default(),
            says_paused: annotations.contains_key(annotation::PAUSED),
            pause: pause.ok().flatten(),
        }
    }

    /// Gives it the pause that the plugin keeps for it, or none, unless it has its own word on that.
    pub(super) fn keep_pause(&mut self, kept: &Tags) {
        if !self.says_paused {
            self.pause = Pause::kept(kept);
        }
    }

    pub fn pause(&self, now: Timestamp) -> Option<&Pause> {
        self.pause.as_ref().filter(|pause| pause.holds_at(now))
    }

    /// Why nothing in this scope may change. `what` names the scope.
    pub fn freeze(&self, what: &str, now: Timestamp) -> Option<String> {
        match (&self.unreadable, self.pause(now)) {
            (Some(problem), _) => Some(format!("{what} is frozen: its {problem}")),
            (None, Some(_)) => Some(format!("{what} is paused")),
            (None, None) => None,
        }
    }
}
