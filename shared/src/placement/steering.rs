//! What the annotations of a Shard or of the Fleet ask for.

use jiff::Timestamp;

use crate::{
    desired::{Pause, Token, Unreadable},
    model::Tags,
};

/// The annotations of a Shard or of the Fleet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Steering {
    pub pause: Option<Pause>,
    pub resync: Option<Token>,
    pub unreadable: Option<Unreadable>,
}

impl Steering {
    pub(super) fn new(annotations: &Tags, other: Option<Unreadable>) -> Self {
        let pause = Pause::read(annotations);
        Self {
            resync: Token::read(annotations),
            unreadable: pause.clone().err().or(other),
            pause: pause.ok().flatten(),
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
