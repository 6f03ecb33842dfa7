//! What the agent does while both clusters answer, and how the plugin steers it.

mod arrival;
mod drift;
mod holds;
mod kinds;
mod ownership;
mod pause;
mod quiet;
mod removal;
mod replacement;
mod resync;
pub mod scene;
mod webhook;
