//! Shards that differ: in their values, in what they have of their own, and in what their operators do to a copy.

mod generated;
mod operators;
mod profiles;
mod provided;
mod runs;
mod variants;
