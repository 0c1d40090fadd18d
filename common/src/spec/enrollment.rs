//! What a pool asks of a newcomer besides a token.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::time::Duration;

use ipnet::IpNet;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::ParsedCertificate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::problem::{Path, Problems};
use super::types::Spec;
use crate::Invalid;
use crate::ids::is_dns_label;
use crate::span::Span;
use crate::text::printable;
use crate::text_type::{as_text, checked_string, word_enum};

const USUAL_MAX_AGE: Span = Span(Duration::from_secs(3600));
const SHORTEST_MAX_AGE: Span = Span(Duration::from_secs(60));

/// A newcomer must meet every rule that is set.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnrollmentPolicy {
    /// With `manual`, every newcomer shows a code and waits for `muster node approve`. The default is
    /// `automatic`.
    pub approval: Option<Approval>,
    /// The addresses and ranges that a newcomer may connect from, as the coordinator sees them. By default, any.
    pub sources: Option<Vec<SourceRange>>,
    /// Admits only EC2 instances that show their signed identity document, and each of them once.
    pub aws: Option<AwsPolicy>,
}

word_enum!(Approval, "approval", { Automatic => "automatic", Manual => "manual" });

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AwsPolicy {
    /// The ids of the accounts whose instances may enroll.
    pub accounts: Vec<AwsAccount>,
    /// How long after its launch or last start an instance may first ask; `1h` by default.
    pub max_age: Option<Span>,
    /// AWS's RSA-2048 certificates in PEM, by region. Each adds to the built-in ones, or replaces one.
    #[serde(default)]
    pub certificates: BTreeMap<String, String>,
}

impl EnrollmentPolicy {
    pub(super) fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub fn is_manual(&self) -> bool {
        self.approval == Some(Approval::Manual)
    }

    pub fn allows(&self, source: IpAddr) -> bool {
        let source = source.to_canonical();
        self.sources.as_ref().is_none_or(|ranges| ranges.iter().any(|range| range.0.contains(&source)))
    }

    /// Whether the token is useless to a pod that reads it. `sources` does not make it so: a pod connects from
    /// its node's address.
    pub fn identifies_newcomers(&self) -> bool {
        self.is_manual() || self.aws.is_some()
    }
}

impl AwsPolicy {
    pub fn age_limit(&self) -> Span {
        self.max_age.unwrap_or(USUAL_MAX_AGE)
    }
}

/// A range of addresses, or a single one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SourceRange(IpNet);

impl FromStr for SourceRange {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        const MAPPED_PREFIX: u8 = 96;
        // Not with `IpNet`'s parser, which takes `010` for ten where others see eight.
        let written = match text.trim().split_once('/') {
            Some((address, length)) => (address.parse().ok().zip(length.parse().ok()))
                .and_then(|(address, length)| IpNet::new(address, length).ok()),
            None => text.trim().parse::<IpAddr>().ok().map(IpNet::from),
        };
        let range = written.and_then(|range| match range.addr().to_canonical() {
            plain if plain == range.addr() => Some(range),
            plain => IpNet::new(plain, range.prefix_len().checked_sub(MAPPED_PREFIX)?).ok(),
        });
        range.map(Self).ok_or_else(|| {
            Invalid(format!(
                "`{}` is not an address or a range such as 10.0.0.0/16 or 2001:db8::/32",
                printable(text, 80)
            ))
        })
    }
}

impl fmt::Display for SourceRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

as_text!(SourceRange);

checked_string!(
    /// Twelve digits.
    AwsAccount,
    check_account
);

fn check_account(text: &str) -> Result<String, Invalid> {
    // AWS's console shows it as 1234-5678-9012.
    let digits = text.trim().replace('-', "");
    if digits.len() == 12 && digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(digits);
    }
    Err(Invalid(format!(
        "`{}` is not an AWS account id, which has 12 digits, leading zeros included",
        printable(text, 40)
    )))
}

pub(super) fn check(spec: &Spec, problems: &Problems<'_>) {
    for (name, pool) in &spec.pools {
        let path = Path::of("pools").key(name).key("enrollment");
        if let Some(ranges) = &pool.enrollment.sources {
            check_sources(&path.key("sources"), ranges, problems);
        }
        if let Some(aws) = &pool.enrollment.aws {
            check_aws(&path.key("aws"), aws, problems);
        }
    }
}

fn check_sources(path: &Path, ranges: &[SourceRange], problems: &Problems<'_>) {
    if ranges.is_empty() {
        problems.error(path, "an empty list would admit nobody; to allow any address, leave it out");
    }
    for (index, SourceRange(range)) in ranges.iter().enumerate() {
        if range.trunc() != *range {
            let (whole, one) = (range.trunc(), range.addr());
            problems.warn(
                &path.index(index),
                format!("this allows all of {whole}; for one address, write {one}"),
            );
        }
    }
}

fn check_aws(path: &Path, aws: &AwsPolicy, problems: &Problems<'_>) {
    if aws.accounts.is_empty() {
        problems.error(&path.key("accounts"), "name at least one account: AWS signs for all its customers");
    }
    if aws.age_limit().0 < SHORTEST_MAX_AGE.0 {
        problems
            .error(&path.key("maxAge"), format!("allow at least {SHORTEST_MAX_AGE} for an instance to boot"));
    }
    for (region, pem) in &aws.certificates {
        let path = path.key("certificates").key(region);
        if !is_dns_label(region) || !region.ends_with(|c: char| c.is_ascii_digit()) {
            problems.error(&path, "a region is written like eu-central-1");
        } else if let Err(cause) = check_certificate(pem) {
            problems.error(&path, cause);
        }
    }
}

/// AWS lists three certificates for each region, of which only one will do.
fn check_certificate(pem: &str) -> Result<(), &'static str> {
    const RSA_OID: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01";
    const MODULUS_BYTES: usize = 256;
    const UNREADABLE: &str = "expected a certificate's text, from its BEGIN line to its END line, after `|`";
    let der = CertificateDer::from_pem_slice(pem.as_bytes()).map_err(|_| UNREADABLE)?;
    let key = ParsedCertificate::try_from(&der).map_err(|_| UNREADABLE)?.subject_public_key_info();
    if key.len() > MODULUS_BYTES && key.windows(RSA_OID.len()).any(|bytes| bytes == RSA_OID) {
        return Ok(());
    }
    Err("this has another kind of key; take the certificate that AWS lists as RSA-2048")
}
