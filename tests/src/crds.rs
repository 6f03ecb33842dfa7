//! Installs CRDs and waits until they are really served, which is later than `Established`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::Deserialize;
use serde_json::Value;

use crate::client::read_yaml;
use crate::{Client, eventually};

impl Client {
    /// Installs the CRDs in a YAML file or folder.
    pub async fn install_crds_from(&self, path: impl AsRef<Path>) {
        self.install_crds(&read_yaml(path)).await;
    }

    pub async fn install_crds(&self, crds: &[Value]) {
        let mut installed = Vec::new();
        for crd in crds {
            installed.push(CustomResourceDefinition::deserialize(self.apply(crd).await).expect("a CRD").spec);
        }
        for crd in installed {
            for version in crd.versions.iter().filter(|version| version.served) {
                let (group, version, kind) = (&crd.group, &version.name, &crd.names.kind);
                eventually(&format!("{kind} to be served"), async || self.check_served(group, version, kind).await)
                    .await;
            }
        }
    }

    async fn check_served(&self, group: &str, version: &str, kind: &str) -> Result<()> {
        let collection = self.collection((&format!("{group}/{version}"), kind)).await?;

        // The first watch gets 429 while the kind's cache fills.
        let status = self.status_of(&format!("{collection}?watch=true&resourceVersion=0")).await?;
        ensure!(status == 200, "a watch gets {status}");

        // kubectl reads the aggregated document, which is updated separately.
        let aggregated = self.with_kube(|kube| async move { kube.list_api_groups_aggregated().await }).await?;
        // A server before 1.30 has none.
        if aggregated.items.is_empty() {
            return Ok(());
        }
        let groups = aggregated.items.iter();
        groups
            .filter(|listed| listed.metadata.as_ref().is_some_and(|metadata| metadata.name.as_deref() == Some(group)))
            .flat_map(|listed| &listed.versions)
            .flat_map(|listed| &listed.resources)
            .find(|listed| listed.resource.as_deref() == collection.rsplit('/').next())
            .map(drop)
            .context("aggregated discovery does not list it")
    }
}
