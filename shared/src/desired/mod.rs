//! What a source asks for: its annotations, its references, and what a copy takes from it.

pub mod controls;
pub mod dependency;
mod fields;
mod guards;
pub mod readiness;
pub mod references;
mod routing;
mod shapes;
mod shards;
mod slips;
pub mod source;
mod tags;
mod terms;

pub use self::{
    controls::*,
    dependency::*,
    guards::{Guard, Guards},
    readiness::*,
    references::*,
    routing::{Deleted, Routing},
    shapes::surroundings,
    shards::{PausedOn, Shards},
    slips::slip,
    source::*,
};
pub(crate) use terms::{Extras, Terms};
