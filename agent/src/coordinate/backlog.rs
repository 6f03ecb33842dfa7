//! The algorithms whose status or Event is still to be written.
//!
//! A turn writes only so many. If each turn looked at all that are left, the work would grow with their square.

use std::collections::{HashSet, VecDeque};

use nexus_shared::model::key::Key;

#[derive(Default)]
pub struct Backlog {
    order: VecDeque<Key>,
    members: HashSet<Key>,
}

impl Backlog {
    pub fn push(&mut self, key: Key) {
        if self.members.insert(key.clone()) {
            self.order.push_back(key);
        }
    }

    pub fn pop(&mut self) -> Option<Key> {
        self.order.pop_front().inspect(|key| _ = self.members.remove(key))
    }

    pub fn len(&self) -> usize {
        self.order.len()
    }
}
