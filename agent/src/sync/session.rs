//! One stretch of syncing, under one Shard and one epoch: feeds the planner and runs what it asks for.

use std::{collections::BTreeSet, convert::Infallible, sync::Arc, time::Duration};

use jiff::Timestamp;
use nexus_shared::{
    api::{Access, Definitions},
    cluster::{self, Cache, Event, Feeds, Filter, Target, room::Room},
    model::{Change, Kind, Object, Stream},
    placement::{Member, Topology},
    sync::{Allowance, Planner, Seen, Settings, Side},
};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};

use super::{
    Agent, confirm,
    heartbeat::Heart,
    poll,
    queue::{self, Queue},
    reconcile,
    reporter::Reporter,
};
use crate::{health::State, telemetry::set_count};

/// Of the specs that wait for their turn. Any more are read again then.
const KEPT_BYTES: usize = 16 << 20;

pub struct Session {
    pub agent: Arc<Agent>,
    pub heart: Heart,
    pub feeds: Mutex<Feeds>,
    pub queue: Mutex<Queue>,
    pub definitions: Mutex<Definitions>,
    /// The kinds of algorithms whose CRDs have not been looked at since their last list.
    pub newly_listed: Mutex<BTreeSet<Kind>>,
    pub room: Room,
    allowance: Allowance,
    planner: Mutex<Planner>,
    on_work: Notify,
    pub on_report: Notify,
    pub on_confirm: Notify,
    on_streams: Notify,
}

/// Says why it ended.
pub async fn run(agent: &Arc<Agent>, member: &Member, cluster: &str, heartbeat: Option<Object>) -> String {
    // A replacement outlives its session, and no pause may be acknowledged before it ends.
    drop(agent.replacing.write().await);
    let (heart, reports) = tokio::join!(Heart::start(agent, member, cluster, heartbeat), Reporter::fetch(agent));
    let heart = match heart {
        Ok(heart) => heart,
        Err(problem) => return problem,
    };
    let ledger = agent.ledger.lock().clone();
    let settings = Settings {
        namespace: agent.side(Side::Source).1.into(),
        shard: member.name.clone(),
        shard_uid: member.uid.clone(),
        access: member.spec.access,
        owner: agent.args.owner.clone(),
        epoch: ledger.epoch,
        budget: agent.args.delete_budget,
    };
    let mut planner = Planner::new(settings, ledger.deletions);
    planner.follow_own_shard_alone();
    let reporter = match reports {
        Ok(reports) => Reporter::new(reports, member, &mut planner),
        Err(error) => return format!("cannot read this shard's reports in the controller cluster: {error}"),
    };
    let definitions = match confirm::definitions::load(agent).await {
        Ok(definitions) => definitions,
        Err(error) => return format!("cannot read the ledger in the shard cluster: {error}"),
    };
    let session = Arc::new(Session {
        agent: agent.clone(),
        heart,
        feeds: Mutex::default(),
        queue: Mutex::new(Queue::new(&agent.args.queue)),
        definitions: Mutex::new(definitions),
        newly_listed: Mutex::default(),
        room: Room::default(),
        allowance: Allowance::new(KEPT_BYTES),
        planner: Mutex::new(planner),
        on_work: Notify::new(),
        on_report: Notify::new(),
        on_confirm: Notify::new(),
        on_streams: Notify::new(),
    });
    tokio::select! {
        ended = session.supervise() => ended,
        ended = session.heart.keep_beating(agent) => ended,
        never = session.dispatch() => match never {},
        never = session.check_periodically() => match never {},
        never = reporter.run(&session) => match never {},
        ended = confirm::run(&session) => ended,
        never = poll::run(&session), if member.spec.access == Access::Referenced => match never {},
    }
}

impl Session {
    /// For looking at the planner without changing it.
    pub fn inspect<R>(&self, look: impl FnOnce(&Planner) -> R) -> R {
        look(&self.planner.lock())
    }

    /// Calls the planner and queues the work that follows.
    pub fn plan<R>(&self, call: impl FnOnce(&mut Planner, Timestamp) -> R) -> R {
        let mut planner = self.planner.lock();
        let result = call(&mut planner, self.agent.controller.now());
        if planner.needs_all_shards() || planner.needs_pods() {
            self.on_streams.notify_one();
        }
        let work = planner.take_work();
        if !work.is_empty() {
            let (mut queue, now) = (self.queue.lock(), Instant::now());
            work.into_iter().for_each(|work| queue.add(work, now));
            self.on_work.notify_one();
            self.on_report.notify_one();
        }
        result
    }

