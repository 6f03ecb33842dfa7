//! A time limit for a series of requests, whose clock stands still while one of them moves a large body.
//!
//! How long such a body takes depends on the link, and its request gives up by itself on silence.

use std::{pin::pin, time::Duration};

use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

/// A body that has taken this long is held up by the link.
pub(crate) const SLOW: Duration = Duration::from_millis(500);

tokio::task_local! {
    /// How many large bodies the work under a [`Deadline`] is moving, or waiting to move.
    static TRANSFERS: watch::Sender<usize>;
}

pub struct Deadline<F> {
    left: Duration,
    on_slow: F,
}

impl<F: FnMut()> Deadline<F> {
    /// `on_slow` is called, perhaps more than once, when the work is held up by the link.
    pub fn new(limit: Duration, on_slow: F) -> Self {
        Self { left: limit, on_slow }
    }

    /// `None` if the time is up. What `work` takes is charged, and the rest is left for the next call.
    pub async fn run<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let (transfers, mut seen) = watch::channel(0);
        let mut work = pin!(TRANSFERS.scope(transfers.clone(), work));
        loop {
            let (stopped, since) = (*seen.borrow_and_update() > 0, Instant::now());
            let done = tokio::select! {
                biased;
                done = &mut work => Some(done),
                _ = seen.changed() => None,
                () = sleep(if stopped { SLOW } else { self.left }) => {
                    if !stopped {
                        return None;
                    }
                    (self.on_slow)();
                    None
                }
            };
            if !stopped {
                self.left = self.left.saturating_sub(since.elapsed());
            }
            if done.is_some() {
                return done;
            }
        }
    }
}

/// Stops the clock of the [`Deadline`] that the caller runs under, if any, until it is dropped.
pub(crate) struct Stopped(Option<watch::Sender<usize>>);

impl Stopped {
    pub fn new() -> Self {
        Self(TRANSFERS.try_with(Clone::clone).ok().inspect(|transfers| transfers.send_modify(|count| *count += 1)))
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        if let Some(transfers) = &self.0 {
            transfers.send_modify(|count| *count -= 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_the_time_outside_large_transfers_is_charged() {
        let mut slow = false;
        let mut deadline = Deadline::new(SLOW / 2, || slow = true);
        let transfer = async {
            let _stopped = Stopped::new();
            sleep(SLOW * 2).await;
        };
        assert_eq!(deadline.run(transfer).await, Some(()));
        assert_eq!(deadline.run(std::future::pending::<()>()).await, None);
        assert!(slow);
    }
}
