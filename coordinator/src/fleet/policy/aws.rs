//! EC2's instance identity document. No I/O.

use std::time::Duration;

use muster_common::span::Span;
use muster_common::spec::{AwsAccount, AwsPolicy};
use muster_common::text::printable;
use muster_common::timestamp::Timestamp;
use muster_common::wire::{AwsIdentity, AwsInstanceId};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;

use super::pkcs7::SignedData;

const BUILT_IN: &str = include_str!("aws-certificates.txt");
/// How far our clock may be behind AWS's. With no bound, a slow clock would let any old document pass.
const SKEW: Duration = Duration::from_secs(600);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Document {
    pub instance_id: AwsInstanceId,
    account_id: AwsAccount,
    region: String,
    /// Of its launch or last start. A reboot leaves it as it is.
    pending_time: Timestamp,
}

/// The document, if AWS signed it for one of the policy's accounts. Only `rsa2048` counts: the keys behind
/// `signature` have 1024 bits, and a forger would choose the weaker of the two.
pub(super) fn verify(policy: &AwsPolicy, identity: Option<&AwsIdentity>) -> Result<Document, String> {
    let identity = identity.ok_or(
        "this machine sent no identity document; on EC2, check that its metadata service is on, and that the \
         agent in its user-data is not older than this coordinator",
    )?;
    let signed = SignedData::from_base64(&identity.rsa2048)
        .ok_or("the `rsa2048` signature of this machine's identity document cannot be read")?;
    if signed.content.trim_ascii() != identity.document.as_bytes().trim_ascii() {
        return Err("this machine's identity document is not the one that was signed".to_owned());
    }
    let document: Document = serde_json::from_slice(&signed.content)
        .map_err(|_| "this machine's identity document cannot be read")?;
    let region = printable(&document.region, 40);
    let pem = policy.certificates.get(&region).map(String::as_str).or_else(|| built_in(&region));
    let key = pem.and_then(public_key).ok_or_else(|| {
        format!(
            "muster has no certificate for the region {region}; add AWS's to `enrollment.aws.certificates`"
        )
    })?;
    if !signed.is_signed_by(&key) {
        return Err(format!("this machine's identity document is not signed with AWS's key for {region}"));
    }
    let Document { instance_id, account_id, .. } = &document;
    if !policy.accounts.contains(account_id) {
        return Err(format!(
            "instance {instance_id} is of account {account_id}; if that is yours, add it to `enrollment.aws.accounts`"
        ));
    }
    Ok(document)
}

impl Document {
    pub fn check_age(&self, limit: Span, now: Timestamp) -> Result<(), String> {
        let Self { instance_id, pending_time, .. } = self;
        if now.since(*pending_time) > limit.0 {
            Err(format!(
                "instance {instance_id} was started at {pending_time}, more than {limit} ago; stop and start it, \
                 or raise the pool's `enrollment.aws.maxAge`"
            ))
        } else if pending_time.since(now) > SKEW {
            Err(format!(
                "instance {instance_id} was started at {pending_time}, which is yet to come; set the coordinator's clock"
            ))
        } else {
            Ok(())
        }
    }
}

fn built_in_certificates() -> impl Iterator<Item = (&'static str, &'static str)> {
    BUILT_IN.split("\n\n").skip(1).filter_map(|entry| entry.split_once('\n'))
}

fn built_in(region: &str) -> Option<&'static str> {
    built_in_certificates().find(|(name, _)| *name == region).map(|(_, pem)| pem)
}

/// A certificate is only the wrapping of a key that is trusted as it is, so its dates and issuer do not count.
fn public_key(pem: &str) -> Option<Vec<u8>> {
    let der = CertificateDer::from_pem_slice(pem.as_bytes()).ok()?;
    let (_, certificate) = x509_parser::parse_x509_certificate(&der).ok()?;
    Some(certificate.public_key().subject_public_key.data.to_vec())
}

#[cfg(test)]
mod tests {
    use muster_common::spec;
    use serde_json::json;

    use super::*;

    #[test]
    fn every_built_in_certificate_holds_a_2048_bit_key_and_would_pass_in_a_spec() {
        let certificates: std::collections::BTreeMap<_, _> = built_in_certificates().collect();
        assert_eq!(certificates.len(), BUILT_IN.matches("BEGIN CERTIFICATE").count());
        for region in certificates.keys() {
            // The modulus, the exponent 65537 and their DER headers.
            assert_eq!(built_in(region).and_then(public_key).map(|key| key.len()), Some(270), "{region}");
        }
        assert!(built_in("us-east-1").is_some() && built_in("us-east").is_none());

        let aws = json!({"accounts": ["123456789012"], "certificates": certificates});
        let text = json!({
            "apiVersion": "muster/v1", "kind": "Cluster", "name": "a", "distro": "k0s", "version": "stable",
            "pools": {"all": {"role": "single", "enrollment": {"aws": aws}}},
        });
        let (reading, _) = spec::read(text.to_string().as_bytes(), &mut |name| Err(name.to_owned()));
        assert_eq!(reading.problems, []);
    }
}
