//! Checks a coordinator's chain once for all agents. Real ones each do that on a CPU of their own.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use muster_common::pin::crypto_provider;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

/// The server still proves in every handshake that it holds the certificate's key.
#[derive(Debug)]
pub struct CheckedOnce {
    strict: Arc<WebPkiServerVerifier>,
    passed: Mutex<Vec<u8>>,
}

impl CheckedOnce {
    pub fn below(root: CertificateDer<'_>) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(root)?;
        let strict = WebPkiServerVerifier::builder_with_provider(roots.into(), crypto_provider()).build()?;
        Ok(Self { strict, passed: Mutex::default() })
    }
}

impl ServerCertVerifier for CheckedOnce {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let mut passed = self.passed.lock().expect("no holder panics");
        if **passed != **leaf {
            self.strict.verify_server_cert(leaf, chain, name, ocsp, now)?;
            *passed = leaf.to_vec();
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.strict.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.strict.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.strict.supported_verify_schemes()
    }
}