    /// Keeps the feeds, the health and the gauges in step with the planner.
    async fn supervise(self: &Arc<Self>) -> String {
        let agent = &self.agent;
        loop {
            let (blind, obsolete) = self.plan(|planner, now| {
                planner.tick(now);
                (planner.blind().map(str::to_owned), planner.is_obsolete())
            });
            if obsolete {
                return format!("Shard \"{}\" was deleted or its access changed; starting over", agent.args.shard);
            }
            self.planner.lock().follow_all_shards_if_needed();
            self.planner.lock().follow_pods_if_needed();
            self.follow();
            if self.plan(|planner, _| planner.take_relist()) {
                self.feeds.lock().relist();
            }
            let trouble = agent.election.trouble().map(|trouble| format!("in the shard cluster, {trouble}"));
            let is_listing = trouble.is_none() && blind.is_some() && !cluster::is_blinded(&self.feeds.lock());
            agent.health.set(match self.heart.set_problem(trouble.or(blind)) {
                None => State::Working("syncing".into()),
                Some(step) if is_listing => State::Starting(step),
                Some(problem) => State::Failing(problem),
            });
            self.export_queue();
            tokio::select! {
                () = sleep(Duration::from_secs(1)) => {}
                () = self.on_streams.notified() => {}
            }
        }
    }

    fn export_queue(&self) {
        let (queue, metrics) = (self.queue.lock(), &self.agent.metrics);
        for (priority, name) in queue::PRIORITIES {
            set_count(&metrics.queue_depth, ("priority", name), queue.depth(priority));
        }
        metrics.check_lag.set(queue.background_lag(Instant::now()).as_secs_f64());
        self.agent.statsd.queue_length(queue.len());
    }

    async fn dispatch(self: &Arc<Self>) -> Infallible {
        let mut workers = JoinSet::new();
        loop {
            let wake_at = {
                let (mut queue, now) = (self.queue.lock(), Instant::now());
                queue.distance = self.agent.distance();
                while let Some(turn) = queue.pop(now) {
                    workers.spawn(reconcile::run(self.clone(), turn));
                }
                queue.next_timer().unwrap_or(now + Duration::from_secs(60))
            };
            tokio::select! {
                Some(joined) = workers.join_next() => {
                    // Going on with an item stuck in mid-pass would hide the fault.
                    if let Err(error) = joined && error.is_panic() {
                        std::panic::resume_unwind(error.into_panic());
                    }
                }
                () = self.on_work.notified() => {}
                () = sleep_until(wake_at) => {}
            }
        }
    }

    async fn check_periodically(&self) -> Infallible {
        loop {
            sleep(self.agent.args.queue.check_interval.mul_f64(0.8 + 0.2 * fastrand::f64())).await;
            self.plan(|planner, _| planner.check_all());
        }
    }
}

impl Cache for Session {
    type Kept = Seen;

    fn feeds(&self) -> &Mutex<Feeds> {
        &self.feeds
    }

    fn targets(&self) -> Vec<Target> {
        let planner = self.planner.lock();
        let target = |stream: &Stream| {
            let (cluster, namespace, _) = self.agent.side(if stream.is_in_shard() { Side::Copy } else { Side::Source });
            let mut target = cluster::target(cluster, namespace, stream, planner.topology());
            if *stream == Stream::Shards && !planner.follows_all_shards() {
                target.filter = Filter::Named(self.agent.args.shard.clone());
            }
            target
        };
        planner.streams().iter().map(target).collect()
    }

    fn keeper(self: &Arc<Self>) -> impl Fn(&Stream, Object) -> Seen + Clone + Send + Sync + 'static {
        let (owner, session) = (self.agent.args.owner.clone(), Arc::downgrade(self));
        move |stream, object| match (Seen::new(stream, object, &owner), session.upgrade()) {
            (seen, Some(session)) => session.planner.lock().trim(seen).within(&session.allowance),
            (seen, None) => seen,
        }
    }

    fn receive(&self, stream: &Stream, event: Event<Seen>) {
        let structural =
            Topology::STREAMS.contains(stream) || matches!(event, Event::Lost(_) | Event::Change(Change::Listed(..)));
        if let (Stream::Sources(kind), Event::Change(Change::Listed(sources, _))) = (stream, &event)
            && !kind.is_dependency()
        {
            self.newly_listed.lock().insert(kind.clone());
            // With no UID to compare, a kind that is found empty may have had its CRD made anew.
            if sources.is_empty() && self.definitions.lock().uid(kind).is_none() {
                self.plan(|planner, _| planner.doubt_unlisted(kind));
            }
        }
        self.plan(|planner, now| match event {
            Event::Change(change) => planner.observe(stream, change, now),
            Event::Lost(outage) => planner.lose(stream, outage, now),
        });
        if structural {
            self.on_streams.notify_one();
            self.on_report.notify_one();
            self.on_confirm.notify_one();
        }
    }
}
