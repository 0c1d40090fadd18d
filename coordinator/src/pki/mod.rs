//! Keys and certificates: the coordinator's own, and each cluster's.

pub mod introduction;

mod authority;
mod cluster;

use std::time::Duration;

use anyhow::Result;
pub use authority::{Authority, AuthorityKeys, NodeClaim, NodeKey};
pub use cluster::ClusterSecrets;
use muster_common::random_bytes;
use muster_common::secret::Secret;
use muster_common::timestamp::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose, SignatureAlgorithm,
};
use serde::{Deserialize, Serialize};

const DAY: Duration = Duration::from_secs(86_400);
const YEAR: Duration = DAY.saturating_mul(365);

/// For what signs seldom.
static P384: &SignatureAlgorithm = &rcgen::PKCS_ECDSA_P384_SHA384;
/// For what every connection signs or checks with: as strong as TLS's key exchange, and ten times as fast.
static P256: &SignatureAlgorithm = &rcgen::PKCS_ECDSA_P256_SHA256;

/// A certificate and its key, in PEM.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Pair {
    certificate: String,
    key: Secret,
}

impl Pair {
    /// A CA below `parent`, or else a self-signed one.
    fn new_ca(name: &str, lifetime: Duration, parent: Option<&Pair>) -> Result<Self> {
        let mut params = params(name, Timestamp::now(), lifetime);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        Self::new(&params, parent, if parent.is_some() { P256 } else { P384 })
    }

    fn new(
        params: &CertificateParams,
        parent: Option<&Pair>,
        curve: &'static SignatureAlgorithm,
    ) -> Result<Self> {
        let key = KeyPair::generate_for(curve)?;
        let certificate = match parent {
            Some(parent) => params.signed_by(&key, &parent.issuer()?)?,
            None => params.self_signed(&key)?,
        };
        Ok(Self { certificate: certificate.pem(), key: Secret::new(key.serialize_pem()) })
    }

    fn issuer(&self) -> Result<Issuer<'static, KeyPair>> {
        Ok(Issuer::from_ca_cert_pem(&self.certificate, KeyPair::from_pem(self.key.expose())?)?)
    }
}

/// Backdated by a day, for nodes whose clock is slow or set to local time.
fn params(name: &str, now: Timestamp, lifetime: Duration) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.serial_number = Some(random_bytes::<16>().to_vec().into());
    params.not_before = now.to_date_time() - DAY;
    params.not_after = (now + lifetime).to_date_time();
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params
}

fn leaf_params(
    name: &str,
    purpose: ExtendedKeyUsagePurpose,
    now: Timestamp,
    lifetime: Duration,
) -> CertificateParams {
    let mut params = params(name, now, lifetime);
    params.is_ca = IsCa::ExplicitNoCa;
    params.extended_key_usages = vec![purpose];
    params.use_authority_key_identifier_extension = true;
    params
}
