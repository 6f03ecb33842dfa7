//! A rate limit with a burst, on a clock that the caller passes in.
//!
//! The queue must know *when* a retry may go, in order to set its timer; the limiter crates only say whether.

use std::time::Duration;

use tokio::time::Instant;

pub struct Rate {
    interval: Duration,
    /// How far ahead of time the burst may run.
    lead: Duration,
    /// When everything admitted so far would have gone, at the steady rate.
    level: Option<Instant>,
}

impl Rate {
    pub fn new(interval: Duration, burst: u32) -> Self {
        Self { interval, lead: interval * burst.saturating_sub(1), level: None }
    }

    fn wait(&self, now: Instant) -> Duration {
        self.level.map_or(Duration::ZERO, |level| level.saturating_duration_since(now).saturating_sub(self.lead))
    }

    /// Takes the next free turn and says when it is.
    pub fn reserve(&mut self, now: Instant) -> Instant {
        let turn = self.free_at(now);
        self.level = Some(self.level.map_or(now, |level| level.max(now)) + self.interval);
        turn
    }

    /// When the next turn will be free.
    pub fn free_at(&self, now: Instant) -> Instant {
        now + self.wait(now)
    }

    pub fn is_free(&self, now: Instant) -> bool {
        self.wait(now).is_zero()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_goes_at_once_and_the_rest_at_the_rate() {
        let (mut rate, now) = (Rate::new(Duration::from_secs(1), 3), Instant::now());
        assert_eq!([(); 5].map(|()| (rate.reserve(now) - now).as_secs()), [0, 0, 0, 1, 2]);
        assert!(!rate.is_free(now + Duration::from_secs(2)) && rate.is_free(now + Duration::from_secs(3)));
    }
}
