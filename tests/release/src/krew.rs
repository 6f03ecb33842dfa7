//! Fills in `manifests/krew.yaml`.

use std::{fs, path::Path};

use anyhow::Result;
use ring::digest::{SHA256, digest};
use serde::Deserialize;

use crate::{VERSION, platform::Platform};

#[derive(Deserialize)]
struct Release {
    repository: String,
}

/// Lists each archive of this version that is in `folder`.
pub fn manifest(folder: &Path) -> Result<String> {
    let mut archives = Vec::new();
    for platform in Platform::all().filter(|platform| folder.join(platform.archive()).is_file()) {
        archives.push((platform, fs::read(folder.join(platform.archive()))?));
    }
    render(&archives)
}

fn render(archives: &[(Platform, Vec<u8>)]) -> Result<String> {
    let release: Release = serde_saphyr::from_str(include_str!("../../../manifests/release.yaml"))?;
    let lines: Vec<_> =
        include_str!("../../../manifests/krew.yaml").lines().filter(|line| !line.starts_with('#')).collect();
    let template = lines.join("\n") + "\n";
    let (head, entry) = template.split_at(template.find("    - selector:").unwrap_or_default());
    let entries = archives.iter().map(|(platform, content)| {
        let checksum: String = digest(&SHA256, content).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        entry
            .replace("$OS", platform.os)
            .replace("$ARCHIVE", &platform.archive())
            .replace("$ARCH", platform.arch)
            .replace("$BINARY", platform.binary())
            .replace("$SHA256", &checksum)
    });
    let manifest = head.to_owned() + &entries.collect::<String>();
    Ok(manifest.replace("$VERSION", VERSION).replace("$REPOSITORY", &release.repository))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn each_archive_is_listed_with_its_platform_binary_and_checksum() {
        let targets = ["x86_64-unknown-linux-musl", "aarch64-apple-darwin", "aarch64-pc-windows-msvc"];
        let text = render(&targets.map(|target| (Platform::of(target).unwrap(), b"abc".to_vec()))).unwrap();
        assert!(!text.contains('$'), "{text}");

        let manifest: Value = serde_saphyr::from_str(&text).unwrap();
        let [linux, mac, windows] = &manifest["spec"]["platforms"].as_array().unwrap()[..] else { panic!("{text}") };
        assert_eq!(linux["selector"]["matchLabels"], json!({"os": "linux", "arch": "amd64"}));
        assert_eq!(linux["sha256"], "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
        assert!(
            mac["uri"].as_str().unwrap().ends_with(&format!("/{VERSION}/kubectl-nexus-{VERSION}-darwin-arm64.tar.gz"))
        );
        assert_eq!(windows["bin"], "kubectl-nexus.exe");
    }
}
