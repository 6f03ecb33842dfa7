//! What a check goes by, and what it comes up with.

use crate::{connection::Connection, setup::Presence};

/// Of one check, so that a large fleet with one fault stays readable.
pub const MOST_SHOWN: usize = 10;

pub struct Finding {
    pub serious: bool,
    pub what: String,
    pub fix: String,
}

pub fn serious(what: impl Into<String>, fix: impl Into<String>) -> Finding {
    Finding { serious: true, what: what.into(), fix: fix.into() }
}

pub fn warning(what: impl Into<String>, fix: impl Into<String>) -> Finding {
    Finding { serious: false, ..serious(what, fix) }
}

/// An error means that the check could not be made, which is shown as such.
pub type Check = Result<Vec<Finding>, Box<dyn std::error::Error>>;

/// A shard that the caller can look inside.
pub struct Inside {
    pub connection: Connection,
    pub presence: Presence,
}
