//! What the agent and the coordinator have in common: feeds that follow the Fleet.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Event, Feeds, Target};
use crate::model::{Object, Stream, blindness};

/// What feeds keep filled. The streams that it wants change with the Fleet's kinds.
pub trait Cache: Sized + Send + Sync + 'static {
    type Kept: Send + 'static;

    fn feeds(&self) -> &Mutex<Feeds>;
    fn targets(&self) -> Vec<Target>;
    /// Cuts each object down as it arrives.
    fn keeper(self: &Arc<Self>) -> impl Fn(&Stream, Object) -> Self::Kept + Clone + Send + Sync + 'static;
    fn receive(&self, stream: &Stream, event: Event<Self::Kept>);

    /// Runs the feeds that it now wants; see [`Feeds::follow`].
    fn follow(self: &Arc<Self>) {
        let (cache, targets, keeper) = (Arc::downgrade(self), self.targets(), self.keeper());
        self.feeds().lock().follow(targets, keeper, move |stream, event| {
            let Some(cache) = cache.upgrade() else { return };
            cache.receive(stream, event);
            // A dropped kind is forgotten. If its feed ran on until the kind came back, no list would follow.
            if *stream == Stream::Fleet {
                cache.follow();
            }
        });
    }
}

/// Whether an outage stops all work.
pub fn is_blinded(feeds: &Feeds) -> bool {
    feeds.outages().any(|(stream, outage)| blindness(std::slice::from_ref(stream), |_| Some(Err(&outage))).is_some())
}
