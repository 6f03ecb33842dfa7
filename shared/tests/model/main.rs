//! The planner against an in-memory model of a controller cluster, a shard and the agent between them.
//!
//! `NEXUS_MODEL_CASES` sets the number of random runs for each access mode, and `NEXUS_MODEL_SEED` picks other ones.

mod cluster;
mod driver;
mod facts;
mod feed;
mod invariants;
mod operations;
mod properties;
mod queue;
mod record;
mod scenarios;
mod schedule;
mod world;
