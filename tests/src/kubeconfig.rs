//! Kubeconfig files.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Client, scratch_dir};

/// One way into a cluster: what a kubeconfig calls a context.
#[derive(Clone, Debug)]
pub struct Access {
    pub server: String,
    pub ca_pem: String,
    pub token: String,
    pub namespace: Option<String>,
}

impl Access {
    pub fn server(self, url: &str) -> Self {
        Self { server: url.into(), ..self }
    }

    pub fn token(self, token: &str) -> Self {
        Self { token: token.into(), ..self }
    }

    pub fn namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// A file with this as its only context, named `default`.
    pub fn kubeconfig(self) -> Kubeconfig {
        Kubeconfig::new(&[("default", self)])
    }

    pub fn client(&self) -> Client {
        let mut config = kube::Config::new(self.server.parse().expect("a server URL"));
        let ca = CertificateDer::from_pem_slice(self.ca_pem.as_bytes()).expect("a CA certificate");
        config.root_cert = Some(vec![ca.to_vec()]);
        config.auth_info.token = Some(self.token.clone().into());
        config.default_namespace = self.namespace.as_deref().unwrap_or("default").into();
        Client::new(config)
    }
}

/// A kubeconfig file, which is removed when this is dropped. It can be passed as an argument as it is.
pub struct Kubeconfig {
    path: PathBuf,
    _folder: TempDir,
}

impl Kubeconfig {
    /// The first context is the current one.
    pub fn new(contexts: &[(&str, Access)]) -> Self {
        let folder = scratch_dir();
        let kubeconfig = Self { path: folder.path().join("kubeconfig"), _folder: folder };
        kubeconfig.rewrite(contexts);
        kubeconfig
    }

    /// Replaces the file atomically, as the kubelet does when a mounted Secret is rotated.
    pub fn rewrite(&self, contexts: &[(&str, Access)]) {
        let section = |key: &str, entry: fn(&str, &Access) -> Value| -> Value {
            contexts.iter().map(|(name, access)| json!({"name": name, key: entry(name, access)})).collect()
        };
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": contexts.first().expect("at least one context").0,
            "clusters": section("cluster", |_, access| {
                json!({"server": access.server, "certificate-authority-data": BASE64_STANDARD.encode(&access.ca_pem)})
            }),
            "users": section("user", |_, access| json!({"token": access.token})),
            "contexts": section("context", |name, access| match &access.namespace {
                Some(namespace) => json!({"cluster": name, "user": name, "namespace": namespace}),
                None => json!({"cluster": name, "user": name}),
            }),
        });
        let draft = self.path.with_extension("new");
        let yaml = serde_saphyr::to_string(&config).expect("JSON is valid YAML");
        fs::write(&draft, yaml).and_then(|()| fs::rename(&draft, &self.path)).expect("write a kubeconfig");
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl AsRef<OsStr> for Kubeconfig {
    fn as_ref(&self) -> &OsStr {
        self.path.as_os_str()
    }
}
