//! What the agent and the plugin share, so that they cannot disagree.
//!
//! Every decision is a plain function of what is desired, what was observed and the time. A [`catalog`] holds what
//! the controller cluster says, and [`resolve`] gives what one shard should have. [`sync`] makes a shard so, and
//! [`fleet`] is the view across shards. [`cluster`] is the only module that does I/O.
//!
//! Each folder imports only from those before it: `model`, `desired`, `api`, `catalog`, `resolve`, `ownership`,
//! `sync`, `fleet`, `cluster`. The table in [`resolve::narrowing`] stands with `desired`.

pub mod api;
pub mod catalog;
pub mod cluster;
pub mod desired;
pub mod fleet;
pub mod model;
pub mod ownership;
pub mod resolve;
pub mod sync;

#[cfg(test)]
mod fixtures;
