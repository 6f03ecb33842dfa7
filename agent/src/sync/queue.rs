//! The work queue: each object at most once, the most urgent first, and never in two workers at a time.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use nexus_shared::{
    key::Key,
    planner::{Cause, Priority, Work},
};
use tokio::time::Instant;

use crate::{cli::QueueArgs, rate::Rate};

/// With their names in metrics.
pub const PRIORITIES: [(Priority, &str); 4] = [
    (Priority::Change, "change"),
    (Priority::Resync, "resync"),
    (Priority::Background, "background"),
    (Priority::Bookkeeping, "bookkeeping"),
];

/// How often waiting work looks for a worker that has stepped aside.
const LOOK_AGAIN: Duration = Duration::from_millis(100);

pub struct Turn {
    pub key: Key,
    pub priority: Priority,
    pub waited: Duration,
    /// How many of its turns in a row have failed.
    pub failures: u32,
}

pub enum Outcome {
    /// It wants another turn after this long, if given.
    Done(Option<Duration>),
    /// Retry it at this priority.
    Failed(Priority),
}

/// Its place in a line; the smaller goes first.
type Ticket = i64;

#[derive(Default)]
struct Item {
    queued: Option<(Priority, Ticket)>,
    /// While it is running: the priority of the next turn that it is owed.
    running: Option<Option<Priority>>,
    timer: Option<(Instant, Ticket)>,
    failures: u32,
}

pub struct Queue {
    args: QueueArgs,
    items: HashMap<Key, Item>,
    lines: [BTreeMap<Ticket, (Key, Instant)>; 4],
    timers: BTreeMap<(Instant, Ticket), (Key, Priority)>,
    tickets: Ticket,
    running: usize,
    /// Those of the running that take up no worker.
    aside: HashSet<Key>,
    /// When there may be a turn that the last `pop` had to refuse.
    look_again: Option<Instant>,
    retries: Rate,
}

impl Queue {
    pub fn new(args: &QueueArgs) -> Self {
        Self {
            retries: Rate::new(Duration::from_secs(1) / args.retry_rate.get(), args.retry_burst.get()),
            args: args.clone(),
            items: HashMap::new(),
            lines: Default::default(),
            timers: BTreeMap::new(),
            tickets: 0,
            running: 0,
            aside: HashSet::new(),
            look_again: None,
        }
    }

    pub fn add(&mut self, Work { key, priority, cause }: Work, now: Instant) {
        let item = self.items.entry(key.clone()).or_default();
        if cause == Cause::Changed {
            item.failures = 0;
        }
        if item.failures == 0 || (cause, priority) != (Cause::Check, Priority::Background) {
            self.enqueue(key, priority, cause == Cause::Unblocked, now);
        } else if item.timer.is_none() && item.queued.is_none() && item.running.is_none() {
            // The periodic check of an object that has used up its retries is one more retry.
            let turn = self.retries.reserve(now);
            self.set_timer(key, priority, turn);
        }
    }

    fn enqueue(&mut self, key: Key, priority: Priority, at_front: bool, now: Instant) {
        let item = self.items.entry(key.clone()).or_default();
        if let Some(again) = &mut item.running {
            *again = Some(again.map_or(priority, |again| again.min(priority)));
            return;
        }
        match item.queued {
            Some((queued, _)) if queued < priority || queued == priority && !at_front => return,
            Some((queued, ticket)) => _ = self.lines[queued as usize].remove(&ticket),
            None => {}
        }
        self.tickets += 1;
        let ticket = if at_front { -self.tickets } else { self.tickets };
        item.queued = Some((priority, ticket));
        self.lines[priority as usize].insert(ticket, (key, now));
    }

    fn set_timer(&mut self, key: Key, priority: Priority, at: Instant) {
        self.tickets += 1;
        self.items.entry(key.clone()).or_default().timer = Some((at, self.tickets));
        self.timers.insert((at, self.tickets), (key, priority));
    }

