//! The guarantees as named invariants: at each write, at each report, and at rest.
//!
//! The agent's caches lag, so a decision is wrong only if no state that the agent could still believe in allows it.

mod beliefs;
mod guards;
mod reports;
mod rest;
mod routes;
mod writes;

pub use guards::{check_guarded_grants, check_guarded_rest, check_guarded_write};
pub use reports::check_report;
pub use rest::{check_quiet_restart, check_rest};
pub use routes::{check_routed_rest, check_routed_write};
pub use writes::{check_shard, check_write};

type Verdict = Result<(), String>;

macro_rules! ensure {
    ($holds:expr, $($complaint:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($complaint)*));
        }
    };
}

/// Calls each invariant, and panics with the name of the first that is broken.
macro_rules! check {
    ($subject:expr => $($invariant:ident),* $(,)?) => {
        $(if let Err(complaint) = $invariant($subject) {
            panic!("{}: {complaint}", stringify!($invariant));
        })*
    };
}

use check;
use ensure;
