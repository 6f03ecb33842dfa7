//! Runs one control plane until Ctrl-C, and prints where its kubeconfig is.
//!
//! It exits without dropping anything, like a test binary with servers in a `static`: the reaper alone cleans up.

use anyhow::Result;
use nexus_tests::ControlPlane;
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main]
async fn main() -> Result<()> {
    let plane = ControlPlane::start()?;
    let kubeconfig = plane.admin().kubeconfig();
    let mut interrupts = signal(SignalKind::interrupt())?;
    println!("export KUBECONFIG={}", kubeconfig.path().display());
    interrupts.recv().await;
    std::process::exit(0)
}
