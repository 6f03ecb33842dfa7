//! The planner against an in-memory model of a controller cluster, a shard and the agent between them.
//!
//! `NEXUS_MODEL_CASES` sets the number of random runs for each access mode, and `NEXUS_MODEL_SEED` picks other ones.

mod cluster;
mod driver;
mod facts;
mod feed;
mod guards;
mod invariants;
mod operations;
mod properties;
mod queue;
mod record;
mod scenarios;
mod schedule;
mod variants;
mod world;
mod writes;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// Chooses the random runs, and the planner's own jitter.
fn seed() -> u64 {
    setting("NEXUS_MODEL_SEED", 1)
}
