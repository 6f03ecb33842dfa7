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

/// An error means that it could not be looked at, and the check that needs it is shown as skipped.
pub type Gathered<T> = Result<T, Box<dyn std::error::Error>>;
pub type Check = Gathered<Vec<Finding>>;

/// A shard that the caller can look inside.
pub struct Inside {
    pub connection: Connection,
    pub presence: Presence,
}

/// `expected` has a part of each finding, as in `problem: WHAT; fix: FIX`.
#[cfg(test)]
#[track_caller]
pub fn assert_findings(findings: &[Finding], expected: &[&str], case: &str) {
    let line =
        |it: &Finding| format!("{}: {}; fix: {}", if it.serious { "problem" } else { "warning" }, it.what, it.fix);
    let lines = Vec::from_iter(findings.iter().map(line));
    assert_eq!(lines.len(), expected.len(), "{case}: {lines:#?}");
    crate::fixtures::assert_lines(&lines, expected, case);
}
