//! Paused means frozen: a `paused-until` that is left behind would void the next pause, so each one is tracked.

use std::fmt;

use jiff::Timestamp;

use super::Scope;
use crate::{
    desired::Pause,
    model::{Key, Object, Stream, Version, names},
};

/// An object that has `paused-until`, with or without `paused`. It is shown as what the pause is set on.
#[derive(Clone, Debug, PartialEq)]
pub struct TimedPause {
    pub stream: Stream,
    pub name: String,
    pub version: Version,
    pub until: Timestamp,
}

impl TimedPause {
    /// `None` also if the pause cannot be read: that freezes, until a person corrects it.
    pub(super) fn read(stream: &Stream, object: &Object) -> Option<Self> {
        let meta = &object.meta;
        let can_pause = matches!(stream, Stream::Sources(_)) && stream.kind().is_some()
            || *stream == Stream::Shards
            || *stream == Stream::Fleet && meta.name == names::FLEET;
        let until = Pause::read_end(&meta.annotations).ok()??;
        (can_pause && Pause::read(&meta.annotations).is_ok()).then(|| Self {
            stream: stream.clone(),
            name: meta.name.clone(),
            version: meta.resource_version,
            until,
        })
    }

    pub fn has_ended(&self, now: Timestamp) -> bool {
        self.until <= now
    }

    /// `None` for a Shard or the Fleet.
    pub fn key(&self) -> Option<Key> {
        self.stream.kind().map(|kind| Key::new(kind.clone(), &self.name))
    }

    pub fn scope(&self) -> Scope {
        match self.stream {
            Stream::Shards => Scope::Shard(self.name.clone()),
            _ => self.key().map_or(Scope::Fleet, Scope::Object),
        }
    }
}

impl fmt::Display for TimedPause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scope().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        fixtures::{at, mla_object},
        fleet::{View, rollup::tests::feed},
        model::Kind,
    };

    #[test]
    fn a_pause_has_ended_once_its_time_is_past_unless_it_cannot_be_read() {
        let (mut view, past, future) = (View::default(), at(0).to_string(), at(2).to_string());
        for (annotations, expected) in [
            (&[("paused", "true"), ("paused-until", &*past)][..], true),
            (&[("paused", "true")], false),
            (&[("paused-until", &past)], true),
            (&[("paused", "true"), ("paused-until", &future)], false),
            (&[("paused", "false"), ("paused-until", &past)], true),
            (&[("paused", "maybe"), ("paused-until", &past)], false),
            (&[("paused", "true"), ("paused-until", "yesterday")], false),
        ] {
            feed(&mut view, Stream::Sources(Kind::Mla), mla_object("a", annotations, &[]));
            assert_eq!(view.timed_pauses().any(|pause| pause.has_ended(at(1))), expected, "{annotations:?}");
        }
    }
}
