//! What an agent has once, however many fleets it serves: its connections, its election and its telemetry.

use std::sync::Arc;

use anyhow::{Context, Result};
use nexus_shared::{api::Validity, cluster::Cluster, model::names};
use parking_lot::Mutex;
use tokio::sync::RwLock;

use crate::{
    cli::{SyncArgs, file_source},
    election::Election,
    health::Health,
    telemetry::{Metrics, Statsd},
};

pub struct Process {
    pub args: SyncArgs,
    pub controller: Cluster,
    pub shard: Cluster,
    pub election: Election,
    pub credential: Mutex<Option<Validity>>,
    /// Held for reading by each replacement, so that shutting down waits for it.
    pub replacing: Arc<RwLock<()>>,
    pub health: Health,
    pub metrics: Arc<Metrics>,
    pub statsd: Statsd,
}

impl Process {
    pub async fn connect(args: SyncArgs) -> Result<Self> {
        let (connect, timeout) =
            (if args.disable_http2 { Cluster::new } else { Cluster::distant }, args.common.request_timeout);
        let controller = connect(file_source(&args.controller_kubeconfig), names::AGENT_MANAGER, timeout);
        let shard = Cluster::new(args.common.source(), names::AGENT_MANAGER, timeout);
        controller.config().await.context("--controller-kubeconfig")?;
        shard.config().await.context("the shard's own cluster")?;
        Ok(Self {
            election: Election::new(
                args.common.source(),
                names::AGENT_MANAGER,
                args.shard_namespace(),
                names::AGENT_LEASE,
            ),
            metrics: Arc::new(Metrics::for_sync(&controller, &shard)),
            statsd: Statsd::from_environment(&args.statsd_prefix, &args.shard),
            credential: Mutex::default(),
            replacing: Arc::default(),
            health: Health::default(),
            args,
            controller,
            shard,
        })
    }

    /// How many times more requests it takes to keep busy, when most of their time is spent on the way.
    pub fn distance(&self) -> usize {
        (self.controller.round_trip().as_millis() / 50).min(4) as usize
    }
}
