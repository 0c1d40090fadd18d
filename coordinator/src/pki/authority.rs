//! The coordinator's CA. User-data pins the root; all else is signed by an issuer below it, which can
//! therefore be replaced.

use std::time::Duration;

use anyhow::{Context, Result};
use muster_common::digest::Sha256;
use muster_common::ids::{ClusterId, NodeId};
use muster_common::pin::crypto_provider;
use muster_common::timestamp::Timestamp;
use muster_common::wire::AGENT_SERVER_NAME;
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{
    CertificateParams, CertificateSigningRequestParams, DnType, Issuer, KeyPair, PublicKey, PublicKeyData,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use serde::{Deserialize, Serialize};

use super::{Pair, YEAR, leaf_params};

const NODE_LIFETIME: Duration = YEAR;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuthorityKeys {
    root: Pair,
    issuer: Pair,
}

impl AuthorityKeys {
    pub fn generate() -> Result<Self> {
        let root = Pair::new_ca("muster root", YEAR * 50, None)?;
        Ok(Self { issuer: Pair::new_ca("muster issuer", YEAR * 20, Some(&root))?, root })
    }
}

/// A public key whose holder has signed a request with it.
pub struct NodeKey(PublicKey);

impl NodeKey {
    pub fn from_csr(pem: &str) -> Result<Self> {
        let request = CertificateSigningRequestParams::from_pem(pem);
        Ok(Self(request.context("the certificate request is not valid")?.public_key))
    }

    pub fn digest(&self) -> Sha256 {
        Sha256::of(self.0.subject_public_key_info())
    }
}

/// What a verified client certificate says of its holder.
#[derive(Debug, Clone)]
pub struct NodeClaim {
    pub key: Sha256,
    pub cluster: ClusterId,
}

impl NodeClaim {
    pub fn of(certificate: &[u8]) -> Result<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(certificate)?;
        let cluster =
            parsed.subject().iter_organization().next().context("the certificate names no cluster")?;
        Ok(Self { key: Sha256::of(parsed.public_key().raw), cluster: cluster.as_str()?.parse()? })
    }
}

pub struct NodeCertificate {
    pub chain: String,
    pub renew_after: Timestamp,
    pub expires: Timestamp,
}

pub struct Authority {
    keys: AuthorityKeys,
    issuer: Issuer<'static, KeyPair>,
    root: CertificateDer<'static>,
}

impl Authority {
    pub fn new(keys: AuthorityKeys) -> Result<Self> {
        let root = CertificateDer::from_pem_slice(keys.root.certificate.as_bytes())?;
        Ok(Self { issuer: keys.issuer.issuer()?, root, keys })
    }

    pub fn root(&self) -> &CertificateDer<'static> {
        &self.root
    }

    pub fn root_pem(&self) -> &str {
        &self.keys.root.certificate
    }

    pub fn fingerprint(&self) -> Sha256 {
        Sha256::of(&self.root)
    }

    /// Nothing of the request but its key goes into the certificate.
    pub fn certify_node(
        &self,
        cluster: &ClusterId,
        id: &NodeId,
        key: &NodeKey,
        now: Timestamp,
    ) -> Result<NodeCertificate> {
        let mut params = leaf_params(id.as_str(), ClientAuth, now, NODE_LIFETIME);
        params.distinguished_name.push(DnType::OrganizationName, cluster.as_str());
        let leaf = params.signed_by(&key.0, &self.issuer)?;
        Ok(NodeCertificate {
            chain: leaf.pem() + &self.keys.issuer.certificate,
            renew_after: now + NODE_LIFETIME / 2,
            expires: now + NODE_LIFETIME,
        })
    }

    /// The chain ends in the root, which a client that knows only its fingerprint needs to see.
    pub fn certify_server(&self, hosts: &[String]) -> Result<CertifiedKey> {
        let mut params = leaf_params("muster", ServerAuth, Timestamp::now(), YEAR);
        let names = [hosts, &[AGENT_SERVER_NAME.to_owned()]].concat();
        params.subject_alt_names = CertificateParams::new(names)?.subject_alt_names;
        let leaf = Pair::new(&params, Some(&self.keys.issuer))?;
        let chain = [&leaf, &self.keys.issuer, &self.keys.root].map(|pair| pair.certificate.as_bytes());
        let chain = chain.into_iter().map(CertificateDer::from_pem_slice).collect::<Result<_, _>>()?;
        let key = PrivateKeyDer::from_pem_slice(leaf.key.expose().as_bytes())?;
        Ok(CertifiedKey::from_der(chain, key, &crypto_provider())?)
    }
}
