//! Makes the fixtures, by running a release's own programs.

use std::{path::Path, sync::Arc};

use nexus_tests::{ControlPlane, Fleet, Product, objects::*};
use serde_json::json;

use super::{SYNCED, stored::Stored};
use crate::sync::scene::{Scene, labelled};

/// `folder` holds the release's `nexus-agent` and `kubectl-nexus`.
pub async fn left_by(folder: &Path) -> Stored {
    let release =
        Box::leak(Box::new(Product { agent: folder.join("nexus-agent"), plugin: folder.join("kubectl-nexus") }));
    let start = || Arc::new(ControlPlane::start().unwrap());
    let fleet = Fleet::new(release, "nexus", &start(), &[("eu", &start())]).unwrap();
    fleet.install();
    let mut scene = Scene::of(fleet, "referenced").await;
    // The names of Lease holders begin with the host's.
    scene.pod = scene.pod.env("HOSTNAME", "agent");
    let mut coordinator = scene.fleet.coordinator().await.env("HOSTNAME", "coordinator").start();
    let mut agent = scene.start().await;

    let mut forecast = labelled(mla("forecast", "v1", &["secret/db", "configmap/cfg"]), "team", "risk");
    forecast["metadata"]["annotations"] = json!({"example.com/note": "copied"});
    let mut keyed = mla("keyed", "v1", &[]);
    keyed["spec"]["env"] = json!([{"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": "value"}}}]);
    scene.put(&[secret("db", "one"), config_map("cfg", "one"), keyed]).await;
    scene.put(&[annotated(forecast, "readiness", "has(self.spec.imageTag)")]).await;
    for name in ["frozen", "held", "leaving"] {
        scene.put(&[secret(&format!("{name}-db"), "one"), mla(name, "v1", &[&format!("secret/{name}-db")])]).await;
    }
    scene.synced(&format!("{SYNCED} frozen held")).await;
    scene.nexus("resync forecast", 0, "resynced");
    scene.nexus("pause frozen held --reason upgrade", 0, "acknowledged by 1 shard");
    scene.source.delete(MLA, "held").await;
    scene.shows("held", "Held", "paused").await;
    scene.put(&[mla("frozen", "v2", &["secret/frozen-db"]), secret("frozen-db", "two")]).await;
    scene.frozen("mla/frozen", "mla/frozen").await;
    scene.frozen("mla/frozen", "secret/frozen-db").await;
    scene.settle().await;
    scene.synced(SYNCED).await;
    scene.reported().await;
    agent.terminate();
    coordinator.terminate();
    Stored::read(&scene.fleet).await
}
