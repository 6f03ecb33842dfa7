//! Runs a release's own programs: to make the fixtures, and to upgrade a fleet while they still run.

use std::{path::PathBuf, sync::Arc};

use nexus_tests::{ControlPlane, Fleet, Product, Running, objects::*};

use super::{assert_untouched, stored::Stored};
use crate::{common::product, sync::scene::Scene};

pub struct Release {
    format: u32,
    pub scene: Scene,
    coordinator: Running,
    agent: Running,
}

impl Release {
    /// If `NEXUS_RECORD_FORMAT_N` names a folder with that release's `nexus-agent` and `kubectl-nexus`.
    pub async fn to_record(format: u32) -> Option<Self> {
        let folder = PathBuf::from(std::env::var_os(format!("NEXUS_RECORD_FORMAT_{format}"))?);
        let release =
            Box::leak(Box::new(Product { agent: folder.join("nexus-agent"), plugin: folder.join("kubectl-nexus") }));
        let start = || Arc::new(ControlPlane::start().unwrap());
        let fleet = Fleet::new(release, "nexus", &start(), &[("eu", &start())]).unwrap();
        fleet.install();
        let mut scene = Scene::of(fleet, "referenced").await;
        // The names of Lease holders begin with the host's.
        scene.pod = scene.pod.env("HOSTNAME", "agent");
        let coordinator = scene.fleet.coordinator().await.env("HOSTNAME", "coordinator").start();
        Some(Self { format, agent: scene.start().await, scene, coordinator })
    }

    /// The coordinator goes first, and the old agent must go on syncing until it is replaced too.
    pub async fn save_and_upgrade(self, synced: &str) {
        let Self { format, scene, mut coordinator, mut agent } = self;
        let (before, start) = (Stored::read(&scene.fleet).await, scene.mark());
        before.save(format);
        let planes = [&scene.fleet.controller.plane, &scene.fleet.shard("eu").plane];
        let fleet = Fleet::new(product(), "nexus", planes[0], &[("eu", planes[1])]).unwrap();
        fleet.install();
        coordinator.terminate();
        let coordinator = fleet.coordinator().await.start();
        coordinator.says(200, "coordinating").await;
        scene.settle().await;
        let status = fleet.nexus("status");
        assert!(format!("{status}").contains("kubectl nexus join eu"), "{status}");
        assert_untouched(&scene, start, [&before, &Stored::read(&fleet).await]);

        let scene = Scene::of(fleet, "referenced").await;
        agent.terminate();
        let _agent = scene.start().await;
        scene.synced(synced).await;
        scene.settle().await;
        scene.reported().await;
        assert_untouched(&scene, start, [&before, &Stored::read(&scene.fleet).await]);
        assert_eq!(scene.shard.get(MLA, "ran").await, None);
    }
}
