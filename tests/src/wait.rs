//! Waiting for a condition, never for a length of time.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// Generous, since only a failing test waits it out.
pub const DEADLINE: Duration = Duration::from_secs(90);

pub(crate) const POLL: Duration = Duration::from_millis(50);

/// Polls until `probe` gives `Ok`. After [`DEADLINE`] it panics with the last `Err`, so put there what was seen.
pub async fn eventually<T, E: Debug>(what: &str, probe: impl AsyncFnMut() -> Result<T, E>) -> T {
    eventually_within(DEADLINE, what, probe).await
}

/// Polls until `probe` gives `expected`.
pub async fn eventually_eq<T, U>(what: &str, expected: U, mut probe: impl AsyncFnMut() -> T)
where
    T: PartialEq<U> + Debug,
    U: Debug,
{
    eventually(&format!("{what} to be {expected:?}"), async || {
        let seen = probe().await;
        if seen == expected { Ok(()) } else { Err(seen) }
    })
    .await;
}

/// [`eventually`], where the deadline is part of what is tested.
pub async fn eventually_within<T, E: Debug>(
    deadline: Duration,
    what: &str,
    mut probe: impl AsyncFnMut() -> Result<T, E>,
) -> T {
    let start = Instant::now();
    loop {
        match probe().await {
            Ok(value) => return value,
            Err(seen) => assert!(start.elapsed() < deadline, "waited {deadline:?} for {what}; last saw {seen:#?}"),
        }
        // Long waits poll less often, to leave the cores to what they wait for.
        tokio::time::sleep((start.elapsed() / 10).clamp(POLL, 10 * POLL)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    #[should_panic(expected = "for the copy; last saw \"stale\"")]
    async fn a_time_out_names_the_condition_and_the_last_value() {
        eventually_within(Duration::ZERO, "the copy", async || Err::<(), _>("stale")).await;
    }
}
