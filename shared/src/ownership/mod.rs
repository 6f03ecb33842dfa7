//! What in a shard is ours: labels, marks and owners, and the edits that keep them.

mod admitted;
pub mod copy;
pub mod edit;
mod lineage;
mod marks;

pub use self::{copy::*, edit::*};
pub(crate) use self::{
    lineage::{Lineage, Offer, SinceFoundOlder},
    marks::{Basis, MadeFrom},
};
pub(crate) use admitted::Admitted;
