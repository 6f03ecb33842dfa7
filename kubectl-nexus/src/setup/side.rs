//! The two clusters that a command can change.

use std::fmt;

use super::Part;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Controller,
    Shard,
}

impl Side {
    /// What we deploy there.
    pub fn component(self) -> &'static str {
        match self {
            Self::Controller => "coordinator",
            Self::Shard => "agent",
        }
    }

    pub fn part(self) -> Part {
        match self {
            Self::Controller => Part::Coordinator,
            Self::Shard => Part::Agent,
        }
    }

    /// `too_old` is what the cluster's version lacks, if anything.
    pub fn objection(self, too_old: Option<&str>) -> Option<String> {
        too_old.map(|why| format!("the {self} cluster {why}"))
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Controller { "controller" } else { "shard" })
    }
}
