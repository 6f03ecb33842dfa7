//! A fleet set up as users do it, with `install` and `join`.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use crate::{Client, ControlPlane, Kubeconfig, Kubectl, Output, Pod, Product, eventually_eq};

/// One cluster of a fleet. Its name is that of its kubeconfig context, and of its Shard.
pub struct Site {
    pub name: String,
    pub plane: Arc<ControlPlane>,
    /// An administrator, in the fleet's namespace.
    pub client: Client,
}

pub struct Fleet {
    pub namespace: String,
    pub controller: Site,
    pub shards: Vec<Site>,
    /// Has a context for each cluster; the current one is the controller's.
    pub kubeconfig: Kubeconfig,
    pub kubectl: Kubectl,
    pub product: &'static Product,
}

impl Fleet {
    /// Installs nothing yet.
    pub fn new(
        product: &'static Product,
        namespace: &str,
        controller: &Arc<ControlPlane>,
        shards: &[(&str, &Arc<ControlPlane>)],
    ) -> Result<Self> {
        let site = |name: &str, plane: &Arc<ControlPlane>| Site {
            name: name.into(),
            plane: plane.clone(),
            client: plane.client().namespace(namespace),
        };
        let sites = [("controller", controller)].into_iter().chain(shards.iter().copied());
        let kubeconfig =
            Kubeconfig::new(&sites.map(|(name, plane)| (name, plane.admin().namespace(namespace))).collect::<Vec<_>>());
        Ok(Self {
            namespace: namespace.into(),
            controller: site("controller", controller),
            shards: shards.iter().map(|(name, plane)| site(name, plane)).collect(),
            kubectl: product.kubectl(&kubeconfig)?,
            kubeconfig,
            product,
        })
    }

    #[track_caller]
    pub fn shard(&self, name: &str) -> &Site {
        self.shards.iter().find(|site| site.name == name).expect("no such shard in this fleet")
    }

    /// Runs `kubectl nexus`.
    #[track_caller]
    pub fn nexus(&self, line: &str) -> Output {
        self.kubectl.run(&format!("nexus {line}"))
    }

    #[track_caller]
    pub fn install(&self) {
        self.nexus("install").success();
    }

    /// No kubelet runs here, so it does not wait; see [`Self::agent`].
    #[track_caller]
    pub fn join(&self, shard: &str, flags: &str) {
        self.nexus(&format!("join {shard} --shard-context {shard} --wait=false {flags}")).success();
    }

    /// What the Deployment that `join` applied would run.
    pub async fn agent(&self, shard: &str) -> Pod {
        Pod::of(self.product, &self.shard(shard).plane, &format!("{}-agent", self.namespace)).await
    }

    /// What the Deployment that `install` applied would run.
    pub async fn coordinator(&self) -> Pod {
        Pod::of(self.product, &self.controller.plane, &format!("{}-coordinator", self.namespace)).await
    }

    pub fn status(&self) -> Value {
        self.nexus("status -o json").success().json()
    }

    /// The entry of `status -o json` with this name, or `Null`.
    pub fn item(&self, name: &str) -> Value {
        let status = self.status();
        status["items"].as_array().into_iter().flatten().find(|item| item["name"] == name).cloned().unwrap_or_default()
    }

    /// Waits for an algorithm's state across shards, and returns its entry.
    pub async fn reaches(&self, name: &str, state: &str) -> Value {
        let mut item = Value::Null;
        eventually_eq(&format!("the state of {name}"), Ok(()), async || {
            item = self.item(name);
            if item["state"] == state { Ok(()) } else { Err(format!("expected {state}, got {item}")) }
        })
        .await;
        item
    }
}
