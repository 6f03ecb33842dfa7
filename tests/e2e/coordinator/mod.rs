//! `nexus-agent coordinate`, and the features that span shards.

mod cleanup;
mod honesty;
mod kinds;
mod ownership;
mod partitions;
mod pauses;
mod placement;
mod privilege;
mod schemas;
mod status;
pub mod support;
pub mod webhook;
