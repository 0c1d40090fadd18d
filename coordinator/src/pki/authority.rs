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
    CertificateParams, CertificateSigningRequestParams, DnType, Issuer, KeyPair, PublicKeyData,
    SubjectPublicKeyInfo,
};
use ring::hmac;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateSigningRequestDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use serde::{Deserialize, Serialize};
use x509_parser::prelude::{FromDer, X509CertificationRequest};

use super::{P256, Pair, YEAR, leaf_params};

const ISSUER_LIFETIME: Duration = YEAR.saturating_mul(20);
const NODE_LIFETIME: Duration = YEAR;
/// Short enough for a field of a certificate's subject.
const TAG_LENGTH: usize = 24;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuthorityKeys {
    root: Pair,
    issuer: Pair,
}

impl AuthorityKeys {
    pub fn generate() -> Result<Self> {
        let root = Pair::new_ca("muster root", YEAR * 50, None)?;
        Ok(Self { issuer: Pair::new_ca("muster issuer", ISSUER_LIFETIME, Some(&root))?, root })
    }

    /// Certificates of earlier issuers stay valid, since each comes with its chain to the root.
    pub fn with_new_issuer(self) -> Result<Self> {
        // A name of its own, so that no client tries it on an earlier issuer's certificates.
        let name = format!("muster issuer {}", muster_common::random_text(8));
        Ok(Self { issuer: Pair::new_ca(&name, ISSUER_LIFETIME, Some(&self.root))?, root: self.root })
    }
}

/// A public key whose holder has signed a request with it.
pub struct NodeKey(SubjectPublicKeyInfo);

impl NodeKey {
    pub fn from_csr(pem: &str) -> Result<Self> {
        let read = || -> Result<Self> {
            let der = CertificateSigningRequestDer::from_pem_slice(pem.as_bytes())?;
            // This checks the signature. Its own idea of the key's curve follows the signature's hash.
            CertificateSigningRequestParams::from_der(&der)?;
            let (_, request) = X509CertificationRequest::from_der(&der)?;
            Ok(Self(SubjectPublicKeyInfo::from_der(request.certification_request_info.subject_pki.raw)?))
        };
        read().context("the certificate request is not valid")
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

    pub fn issuer(&self) -> Result<CertificateDer<'static>> {
        Ok(CertificateDer::from_pem_slice(self.keys.issuer.certificate.as_bytes())?)
    }

    pub fn root_pem(&self) -> &str {
        &self.keys.root.certificate
    }

    pub fn fingerprint(&self) -> Sha256 {
        Sha256::of(&self.root)
    }

    /// Shows later that this coordinator made the statement, with nothing stored.
    pub fn tag(&self, statement: &str) -> Vec<u8> {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.keys.root.key.expose().as_bytes());
        hmac::sign(&key, statement.as_bytes()).as_ref()[..TAG_LENGTH].to_vec()
    }

    pub fn made_tag(&self, statement: &str, tag: &[u8]) -> bool {
        // By their digests, so that the time taken says nothing of the right tag.
        Sha256::of(self.tag(statement)) == Sha256::of(tag)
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
        let leaf = Pair::new(&params, Some(&self.keys.issuer), P256)?;
        let chain = [&leaf, &self.keys.issuer, &self.keys.root].map(|pair| pair.certificate.as_bytes());
        let chain = chain.into_iter().map(CertificateDer::from_pem_slice).collect::<Result<_, _>>()?;
        let key = PrivateKeyDer::from_pem_slice(leaf.key.expose().as_bytes())?;
        Ok(CertifiedKey::from_der(chain, key, &crypto_provider())?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of one P-384 key, signed with SHA-256 and with SHA-384.
    const REQUESTS: [&str; 2] = [
        "-----BEGIN CERTIFICATE REQUEST-----
MIIBAzCBiwIBADAMMQowCAYDVQQDDAFuMHYwEAYHKoZIzj0CAQYFK4EEACIDYgAE
aJgTEp5CjPYoRHTj6+VbLg0KAQpr9ArWvwBv7fueCf52JDeEYo7TNwyoNonYB/pt
fAaV/GElNu0vxyDMy7Dk0slmmsC9IQSZLiboh52M2k1k3W0FYOXLtcjK3heIxr1u
oAAwCgYIKoZIzj0EAwIDZwAwZAIwbb8LdcQNrhSG5Houic8zlTAQKK3rebnwobhG
MeQMJq8kcoXUdiZdVzbSs7mKYJJJAjBEj5b545yWZU9WaQac+ydDTNgrGfU8H3Za
dBCPkcOgD4ye4UDNp7AaXbHjRgIGc5o=
-----END CERTIFICATE REQUEST-----
",
        "-----BEGIN CERTIFICATE REQUEST-----
MIIBBDCBiwIBADAMMQowCAYDVQQDDAFuMHYwEAYHKoZIzj0CAQYFK4EEACIDYgAE
aJgTEp5CjPYoRHTj6+VbLg0KAQpr9ArWvwBv7fueCf52JDeEYo7TNwyoNonYB/pt
fAaV/GElNu0vxyDMy7Dk0slmmsC9IQSZLiboh52M2k1k3W0FYOXLtcjK3heIxr1u
oAAwCgYIKoZIzj0EAwMDaAAwZQIwSf82a09110ooiw7X+L0dt+T2p3AUY2LVRq8L
m0N3X04Ie1A4kbXvvOuhEQKMCd5NAjEA+bdGjhR+c4XiRmkkgyOeYreqhjGbs8Hd
C9SZZmk9UL7Zlb9AS48Oo94YQ4FKB5g+
-----END CERTIFICATE REQUEST-----
",
    ];

    #[test]
    fn a_key_has_one_digest_whatever_hash_signs_its_request() {
        let [one, other] = REQUESTS.map(|pem| NodeKey::from_csr(pem).unwrap().digest());
        assert_eq!(one, other);
        for algorithm in [&rcgen::PKCS_ECDSA_P256_SHA256, &rcgen::PKCS_ECDSA_P384_SHA384] {
            let key = KeyPair::generate_for(algorithm).unwrap();
            let request = CertificateParams::default().serialize_request(&key).unwrap().pem().unwrap();
            assert_eq!(
                NodeKey::from_csr(&request).unwrap().digest(),
                Sha256::of(key.subject_public_key_info())
            );
        }
    }

    #[test]
    fn the_root_has_a_p384_key_and_the_issuer_a_p256_one() {
        let AuthorityKeys { root, issuer } = AuthorityKeys::generate().unwrap();
        let curves = [root, issuer].map(|pair| KeyPair::from_pem(pair.key.expose()).unwrap().algorithm());
        assert_eq!(curves, [&rcgen::PKCS_ECDSA_P384_SHA384, &rcgen::PKCS_ECDSA_P256_SHA256]);
    }
}
