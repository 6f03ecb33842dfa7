//! The Prometheus metrics. No label names an algorithm or a dependency.

use std::sync::atomic::AtomicU64;

use nexus_shared::cluster::Cluster;
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use tokio::time::Instant;

type Labels = Vec<(&'static str, String)>;
type Seconds = Gauge<f64, AtomicU64>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

pub fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.into_iter().map(|(name, value)| (name, value.to_owned())).collect()
}

pub struct Metrics {
    registry: Registry,
    clusters: Vec<(&'static str, Cluster)>,
    started: Instant,
    ready: Gauge,
    last_answer: Family<Labels, Seconds>,
    pub leader: Gauge,
    pub writes: Family<Labels, Counter>,
    pub objects: Family<Labels, Gauge>,

    pub reconciles: Family<Labels, Counter>,
    pub reconcile_duration: Histograms,
    pub queue_depth: Family<Labels, Gauge>,
    pub queue_wait: Histograms,
    pub retries: Counter,
    pub drift_repairs: Family<Labels, Counter>,
    pub check_lag: Seconds,
    pub credential_expiry: Gauge,

    pub heartbeat_age: Family<Labels, Seconds>,
    pub online: Family<Labels, Gauge>,
    pub behind: Family<Labels, Gauge>,
    pub webhook_posts: Family<Labels, Counter>,
}

/// From 1 ms to about a minute.
fn histogram() -> Histogram {
    Histogram::new(exponential_buckets(0.001, 4.0, 9))
}

impl Metrics {
    fn new(clusters: Vec<(&'static str, Cluster)>) -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("nexus"),
            clusters,
            started: Instant::now(),
            ready: Gauge::default(),
            last_answer: Family::default(),
            leader: Gauge::default(),
            writes: Family::default(),
            objects: Family::default(),
            reconciles: Family::default(),
            reconcile_duration: Family::new_with_constructor(histogram),
            queue_depth: Family::default(),
            queue_wait: Family::new_with_constructor(histogram),
            retries: Counter::default(),
            drift_repairs: Family::default(),
            check_lag: Gauge::default(),
            credential_expiry: Gauge::default(),
            heartbeat_age: Family::default(),
            online: Family::default(),
            behind: Family::default(),
            webhook_posts: Family::default(),
        };
        let Self { registry, ready, leader, last_answer, writes, objects, .. } = &mut metrics;
        registry.register("ready", "Whether /readyz passes", ready.clone());
        registry.register("leader", "Whether this replica does the work", leader.clone());
        registry.register("cluster_last_answer_seconds", "Time since a cluster last answered", last_answer.clone());
        registry.register("writes", "Writes, by kind and action", writes.clone());
        registry.register("objects", "Algorithms and held dependencies, by state", objects.clone());
        metrics
    }

    pub fn for_sync(controller: &Cluster, shard: &Cluster) -> Self {
        let mut metrics = Self::new(vec![("controller", controller.clone()), ("shard", shard.clone())]);
        let m = &mut metrics;
        m.registry.register("reconcile", "Reconciles, by kind and result", m.reconciles.clone());
        m.registry.register("reconcile_duration_seconds", "How long reconciles take", m.reconcile_duration.clone());
        m.registry.register("queue_depth", "Objects waiting for a worker, by priority", m.queue_depth.clone());
        m.registry.register("queue_wait_seconds", "How long objects wait for a worker", m.queue_wait.clone());
        m.registry.register("retries", "Retries scheduled after a failure", m.retries.clone());
        m.registry.register("drift_repairs", "Writes that undid a change made on the shard", m.drift_repairs.clone());
        m.registry.register(
            "periodic_check_lag_seconds",
            "How long the periodic check has been waiting",
            m.check_lag.clone(),
        );
        let help = "When the token for the controller cluster expires; 0 if it does not say";
        m.registry.register("credential_expiry_timestamp_seconds", help, m.credential_expiry.clone());
        metrics
    }

    pub fn for_coordinator(controller: &Cluster) -> Self {
        let mut metrics = Self::new(vec![("controller", controller.clone())]);
        let m = &mut metrics;
        m.registry.register(
            "shard_heartbeat_age_seconds",
            "Time since a shard's last heartbeat",
            m.heartbeat_age.clone(),
        );
        m.registry.register("shard_online", "Whether a shard's heartbeat is fresh and healthy", m.online.clone());
        m.registry.register(
            "shard_objects_behind",
            "Algorithms that a shard lacks in their current version",
            m.behind.clone(),
        );
        m.registry.register("webhook_posts", "Posts to the webhook, by result", m.webhook_posts.clone());
        metrics
    }

    pub fn wrote(&self, kind: &str, action: &str) {
        self.writes.get_or_create(&labels([("kind", kind), ("action", action)])).inc();
    }

    /// A replica that stops leading no longer knows these.
    pub fn stand_down(&self) {
        self.leader.set(0);
        self.check_lag.set(0.0);
        [&self.objects, &self.queue_depth, &self.online, &self.behind].into_iter().for_each(Family::clear);
        self.heartbeat_age.clear();
    }

    pub fn render(&self, ready: bool) -> String {
        self.ready.set(ready.into());
        for (name, cluster) in &self.clusters {
            let silence = cluster.since_last_answer().unwrap_or_else(|| self.started.elapsed());
            self.last_answer.get_or_create(&labels([("cluster", name)])).set(silence.as_secs_f64());
        }
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
