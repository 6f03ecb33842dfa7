//! Staged rollouts. [`step`] is the state machine; the rest reads its facts from a [`View`](super::View).

mod gates;
mod machine;
mod participant;
mod policy;
mod request;
mod rows;
mod staged;

pub use machine::{Facts, Recorded, recover, step};
pub use participant::{Participant, Users};
pub use policy::Policy;
pub use request::Request;
pub(super) use staged::Rollouts;
pub use staged::{Stored, StoredPolicy};

#[cfg(test)]
mod tests;
