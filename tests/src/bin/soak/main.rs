//! `cargo soak`: three shards under random edits, rollouts, relabelling, lookalikes, crashes, refusals and link
//! faults, then a check of them.

mod member;
mod refusal;
mod rollouts;
mod sources;
mod variants;
mod verdict;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::Parser;
use fastrand::Rng;
use nexus_tests::{ControlPlane, Etcd, Fleet, Product, Profile, workspace_root};

use crate::{member::Member, refusal::Refusal, rollouts::Rollouts, sources::Sources, variants::Variants};

/// Shakes a local fleet of real API servers, and fails unless it ends converged with nothing harmed.
#[derive(Parser)]
#[command(bin_name = "cargo soak")]
struct Args {
    /// How long edits and faults go on
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Decides the random choices, though not how they interleave with the agents [default: random]
    #[arg(long)]
    seed: Option<u64>,
}

/// Name, region and access.
const SHARDS: [(&str, &str, &str); 3] =
    [("eu-1", "eu", "referenced"), ("eu-2", "eu", "namespace"), ("us-1", "us", "referenced")];
const BETWEEN_STEPS: Duration = Duration::from_millis(200);

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let seed = args.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    println!("Soaking three shards for {}, with seed {seed}", humantime::format_duration(args.duration));
    let fleet = start_fleet().await?;
    let coordinator_pod = fleet.coordinator().await;
    let mut coordinator = coordinator_pod.start();
    let mut members = Vec::new();
    for (name, region, access) in SHARDS {
        members.push(Member::join(&fleet, name, region, access).await?);
    }
    let mut rng = Rng::with_seed(seed);
    let variants = Variants::create(fleet.controller.client.clone(), &members).await;
    let mut rollouts = Rollouts::create(fleet.controller.client.clone()).await;
    let mut sources = Sources::create(fleet.controller.client.clone(), variants, &mut rng).await;
    verdict::converge(&fleet, &sources, &members).await?;

    let mut refusals = prepare_refusals(&fleet).await;

    let (mut done, started) = (BTreeMap::<&str, usize>::new(), Instant::now());
    while started.elapsed() < args.duration {
        for member in &mut members {
            member.tend()?;
            // Before the step, so that a deletion is judged by what was wanted when it was asked for.
            member.audit(&sources);
            Variants::check(member).await?;
            rollouts.check(member).await?;
        }
        for refusal in &mut refusals {
            refusal.end_if_due().await;
        }
        ensure!(coordinator.is_running(), "the coordinator exited:\n{}", coordinator.log());
        let member = &mut members[rng.usize(..SHARDS.len())];
        let step = match rng.u32(..1000) {
            0..100 => rollouts.change(&mut rng).await,
            100..250 => sources.edit(&mut rng).await,
            250..470 => sources.rotate(&mut rng).await,
            470..550 => sources.variants.change(&member.name, &mut rng).await,
            550..650 => sources.add_or_delete(&mut rng).await,
            650..710 => sources.pause_or_resume(&member.name, &mut rng).await,
            710..925 => member.drift(&sources, &mut rng).await,
            925..950 => member.add_lookalike(&sources, &mut rng).await,
            950..960 => rng.choice(&mut refusals).expect("there are refusals").begin(&mut rng).await,
            960..968 => member.slow_link(&mut rng),
            968..990 => member.break_link(&mut rng),
            990..998 => member.crash(),
            _ => {
                coordinator.kill();
                coordinator = coordinator_pod.start();
                "coordinator SIGKILLs"
            }
        };
        *done.entry(step).or_default() += 1;
        tokio::time::sleep(BETWEEN_STEPS).await;
    }

    sources.resume_all().await;
    members.iter_mut().for_each(Member::mend);
    for refusal in &mut refusals {
        refusal.end().await;
    }
    let calm = Instant::now();
    rollouts.wind_up().await;
    fleet.nexus("rollout promote staged --full --timeout 80s").success();
    let converged = verdict::converge(&fleet, &sources, &members).await;
    let took = calm.elapsed();
    println!("\n{} steps", done.values().sum::<usize>());
    done.iter().for_each(|(step, count)| println!("{count:>6}  {step}"));
    let harm = verdict::tally(&sources, &mut members).await;
    let prunes = converged?;
    println!("\nConverged {:.1} s after the last fault ended, with {prunes} prunes of held copies", took.as_secs_f64());
    harm
}

async fn prepare_refusals(fleet: &Fleet) -> Vec<Refusal> {
    let controller = &fleet.controller.client;
    let mut refusals = vec![
        Refusal::prepare(controller, "shardreports", "spells of refused reports").await,
        Refusal::prepare(controller, "dependencyindexes", "spells of a refused index").await,
    ];
    for (shard, plural) in fleet.shards.iter().zip(["secrets", "machinelearningalgorithms", "configmaps"]) {
        refusals.push(Refusal::prepare(&shard.client, plural, "spells of refused copies").await);
    }
    refusals
}

async fn start_fleet() -> Result<Fleet> {
    let product = Product::build(Profile::Dev)?;
    let etcd = Arc::new(Etcd::start()?);
    let start = || ControlPlane::builder().shared_etcd(&etcd).start().map(Arc::new);
    let (controller, planes) = (start()?, [start()?, start()?, start()?]);
    let shards: Vec<_> = SHARDS.iter().map(|(name, ..)| *name).zip(&planes).collect();
    let fleet = Fleet::new(product, "nexus", &controller, &shards)?;
    fleet.install();
    controller.start_controllers()?;
    for plane in &planes {
        plane.client().install_crds_from(workspace_root().join("manifests/mla")).await;
        plane.start_controllers()?;
    }
    Ok(fleet)
}
