//! When to bring a dependency's marks and owner references up to date.

use std::time::Duration;

/// A growing list of owners is written again after this long per owner, so that its writes stay few.
const OWNER_DELAY: Duration = Duration::from_millis(20);
const LONGEST_DELAY: Duration = Duration::from_secs(5);

/// What has happened since they were last looked at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Upkeep {
    Done,
    /// It only gained users, which can wait for more to come.
    Grown,
    #[default]
    Due,
}

/// How long it can wait; `None` if there is nothing to do.
pub fn delay(upkeep: Upkeep, owners: u32, since_last: Option<Duration>) -> Option<Duration> {
    match (upkeep, since_last) {
        (Upkeep::Done, _) => None,
        (Upkeep::Grown, Some(waited)) => {
            Some(OWNER_DELAY.saturating_mul(owners).min(LONGEST_DELAY).saturating_sub(waited))
        }
        (Upkeep::Grown | Upkeep::Due, _) => Some(Duration::ZERO),
    }
}
