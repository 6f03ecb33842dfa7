//! From one cluster and one user to what a client is built from, with the files that they name read.

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::{
    Config,
    config::{AuthInfo, Cluster},
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use secrecy::{ExposeSecret, SecretString};

use super::{Error, decode, invalid};
use crate::{Digest, transport::proxy};

fn read(what: &str, path: String) -> Result<Vec<u8>, Error> {
    std::fs::read(&path).map_err(|error| invalid(format!("cannot read the {what} {path}: {error}")))
}

/// Go reads base64 that is wrapped over lines.
fn unwrapped(base64: &str) -> String {
    base64.split_ascii_whitespace().collect()
}

/// The certificates in a PEM file, as DER. Whatever else it holds is passed over.
pub fn certificates(pem: &[u8]) -> Vec<Vec<u8>> {
    let text = decode(pem).map_or_else(|| pem.to_vec(), String::into_bytes);
    CertificateDer::pem_slice_iter(&text).filter_map(Result::ok).map(|der| der.to_vec()).collect()
}

/// Whether nothing that is sent to this server is protected.
pub(crate) fn is_plain(config: &Config) -> bool {
    config.cluster_url.scheme_str() != Some("https")
}

/// kubectl will not guess which of two settings is meant, and a wrong guess may hand the credential to anyone.
pub fn refuse_contradictions(cluster: &Cluster, user: &AuthInfo) -> Result<(), Error> {
    let is_set = |value: &Option<String>| value.as_ref().is_some_and(|value| !value.trim().is_empty());
    let (ca_file, ca_data) = (is_set(&cluster.certificate_authority), is_set(&cluster.certificate_authority_data));
    let is_insecure = cluster.insecure_skip_tls_verify == Some(true);
    let has_secret = |value: &Option<SecretString>| value.as_ref().is_some_and(|it| !it.expose_secret().is_empty());
    let pairs = [
        (is_insecure && (ca_file || ca_data), "a certificate authority and insecure-skip-tls-verify"),
        (ca_file && ca_data, "certificate-authority and certificate-authority-data"),
        (
            is_set(&user.client_certificate) && is_set(&user.client_certificate_data),
            "client-certificate and client-certificate-data",
        ),
        (is_set(&user.client_key) && has_secret(&user.client_key_data), "client-key and client-key-data"),
        (has_secret(&user.token) && is_set(&user.username), "a token and a username"),
    ];
    match pairs.into_iter().find(|(are_both_set, _)| *are_both_set) {
        Some((_, both)) => {
            Err(invalid(format!("the kubeconfig has both {both}, which kubectl refuses too; remove one")))
        }
        None => Ok(()),
    }
}

/// As in kubectl, a server without TLS is told only whom to impersonate. `kubectl proxy` needs no more.
pub(crate) fn withhold_if_plain(config: &mut Config) {
    if is_plain(config) {
        let AuthInfo { impersonate, impersonate_uid, impersonate_groups, impersonate_user_extra, .. } =
            std::mem::take(&mut config.auth_info);
        config.auth_info = AuthInfo {
            impersonate,
            impersonate_uid,
            impersonate_groups,
            impersonate_user_extra,
            ..AuthInfo::default()
        };
    }
}

pub(super) fn assemble(mut cluster: Cluster, mut user: AuthInfo) -> Result<Config, Error> {
    let url = cluster.server.as_deref().unwrap_or_default().parse();
    let mut config =
        Config::new(url.map_err(|_| invalid("the server's url cannot be read; use https://HOST:PORT".into()))?);
    if !is_plain(&config) {
        refuse_contradictions(&cluster, &user)?;
    }
    cluster.certificate_authority_data = cluster.certificate_authority_data.as_deref().map(unwrapped);
    let authority = match (&cluster.certificate_authority_data, &cluster.certificate_authority) {
        (Some(data), _) => {
            Some(STANDARD.decode(data).map_err(|_| invalid("certificate-authority-data is not base64".into()))?)
        }
        (None, path) => path.clone().map(|path| read("certificate authority", path)).transpose()?,
    };
    config.root_cert = authority.as_deref().map(certificates);
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.proxy_url =
        proxy::choose(&config.cluster_url, cluster.proxy_url.as_deref(), |name| std::env::var(name).ok())?;
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    user.client_certificate_data = user.client_certificate_data.as_deref().map(unwrapped);
    user.client_key_data = user.client_key_data.map(|key| unwrapped(key.expose_secret()).into());
    if let Some(plugin) = user.exec.as_mut().filter(|plugin| plugin.provide_cluster_info) {
        plugin.cluster = (&cluster).try_into().ok();
    }
    config.auth_info = user;
    Ok(config)
}

/// Reads the credential files now, so that [`fingerprint`] sees a rotation. kube would not trim a token file.
pub(crate) fn inline_files(config: &mut Config) -> Result<(), Error> {
    let user = &mut config.auth_info;
    let inline = user.token.take().map(|token| token.expose_secret().as_bytes().to_vec());
    // As in kubectl, the file wins over an inline token, which remains the fallback.
    let token = match user.token_file.take() {
        Some(path) => Some(read("token file", path).or_else(|error| inline.ok_or(error))?),
        None => inline,
    };
    user.token = token.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.trim().into());
    if let Some(path) = user.client_certificate.take().filter(|_| user.client_certificate_data.is_none()) {
        user.client_certificate_data = Some(STANDARD.encode(read("client certificate", path)?));
    }
    if let Some(path) = user.client_key.take().filter(|_| user.client_key_data.is_none()) {
        user.client_key_data = Some(STANDARD.encode(read("client key", path)?).into());
    }
    Ok(())
}

/// Changes with anything that a client is built from. Stays in memory.
pub(crate) fn fingerprint(config: &Config) -> Digest {
    let urls = (config.cluster_url.to_string(), config.proxy_url.as_ref().map(ToString::to_string));
    let user = serde_json::to_value(&config.auth_info).unwrap_or_default();
    Digest::of(&(urls, &config.root_cert, config.accept_invalid_certs, &config.tls_server_name, user))
}
