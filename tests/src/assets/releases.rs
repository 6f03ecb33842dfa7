//! Installs tools from their projects' release downloads, with checksums verified.

use std::env::consts::{ARCH, OS};
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ring::digest;

use super::{Bundle, KUBERNETES_VERSION, Tool};
use crate::{Program, block_on, scratch_dir};

const ETCD_VERSION: &str = "3.6.5";
const HELM_VERSION: &str = "4.2.0";

/// Where each project publishes its releases.
pub(super) struct Releases {
    kubernetes: String,
    etcd: String,
    helm: String,
    arch: &'static str,
    http: reqwest::ClientBuilder,
}

struct Download {
    tool: Tool,
    url: String,
    checksums: String,
    /// The folder that holds the tool, where the download is a tar archive.
    archive_folder: Option<String>,
}

impl Releases {
    pub(super) fn official() -> Result<Self> {
        let arch = match (OS, ARCH) {
            ("linux", "x86_64") => "amd64",
            ("linux", "aarch64") => "arm64",
            _ => bail!("release downloads are used only on Linux, for x86-64 and 64-bit Arm"),
        };
        Ok(Self {
            kubernetes: "https://dl.k8s.io/release".into(),
            etcd: "https://github.com/etcd-io/etcd/releases/download".into(),
            helm: "https://get.helm.sh".into(),
            arch,
            http: reqwest::Client::builder(),
        })
    }

    pub(super) fn install(self, bundle: Bundle, prefix: &Path) -> Result<()> {
        let downloads = match bundle {
            Bundle::Kubernetes => vec![
                self.etcd(),
                self.kubernetes(Tool::ApiServer),
                self.kubernetes(Tool::ControllerManager),
                self.kubernetes(Tool::Kubectl),
            ],
            Bundle::Node => vec![self.kubernetes(Tool::Kubelet), self.kubernetes(Tool::Scheduler)],
            Bundle::Earlier(version) => vec![self.kubernetes(Tool::EarlierApiServer(version))],
            Bundle::Helm => vec![self.helm()],
        };
        let bin = prefix.join("bin");
        fs::create_dir_all(&bin)?;
        block_on(async {
            let patience = Duration::from_secs(60);
            let http = self.http.connect_timeout(patience).read_timeout(patience).build()?;
            for download in downloads {
                download.install(&http, &bin).await.with_context(|| format!("cannot install {}", download.url))?;
            }
            Ok(())
        })
    }

    fn kubernetes(&self, tool: Tool) -> Download {
        let version = if let Tool::EarlierApiServer(version) = tool { version } else { KUBERNETES_VERSION };
        let url = format!("{}/v{version}/bin/linux/{}/{}", self.kubernetes, self.arch, tool.name());
        Download { tool, checksums: format!("{url}.sha256"), url, archive_folder: None }
    }

    fn etcd(&self) -> Download {
        let release = format!("{}/v{ETCD_VERSION}", self.etcd);
        let folder = format!("etcd-v{ETCD_VERSION}-linux-{}", self.arch);
        let url = format!("{release}/{folder}.tar.gz");
        Download { tool: Tool::Etcd, url, checksums: format!("{release}/SHA256SUMS"), archive_folder: Some(folder) }
    }

    fn helm(&self) -> Download {
        let folder = format!("linux-{}", self.arch);
        let url = format!("{}/helm-v{HELM_VERSION}-{folder}.tar.gz", self.helm);
        Download { tool: Tool::Helm, checksums: format!("{url}.sha256sum"), url, archive_folder: Some(folder) }
    }
}

impl Download {
    async fn install(&self, http: &reqwest::Client, bin: &Path) -> Result<()> {
        let scratch = scratch_dir();
        let mut file = scratch.path().join("download");
        self.fetch_verified(http, &file).await?;
        if let Some(folder) = &self.archive_folder {
            let member = format!("{folder}/{}", self.tool.name());
            Program::new("tar").arg("-xzf").arg(&file).arg("-C").arg(scratch.path()).arg(&member).complete()?;
            file = scratch.path().join(member);
        }
        let installed = bin.join(self.tool.name());
        fs::copy(file, &installed)?;
        Ok(fs::set_permissions(installed, Permissions::from_mode(0o755))?)
    }

    async fn fetch_verified(&self, http: &reqwest::Client, to: &Path) -> Result<()> {
        let checksums = http.get(&self.checksums).send().await?.error_for_status()?.text().await?;
        let name = self.url.rsplit('/').next().unwrap_or_default();
        let expected = checksum_of(name, &checksums).with_context(|| format!("{} does not list it", self.checksums))?;

        let mut response = http.get(&self.url).send().await?.error_for_status()?;
        let (mut file, mut hash) = (File::create(to)?, digest::Context::new(&digest::SHA256));
        while let Some(chunk) = response.chunk().await? {
            hash.update(&chunk);
            file.write_all(&chunk)?;
        }
        let actual = hex(hash.finish());
        ensure!(actual.eq_ignore_ascii_case(expected), "its SHA-256 is {actual}, but {expected} was published");
        Ok(())
    }
}

