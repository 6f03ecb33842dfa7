//! `nexus-agent sync`: finds both clusters, wins the shard's Lease, and runs one session after another.

mod confirm;
mod credential;
mod heartbeat;
mod poll;
mod queue;
mod reconcile;
mod replace;
mod reporter;
mod session;

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use nexus_shared::{
    api::{Ledger, Rivalry, ShardSpec, Validity},
    cluster::{self, Cluster, Collection, Detail, Error, Mode},
    model::{
        Tags,
        names::{self, annotation},
    },
    placement::Member,
    sync::Side,
};
use parking_lot::Mutex;
use tokio::{
    sync::RwLock,
    time::{Instant, sleep},
};

use crate::{
    cli::{SyncArgs, file_source},
    election::Election,
    health::{Health, State},
    shutdown,
    telemetry::{Metrics, Statsd},
};

/// Between attempts to get going.
const RETRY: Duration = Duration::from_secs(3);

/// What lasts for the life of the process.
pub struct Agent {
    args: SyncArgs,
    controller: Cluster,
    shard: Cluster,
    shard_namespace: String,
    election: Election,
    ledger: Mutex<Ledger>,
    rivalry: Mutex<Rivalry>,
    credential: Mutex<Option<Validity>>,
    /// Why the last session ended.
    setback: Mutex<Option<String>>,
    /// Held for reading by each replacement, so that shutting down waits for it.
    replacing: Arc<RwLock<()>>,
    health: Health,
    metrics: Arc<Metrics>,
    statsd: Statsd,
}

pub async fn run(args: SyncArgs) -> Result<()> {
    let stop = shutdown::requested()?;
    let (connect, timeout) =
        (if args.disable_http2 { Cluster::new } else { Cluster::distant }, args.common.request_timeout);
    let controller = connect(file_source(&args.controller_kubeconfig), names::AGENT_MANAGER, timeout);
    let shard = Cluster::new(args.common.source(), names::AGENT_MANAGER, timeout);
    controller.config().await.context("--controller-kubeconfig")?;
    shard.config().await.context("the shard's own cluster")?;
    let shard_namespace = args.shard_namespace.clone().unwrap_or_else(|| args.common.namespace.clone());
    let agent = Arc::new(Agent {
        election: Election::new(args.common.source(), names::AGENT_MANAGER, &shard_namespace, names::AGENT_LEASE),
        metrics: Arc::new(Metrics::for_sync(&controller, &shard)),
        statsd: Statsd::from_environment(&args.statsd_prefix, &args.shard),
        ledger: Mutex::default(),
        rivalry: Mutex::default(),
        credential: Mutex::default(),
        setback: Mutex::default(),
        replacing: Arc::default(),
        health: Health::default(),
        args,
        controller,
        shard,
        shard_namespace,
    });
    let (version, SyncArgs { shard, common, .. }) = (env!("CARGO_PKG_VERSION"), &agent.args);
    tracing::info!(version, shard, namespace = common.namespace, "starting");
    let server = agent.health.serve(common.listen.as_deref(), agent.metrics.clone()).await?;
    let outcome = tokio::select! {
        refusal = agent.work() => refusal.map(|never| match never {}),
        never = credential::keep_fresh(&agent) => match never {},
        stopped = server => Err(stopped),
        () = stop => Ok(()),
    };
    let _ = tokio::time::timeout(Duration::from_secs(10), agent.replacing.write()).await;
    agent.election.resign().await;
    outcome
}

impl Agent {
    fn in_controller(&self, kind: &str) -> Collection {
        cluster::resource(kind).within(&self.args.common.namespace)
    }

    /// How many times more requests it takes to keep busy, when most of their time is spent on the way.
    fn distance(&self) -> usize {
        (self.controller.round_trip().as_millis() / 50).min(4) as usize
    }

    /// The cluster, the fleet's namespace in it, and what messages call it.
    fn side(&self, side: Side) -> (&Cluster, &str, &'static str) {
        match side {
            Side::Source => (&self.controller, &self.args.common.namespace, "controller"),
            Side::Copy => (&self.shard, &self.shard_namespace, "shard"),
        }
    }

    /// Ends only if the agent is set up in a way that can never work.
    async fn work(self: &Arc<Self>) -> Result<Infallible> {
        let mut may_create_shard = true;
        // Why the shard is out of reach, for as long as this replica does not lead.
        let cut_off = Mutex::new(None);
        let mut cluster = self.identify(&cut_off).await?;
        loop {
            let excusing = heartbeat::keep_excusing(self, &cluster, &cut_off);
            let lead = async |annotations| self.lead(annotations, &cluster, &mut may_create_shard).await;
            let lost = self.election.term(self.standing_by(&cut_off), excusing, lead).await;
            self.metrics.stand_down();
            self.health.set(State::Failing(format!("stopped syncing: in the shard cluster, {lost}")));
            *cut_off.lock() = Some(format!("in the shard cluster, {lost}"));
            cluster = tokio::select! {
                cluster = self.identify(&cut_off) => cluster?,
                never = heartbeat::keep_excusing(self, &cluster, &cut_off) => match never {},
            };
        }
    }

