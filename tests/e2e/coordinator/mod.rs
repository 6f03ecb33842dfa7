//! `nexus-agent coordinate`, and the features that span shards.

mod kinds;
mod ownership;
mod partitions;
mod placement;
mod privilege;
mod schemas;
mod status;
pub mod support;
mod webhook;
