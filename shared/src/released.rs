//! The paths that the first release had, for the programs that were written against it.

#[doc(hidden)]
pub use crate::{
    api::{heartbeat, ledger},
    desired::{controls, readiness, references, source},
    model::{digest, key, limits, names, object, selector, stream, text},
    ownership::{copy, edit},
    sync as planner,
};
