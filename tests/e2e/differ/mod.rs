//! Shards that differ: in their values, in what they have of their own, and in what their operators do to a copy.

mod operators;
mod provided;
mod variants;
