//! Installs tools from conda-forge.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Bundle, KUBERNETES_VERSION};
use crate::Program;

/// The quickest conda client on `PATH`.
pub(super) fn find() -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    ["micromamba", "mamba", "conda"]
        .into_iter()
        .flat_map(|name| env::split_paths(&path).map(move |folder| folder.join(name)))
        .find(|candidate| candidate.is_file())
}

pub(super) fn install(conda: &Path, bundle: Bundle, prefix: &Path) -> Result<()> {
    let packages = match bundle {
        Bundle::Kubernetes => vec![
            format!("kubernetes-server={KUBERNETES_VERSION}"),
            format!("kubernetes-client={KUBERNETES_VERSION}"),
            // 3.7 drops the `--experimental-` flags.
            "etcd<3.7".into(),
        ],
        Bundle::Node => ["server", "node"].map(|part| format!("kubernetes-{part}={KUBERNETES_VERSION}")).into(),
        Bundle::Earlier(version) => vec![format!("kubernetes-server={version}")],
        Bundle::Helm => vec!["kubernetes-helm=4".into()],
    };
    Program::new(conda)
        .envs(env::vars_os())
        .args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .args(packages)
        .complete()
        .map(drop)
}
