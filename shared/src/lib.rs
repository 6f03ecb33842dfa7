//! What the agent and the plugin share, so that they cannot disagree.
//!
//! Every decision is a plain function of what is desired, what was observed and the time: [`planner`] for one shard,
//! [`fleet`] for the view across shards. [`cluster`] is the only module that does I/O.

mod admitted;
pub mod api;
pub mod cluster;
pub mod controls;
pub mod copy;
pub mod digest;
pub mod edit;
pub mod fleet;
pub mod heartbeat;
pub mod key;
pub mod ledger;
pub mod limits;
pub mod names;
pub mod object;
pub mod placement;
pub mod planner;
pub mod readiness;
pub mod references;
pub mod selector;
pub mod source;
pub mod stream;
pub mod text;

#[cfg(test)]
mod fixtures;
