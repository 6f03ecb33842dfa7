//! Builds images with buildah, from no base image and in a store of their own.

use std::{fs, path::Path};

use anyhow::Result;
use nexus_tests::{Program, scratch_dir, workspace_root};

use crate::sandbox::complete;

pub const AGENT: &str = "localhost/nexus-agent:pods";
/// Holds a pod's namespaces open.
pub const PAUSE: &str = "localhost/pause:pods";

/// Writes one archive per image into `folder`.
pub fn build(agent: &Path, folder: &Path) -> Result<()> {
    let scratch = scratch_dir();
    let pause = scratch.path().join("Dockerfile");
    fs::write(&pause, "FROM scratch\nCOPY rootfs/ /\nENTRYPOINT [\"/sleep\", \"infinity\"]\n")?;
    archive(AGENT, &workspace_root().join("Dockerfile"), agent, &folder.join("agent.tar"))?;
    archive(PAUSE, &pause, "/bin/sleep".as_ref(), &folder.join("pause.tar"))
}

fn archive(name: &str, dockerfile: &Path, binary: &Path, to: &Path) -> Result<()> {
    let scratch = scratch_dir();
    let [context, store, state] = ["context", "store", "state"].map(|name| scratch.path().join(name));
    complete(Program::new(workspace_root().join("manifests/image-root.sh")).arg(binary).arg(context.join("rootfs")))?;
    let buildah =
        Program::new("buildah").args(["--storage-driver=vfs", "--root"]).arg(store).arg("--runroot").arg(state);
    let flags = ["build", "--pull-never", "--build-arg=FILES=prebuilt", "--tag", name, "--file"];
    complete(buildah.clone().args(flags).arg(dockerfile).arg(context))?;
    complete(buildah.args(["push", name, &format!("docker-archive:{}:{name}", to.display())]))
}
