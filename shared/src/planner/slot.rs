//! One cached object, which hears both from a watch and from our own requests, in any order.

use crate::object::Version;

pub(super) struct Slot<T> {
    value: Option<T>,
    /// Of the value, or of the last one if it is gone.
    version: Version,
}

/// How an observation was made, which decides whether it can be out of date.
#[derive(Clone, Copy)]
pub(super) enum Via {
    /// A watch follows a list and replays whatever is newer, so a list is always taken. It is also how versions that
    /// went backwards in a restore get in.
    List,
    Watch,
    /// A request that was sent while the slot was at this version.
    Request(Version),
}

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Self { value: None, version: Version::default() }
    }
}

impl<T> Slot<T> {
    pub fn get(&self) -> Option<&T> {
        self.value.as_ref()
    }

    pub fn version(&self) -> Version {
        self.version
    }

    /// The version of the object, if there is one.
    pub fn present(&self) -> Option<Version> {
        self.value.as_ref().map(|_| self.version)
    }

    /// `version` is `None` for a 404, which has none.
    pub fn accepts(&self, version: Option<Version>, via: Via) -> bool {
        match via {
            Via::List => true,
            Via::Request(asked_at) if asked_at == self.version => true,
            Via::Watch | Via::Request(_) => version.is_some_and(|version| version > self.version),
        }
    }

    /// Returns what it held.
    pub fn set(&mut self, value: Option<T>, version: Option<Version>) -> Option<T> {
        self.version = version.unwrap_or(self.version);
        std::mem::replace(&mut self.value, value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_event_or_answer_never_replaces_a_newer_one() {
        let mut slot = Slot::default();
        slot.set(Some("new"), Some(Version(5)));
        assert!(!slot.accepts(Some(Version(4)), Via::Watch));
        assert!(!slot.accepts(Some(Version(4)), Via::Request(Version(3))));
        assert!(!slot.accepts(None, Via::Request(Version(3))));
        assert!(slot.accepts(None, Via::Request(Version(5))));
        assert!(slot.accepts(Some(Version(2)), Via::List));
    }
}
