//! What the agent does while both clusters answer, and how the plugin steers it.

mod admission;
mod arrival;
mod drift;
mod holds;
mod keys;
mod kinds;
mod lookalikes;
mod ownership;
mod pause;
pub mod policy;
mod quiet;
mod recreation;
mod removal;
mod replacement;
mod resync;
pub mod scene;
pub mod webhook;
