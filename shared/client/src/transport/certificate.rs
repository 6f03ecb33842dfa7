//! Reads what rustls does not tell of a certificate, and words its refusals.

use std::sync::Arc;

use rustls::{
    AlertDescription, CertificateError, Error, OtherError,
    pki_types::{CertificateDer, UnixTime},
};
use x509_cert::{
    Certificate,
    der::{Decode, Encode, oid::ObjectIdentifier},
    ext::pkix::{BasicConstraints, ExtendedKeyUsage},
};

/// What the TLS library can work with.
pub(super) const KEYS: &str = "an RSA (2048 to 4096 bits), P-256, P-384 or Ed25519 key";

const RSA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");
const P521: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.132.0.35");
const SERVER_AUTH: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.3.1");
const ANY_USAGE: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.29.37.0");

#[derive(Debug, thiserror::Error)]
#[error(
    "the server shows a CA's certificate as its own; put that very certificate in the kubeconfig's \
     certificate-authority, or have one issued for the server with CA:FALSE"
)]
struct CaAsLeaf;

pub(super) fn parse(der: &CertificateDer<'_>) -> Option<Certificate> {
    Certificate::from_der(der).ok()
}

pub(super) fn has_key(certificate: &Certificate, public: &[u8]) -> bool {
    certificate.tbs_certificate.subject_public_key_info.to_der().is_ok_and(|own| own == public)
}

pub(super) fn key_kind(certificate: &Certificate) -> &'static str {
    match certificate.tbs_certificate.subject_public_key_info.algorithm.parameters.as_ref() {
        Some(curve) if curve.decode_as() == Ok(P521) => "a P-521 key, which is not supported",
        _ if certificate.tbs_certificate.subject_public_key_info.algorithm.oid == RSA => {
            "an RSA key of a size that is not supported"
        }
        _ => "a key that is damaged or not supported",
    }
}

/// What is checked of a server's certificate and of each above it: its dates and its purpose.
pub(super) fn may_serve(der: &CertificateDer<'_>, now: UnixTime) -> Result<(), CertificateError> {
    let facts = parse(der).ok_or(CertificateError::BadEncoding)?.tbs_certificate;
    let purposes = facts.get::<ExtendedKeyUsage>().map_err(|_| CertificateError::BadEncoding)?;
    if now.as_secs() < facts.validity.not_before.to_unix_duration().as_secs() {
        Err(CertificateError::NotValidYet)
    } else if now.as_secs() > facts.validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired)
    } else if purposes.is_some_and(|(_, listed)| !listed.0.contains(&SERVER_AUTH) && !listed.0.contains(&ANY_USAGE)) {
        Err(CertificateError::InvalidPurpose)
    } else {
        Ok(())
    }
}

/// rustls has no name of its own for a CA's certificate that is served as the leaf.
pub(super) fn refine(error: Error, leaf: &CertificateDer<'_>) -> Error {
    let constraints = parse(leaf).and_then(|leaf| leaf.tbs_certificate.get::<BasicConstraints>().ok()?);
    match error {
        Error::InvalidCertificate(CertificateError::Other(_)) if constraints.is_some_and(|(_, it)| it.ca) => {
            Error::Other(OtherError(Arc::new(CaAsLeaf)))
        }
        error => error,
    }
}

/// The cause, and the fix.
pub(super) fn explain(error: &Error) -> String {
    use AlertDescription as Alert;
    use CertificateError as Bad;
    let fix = match error {
        Error::Other(own) => return own.to_string(),
        Error::InvalidCertificate(Bad::UnknownIssuer | Bad::BadSignature) => {
            "the CA that we were given did not issue it"
        }
        Error::InvalidCertificate(Bad::NotValidForName | Bad::NotValidForNameContext { .. }) => {
            "use an address that it names, or set tls-server-name"
        }
        Error::InvalidCertificate(
            Bad::Expired | Bad::ExpiredContext { .. } | Bad::NotValidYet | Bad::NotValidYetContext { .. },
        ) => "renew it, or correct this machine's clock",
        Error::InvalidCertificate(
            Bad::UnsupportedSignatureAlgorithmContext { .. }
            | Bad::UnsupportedSignatureAlgorithmForPublicKeyContext { .. },
        ) => {
            return format!(
                "the server's certificate is signed with a P-521 key, or another that is not supported; have it issued \
                 by a CA with {KEYS}"
            );
        }
        Error::AlertReceived(Alert::HandshakeFailure) => {
            &format!("its certificate may have a P-521 key, which is not supported; have one issued with {KEYS}")
        }
        Error::AlertReceived(Alert::BadCertificate | Alert::UnknownCA | Alert::CertificateRequired) => {
            "it wants another client certificate"
        }
        _ => return error.to_string(),
    };
    format!("{error}; {fix}")
}
