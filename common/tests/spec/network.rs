use muster_common::wire::{Interface, Reason};
use serde_json::json;

use crate::support::{K0S, POOLS, blueprint, problems, resolve};

fn network(text: &str, vars: &[(&str, &str)]) -> Result<Vec<Interface>, Reason> {
    resolve(&format!("{K0S}{POOLS}{text}"), "workers", vars).map(|resolved| resolved.setup.host.network)
}

#[test]
fn a_later_entry_replaces_the_one_for_its_interface() {
    let text = r#"
host:
  network:
    - {interface: eth0, dhcp: true, addresses: ["{{ vars.ip6 }}/64"], gateways: ["fe80::1"], search: [Lab.Test.]}
    - {mac: 86-00-00-AB-00-01, addresses: ["{{ vars.unset }}/32"], mtu: 9000}
nodes:
  n1:
    host:
      network:
        - {mac: "{{ vars.mac }}", addresses: [10.0.0.5/32, 10.0.0.5/32], routes: [{to: 10.1.0.9, via: 10.0.0.1}]}
"#;
    let found = network(text, &[("ip6", "2001:db8::5"), ("mac", "8600.00ab.0001")]).unwrap();
    let expected = json!([
        {"matching": {"name": "eth0"}, "dhcp": true, "addresses": ["2001:db8::5/64"], "gateways": ["fe80::1"],
         "search": ["lab.test"]},
        {"matching": {"mac": "86:00:00:ab:00:01"}, "acceptRa": true, "addresses": ["10.0.0.5/32"],
         "routes": [{"to": "10.1.0.9/32", "via": "10.0.0.1"}]},
    ]);
    assert_eq!(found, serde_json::from_value::<Vec<Interface>>(expected).unwrap());

    let stored = blueprint(format!("{K0S}{POOLS}{text}"));
    assert_eq!(stored, serde_json::from_str(&serde_json::to_string(&stored).unwrap()).unwrap());
}

#[test]
fn a_mistake_is_named_at_its_field() {
    for (entry, expected) in [
        ("dhcp: true", "[0]: give either `interface` or `mac`"),
        ("interface: a, mac: '02:00:00:00:00:01', dhcp: true", "[0]: give either"),
        ("interface: 'eth*', dhcp: true", ".interface: `eth*` is not an interface's name"),
        ("interface: lo, dhcp: true", ".interface: `lo` is not"),
        ("mac: '2:0:0:0:0:1', dhcp: true", ".mac: `2:0:0:0:0:1` is not a MAC address"),
        ("interface: a, mtu: 1400", "[0]: this would leave the interface without IPv4"),
        (
            "interface: a, addresses: [10.0.0.5]",
            ".addresses[0]: `10.0.0.5` is not an address with its prefix",
        ),
        ("interface: a, dhcp: true, gateways: ['fe80::1']", ".gateways: fe80::1 needs an IPv6 address"),
        ("interface: a, dhcp: true, gateways: [10.0.0.1, 10.0.0.2]", ".gateways: give at most one"),
        ("interface: a, dhcp: true, dns: [dns.test]", ".dns[0]: `dns.test` is not the IP address"),
        ("interface: a, dhcp: true, search: ['a b']", ".search[0]: `a b` is not a domain"),
        ("interface: a, dhcp: true, routes: [{to: default}]", ".to: write a default route under `gateways`"),
        ("interface: a, dhcp: true, routes: [{to: 10.0.0.1/8}]", "did you mean 10.0.0.0/8?"),
        (
            "interface: a, dhcp: true, routes: [{to: 10.0.0.0/8, via: 'fe80::1'}]",
            "different address families",
        ),
        ("interface: a, dhcp: true, mtu: 15", ".mtu: expected 576 to 65535"),
        ("interface: a, dhcp: true, dhcp6: true, mtu: 1000", ".mtu: IPv6 needs an MTU of at least 1280"),
        ("interface: a, dhcp: true}, {interface: a, dhcp: false", "[1]: interface a is listed twice"),
    ] {
        let found = problems(format!("{K0S}{POOLS}host:\n  network: [{{{entry}}}]\n"));
        assert!(
            matches!(&found[..], [one] if one.starts_with("f:10:") && one.contains(expected)),
            "{found:?}"
        );
    }
}

#[test]
fn a_variable_is_checked_once_it_is_expanded() {
    let text = "host:\n  network: [{interface: '{{ vars.name }}', addresses: ['{{ vars.ip }}/24']}]\n";
    for (name, ip, expected) in [
        ("eth1; reboot", "10.0.0.5", "network: `eth1; reboot` is not an interface's name"),
        ("eth1", "10.0.0", "interface eth1: `10.0.0/24` is not an address"),
        ("eth1", "fd00::5", "interface eth1: this would leave the interface without IPv4"),
    ] {
        let cause = network(text, &[("name", name), ("ip", ip)]).unwrap_err().cause;
        assert!(cause.starts_with(expected), "{cause}");
    }
}