    /// The next turn, if a worker is free for it. Some workers are kept for changes.
    pub fn pop(&mut self, now: Instant) -> Option<Turn> {
        self.look_again = None;
        while let Some(timer) = self.timers.first_entry().filter(|timer| timer.key().0 <= now) {
            let (key, priority) = timer.remove();
            self.items.entry(key.clone()).or_default().timer = None;
            self.enqueue(key, priority, false, now);
        }
        let (priority, _) = PRIORITIES.into_iter().find(|(priority, _)| self.depth(*priority) > 0)?;
        let workers = self.args.workers.get();
        let kept_free = match priority {
            Priority::Change => 0,
            // Each of these reads both sides at once.
            Priority::Resync => workers * 5 / 8,
            Priority::Background | Priority::Bookkeeping => workers / 4,
        };
        if self.running - self.aside.len() >= workers - kept_free {
            self.look_again = Some(now + LOOK_AGAIN);
            return None;
        }
        let (_, (key, since)) = self.lines[priority as usize].pop_first()?;
        let item = self.items.entry(key.clone()).or_default();
        (item.queued, item.running) = (None, Some(None));
        if let Some(timer) = item.timer.take() {
            self.timers.remove(&timer);
        }
        self.running += 1;
        Some(Turn { key, priority, waited: now - since, failures: item.failures })
    }

    /// Independent: a turn that is held up by a slow link gives up its worker, so that small changes pass it.
    /// Only so many may, since each can hold a large object.
    pub fn step_aside(&mut self, key: &Key) {
        if self.aside.len() < self.args.workers.get().saturating_mul(2) {
            self.aside.insert(key.clone());
        }
    }

    /// Returns whether a retry was scheduled.
    pub fn finish(&mut self, turn: Turn, outcome: Outcome, now: Instant) -> bool {
        self.running -= 1;
        self.aside.remove(&turn.key);
        let item = self.items.entry(turn.key.clone()).or_default();
        let again = item.running.take().flatten();
        item.failures = if matches!(outcome, Outcome::Failed(_)) { item.failures.saturating_add(1) } else { 0 };
        let failures = item.failures;
        match (again, outcome) {
            (Some(priority), _) => self.enqueue(turn.key, priority, false, now),
            (None, Outcome::Done(Some(delay))) => {
                let priority = if delay < Duration::from_secs(3) {
                    turn.priority
                } else {
                    turn.priority.max(Priority::Background)
                };
                self.set_timer(turn.key, priority, now + delay.min(Duration::from_hours(24)));
            }
            (None, Outcome::Done(None)) => {
                self.items.remove(&turn.key);
                if self.items.len() * 8 < self.items.capacity() && self.items.capacity() > 1024 {
                    self.items.shrink_to_fit();
                }
            }
            (None, Outcome::Failed(priority)) if failures <= self.args.max_retries => {
                let backoff =
                    self.args.backoff_min.saturating_mul(1 << (failures - 1).min(30)).min(self.args.backoff_max);
                let at = (now + backoff.mul_f64(0.5 + fastrand::f64() / 2.0)).max(self.retries.reserve(now));
                self.set_timer(turn.key, priority, at);
                return true;
            }
            (None, Outcome::Failed(_)) => {}
        }
        false
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first_key_value().map(|((at, _), _)| *at).into_iter().chain(self.look_again).min()
    }

    pub fn depth(&self, priority: Priority) -> usize {
        self.lines[priority as usize].len()
    }

    pub fn len(&self) -> usize {
        self.lines.iter().map(BTreeMap::len).sum()
    }

