//! TLS for one port: only the agents' reserved name is asked for a client certificate.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use muster_common::pin::{crypto_provider, ignoring_dates};
use muster_common::wire::AGENT_SERVER_NAME;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::SingleCertAndKey;
use rustls::{
    DigitallySignedStruct, DistinguishedName, NamedGroup, RootCertStore, ServerConfig, SignatureScheme,
};

use crate::pki::Authority;
use crate::tunnel;

/// Well within the certificate's year.
const REISSUE_AFTER: Duration = Duration::from_secs(7 * 86_400);

pub struct Tls {
    hosts: Vec<String>,
    current: Mutex<Configs>,
}

struct Configs {
    /// By the wall clock, as its dates are: a monotonic one misses a suspended machine or a corrected date.
    made: SystemTime,
    for_agents: Arc<ServerConfig>,
    for_people: Arc<ServerConfig>,
    for_tunnels: Arc<ServerConfig>,
}

impl Tls {
    pub fn new(authority: &Authority, hosts: Vec<String>) -> Result<Self> {
        Ok(Self { current: Mutex::new(Configs::new(authority, &hosts)?), hosts })
    }

    pub fn config_for(&self, authority: &Authority, server_name: Option<&str>) -> Result<Arc<ServerConfig>> {
        let mut current = self.current.lock().expect("no holder panics");
        if !current.made.elapsed().is_ok_and(|age| age < REISSUE_AFTER) {
            *current = Configs::new(authority, &self.hosts)?;
        }
        Ok(match server_name {
            Some(AGENT_SERVER_NAME) => current.for_agents.clone(),
            Some(tunnel::SERVER_NAME) => current.for_tunnels.clone(),
            _ => current.for_people.clone(),
        })
    }
}

impl Configs {
    fn new(authority: &Authority, hosts: &[String]) -> Result<Self> {
        let certificate = Arc::new(SingleCertAndKey::from(authority.certify_server(hosts)?));
        let mut roots = RootCertStore::empty();
        // Trusting the issuer itself saves checking the root's signature on it at every connection.
        roots.add(authority.issuer()?)?;
        roots.add(authority.root().clone())?;
        let nodes =
            WebPkiClientVerifier::builder_with_provider(Arc::new(roots), crypto_provider()).build()?;
        let start =
            ServerConfig::builder_with_provider(crypto_provider()).with_safe_default_protocol_versions()?;
        // Wherever P-384 is on offer the library chooses it, and it would be half of a large fleet's cost.
        let mut cheap = CryptoProvider::clone(&crypto_provider());
        cheap.kx_groups.retain(|group| group.name() != NamedGroup::secp384r1);
        let for_agents =
            ServerConfig::builder_with_provider(cheap.into()).with_safe_default_protocol_versions()?;
        let for_agents = for_agents.with_client_cert_verifier(Arc::new(Lenient::AnyDate(nodes.clone())));
        let for_tunnels = start.clone().with_client_cert_verifier(Arc::new(Lenient::AnyIssuer(nodes)));
        let as_proxy = SingleCertAndKey::from(authority.certify_server(&[tunnel::SERVER_NAME.to_owned()])?);
        let mut for_agents = for_agents.with_cert_resolver(certificate.clone());
        // No agent resumes a session.
        for_agents.send_tls13_tickets = 0;
        Ok(Self {
            made: SystemTime::now(),
            for_agents: Arc::new(for_agents),
            for_tunnels: Arc::new(for_tunnels.with_cert_resolver(Arc::new(as_proxy))),
            for_people: Arc::new(start.with_no_client_auth().with_cert_resolver(certificate)),
        })
    }
}

/// Has a peer prove that it holds its certificate's key, and leaves part of the check for later. No
/// certificate is fine too: a newcomer has none, and others are then told why they are refused.
#[derive(Debug)]
enum Lenient {
    /// An expired node's can be renewed; each route checks the date on record.
    AnyDate(Arc<dyn ClientCertVerifier>),
    /// kubectl's is from its cluster's CA, and what counts is the pass in it.
    AnyIssuer(Arc<dyn ClientCertVerifier>),
}

impl Lenient {
    fn strict(&self) -> &dyn ClientCertVerifier {
        let (Self::AnyDate(strict) | Self::AnyIssuer(strict)) = self;
        strict.as_ref()
    }
}

impl ClientCertVerifier for Lenient {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        match self {
            Self::AnyDate(strict) => strict.root_hint_subjects(),
            Self::AnyIssuer(_) => &[],
        }
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        match self {
            Self::AnyDate(strict) => ignoring_dates(now, |at| strict.verify_client_cert(leaf, chain, at)),
            Self::AnyIssuer(_) => Ok(ClientCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.strict().verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.strict().verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.strict().supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pki::AuthorityKeys;

    #[test]
    fn agents_exchange_keys_by_x25519_even_if_they_would_rather_not() {
        let authority = Authority::new(AuthorityKeys::generate().unwrap()).unwrap();
        let config =
            Tls::new(&authority, Vec::new()).unwrap().config_for(&authority, Some(AGENT_SERVER_NAME));
        let mut earlier = CryptoProvider::clone(&crypto_provider());
        earlier.kx_groups.rotate_right(1);
        let mut roots = RootCertStore::empty();
        roots.add(authority.root().clone()).unwrap();
        let agent =
            rustls::ClientConfig::builder_with_provider(earlier.into()).with_safe_default_protocol_versions();
        let agent = agent.unwrap().with_root_certificates(roots).with_no_client_auth();
        let agent = rustls::ClientConnection::new(agent.into(), AGENT_SERVER_NAME.try_into().unwrap());
        let server = rustls::ServerConnection::new(config.unwrap());
        let mut ends: [rustls::Connection; 2] = [agent.unwrap().into(), server.unwrap().into()];
        for from in [0, 1, 0, 1, 0] {
            let mut flight = Vec::new();
            ends[from].write_tls(&mut flight).unwrap();
            ends[1 - from].read_tls(&mut &flight[..]).unwrap();
            ends[1 - from].process_new_packets().unwrap();
        }
        assert!(!ends[1].is_handshaking());
        assert_eq!(ends[1].negotiated_key_exchange_group().unwrap().name(), NamedGroup::X25519);
    }

    #[test]
    fn the_certificate_is_made_anew_when_it_is_old_or_from_the_future() {
        let authority = Authority::new(AuthorityKeys::generate().unwrap()).unwrap();
        let (tls, now) = (Tls::new(&authority, Vec::new()).unwrap(), SystemTime::now());
        for (made, kept) in [(now, true), (now - REISSUE_AFTER, false), (now + REISSUE_AFTER, false)] {
            let before = tls.config_for(&authority, None).unwrap();
            tls.current.lock().unwrap().made = made;
            assert_eq!(Arc::ptr_eq(&before, &tls.config_for(&authority, None).unwrap()), kept);
        }
    }
}
