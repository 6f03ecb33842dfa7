//! Builds the product's binaries, once per process.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use crate::{Kubeconfig, Kubectl, Program, progress};

#[derive(Clone, Copy, Debug)]
pub enum Profile {
    Dev,
    Release,
}

#[derive(Debug)]
pub struct Product {
    pub agent: PathBuf,
    pub plugin: PathBuf,
}

pub fn workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this crate is inside the workspace")
}

impl Product {
    pub fn build(profile: Profile) -> Result<&'static Self> {
        static BUILT: [OnceLock<Result<Product>>; 2] = [const { OnceLock::new() }; 2];
        BUILT[profile as usize].get_or_init(|| build(profile)).as_ref().map_err(|error| anyhow!("{error:#}"))
    }

    /// `nexus-agent`, with no arguments yet.
    pub fn agent(&self) -> Program {
        Program::new(&self.agent)
    }

    /// kubectl that finds the plugin.
    pub fn kubectl(&self, kubeconfig: &Kubeconfig) -> Result<Kubectl> {
        Kubectl::new(kubeconfig)?.plugins(self.plugin.parent().context("the plugin is in no folder")?)
    }
}

fn build(profile: Profile) -> Result<Product> {
    let selection: &[&str] = match profile {
        // Selecting the whole workspace gives dependencies the features that `cargo test` built them with.
        Profile::Dev => &["--workspace", "--bin=nexus-agent", "--bin=kubectl-nexus"],
        // What is measured has only the features that ship.
        Profile::Release => &["--release", "--package=nexus-agent", "--package=kubectl-nexus"],
    };
    progress("Building nexus-agent and kubectl-nexus");
    let messages = Program::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
        .envs(env::vars_os().filter(|(name, _)| !describes_this_crate(name)))
        .args(["build", "--message-format=json-render-diagnostics", "--manifest-path"])
        .arg(workspace_root().join("Cargo.toml"))
        .args(selection)
        .complete()?;

    let executables: Vec<PathBuf> = messages
        .lines()
        .filter_map(|line| Some(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?.into()))
        .collect();
    let find = |name| {
        executables.iter().find(|path| path.ends_with(name)).cloned().with_context(|| format!("cargo built no {name}"))
    };
    Ok(Product { agent: find("nexus-agent")?, plugin: find("kubectl-nexus")? })
}

/// Cargo sets these for what it runs. Build scripts such as ring's watch them, and would run again.
fn describes_this_crate(variable: &OsStr) -> bool {
    ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_BIN_", "CARGO_CRATE_", "CARGO_PRIMARY_", "CARGO_TARGET_TMPDIR", "OUT_DIR"]
        .iter()
        .any(|prefix| variable.to_string_lossy().starts_with(prefix))
}
