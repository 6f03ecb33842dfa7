//! The agent's queue: each item at most once, by priority and then in order, with one timer each.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use nexus_shared::{
    model::key::Key,
    sync::{Cause, Priority, Work},
};

pub const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Queue {
    order: BTreeMap<(Priority, u64), Key>,
    places: BTreeMap<Key, (Priority, u64)>,
    running: BTreeSet<Key>,
    timers: BTreeMap<Key, Timestamp>,
    failures: BTreeMap<Key, u32>,
    serial: u64,
}

impl Queue {
    pub fn push(&mut self, Work { key, priority, cause }: Work) {
        if cause == Cause::Changed {
            self.failures.remove(&key);
        }
        if self.places.get(&key).is_some_and(|(queued, _)| *queued <= priority) {
            return;
        }
        self.serial += 1;
        if let Some(old) = self.places.insert(key.clone(), (priority, self.serial)) {
            self.order.remove(&old);
        }
        self.order.insert((priority, self.serial), key);
    }

    pub fn peek(&self) -> Option<(Key, Priority)> {
        let ((priority, _), key) = self.order.iter().find(|(_, key)| !self.running.contains(key))?;
        Some((key.clone(), *priority))
    }

    /// The pass takes the place of the item's timer, so it must ask again for any that it still needs.
    pub fn pop(&mut self) -> Option<(Key, Priority)> {
        let (key, priority) = self.peek()?;
        self.order.remove(&self.places.remove(&key)?);
        self.timers.remove(&key);
        self.running.insert(key.clone());
        Some((key, priority))
    }

    pub fn rest(&mut self, key: &Key, again: Option<Duration>, now: Timestamp) {
        self.running.remove(key);
        self.failures.remove(key);
        self.timers.extend(again.map(|wait| (key.clone(), now + wait)));
    }

    pub fn retry(&mut self, key: &Key, now: Timestamp) {
        let failures = self.failures.get(key).copied().unwrap_or(0);
        let wait = (Duration::from_millis(500) * 8_u32.pow(failures.min(2))).min(LONGEST_BACK_OFF);
        self.rest(key, Some(wait), now);
        self.failures.insert(key.clone(), failures + 1);
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.values().min().copied()
    }

    pub fn fire_timers(&mut self, now: Timestamp) {
        let due: Vec<_> = self.timers.extract_if(.., |_, at| *at <= now).collect();
        for (key, _) in due {
            self.push(Work { key, priority: Priority::Background, cause: Cause::Check });
        }
    }
}
