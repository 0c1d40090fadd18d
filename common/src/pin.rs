//! Trusting a coordinator by the fingerprint of its root CA, whatever address it is reached at.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WantsClientCert, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::ring::kx_group;
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore,
    SignatureScheme,
};

use crate::digest::Sha256;
use crate::wire::AGENT_SERVER_NAME;

/// Whether certificate dates count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dates {
    Checked,
    /// Solely for a node whose clock is wrong, to learn the time and to say so.
    Ignored,
}

/// The one TLS backend of the workspace.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is small and cross-compiles easily")]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    // The library puts P-384 first, which would be half of all that a busy coordinator computes.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    Arc::new(CryptoProvider { kx_groups, ..rustls::crypto::ring::default_provider() })
}

/// Starts a client configuration that trusts only servers below the root with this fingerprint.
pub fn client_config(root: Sha256, dates: Dates) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    let provider = crypto_provider();
    ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default TLS versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(PinnedRoot { root, dates, provider }))
}

/// Runs a chain check at `now`, and again within the validity period wherever only a date was wrong.
pub fn ignoring_dates<T>(
    mut now: UnixTime,
    check: impl Fn(UnixTime) -> Result<T, Error>,
) -> Result<T, Error> {
    // One move per certificate of a chain: leaf, issuer and root.
    for _ in 0..3 {
        now = match check(now) {
            Err(Error::InvalidCertificate(CertificateError::ExpiredContext { not_after, .. })) => not_after,
            Err(Error::InvalidCertificate(CertificateError::NotValidYetContext { not_before, .. })) => {
                not_before
            }
            result => return result,
        };
    }
    check(now)
}

#[derive(Debug)]
struct PinnedRoot {
    root: Sha256,
    dates: Dates,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for PinnedRoot {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _dialed: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let root = chain.iter().find(|certificate| Sha256::of(certificate) == self.root);
        let mut roots = RootCertStore::empty();
        roots.add(root.ok_or(CertificateError::UnknownIssuer)?.clone())?;
        let leaf = ParsedCertificate::try_from(leaf)?;
        let algorithms = self.provider.signature_verification_algorithms.all;
        let check = |at| verify_server_cert_signed_by_trust_anchor(&leaf, &roots, chain, at, algorithms);
        match self.dates {
            Dates::Checked => check(now)?,
            Dates::Ignored => ignoring_dates(now, check)?,
        }
        // Only the coordinator holds this name, so a node's certificate cannot stand in for it.
        let reserved = ServerName::try_from(AGENT_SERVER_NAME).expect("the reserved name is valid");
        verify_server_name(&leaf, &reserved)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rustls::NamedGroup;

    use super::*;

    #[test]
    fn the_cheapest_key_exchange_comes_first_and_that_of_earlier_agents_stays() {
        let groups: Vec<_> = crypto_provider().kx_groups.iter().map(|group| group.name()).collect();
        assert_eq!(groups, [NamedGroup::X25519, NamedGroup::secp256r1, NamedGroup::secp384r1]);
    }
}
