//! Runs one control plane until Ctrl-C or the end of its input, and prints where its kubeconfig is.
//!
//! It drops nothing, as a test binary with servers in a `static` does not: the reaper alone cleans up.

use anyhow::Result;
use nexus_tests::ControlPlane;
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main]
async fn main() -> Result<()> {
    // A shell starts background jobs with SIGINT ignored, so the default action cannot be relied on.
    let mut interrupts = signal(SignalKind::interrupt())?;
    tokio::spawn(async move {
        interrupts.recv().await;
        std::process::exit(130);
    });

    let plane = ControlPlane::start()?;
    let kubeconfig = plane.admin().kubeconfig();
    println!("export KUBECONFIG={}", kubeconfig.path().display());
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    std::process::exit(0)
}
