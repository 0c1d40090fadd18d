use muster_common::ids::NodeId;
use muster_common::spec::{self, NodeView, Vars};
use muster_common::wire::{Cloud, CloudFacts, Facts};
use serde_json::{Value, json};

use crate::support::*;

fn in_cloud(mut known: Value) -> Facts {
    known["name"] = json!("openstack");
    Facts { cloud: Some(serde_json::from_value(known).unwrap()), ..facts() }
}

/// The address, or why there is none.
fn external_ip(line: &str, facts: &Facts) -> String {
    match resolve_with(&format!("{K3S}{POOLS}{line}\n"), "workers", &[("ip", "auto")], facts) {
        Ok(resolved) => resolved.setup.settings.external_ip.unwrap().to_string(),
        Err(reason) => reason.cause,
    }
}

#[test]
fn auto_is_the_public_address_or_a_named_wait() {
    let awaited = "`externalIP: auto` waits for openstack to give this machine a public IPv4 address";
    for (known, expected) in [
        (json!({"publicIPv4": "203.0.113.5", "publicIPv6": "2001:db8::5", "trouble": "down"}), "203.0.113.5"),
        (json!({"instanceId": "a", "publicIPv6": "2001:db8::5"}), "2001:db8::5"),
        (json!({"instanceId": "a", "publicIPv6": "2001:db8::5", "privateIPv4": "10.0.0.5"}), awaited),
        (json!({}), "`externalIP: auto` waits for the metadata service of openstack"),
        (json!({"trouble": "down"}), "`externalIP: auto` waits for the metadata service of openstack: down"),
        (
            json!({"publicIPv4": "127.0.0.1"}),
            "`externalIP: auto`: the cloud's `127.0.0.1` is not an IP address that other machines can reach",
        ),
    ] {
        for line in ["externalIP: auto", "externalIP: ' Auto'", "externalIP: '{{ vars.ip }}'"] {
            assert_eq!(external_ip(line, &in_cloud(known.clone())), expected, "{line}");
        }
    }
    assert_eq!(
        external_ip("externalIP: auto", &facts()),
        "`externalIP: auto` needs a cloud's metadata, and this machine's agent has found no cloud"
    );
    assert_eq!(external_ip("externalIP: auto\nnodes: {n1: {externalIP: 192.0.2.1}}", &facts()), "192.0.2.1");
}

#[test]
fn templates_get_the_facts_as_plain_words() {
    let names =
        ["cloud", "instanceId", "instanceType", "region", "zone", "privateIPv4", "publicIPv4", "publicIPv6"];
    let content = names.map(|name| format!("{{{{ facts.{name} }}}}")).join(" ");
    let text = format!("{K3S}{POOLS}host: {{files: [{{path: /a, template: true, content: '{content}'}}]}}\n");
    let mut known = json!({
        "instanceId": "id", "instanceType": "m1.small", "zone": "a\nb: $(c)",
        "privateIPv4": "10.0.0.5", "publicIPv4": "203.0.113.5", "publicIPv6": "2001:db8::5",
    });
    let reason = resolve_with(&text, "workers", &[], &in_cloud(known.clone())).unwrap_err();
    assert_eq!(reason.cause, "`facts.region` has no value: openstack tells this machine no region");
    known["region"] = json!("r");
    let host = resolve_with(&text, "workers", &[], &in_cloud(known)).unwrap().setup.host;
    assert_eq!(
        host.files[0].content.0,
        b"openstack id m1.small r a-b----c- 10.0.0.5 203.0.113.5 2001:db8::5"
    );
}

#[test]
fn facts_that_a_spec_does_not_name_restart_nothing() {
    let blueprint = blueprint(format!("{K0S}{POOLS}"));
    let (id, name, pool) = (&NodeId::random(), &"n1".parse().unwrap(), &"workers".parse().unwrap());
    let edition = |facts: &Facts| {
        let view = NodeView { id, name, pool, vars: &Vars::new(), facts };
        blueprint.ingredients(view, &blueprint.version).unwrap().edition()
    };
    let known = json!({"providerId": "openstack:///a", "zone": "z", "publicIPv4": "203.0.113.5"});
    assert_eq!(edition(&in_cloud(known)), edition(&facts()));
}

#[test]
fn a_host_section_tells_whether_the_cloud_must_be_asked() {
    let facts = Facts { cloud: Some(CloudFacts::of(Cloud::Aws)), ..facts() };
    for (name, expected) in
        [("facts.zone", true), ("facts.cloud", false), ("vars.unset", false), ("facts.ipv4", false)]
    {
        let text = format!("hostname: '{{{{ {name} }}}}'");
        let section = spec::read_host(text.as_bytes(), &mut source).spec.unwrap();
        assert_eq!(section.lacks_cloud_fact(&facts, &Vars::new()), expected, "{name}");
    }
}
