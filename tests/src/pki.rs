//! The certificates and keys of one control plane.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Error, Result};
use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SigningKey};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use x509_cert::der::{Decode, Encode, asn1::BitString};

/// Elliptic-curve keys throughout: the API server would spend a good part of its start on making RSA ones.
pub(crate) struct Pki {
    pub(crate) ca: Certificate,
    issuer: CertifiedIssuer<'static, KeyPair>,
    serving: Certificate,
    serving_key: KeyPair,
    signing_key: KeyPair,
}

impl Pki {
    pub(crate) fn generate() -> Result<Self> {
        let mut ca = CertificateParams::default();
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.distinguished_name.push(DnType::CommonName, "nexus-tests");
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;
        let serving_key = KeyPair::generate()?;
        // The last two are where real pods find the API servers of their two clusters.
        let names = ["127.0.0.1", "localhost", "10.0.0.1", "10.0.1.1"].map(String::from);
        let serving = CertificateParams::new(names)?.signed_by(&serving_key, &ca)?;
        Ok(Self { ca: ca.as_ref().clone(), issuer: ca, serving, serving_key, signing_key: KeyPair::generate()? })
    }

    pub(crate) fn client_certificate(&self, user: &str) -> Result<(String, String)> {
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate()?);
        params.distinguished_name.push(DnType::CommonName, user);
        Ok((params.signed_by(&key, &self.issuer)?.pem(), key.serialize_pem()))
    }

    pub(crate) fn as_version_1(&self, certificate: &str) -> Result<String> {
        let mut parsed = x509_cert::Certificate::from_der(pem::parse(certificate)?.contents()).map_err(Error::msg)?;
        (parsed.tbs_certificate.version, parsed.tbs_certificate.extensions) = (x509_cert::Version::V1, None);
        let signature = self.issuer.key().sign(&parsed.tbs_certificate.to_der().map_err(Error::msg)?)?;
        parsed.signature = BitString::from_bytes(&signature).map_err(Error::msg)?;
        Ok(pem::encode(&pem::Pem::new("CERTIFICATE", parsed.to_der().map_err(Error::msg)?)))
    }

    /// Writes what the API server needs into `folder`, and returns the flags that name the files.
    pub(crate) fn write(&self, folder: &Path) -> Result<Vec<String>> {
        [
            ("client-ca-file", self.ca.pem()),
            ("tls-cert-file", self.serving.pem()),
            ("tls-private-key-file", self.serving_key.serialize_pem()),
            ("service-account-key-file", self.signing_key.public_key_pem()),
            ("service-account-signing-key-file", self.signing_key.serialize_pem()),
        ]
        .into_iter()
        .map(|(flag, pem)| {
            let path = folder.join(flag);
            fs::write(&path, pem)?;
            Ok(format!("--{flag}={}", path.display()))
        })
        .collect()
    }

    pub(crate) fn server_config(&self) -> Result<Arc<ServerConfig>> {
        serving(&[&self.serving], &self.serving_key)
    }

    pub(crate) fn client_config(&self) -> Result<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(self.ca.der().clone())?;
        let builder = ClientConfig::builder_with_provider(crypto().into()).with_safe_default_protocol_versions()?;
        Ok(builder.with_root_certificates(roots).with_no_client_auth())
    }
}

pub(crate) fn serving(chain: &[&Certificate], key: &KeyPair) -> Result<Arc<ServerConfig>> {
    let chain = chain.iter().map(|certificate| certificate.der().clone()).collect();
    let key = PrivatePkcs8KeyDer::from(key.serialize_der());
    let builder = ServerConfig::builder_with_provider(crypto().into()).with_safe_default_protocol_versions()?;
    Ok(Arc::new(builder.with_no_client_auth().with_single_cert(chain, key.into())?))
}

#[allow(deprecated, reason = "ring has no post-quantum algorithms, but it is the provider that kube is built with")]
pub(crate) fn crypto() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}
