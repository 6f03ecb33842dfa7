//! The platforms that the plugin is released for, in krew's words.

use std::env::consts::{ARCH, OS};

use anyhow::{Context, Result};

use crate::VERSION;

const SYSTEMS: [&str; 3] = ["linux", "darwin", "windows"];
/// Rust's name, and krew's.
const ARCHITECTURES: [(&str, &str); 2] = [("x86_64", "amd64"), ("aarch64", "arm64")];

#[derive(Clone, Copy)]
pub struct Platform {
    pub os: &'static str,
    pub arch: &'static str,
}

impl Platform {
    pub fn all() -> impl Iterator<Item = Self> {
        SYSTEMS.into_iter().flat_map(|os| ARCHITECTURES.map(|(_, arch)| Self { os, arch }))
    }

    pub fn host() -> Result<Self> {
        Self::of(&format!("{ARCH}-{}", OS.replace("macos", "darwin")))
    }

    pub fn of(target: &str) -> Result<Self> {
        let has = |word: &str| target.split('-').any(|part| part == word);
        let os = SYSTEMS.into_iter().find(|os| has(os));
        let arch = ARCHITECTURES.into_iter().find(|(rust, _)| has(rust));
        let platform = os.zip(arch).map(|(os, (_, arch))| Self { os, arch });
        platform.with_context(|| format!("{target} is not Linux, macOS or Windows on x86_64 or aarch64"))
    }

    pub fn binary(self) -> &'static str {
        if self.os == "windows" { "kubectl-nexus.exe" } else { "kubectl-nexus" }
    }

    pub fn archive(self) -> String {
        format!("kubectl-nexus-{VERSION}-{}-{}.tar.gz", self.os, self.arch)
    }
}
