//! Finds the Kubernetes programs that tests run, and installs them once if they are missing.

mod conda;
mod releases;

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::progress;

const KUBERNETES_VERSION: &str = "1.34.3";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Etcd,
    ApiServer,
    ControllerManager,
    Kubectl,
    Kubelet,
    Scheduler,
    Helm,
    /// Of an earlier Kubernetes, such as `1.25.3`.
    EarlierApiServer(&'static str),
}

impl Tool {
    /// Where it is: in `KUBEBUILDER_ASSETS`, else in our cache, into which it is installed if need be.
    pub fn path(self) -> Result<PathBuf> {
        let provided = variable("KUBEBUILDER_ASSETS").map(|folder| match self {
            Self::EarlierApiServer(version) => folder.join(version),
            _ => folder,
        });
        locate(self, provided.as_deref(), cache, |bundle, prefix| {
            progress(&format!("Installing {} for the tests, once, into {}", bundle.folder(), prefix.display()));
            match conda::find() {
                Some(conda) => conda::install(&conda, bundle, prefix),
                None => releases::Releases::official()?.install(bundle, prefix),
            }
        })
    }

    fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer | Self::EarlierApiServer(_) => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Kubectl => "kubectl",
            Self::Kubelet => "kubelet",
            Self::Scheduler => "kube-scheduler",
            Self::Helm => "helm",
        }
    }

    fn bundle(self) -> Bundle {
        match self {
            Self::Etcd | Self::ApiServer | Self::ControllerManager | Self::Kubectl => Bundle::Kubernetes,
            Self::Kubelet | Self::Scheduler => Bundle::Node,
            Self::Helm => Bundle::Helm,
            Self::EarlierApiServer(version) => Bundle::Earlier(version),
        }
    }
}

/// Tools that are installed together, into `bin/` of one folder of the cache.
#[derive(Clone, Copy)]
enum Bundle {
    Kubernetes,
    /// What only real pods need.
    Node,
    Helm,
    Earlier(&'static str),
}

impl Bundle {
    fn folder(self) -> String {
        match self {
            Self::Kubernetes => format!("kubernetes-{KUBERNETES_VERSION}"),
            Self::Node => format!("node-{KUBERNETES_VERSION}"),
            Self::Helm => "helm-4".into(),
            Self::Earlier(version) => format!("server-{version}"),
        }
    }
}

fn locate(
    tool: Tool,
    provided: Option<&Path>,
    cache: impl FnOnce() -> Result<PathBuf>,
    install: impl FnOnce(Bundle, &Path) -> Result<()>,
) -> Result<PathBuf> {
    let name = tool.name();
    if let Some(path) = provided.map(|folder| folder.join(name)).filter(|path| path.is_file()) {
        return Ok(path);
    }
    cache().and_then(|cache| cached(tool, &cache, install)).with_context(|| {
        format!("cannot get {name}: set KUBEBUILDER_ASSETS to a folder that holds it, or put micromamba on PATH")
    })
}

fn cached(tool: Tool, cache: &Path, install: impl FnOnce(Bundle, &Path) -> Result<()>) -> Result<PathBuf> {
    let folder = tool.bundle().folder();
    let prefix = cache.join(&folder);
    let path = prefix.join("bin").join(tool.name());
    // A conda prefix cannot be moved into place, so a mark tells a whole one from an interrupted one.
    let mark = prefix.join(".installed");
    let is_installed = || mark.exists() && path.is_file();
    if is_installed() {
        return Ok(path);
    }

    fs::create_dir_all(cache).with_context(|| format!("cannot create {}", cache.display()))?;
    let lock = File::create(cache.join(format!("{folder}.lock")))?;
    lock.lock()?;
    if !is_installed() {
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        install(tool.bundle(), &prefix).inspect_err(|_| drop(fs::remove_dir_all(&prefix)))?;
        anyhow::ensure!(path.is_file(), "the installation has no {}", path.display());
        File::create(&mark)?;
    }
    Ok(path)
}

fn cache() -> Result<PathBuf> {
    let root = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(root.context("neither XDG_CACHE_HOME nor HOME is set")?.join("nexus-sync"))
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use anyhow::bail;

    use super::*;
    use crate::scratch_dir;

    fn put(tool: Tool, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        Ok(fs::write(folder.join(tool.name()), "")?)
    }

    #[test]
    fn only_what_the_provided_folder_lacks_is_installed() {
        let (provided, cache) = (scratch_dir(), scratch_dir());
        put(Tool::Etcd, provided.path()).unwrap();
        let find = |tool| {
            let install = |_, prefix: &Path| put(tool, &prefix.join("bin"));
            locate(tool, Some(provided.path()), || Ok(cache.path().into()), install).unwrap()
        };

        assert!(find(Tool::Etcd).starts_with(&provided));
        assert!(find(Tool::ControllerManager).starts_with(&cache));
    }

    #[test]
    fn concurrent_callers_install_once() {
        let (cache, installs) = (scratch_dir(), AtomicUsize::new(0));
        let install = |_, prefix: &Path| {
            installs.fetch_add(1, Ordering::Relaxed);
            put(Tool::Helm, &prefix.join("bin"))
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| cached(Tool::Helm, cache.path(), install).unwrap());
            }
        });

        assert_eq!(installs.into_inner(), 1);
    }

    #[test]
    fn an_interrupted_installation_is_redone_and_a_failure_gives_the_fix() {
        let cache = scratch_dir();
        put(Tool::Helm, &cache.path().join("helm-4/bin")).unwrap();

        let error = locate(Tool::Helm, None, || Ok(cache.path().into()), |_, _| bail!("offline")).unwrap_err();

        assert_eq!(
            format!("{error:#}"),
            "cannot get helm: set KUBEBUILDER_ASSETS to a folder that holds it, or put micromamba on PATH: offline"
        );
    }
}
