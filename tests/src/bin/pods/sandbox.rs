//! Namespaces in which a kubelet can change nothing of the machine, and with which everything ends.

use std::{env, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use nexus_tests::Program;

pub const CNI_PLUGINS: &str = "/usr/lib/cni";

/// The three settings are machine-wide, and the kubelet writes them.
const FURNISH: &str = "
for folder in /run /var/lib /var/log /opt; do mount -t tmpfs tmpfs $folder; done
mount --make-rshared /
for setting in kernel/panic kernel/panic_on_oops vm/overcommit_memory; do
    cat /proc/sys/$setting > /run/${setting#*/}
    mount --bind /run/${setting#*/} /proc/sys/$setting
done
ip link set lo up
";

pub fn check_machine() -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "a kubelet needs root");
    let path = env::var_os("PATH").unwrap_or_default();
    let has = |program| env::split_paths(&path).any(|folder| folder.join(program).is_file());
    ensure!(
        ["buildah", "containerd", "ctr", "runc", "ip", "unshare"].into_iter().all(has)
            && Path::new(CNI_PLUGINS).join("bridge").is_file(),
        "run `apt-get install buildah containerd runc containernetworking-plugins iproute2` first"
    );
    Ok(())
}

/// Runs this program again, as the first process of new namespaces.
pub fn enter(args: &[&Path]) -> Result<()> {
    let status = Command::new("unshare")
        .args(["--net", "--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child", "--mount-proc"])
        .arg(env::current_exe()?)
        .args(args)
        .env("TMPDIR", "/var/lib")
        .status()
        .context("cannot run unshare")?;
    ensure!(status.success(), "the run failed");
    Ok(())
}

pub fn furnish() -> Result<()> {
    ensure!(std::process::id() == 1, "--inside is only for the namespaces that `cargo pods` makes");
    ensure!(Command::new("sh").args(["-ec", FURNISH]).status()?.success(), "cannot set up the namespaces");
    // The first process gets only the signals that it handles.
    tokio::spawn(async {
        if tokio::signal::ctrl_c().await.is_ok() {
            std::process::exit(130);
        }
    });
    Ok(())
}

pub fn complete(program: Program) -> Result<()> {
    let output = program.run();
    ensure!(output.code == 0, "{output}");
    Ok(())
}
