//! `cargo release-archives`: builds the plugin, packs it, and writes the krew manifest.

mod krew;
mod platform;

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use flate2::{Compression, write::GzEncoder};
use serde_json::Value;

use platform::Platform;

const VERSION: &str = concat!("v", env!("CARGO_PKG_VERSION"));

/// Builds the plugin's archives, and writes the krew manifest nexus.yaml for all of this version in the folder.
#[derive(Parser)]
#[command(bin_name = "cargo release-archives")]
struct Args {
    /// A Rust target to build for; can be repeated [default: this machine]
    #[arg(long, value_name = "TRIPLE")]
    target: Vec<String>,
    /// Pack an unoptimised build
    #[arg(long)]
    debug: bool,
    /// Build nothing, since the archives were built elsewhere; every platform must have one
    #[arg(long, conflicts_with_all = ["target", "debug"])]
    manifest_only: bool,
    /// The folder for the archives and the manifest
    #[arg(long, default_value = "dist", value_name = "FOLDER")]
    out: PathBuf,
}

fn main() -> Result<()> {
    let args = Args::parse();
    fs::create_dir_all(&args.out).with_context(|| format!("cannot create {}", args.out.display()))?;
    if args.manifest_only {
        for archive in Platform::all().map(|platform| args.out.join(platform.archive())) {
            ensure!(archive.is_file(), "{} is missing", archive.display());
        }
    } else if args.target.is_empty() {
        args.pack(None)?;
    }
    args.target.iter().try_for_each(|target| args.pack(Some(target)))?;
    let manifest = args.out.join("nexus.yaml");
    fs::write(&manifest, krew::manifest(&args.out)?)?;
    println!("{}", manifest.display());
    Ok(())
}

impl Args {
    fn pack(&self, target: Option<&str>) -> Result<()> {
        let platform = target.map_or_else(Platform::host, Platform::of)?;
        let binary = fs::read(self.build(target)?)?;
        let path = self.out.join(platform.archive());
        let level = if self.debug { Compression::none() } else { Compression::best() };
        let mut archive = tar::Builder::new(GzEncoder::new(File::create(&path)?, level));
        let license = include_bytes!("../../../LICENSE");
        for (name, mode, content) in [(platform.binary(), 0o755, &*binary), ("LICENSE", 0o644, license)] {
            // With no time and no owner, the same binary gives the same checksum.
            let mut header = tar::Header::new_ustar();
            header.set_size(content.len().try_into()?);
            header.set_mode(mode);
            archive.append_data(&mut header, name, content)?;
        }
        archive.into_inner()?.finish()?;
        println!("{}", path.display());
        Ok(())
    }

    fn build(&self, target: Option<&str>) -> Result<PathBuf> {
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        cargo.current_dir(Path::new(env!("CARGO_MANIFEST_DIR"))).stderr(Stdio::inherit());
        cargo.args(["build", "--locked", "--message-format=json-render-diagnostics", "--bin=kubectl-nexus"]);
        // A debug build shares what `cargo test` compiled; a release has only the features that ship.
        cargo.args(if self.debug { &["--workspace"][..] } else { &["--release", "--package=kubectl-nexus"] });
        cargo.args(target.map(|target| format!("--target={target}")));
        // Cargo sets these for what it runs. Build scripts such as ring's watch them, and would run again.
        for (name, _) in env::vars_os() {
            if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                cargo.env_remove(name);
            }
        }
        let output = cargo.output().context("cannot run cargo")?;
        ensure!(output.status.success(), "the build failed");
        let executable = |line| Some(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?.into());
        String::from_utf8_lossy(&output.stdout).lines().find_map(executable).context("cargo built no plugin")
    }
}
