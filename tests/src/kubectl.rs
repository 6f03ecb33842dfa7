//! Runs real kubectl.

use std::env;
use std::path::Path;

use anyhow::Result;

use crate::assets::Tool;
use crate::{Kubeconfig, Output, Program};

/// kubectl with a given `KUBECONFIG`, whose file must outlive it.
#[derive(Clone, Debug)]
pub struct Kubectl(Program);

impl Kubectl {
    pub fn new(kubeconfig: &Kubeconfig) -> Result<Self> {
        Ok(Self(Program::new(Tool::Kubectl.path()?).env("KUBECONFIG", kubeconfig)))
    }

    /// Puts a folder of plugins first on its `PATH`.
    pub fn plugins(self, folder: &Path) -> Result<Self> {
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths(std::iter::once(folder.into()).chain(env::split_paths(&inherited)))?;
        Ok(Self(self.0.env("PATH", path)))
    }

    /// A shell that stops at the first failure, with kubectl, its plugins and helm on its `PATH`.
    pub fn shell(&self, script: &str) -> Result<Program> {
        let folders = [Tool::Kubectl.path()?, Tool::Helm.path()?].map(|tool| tool.with_file_name(""));
        let script = format!("PATH={}:{}:$PATH\n{script}", folders[0].display(), folders[1].display());
        Ok(self.0.clone().instead("sh").args(["-euc", &script]))
    }

    /// Runs it to its end. `line` is split at white space; for an argument with spaces use [`Kubectl::command`].
    #[track_caller]
    pub fn run(&self, line: &str) -> Output {
        self.command(line).run()
    }

    /// The same call, to which arguments, variables or input can be added, and which can run in the background.
    pub fn command(&self, line: &str) -> Program {
        self.0.clone().args(line.split_whitespace())
    }
}