    /// A standby is ready only if it could take over.
    fn standing_by(&self, cut_off: &Mutex<Option<String>>) -> impl AsyncFnMut(Result<String, String>) {
        let mut checked = (Instant::now(), Ok(()));
        async move |holder: Result<String, String>| {
            *cut_off.lock() = holder.as_ref().err().map(|problem| format!("in the shard cluster, {problem}"));
            if checked.0.elapsed() > Duration::from_secs(10) {
                let (controller, shard) =
                    tokio::join!(self.namespace_uid(Side::Source), self.namespace_uid(Side::Copy));
                checked = (Instant::now(), controller.and(shard).map(drop));
            }
            let state =
                checked.1.clone().and(holder).map(|holder| format!("standing by while {holder} syncs this shard"));
            self.health.set(state.map_or_else(State::Failing, State::Working));
        }
    }

    /// Waits until both clusters answer. Returns the UID of the shard's namespace, which stands for the cluster.
    async fn identify(&self, cut_off: &Mutex<Option<String>>) -> Result<String> {
        loop {
            let uids = async { tokio::join!(self.namespace_uid(Side::Source), self.namespace_uid(Side::Copy)) };
            let (uids, source, copy) =
                tokio::join!(uids, self.is_supported(Side::Source), self.is_supported(Side::Copy));
            *cut_off.lock() = uids.1.clone().err();
            match uids {
                (Ok(controller), Ok(shard)) if controller == shard => bail!(
                    "refusing to sync: both sides are the same cluster, where the copies would be the sources; \
                     point --controller-kubeconfig at the controller cluster and --kubeconfig at the shard"
                ),
                (Ok(_), Ok(shard)) => match source.and(copy) {
                    Ok(()) => return Ok(shard),
                    Err(problem) => self.health.set(State::Failing(problem)),
                },
                (Err(problem), Ok(_)) | (Ok(_), Err(problem)) => self.health.set(State::Failing(problem)),
                (Err(one), Err(other)) => self.health.set(State::Failing(format!("{one}; {other}"))),
            };
            sleep(RETRY).await;
        }
    }

    async fn is_supported(&self, side: Side) -> Result<(), String> {
        let (cluster, _, which) = self.side(side);
        let too_old =
            cluster.obsolescence().await.map_err(|error| format!("cannot see the {which} cluster: {error}"))?;
        too_old.map_or(Ok(()), |why| Err(format!("refusing to sync: the {which} cluster {why}")))
    }

    async fn namespace_uid(&self, side: Side) -> Result<String, String> {
        let (cluster, name, which) = self.side(side);
        match cluster.get(&cluster::resource("Namespace").cluster_wide(), name, Detail::Metadata).await {
            Ok(Some(namespace)) if namespace.meta.deletion_timestamp.is_none() => Ok(namespace.meta.uid),
            Ok(Some(_)) => Err(format!("namespace {name} is being deleted in the {which} cluster")),
            Ok(None) => Err(format!("the {which} cluster has no namespace {name}; create it, or correct --namespace")),
            Err(error) => Err(format!("cannot see the {which} cluster: {error}")),
        }
    }

    async fn lead(self: &Arc<Self>, annotations: Tags, cluster: &str, may_create_shard: &mut bool) -> Infallible {
        let ledger = annotations.get(annotation::LEDGER).and_then(|json| serde_json::from_str(json).ok());
        *self.ledger.lock() = ledger.unwrap_or_default();
        self.metrics.leader.set(1);
        loop {
            let started = Instant::now();
            let ended = match tokio::join!(self.find_shard(may_create_shard), heartbeat::Heart::fetch(self)) {
                (Ok(member), Ok(heartbeat)) => session::run(self, &member, cluster, heartbeat).await,
                (Err(problem), _) => problem,
                (_, Err(error)) => heartbeat::Missed::from(error).to_string(),
            };
            self.health.set(State::Failing(ended.clone()));
            *self.setback.lock() = Some(ended);
            sleep(RETRY.saturating_sub(started.elapsed())).await;
        }
    }

    /// A Shard that is deleted while we run stays deleted.
    async fn find_shard(&self, may_create: &mut bool) -> Result<Member, String> {
        let name = &self.args.shard;
        let explain = |error| match error {
            Error::NotServed(_) => "the controller cluster has no Shard CRD; run `kubectl nexus install`".to_owned(),
            error => format!("cannot see Shard \"{name}\" in the controller cluster: {error}"),
        };
        let missing =
            || format!("Shard \"{name}\" does not exist, so nothing is synced; run `kubectl nexus join {name}`");
        let shards = self.in_controller("Shard");
        let shard = match self.controller.get(&shards, name, Detail::Whole).await.map_err(explain)? {
            Some(shard) => shard,
            None if *may_create => {
                let shard = nexus_shared::api::Shard::new(name, ShardSpec::default());
                let created = self.controller.create(&shards, &shard, Mode::Real).await;
                created
                    .map_err(|error| if matches!(error, Error::Forbidden(_)) { missing() } else { explain(error) })?
            }
            None => return Err(missing()),
        };
        *may_create = false;
        Some(Member::new(&shard)).filter(|member| !member.terminating).ok_or_else(missing)
    }

    /// Stores the ledger now. `what` names the part of it that cannot wait.
    async fn store(&self, what: &str) -> Result<(), String> {
        self.election.renew().await.map_err(|error| format!("cannot store {what}: {error}"))
    }

    /// Changes the ledger. It reaches the shard with the next renewal of the Lease.
    fn note(&self, change: impl FnOnce(&mut Ledger)) {
        let mut ledger = self.ledger.lock();
        change(&mut ledger);
        self.election.annotate(annotation::LEDGER, serde_json::to_string(&*ledger).unwrap_or_default());
    }
}
