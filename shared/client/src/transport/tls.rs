//! Whom a client trusts, and the certificate that it shows.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::{Config, client::ConfigExt};
use rustls::{
    ClientConfig, DigitallySignedStruct, OtherError, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
};
use rustls_platform_verifier::BuilderVerifierExt;
use secrecy::ExposeSecret;

use super::{certificate, issuers::Issuers, unusable};
use crate::Error;

pub(super) fn config(config: &Config) -> Result<ClientConfig, Error> {
    #[allow(deprecated, reason = "ring has no post-quantum algorithms, but it is the provider that kube is built with")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone());
    let builder = builder.with_safe_default_protocol_versions().map_err(unusable)?;
    let mut tls = match &config.root_cert.clone().or_else(machines_authorities) {
        // Only if the kubeconfig says insecure-skip-tls-verify.
        _ if config.accept_invalid_certs => {
            let mut bare = Config::new(Default::default());
            (bare.accept_invalid_certs, bare.root_cert) = (true, Some(Vec::new()));
            bare.rustls_client_config().map_err(unusable)?
        }
        Some(trusted) => {
            builder.dangerous().with_custom_certificate_verifier(Trust::new(trusted, &provider)?).with_no_client_auth()
        }
        None => builder.with_platform_verifier().map_err(unusable)?.with_no_client_auth(),
    };
    let user = &config.auth_info;
    match (&user.client_certificate_data, &user.client_key_data) {
        (Some(chain), Some(key)) => {
            let identity = identity(chain, key.expose_secret(), &provider).map_err(unusable)?;
            tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
        }
        (Some(_), None) => return Err(unusable("its user has a client certificate and no key; add client-key")),
        (None, _) => {}
    }
    Ok(tls)
}

/// On Linux, as in Go, they are files, and are checked as a kubeconfig's are. Elsewhere the system verifies.
fn machines_authorities() -> Option<Vec<Vec<u8>>> {
    #[cfg(target_os = "linux")]
    if let found @ [_, ..] = &*rustls_native_certs::load_native_certs().certs {
        return Some(found.iter().map(|der| der.to_vec()).collect());
    }
    None
}

/// rustls' own way to pair the two refuses a version 1 certificate, which only the server has to judge.
fn identity(chain: &str, key: &str, provider: &CryptoProvider) -> Result<CertifiedKey, String> {
    let pem = |text| STANDARD.decode(text).unwrap_or_default();
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&pem(chain)).filter_map(Result::ok).collect();
    let leaf = chain.first().and_then(certificate::parse).ok_or("the client certificate is not one in PEM")?;
    let key = PrivateKeyDer::from_pem_slice(&pem(key))
        .map_err(|_| "the client key is not one in PEM, or is encrypted; `openssl pkey` writes it plain")?;
    let key = provider.key_provider.load_private_key(key).map_err(|_| {
        let kind = certificate::key_kind(&leaf);
        format!("the client certificate has {kind}; use a token, or ask for a certificate with {}", certificate::KEYS)
    })?;
    if key.public_key().is_some_and(|public| !certificate::has_key(&leaf, &public)) {
        return Err("the client key does not belong to the client certificate".into());
    }
    Ok(CertifiedKey::new(chain, key))
}

/// The usual verification. Also, as in Go, the issuers are checked, and a certificate that is itself listed needs none.
#[derive(Debug)]
struct Trust {
    listed: Vec<CertificateDer<'static>>,
    usual: Arc<WebPkiServerVerifier>,
    issuers: Issuers,
}

impl Trust {
    fn new(trusted: &[Vec<u8>], provider: &Arc<CryptoProvider>) -> Result<Arc<Self>, Error> {
        let listed: Vec<CertificateDer<'_>> = trusted.iter().cloned().map(Into::into).collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(listed.clone());
        let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build();
        let usual = usual.map_err(|_| unusable("its certificate-authority holds no certificate in PEM"))?;
        let issuers = Issuers::new(&listed, provider.signature_verification_algorithms);
        Ok(Arc::new(Self { listed, usual, issuers }))
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if !self.listed.iter().any(|listed| listed == leaf) {
            let verdict = self.usual.verify_server_cert(leaf, intermediates, name, ocsp, now);
            let verified = verdict.map_err(|error| certificate::refine(error, leaf))?;
            self.issuers.check(leaf, intermediates, now).map_err(|unfit| OtherError(Arc::new(unfit)))?;
            return Ok(verified);
        }
        certificate::may_serve(leaf, now)?;
        verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
