//! In which order the moves of the agent and of the world are made: at random, or fairly until all is at rest.

use std::time::Duration;

use nexus_shared::{api::Access, model::stream::Stream, sync::Action};

use crate::{
    driver::{Fault, Model},
    queue::LONGEST_BACK_OFF,
    record::Situation,
};

const WORKERS: usize = 3;

/// A stretch of moves in random order.
#[derive(Clone, Copy, Debug)]
pub struct Burst {
    pub seed: u64,
    pub moves: u32,
}

enum Move {
    Deliver(Stream),
    BeginPass,
    Work(usize),
    Confirm,
    Report,
    Collect,
    Grant,
    Publish,
    Land,
}

impl Model {
    fn streams_with_news(&self) -> Vec<Stream> {
        let feeds = self.agent.feeds.iter().filter(|(stream, feed)| feed.has_news(stream, &self.world));
        feeds.map(|(stream, _)| stream.clone()).collect()
    }

    pub fn wait(&mut self, span: Duration) {
        self.world.now += span;
        self.agent.planner.tick(self.world.now);
        self.agent.queue.fire_timers(self.world.now);
        self.take_work();
    }

    /// Some bursts stall streams or a worker, fail requests, or stop with a write on its way.
    pub fn burst(&mut self, Burst { seed, moves }: Burst) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (stalls, flaky, slow_worker) = (rng.u8(..3) == 0, rng.u8(..4) == 0, rng.bool());
        let stalled: Vec<_> = self.agent.feeds.keys().filter(|_| stalls && rng.u8(..3) == 0).cloned().collect();
        let slow = self
            .agent
            .workers
            .iter()
            .find(|worker| slow_worker && worker.sending().is_some())
            .map(|worker| worker.key().clone());
        let stops = [Action::Delete, Action::Replace, Action::Orphan, Action::Update, Action::Bookkeeping];
        let stop_at = &stops[..[0, 3, 3, 5][rng.usize(..4)]];
        let mut idle = 0;
        for _ in 0..moves {
            let news = self.streams_with_news().into_iter().filter(|stream| !stalled.contains(stream));
            let mut choices: Vec<_> = news.map(Move::Deliver).collect();
            let workers = self.agent.workers.iter().enumerate().filter(|(_, w)| Some(w.key()) != slow.as_ref());
            choices.extend(workers.map(|(index, _)| Move::Work(index)));
            if self.agent.workers.len() < WORKERS && self.agent.queue.peek().is_some() {
                choices.push(Move::BeginPass);
            }
            idle += u32::from(choices.is_empty());
            if choices.is_empty() || rng.u8(..6) == 0 {
                choices = vec![Move::Confirm, Move::Confirm, Move::Report, Move::Collect, Move::Grant, Move::Publish];
                choices.extend(self.agent.late.first().map(|_| Move::Land));
            }
            let fault =
                [Fault::Refused, Fault::Unanswered, Fault::Late].get(rng.usize(..10)).copied().filter(|_| flaky);
            match choices.swap_remove(rng.usize(..choices.len())) {
                Move::Deliver(stream) => self.deliver(&stream),
                Move::BeginPass => _ = self.begin_pass(),
                Move::Work(index) => {
                    self.work(index, fault);
                    let sending = self.agent.workers.get(index).and_then(|worker| worker.sending());
                    if sending == Some(Action::Replace) && rng.u8(..8) == 0 {
                        self.restart();
                    }
                    if sending.is_some_and(|action| stop_at.contains(&action)) && rng.bool() {
                        break;
                    }
                }
                Move::Confirm => _ = self.confirm(fault),
                Move::Report => self.report(),
                Move::Collect => self.collect_garbage(),
                Move::Grant => self.world.grant(),
                Move::Publish if self.world.has_coordinator => self.world.publish(),
                Move::Publish if self.world.access == Access::Referenced => self.poll(),
                Move::Publish => {}
                Move::Land => self.land_late_write(),
            }
            if idle > 10 {
                break;
            }
        }
        self.wait(Duration::from_millis(rng.u64(..600)));
    }

    fn collect_garbage(&mut self) {
        let collected = self.world.collect_garbage();
        self.record.note_if(collected > 0, Situation::GarbageCollected);
    }

    /// Returns whether any stream had news.
    pub fn catch_up(&mut self) -> bool {
        let streams = self.streams_with_news();
        for stream in &streams {
            while self.agent.feeds.get(stream).is_some_and(|feed| feed.has_news(stream, &self.world)) {
                self.deliver(stream);
            }
        }
        !streams.is_empty()
    }

    /// Finishes the open passes, or else runs the next one. Returns whether there was any.
    pub fn run_pass(&mut self) -> bool {
        let any = !self.agent.workers.is_empty() || self.begin_pass();
        for moves in 0.. {
            if self.agent.workers.is_empty() {
                break;
            }
            assert!(moves < 200, "the pass of {} never ends", self.agent.workers[0].key());
            self.work(0, None);
        }
        any
    }

    /// Makes every move that needs no time to pass.
    pub fn drain(&mut self) {
        let most_passes = self.record.passes + 50 * (self.world.algorithms().len() + 10);
        loop {
            while self.catch_up() | self.run_pass() || self.confirm(None) {
                assert!(self.record.passes < most_passes, "passes wake each other for ever");
            }
            let revisions = (self.world.controller.revision, self.world.shard.revision);
            self.collect_garbage();
            self.world.coordinate();
            if revisions == (self.world.controller.revision, self.world.shard.revision) {
                return self.report();
            }
        }
    }

    /// Runs, without `check_all`, until every timer has had two turns since the last write.
    pub fn settle(&mut self) {
        let mut last_write = (self.world.shard.revision, self.world.now);
        for _ in 0..500 {
            self.drain();
            if last_write.0 != self.world.shard.revision {
                last_write = (self.world.shard.revision, self.world.now);
            }
            match self.agent.queue.next_timer().filter(|at| *at <= last_write.1 + 2 * LONGEST_BACK_OFF) {
                Some(at) => self.wait(at.duration_since(self.world.now).unsigned_abs()),
                None => return,
            }
        }
        panic!("the shard never comes to rest");
    }
}