/// Reads either a bare checksum or the output of `sha256sum`.
fn checksum_of<'a>(name: &str, checksums: &'a str) -> Option<&'a str> {
    checksums.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let checksum = words.next()?;
        words.next().is_none_or(|listed| listed.trim_start_matches('*') == name).then_some(checksum)
    })
}

fn hex(digest: digest::Digest) -> String {
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;

    use super::*;

    type Files = HashMap<String, Vec<u8>>;

    const ETCD: &str = "/v3.6.5/etcd-v3.6.5-linux-amd64.tar.gz";
    const HELM: &str = "/helm-v4.2.0-linux-amd64.tar.gz";
    const KUBECTL: &str = "/v1.34.3/bin/linux/amd64/kubectl";

    fn script(name: &str) -> Vec<u8> {
        format!("#!/bin/sh\necho {name}\n").into()
    }

    fn archive(folder: &str, name: &str) -> Vec<u8> {
        let scratch = scratch_dir();
        let file = scratch.path().join("archive");
        fs::create_dir(scratch.path().join(folder)).unwrap();
        fs::write(scratch.path().join(folder).join(name), script(name)).unwrap();
        Program::new("tar").arg("-czf").arg(&file).arg("-C").arg(scratch.path()).arg(folder).run().success();
        fs::read(file).unwrap()
    }

    fn published() -> Files {
        let sum = |content: &[u8]| hex(digest::digest(&digest::SHA256, content));
        let (etcd, helm) = (archive("etcd-v3.6.5-linux-amd64", "etcd"), archive("linux-amd64", "helm"));
        let etcd_sums = format!("{}  other.zip\n{}  etcd-v3.6.5-linux-amd64.tar.gz\n", sum(b""), sum(&etcd));
        let mut files = Files::from([
            ("/v3.6.5/SHA256SUMS".into(), etcd_sums.into()),
            (format!("{HELM}.sha256sum"), format!("{}  {}\n", sum(&helm), &HELM[1..]).into()),
            (ETCD.into(), etcd),
            (HELM.into(), helm),
        ]);
        for name in ["kube-apiserver", "kube-controller-manager", "kubectl"] {
            files.insert(format!("/v1.34.3/bin/linux/amd64/{name}.sha256"), sum(&script(name)).into());
            files.insert(format!("/v1.34.3/bin/linux/amd64/{name}"), script(name));
        }
        files
    }

    fn serve(files: Files) -> Releases {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                let lines = BufReader::new(&socket).lines().map(Result::unwrap);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let file = files.get(head[0].split(' ').nth(1).unwrap());
                let (status, body) = file.map_or((404, &[][..]), |file| (200, file));
                write!(socket, "HTTP/1.0 {status} \r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
                socket.write_all(body).unwrap();
            }
        });
        let http = reqwest::Client::builder().no_proxy();
        Releases { kubernetes: url.clone(), etcd: url.clone(), helm: url, arch: "amd64", http }
    }

    #[test]
    fn verified_downloads_are_installed_ready_to_run() {
        let prefix = scratch_dir();
        serve(published()).install(Bundle::Kubernetes, prefix.path()).unwrap();
        serve(published()).install(Bundle::Helm, prefix.path()).unwrap();

        for name in ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "helm"] {
            assert_eq!(Program::new(prefix.path().join("bin").join(name)).run().stdout.trim(), name);
        }
    }

    #[test]
    fn a_download_that_cannot_be_verified_is_not_installed() {
        let cases = [
            ("kubectl", KUBECTL, Some("corrupt"), "was published"),
            ("etcd", ETCD, Some("corrupt"), "was published"),
            ("etcd", "/v3.6.5/SHA256SUMS", Some("00  other.zip"), "does not list it"),
            ("etcd", "/v3.6.5/SHA256SUMS", None, "404"),
        ];
        for (tool, path, content, complaint) in cases {
            let (prefix, mut files) = (scratch_dir(), published());
            files.remove(path);
            files.extend(content.map(|content| (path.into(), content.into())));

            let error = serve(files).install(Bundle::Kubernetes, prefix.path()).unwrap_err();

            assert!(format!("{error:#}").contains(complaint), "{path}: {error:#}");
            assert!(!prefix.path().join("bin").join(tool).exists(), "{path}");
        }
    }
}
