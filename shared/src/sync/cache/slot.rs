//! One cached object, which hears both from a watch and from our own requests, in any order.

use crate::model::Version;

pub struct Slot<T> {
    /// Boxed, since most of a large fleet has no copy on any one shard.
    value: Option<Box<T>>,
    /// Of the value, or of the last one if it is gone.
    version: Version,
    news: News,
}

#[derive(Clone, Copy, PartialEq)]
enum News {
    /// Without a watch, an empty slot means "absent" only once we were told so.
    None,
    InOrder,
    /// A request has told it something that the watch has yet to bring.
    Ahead,
}

/// How an observation was made, which decides whether it can be out of date.
#[derive(Clone, Copy)]
pub enum Via {
    /// A list is taken even if its versions went backwards, as they do in a restore, unless one of our requests may
    /// have overtaken it.
    List,
    Watch,
    /// A request that was sent while the slot was at this version.
    Request(Version),
}

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Self { value: None, version: Version::default(), news: News::None }
    }
}

impl<T> Slot<T> {
    pub fn get(&self) -> Option<&T> {
        self.value.as_deref()
    }

    /// For what is known of the same version from elsewhere.
    pub fn get_mut(&mut self) -> Option<&mut T> {
        self.value.as_deref_mut()
    }

    pub fn version(&self) -> Version {
        self.version
    }

    /// The version of the object, if there is one.
    pub fn present(&self) -> Option<Version> {
        self.value.as_ref().map(|_| self.version)
    }

    /// While it is, an empty slot must be kept: it is what stops a late event from bringing the object back.
    pub fn is_ahead(&self) -> bool {
        self.news == News::Ahead
    }

    pub fn is_heard(&self) -> bool {
        self.news != News::None
    }

    /// Whether an observation is no older than what the slot holds. `version` is `None` for a 404, which has none.
    pub fn admits(&mut self, version: Option<Version>, via: Via) -> bool {
        let is_newer = version.is_some_and(|version| version > self.version);
        let is_same = version.is_some() && version == self.present();
        match via {
            Via::Request(asked_at) => is_newer || asked_at == self.version,
            Via::Watch => {
                if is_same {
                    self.news = News::InOrder;
                }
                is_newer
            }
            Via::List => !self.is_ahead() || is_newer || is_same || version.unwrap_or_default() == Version::default(),
        }
    }

    /// Returns what it held.
    pub fn set(&mut self, value: Option<T>, version: Option<Version>, via: Via) -> Option<T> {
        let moves = self.present() != value.as_ref().and(version);
        let is_ahead = matches!(via, Via::Request(_)) && (self.is_ahead() || moves);
        self.news = if is_ahead { News::Ahead } else { News::InOrder };
        self.version = version.unwrap_or(self.version);
        std::mem::replace(&mut self.value, value.map(Box::new)).map(|old| *old)
    }

    /// Goes back to never having heard of the object.
    pub fn forget(&mut self) {
        *self = Self::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_event_or_answer_never_replaces_a_newer_one() {
        let mut slot = Slot::default();
        slot.set(Some("new"), Some(Version(5)), Via::Watch);
        assert!(!slot.admits(Some(Version(4)), Via::Watch));
        assert!(!slot.admits(Some(Version(4)), Via::Request(Version(3))));
        assert!(!slot.admits(None, Via::Request(Version(3))));
        assert!(slot.admits(None, Via::Request(Version(5))));
        assert!(slot.admits(Some(Version(2)), Via::List));
    }

    #[test]
    fn what_we_deleted_is_not_brought_back_by_a_late_event_or_list() {
        let mut slot = Slot::default();
        slot.set(Some("copy"), Some(Version(5)), Via::Watch);
        slot.set(None, None, Via::Request(Version(5)));
        assert!(!slot.admits(Some(Version(5)), Via::Watch));
        assert!(!slot.admits(Some(Version(5)), Via::List));
        assert!(slot.is_ahead() && slot.admits(Some(Version(6)), Via::Watch));
    }
}
