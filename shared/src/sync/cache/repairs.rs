//! Slows down the repair of a copy that something keeps changing back.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

const AT_ONCE: u32 = 6;
/// A repair that lasted this long was not being fought.
const CALM: SignedDuration = SignedDuration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Repairs {
    in_a_row: u32,
    last: Option<Timestamp>,
    due: Option<Timestamp>,
}

impl Repairs {
    /// Lets a repair go, or says how long it must wait.
    pub fn admit(&mut self, now: Timestamp) -> Result<(), Duration> {
        if self.due.is_none() && self.last.is_none_or(|last| now.duration_since(last) > CALM) {
            self.in_a_row = 0;
        }
        let wait = match self.in_a_row.checked_sub(AT_ONCE) {
            None => Duration::ZERO,
            Some(excess) => (Duration::from_millis(250) * 2_u32.pow(excess.min(8))).min(LONGEST_WAIT),
        };
        let due = *self.due.get_or_insert(now.saturating_add(wait).unwrap_or(now));
        if due > now {
            return Err(due.duration_since(now).unsigned_abs());
        }
        Ok(())
    }

    /// Only a repair that landed can have been undone by a rival.
    pub fn landed(&mut self, now: Timestamp) {
        *self = Self { in_a_row: self.in_a_row.saturating_add(1), last: Some(now), due: None };
    }

    pub fn is_contested(&self) -> bool {
        self.due.is_some() && self.in_a_row >= AT_ONCE + 3
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::at;

    #[test]
    fn a_rival_that_always_strikes_back_costs_two_writes_a_minute() {
        let (mut repairs, mut now, mut writes) = (Repairs::default(), at(0), Vec::new());
        while now < at(600) {
            match repairs.admit(now) {
                Ok(()) => {
                    repairs.landed(now);
                    writes.push(now);
                }
                Err(wait) => now += wait,
            }
        }
        assert_eq!(writes.iter().filter(|write| **write >= at(540)).count(), 2);
        assert!(repairs.is_contested());
    }

    #[test]
    fn drift_now_and_then_is_always_repaired_at_once() {
        let mut repairs = Repairs::default();
        assert!((0..100).all(|n| repairs.admit(at(n * 11)).map(|()| repairs.landed(at(n * 11))).is_ok()));
    }
}
