//! Whether each CA above a server's certificate may vouch for it. rustls takes a trusted CA for a name and a key,
//! whatever its certificate says, where Go checks it like any other.

use std::cell::Cell;

use rustls::{
    crypto::WebPkiSupportedAlgorithms,
    pki_types::{CertificateDer, TrustAnchor, UnixTime},
};
use webpki::{EndEntityCert, VerifiedPath, anchor_from_trusted_cert};
use x509_cert::{
    Version,
    ext::{
        Extension,
        pkix::{BasicConstraints, KeyUsage},
    },
};

use super::certificate;

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Unfit {
    #[error("has expired; renew it and put it in the kubeconfig, or correct this machine's clock")]
    Expired,
    #[error("is not valid yet; correct this machine's clock")]
    Early,
    #[error("is no CA; use one with CA:TRUE, or put the server's own certificate in certificate-authority")]
    NoCa,
    #[error("may not sign certificates; use one with the key usage keyCertSign")]
    MayNotSign,
    #[error("may not vouch for servers; use one with the extended key usage serverAuth, or with none")]
    NotForServers,
    #[error("allows fewer CAs below it than the server shows; use one with a greater pathlen")]
    TooDeep,
    #[error("cannot be read, or has a critical extension that is not known; have it issued again")]
    Unreadable,
}

#[derive(Debug, thiserror::Error)]
#[error("an issuer of the server's certificate {0}")]
pub(super) struct UnfitIssuer(Unfit);

#[derive(Debug)]
pub(super) struct Issuers {
    anchors: Vec<TrustAnchor<'static>>,
    /// The certificate of each anchor. A CA that was renewed may be here twice.
    certificates: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Issuers {
    pub fn new(trusted: &[CertificateDer<'static>], algorithms: WebPkiSupportedAlgorithms) -> Self {
        let pairs =
            trusted.iter().filter_map(|der| Some((anchor_from_trusted_cert(der).ok()?.to_owned(), der.clone())));
        let (anchors, certificates) = pairs.unzip();
        Self { anchors, certificates, algorithms }
    }

    /// Looks for a chain on which every issuer is fit. For a certificate that rustls has accepted.
    pub fn check(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), UnfitIssuer> {
        let flaw = Cell::new(Unfit::Unreadable);
        let is_fit = |der: &CertificateDer<'_>, below| may_issue(der, below, now).map_err(|why| flaw.set(why)).is_ok();
        let judge = |chain: &VerifiedPath<'_>| {
            let between = Vec::from_iter(chain.intermediate_certificates());
            let mut roots = self.anchors.iter().zip(&self.certificates).filter(|(anchor, _)| *anchor == chain.anchor());
            let is_sound = between.iter().enumerate().all(|(below, issuer)| is_fit(&issuer.der(), below))
                && roots.any(|(_, root)| is_fit(root, between.len()));
            is_sound.then_some(()).ok_or(webpki::Error::UnknownIssuer)
        };
        let (algorithms, usage) = (self.algorithms.all, webpki::KeyUsage::server_auth());
        let found = EndEntityCert::try_from(leaf).and_then(|leaf| {
            leaf.verify_for_usage(algorithms, &self.anchors, intermediates, now, usage, None, Some(&judge)).map(drop)
        });
        found.map_err(|_| UnfitIssuer(flaw.get()))
    }
}

/// `below` counts the CAs between this one and the server.
fn may_issue(der: &CertificateDer<'_>, below: usize, now: UnixTime) -> Result<(), Unfit> {
    certificate::may_serve(der, now).map_err(|error| match error {
        rustls::CertificateError::Expired => Unfit::Expired,
        rustls::CertificateError::NotValidYet => Unfit::Early,
        rustls::CertificateError::InvalidPurpose => Unfit::NotForServers,
        _ => Unfit::Unreadable,
    })?;
    let facts = certificate::parse(der).ok_or(Unfit::Unreadable)?.tbs_certificate;
    let constraints = facts.get::<BasicConstraints>().map_err(|_| Unfit::Unreadable)?.map(|(_, it)| it);
    let usage = facts.get::<KeyUsage>().map_err(|_| Unfit::Unreadable)?;
    // X.509's own extensions are under 2.5.29.
    let is_strange = |it: &Extension| it.critical && !it.extn_id.arcs().take(3).eq([2, 5, 29]);
    // Before version 3 a certificate had no way to say that it is a CA's.
    if !constraints.as_ref().map_or(facts.version != Version::V3, |it| it.ca) {
        Err(Unfit::NoCa)
    } else if usage.is_some_and(|(_, usage)| !usage.key_cert_sign()) {
        Err(Unfit::MayNotSign)
    } else if constraints.and_then(|it| it.path_len_constraint).is_some_and(|most| below > most.into()) {
        Err(Unfit::TooDeep)
    } else if facts.extensions.iter().flatten().any(is_strange) {
        Err(Unfit::Unreadable)
    } else {
        Ok(())
    }
}
