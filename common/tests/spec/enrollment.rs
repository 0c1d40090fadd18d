use muster_common::spec::EnrollmentPolicy;
use serde_json::json;

use crate::support::*;

fn with(enrollment: &str) -> String {
    format!("{K0S}{POOLS}  edge:\n    role: worker\n    enrollment: {enrollment}\n")
}

fn policy(enrollment: &str) -> EnrollmentPolicy {
    blueprint(with(enrollment)).spec.pools[&"edge".parse().unwrap()].enrollment.clone()
}

#[test]
fn an_account_id_stays_as_written() {
    let policy =
        policy("{Approval: Manual, aws: {accounts: [000123456701, '1234-5678-9012', 123456789012]}}");
    assert!(policy.is_manual());
    assert_eq!(json!(policy)["aws"]["accounts"], json!(["000123456701", "123456789012", "123456789012"]));
}

#[test]
fn an_ipv4_address_is_the_same_in_its_mapped_form() {
    let ranges = policy("{sources: [10.0.0.0/8, '::ffff:192.0.2.0/120', 198.51.100.7, '2001:DB8::/32']}");
    for inside in ["10.255.0.1", "::ffff:10.0.0.1", "192.0.2.255", "198.51.100.7", "2001:db8:1::1"] {
        assert!(ranges.allows(inside.parse().unwrap()), "{inside}");
    }
    for outside in ["11.0.0.1", "::10.0.0.1", "192.0.3.0", "198.51.100.8", "2001:db9::1"] {
        assert!(!ranges.allows(outside.parse().unwrap()), "{outside}");
    }
    assert!(!policy("{sources: ['::/0']}").allows("::ffff:10.0.0.1".parse().unwrap()));
    assert!(policy("{}").allows("11.0.0.1".parse().unwrap()));
}

#[test]
fn a_policy_that_cannot_mean_what_it_says_is_pointed_out() {
    let elliptic = json!(rcgen::generate_simple_self_signed([]).unwrap().cert.pem());
    let aws = |rest: &str| format!("{{aws: {{accounts: [123456789012], {rest}}}}}");
    for (enrollment, said) in [
        ("{approval: manul}", "approval: unknown approval `manul`; did you mean `manual`?"),
        ("\n      approval:", "approval: has no value"),
        ("\n      sources:", "sources: has no value"),
        ("\n      aws:", "aws: has no value"),
        ("manual", "enrollment: expected a map"),
        ("{sources: []}", "sources: an empty list would admit nobody"),
        ("{sources: [10.0.0.0/33]}", "sources[0]: `10.0.0.0/33` is not an address or a range"),
        ("{sources: [010.0.0.0/8]}", "is not an address or a range"),
        ("{sources: ['::ffff:10.0.0.0/8']}", "is not an address or a range"),
        ("{sources: [example.com]}", "is not an address or a range"),
        (
            "{sources: [10.1.2.3/8]}",
            "warning: pools.edge.enrollment.sources[0]: this allows all of 10.0.0.0/8",
        ),
        ("{aws: {}}", "`accounts` is missing"),
        ("{aws: {accounts: []}}", "accounts: name at least one account"),
        ("{aws: {accounts: [12345678901]}}", "accounts[0]: `12345678901` is not an AWS account id"),
        ("{aws: {accounts: ['*']}}", "is not an AWS account id"),
        (&aws("maxAge: 5s"), "maxAge: allow at least 1m"),
        (&aws("certificates: {us-east-1: ./aws.pem}"), "us-east-1: expected a certificate's text"),
        (&aws(&format!("certificates: {{us-east-1: {elliptic}}}")), "that AWS lists as RSA-2048"),
        (&aws("certificates: {us-east-1a: x}"), "a region is written like"),
    ] {
        let found = problems(with(enrollment));
        assert!(found.len() == 1 && found[0].contains(said), "{enrollment}: {found:?}");
    }
}

#[test]
fn an_open_pool_may_hold_secrets_if_its_token_alone_admits_nobody() {
    let secret = "    host: {files: [{path: /key, content: x, secret: true}]}\n";
    for (enrollment, warnings) in [
        ("{approval: manual}", 0),
        ("{aws: {accounts: [123456789012]}}", 0),
        ("{approval: automatic}", 1),
        ("{sources: [10.0.0.0/8]}", 1),
    ] {
        assert_eq!(problems(with(enrollment) + secret).len(), warnings, "{enrollment}");
    }
}
