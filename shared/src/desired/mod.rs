//! What a source asks for: its annotations, its references, and what a copy takes from it.

pub mod controls;
mod fields;
pub mod readiness;
pub mod references;
mod routing;
mod shapes;
mod shards;
pub mod source;
mod tags;
mod terms;

pub use self::{
    controls::*,
    readiness::*,
    references::*,
    routing::Routing,
    shapes::surroundings,
    shards::{PausedOn, Shards},
    source::*,
};
pub(crate) use terms::{Extras, Terms};
