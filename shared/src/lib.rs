//! What the agent and the plugin share, so that they cannot disagree.
//!
//! Every decision is a plain function of what is desired, what was observed and the time: [`sync`] for one shard,
//! [`fleet`] for the view across shards. [`cluster`] is the only module that does I/O.
//!
//! Each folder imports only from those before it: `model`, `desired`, `api`, `placement`, `ownership`, `sync`, `fleet`,
//! `cluster`.

pub mod api;
pub mod cluster;
pub mod desired;
pub mod fleet;
pub mod model;
pub mod ownership;
pub mod placement;
pub mod sync;

#[cfg(test)]
mod fixtures;
