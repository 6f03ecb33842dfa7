//! Bounds memory: only a few pieces of work at a time may hold a heavy body, from reading it until they end.

use std::sync::Arc;

use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};

use super::deadline::Stopped;

/// A body up to this size needs no place.
pub const HEAVY: usize = 96 << 10;
const PLACES: usize = 3;

tokio::task_local! {
    static TICKET: Arc<Ticket>;
}

#[derive(Clone)]
pub struct Room(Arc<Semaphore>);

struct Ticket {
    room: Room,
    /// One covers all that the work reads, so none waits for a place while it has one.
    place: OnceCell<Option<OwnedSemaphorePermit>>,
}

impl Default for Room {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(PLACES)))
    }
}

impl Room {
    /// `work` takes a place once it reads a heavy body, or calls [`enter`].
    pub async fn admit<T>(&self, work: impl Future<Output = T>) -> T {
        TICKET.scope(Arc::new(Ticket { room: self.clone(), place: OnceCell::new() }), work).await
    }
}

pub(crate) fn has_entered() -> bool {
    TICKET.try_with(|ticket| ticket.place.initialized()).unwrap_or(false)
}

/// Work that no room has admitted is always let in.
pub(crate) fn try_enter() -> bool {
    let try_enter = |Ticket { room, place }: &Ticket| {
        place.initialized() || room.0.clone().try_acquire_owned().is_ok_and(|free| place.set(Some(free)).is_ok())
    };
    TICKET.try_with(|ticket| try_enter(ticket)).unwrap_or(true)
}

/// The wait is not charged to a [`Deadline`](super::Deadline).
pub async fn enter() {
    let (Ok(ticket), _stopped) = (TICKET.try_with(Arc::clone), Stopped::new()) else { return };
    ticket.place.get_or_init(async || ticket.room.0.clone().acquire_owned().await.ok()).await;
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_place_is_taken_once_and_held_until_the_work_ends() {
        let room = Room::default();
        let stay =
            || Box::pin(room.admit(async { (enter().await, enter().await, std::future::pending::<()>().await) }));
        let mut inside = Vec::from_iter((0..PLACES).map(|_| stay()));
        inside.iter_mut().for_each(|work| assert!(work.now_or_never().is_none()));
        assert!(!room.admit(async { try_enter() }).await && try_enter());
        inside.pop();
        assert!(room.admit(async { try_enter() && try_enter() }).await);
    }
}
