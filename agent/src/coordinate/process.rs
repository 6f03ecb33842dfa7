//! What a coordinator has once, however many fleets it serves: its connection, its election and its telemetry.

use std::sync::Arc;

use anyhow::{Context, Result};
use nexus_shared::{cluster::Cluster, model::names};

use super::webhook::Journal;
use crate::{cli::CoordinateArgs, election::Election, health::Health, telemetry::Metrics};

pub const MANAGER: &str = "nexus-coordinator";

pub struct Process {
    pub args: CoordinateArgs,
    /// Writes go through a session's `writer`.
    pub reader: Cluster,
    pub election: Arc<Election>,
    pub health: Health,
    pub metrics: Arc<Metrics>,
    pub journal: Journal,
}

impl Process {
    pub async fn connect(args: CoordinateArgs) -> Result<Self> {
        let common = &args.common;
        let reader = Cluster::new(common.source(), MANAGER, common.request_timeout);
        reader.config().await.context("the controller cluster")?;
        Ok(Self {
            election: Arc::new(Election::new(common.source(), MANAGER, &common.namespace, names::COORDINATOR_LEASE)),
            health: Health::default(),
            metrics: Arc::new(Metrics::for_coordinator(&reader)),
            journal: Journal::default(),
            args,
            reader,
        })
    }
}
