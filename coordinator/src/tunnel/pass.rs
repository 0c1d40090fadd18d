//! What opens a tunnel: a mark in the client certificate that kubectl shows to the proxy as well.
//!
//! The cluster's signature would not do, since kubelets have it, and a removed controller can make it.

use anyhow::{Context, Result, ensure};
use muster_common::ids::ClusterId;
use muster_common::timestamp::Timestamp;

use crate::pki::Authority;

/// Leave to reach one cluster's API, for the holder of one key.
#[derive(Debug, PartialEq)]
pub struct Pass {
    pub cluster: ClusterId,
    pub expires: Timestamp,
}

impl Pass {
    /// For the certificate's organizational unit, which Kubernetes ignores. It is no secret.
    pub fn mark(&self, authority: &Authority, public_key: &[u8]) -> String {
        format!("{}.{}", self.cluster, hex::encode(authority.tag(&self.statement(public_key))))
    }

    /// TLS must have proven that the peer holds the certificate's key.
    pub fn of(certificate: Option<&[u8]>, authority: &Authority, now: Timestamp) -> Result<Self> {
        let pass = certificate.and_then(|certificate| Self::read(certificate, authority)).context(
            "these credentials do not open the tunnel; get some with `muster kubeconfig CLUSTER --tunnel`",
        )?;
        ensure!(
            now <= pass.expires,
            "this kubeconfig expired at {}; get another with `muster kubeconfig CLUSTER --tunnel`",
            pass.expires
        );
        Ok(pass)
    }

    fn read(certificate: &[u8], authority: &Authority) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
        let mark = parsed.subject().iter_organizational_unit().next()?.as_str().ok()?;
        let (cluster, tag) = mark.split_once('.')?;
        let expires = Timestamp::from_millis(parsed.validity().not_after.timestamp().checked_mul(1000)?);
        let pass = Self { cluster: cluster.parse().ok()?, expires };
        authority.made_tag(&pass.statement(parsed.public_key().raw), &hex::decode(tag).ok()?).then_some(pass)
    }

    fn statement(&self, public_key: &[u8]) -> String {
        format!("tunnel {} {} {}", self.cluster, self.expires.millis() / 1000, hex::encode(public_key))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rcgen::{CertificateParams, DnType, KeyPair, PublicKeyData};

    use super::*;
    use crate::pki::AuthorityKeys;

    fn certificate(key: &KeyPair, mark: &str, expires: Timestamp) -> Vec<u8> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::OrganizationalUnitName, mark);
        params.not_after = expires.to_date_time();
        params.self_signed(key).unwrap().der().to_vec()
    }

    #[test]
    fn a_mark_is_good_for_one_key_cluster_date_and_coordinator() {
        let [ours, theirs] = [(); 2].map(|()| Authority::new(AuthorityKeys::generate().unwrap()).unwrap());
        let [key, other_key] = [(); 2].map(|()| KeyPair::generate().unwrap());
        let expires = Timestamp::from_millis(1_900_000_000_000);
        let later = expires + Duration::from_secs(1);
        let pass = Pass { cluster: ClusterId::random(), expires };
        let mark = pass.mark(&ours, &key.subject_public_key_info());
        assert!(mark.len() <= 64, "X.509 allows no longer unit");
        let genuine = certificate(&key, &mark, expires);
        assert_eq!(Pass::of(Some(&genuine), &ours, expires).unwrap(), pass);

        let refusal = |certificate: &[u8], authority, now| {
            Pass::of(Some(certificate), authority, now).unwrap_err().to_string()
        };
        assert!(refusal(&genuine, &ours, later).starts_with("this kubeconfig expired at 2030-"));
        let for_another_cluster = mark.replace(pass.cluster.as_str(), ClusterId::random().as_str());
        for (certificate, authority) in [
            (genuine.clone(), &theirs),
            (certificate(&other_key, &mark, expires), &ours),
            (certificate(&key, &mark, later), &ours),
            (certificate(&key, &for_another_cluster, expires), &ours),
            (certificate(&key, &format!("{}.", pass.cluster), expires), &ours),
            (b"no certificate".to_vec(), &ours),
        ] {
            assert!(refusal(&certificate, authority, expires).starts_with("these credentials do not open"));
        }
    }
}