    /// How long the oldest start-up or periodic check has been waiting.
    pub fn background_lag(&self, now: Instant) -> Duration {
        self.lines[Priority::Background as usize]
            .range(0..)
            .next()
            .map_or(Duration::ZERO, |(_, (_, since))| now - *since)
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use nexus_shared::key::Kind;

    use super::{Priority::*, *};

    fn queue(flags: &str) -> Queue {
        #[derive(Parser)]
        struct Flags {
            #[command(flatten)]
            queue: QueueArgs,
        }
        Queue::new(&Flags::parse_from(["queue"].into_iter().chain(flags.split_whitespace())).queue)
    }

    fn work(name: &str, priority: Priority, cause: Cause) -> Work {
        Work { key: Key::new(Kind::Mla, name), priority, cause }
    }

    fn drain(queue: &mut Queue, now: Instant) -> Vec<String> {
        std::iter::from_fn(|| queue.pop(now)).map(|turn| turn.key.name.to_string()).collect()
    }

    #[test]
    fn changes_go_before_resyncs_and_those_before_checks_each_object_once() {
        let (mut queue, now) = (queue(""), Instant::now());
        for (name, priority) in [("c", Background), ("a", Background), ("b", Resync), ("a", Change), ("b", Background)]
        {
            queue.add(work(name, priority, Cause::Changed), now);
        }
        assert_eq!(drain(&mut queue, now), ["a", "b", "c"]);
    }

    #[test]
    fn an_object_that_is_unblocked_goes_first_even_if_a_check_has_queued_it() {
        let (mut queue, now) = (queue(""), Instant::now());
        for (name, cause) in [("a", Cause::Changed), ("b", Cause::Check), ("b", Cause::Unblocked)] {
            queue.add(work(name, Background, cause), now);
        }
        assert_eq!(drain(&mut queue, now), ["b", "a"]);
    }

    #[test]
    fn an_object_that_changes_while_it_runs_gets_one_more_turn_afterwards() {
        let (mut queue, now) = (queue(""), Instant::now());
        queue.add(work("a", Background, Cause::Changed), now);
        let turn = queue.pop(now).unwrap();
        queue.add(work("a", Change, Cause::Changed), now);
        assert!(queue.pop(now).is_none());
        queue.finish(turn, Outcome::Done(None), now);
        assert_eq!(queue.pop(now).unwrap().priority, Change);
    }

    #[test]
    fn background_work_leaves_workers_free_for_changes() {
        let (mut queue, now) = (queue("--workers 4"), Instant::now());
        ["a", "b", "c", "d"].into_iter().for_each(|name| queue.add(work(name, Background, Cause::Check), now));
        assert_eq!(drain(&mut queue, now).len(), 3);
        ["e", "f"].into_iter().for_each(|name| queue.add(work(name, Change, Cause::Changed), now));
        assert_eq!(drain(&mut queue, now), ["e"]);
    }

    #[test]
    fn turns_that_a_slow_link_holds_up_make_room_for_others_up_to_a_bound() {
        let (mut queue, now) = (queue("--workers 1"), Instant::now());
        ["a", "b", "c", "d"].into_iter().for_each(|name| queue.add(work(name, Change, Cause::Changed), now));
        let turns = [(); 3].map(|()| {
            let turn = queue.pop(now).unwrap();
            assert!(queue.pop(now).is_none() && queue.next_timer().is_some());
            queue.step_aside(&turn.key);
            turn
        });
        assert!(queue.pop(now).is_none());
        turns.into_iter().for_each(|turn| _ = queue.finish(turn, Outcome::Done(None), now));
        assert_eq!(drain(&mut queue, now), ["d"]);
    }

    #[test]
    fn retries_back_off_and_then_wait_for_a_change_or_the_periodic_check() {
        let (mut queue, mut now) = (queue("--max-retries 4 --backoff-min 1s --backoff-max 4s"), Instant::now());
        queue.add(work("a", Change, Cause::Changed), now);
        for longest in [1, 2, 4, 4].map(Duration::from_secs) {
            let turn = queue.pop(now).unwrap();
            assert!(queue.finish(turn, Outcome::Failed(Background), now));
            let wait = queue.next_timer().unwrap() - now;
            assert!((longest / 2..=longest).contains(&wait), "{wait:?}");
            now += wait;
        }
        for _ in 0..2 {
            let turn = queue.pop(now).unwrap();
            assert!(!queue.finish(turn, Outcome::Failed(Background), now) && queue.next_timer().is_none());
            queue.add(work("a", Background, Cause::Check), now);
        }
        queue.add(work("a", Change, Cause::Changed), now);
        assert_eq!(queue.pop(now).unwrap().failures, 0);
    }

    #[test]
    fn retries_of_all_objects_share_one_rate() {
        let (mut queue, now) = (queue("--retry-rate 1 --retry-burst 2"), Instant::now());
        for name in ["a", "b", "c", "d", "e"] {
            queue.add(work(name, Change, Cause::Changed), now);
            let turn = queue.pop(now).unwrap();
            queue.finish(turn, Outcome::Failed(Background), now);
        }
        assert_eq!(drain(&mut queue, now + Duration::from_secs(1)).len(), 3);
    }
}
