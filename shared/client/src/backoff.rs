//! How long to wait before trying again.

use std::time::Duration;

/// `first`, doubled for each of the `retries` made so far, up to `longest`. Up to half is taken off at random, so that
/// what failed together does not come back together.
pub fn backoff(first: Duration, longest: Duration, retries: u32) -> Duration {
    first.saturating_mul(1 << retries.min(30)).min(longest).mul_f64(0.5 + fastrand::f64() / 2.0)
}
