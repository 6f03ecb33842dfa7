//! What the agent survives, and what it tells while it does.

mod busy;
mod credentials;
mod discretion;
mod distance;
mod goaway;
mod grants;
mod lag;
mod leadership;
mod linked;
mod outages;
pub mod proxy;
mod slow;
mod telemetry;
