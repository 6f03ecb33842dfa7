//! What in a shard is ours: labels, marks and owners, and the edits that keep them.

pub(crate) mod admitted;
pub mod copy;
pub mod edit;
