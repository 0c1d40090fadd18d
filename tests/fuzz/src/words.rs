//! Tokens, and the other values that travel as one word.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use muster_common::Invalid;
use muster_common::digest::Sha256;
use muster_common::distro::Version;
use muster_common::endpoint::{CoordinatorUrl, Endpoint};
use muster_common::ids::NodeName;
use muster_common::mode::Mode;
use muster_common::span::Span;
use muster_common::spec::{Allowance, SourceRange, VersionChoice};
use muster_common::timestamp::Timestamp;
use muster_common::token::EnrollmentToken;
use muster_common::wire::{ApprovalCode, AwsInstanceId, Instance, ProxyServer};

use crate::{Target, assert_printable};

pub const TARGET: Target = Target { name: "words", seeds, check };

const SEEDS: &str = "mst1.abcdefgh0123.abcdefghijklmnopqrstuvwxyz012345 v1.34.3+k0s.0 v1.34.3-rc1+k3s1 stable \
    https://muster.example.com:7543 [2001:db8::1]:6443 http://me:p%40ss@proxy.example.com:3128 0640 1h30m 10% \
    2001:db8::/32 2026-12-31T10:00:00.123Z 7KQM-2XPD-9RTA i-0123456789abcdef0 1f.2e.0 web-1.example.com \
    sha256:abababababababababababababababababababababababababababababababab";

fn seeds() -> Vec<Vec<u8>> {
    SEEDS.split(' ').map(Into::into).collect()
}

fn check(input: &[u8]) -> bool {
    let text = &String::from_utf8_lossy(input);
    let name = NodeName::from_hostname(text);
    assert_eq!(name.as_str().parse(), Ok(name));
    let accepted = [
        secret(text, |token: &EnrollmentToken| token.to_secret().expose().to_owned()),
        secret(text, |proxy: &ProxyServer| proxy.url().expose().to_owned()),
        word::<Allowance>(text),
        word::<ApprovalCode>(text),
        word::<AwsInstanceId>(text),
        word::<CoordinatorUrl>(text),
        word::<Endpoint>(text),
        word::<Instance>(text),
        word::<Mode>(text),
        word::<NodeName>(text),
        word::<Sha256>(text),
        word::<SourceRange>(text),
        word::<Span>(text),
        word::<Timestamp>(text),
        word::<Version>(text),
        word::<VersionChoice>(text),
    ];
    accepted.contains(&true)
}

fn word<T: FromStr<Err = Invalid> + Display + Debug + PartialEq>(text: &str) -> bool {
    read(text, T::to_string).is_ok()
}

/// Its refusal repeats none of it, and user-data can hold it between double quotes.
fn secret<T: FromStr<Err = Invalid> + Debug + PartialEq>(text: &str, write: impl Fn(&T) -> String) -> bool {
    match read(text, write) {
        Ok(written) => assert!(!written.contains(['"', '\'', '`', '$', '\\', '\n', ' ']), "{written}"),
        Err(refusal) => {
            assert!(!refusal.0.contains("mnopqr") && !refusal.0.contains("p%40ss"), "{refusal}");
            return false;
        }
    }
    true
}

/// Returns it as it is written, which reads back the same.
fn read<T: FromStr<Err = Invalid> + Debug + PartialEq>(
    text: &str,
    write: impl Fn(&T) -> String,
) -> Result<String, Invalid> {
    let value: T = text.parse().inspect_err(|refusal: &Invalid| assert_printable(&refusal.0))?;
    let written = write(&value);
    assert_eq!(written.parse(), Ok(value), "{text:?} is written {written:?}");
    Ok(written)
}
