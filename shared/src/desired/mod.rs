//! What a source asks for: its annotations, its references, and what a copy takes from it.

pub mod controls;
pub mod readiness;
pub mod references;
pub mod source;

pub use self::{controls::*, readiness::*, references::*, source::*};
