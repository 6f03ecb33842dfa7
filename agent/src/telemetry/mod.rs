//! Metrics: Prometheus for everything, DogStatsD for NCC's two gauges.

mod metrics;
mod statsd;

pub use metrics::{Metrics, labels};
pub use statsd::Statsd;
