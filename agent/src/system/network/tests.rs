use super::*;

#[test]
fn keeps_the_earlier_address_or_else_its_family() {
    for (addresses, expected) in [
        (&["10.0.0.9", "10.0.0.5"][..], Some("10.0.0.5")),
        (&["2001:db8::5", "10.0.0.9"], Some("10.0.0.9")),
        (&["2001:db8::5"], None),
    ] {
        let on_eth0 = |ip: &&str| Address { interface: "eth0".into(), ip: ip.parse().unwrap() };
        let network = Network {
            addresses: addresses.iter().map(on_eth0).collect(),
            ipv4_routes: "eth0 00000000 01 0003 0 0 50 00000000 0".into(),
            ipv6_routes: "0 00 0 00 0 00000400 0 0 3 eth0".into(),
            ..Network::default()
        };
        let found = network.choose_again(&NodeIp::DefaultRoute, [10, 0, 0, 5].into());
        assert_eq!(found.ok().map(|found| found.ip.to_string()).as_deref(), expected);
    }
}

#[test]
fn finds_the_wanted_address_and_no_other() {
    let addresses = [
        ("lo", "::1"),
        ("eth0", "fe80::1"),
        ("eth0", "2001:db8::5"),
        ("eth0", "203.0.113.5"),
        ("eth1", "10.0.0.5"),
        ("eth2", "169.254.3.3"),
    ];
    let network = Network {
        addresses: addresses
            .map(|(name, ip)| Address { interface: name.into(), ip: ip.parse().unwrap() })
            .into(),
        ipv4_routes:
            "eth1 00000000 0100000A 0003 0 0 200 00000000 0\neth0 00000000 01 0003 0 0 50 00000000 0".into(),
        ipv6_routes: "0 00 0 00 0 00000001 0 0 0 lo\n0 00 0 00 0 00000400 0 0 3 eth0".into(),
        interfaces: vec!["eth2".into()],
        ..Network::default()
    };
    assert_eq!(network.default_ipv6().unwrap().ip.to_string(), "2001:db8::5");
    for (wanted, expected) in [
        (NodeIp::DefaultRoute, "203.0.113.5"),
        (NodeIp::Cidr("10.0.0.0/8".parse().unwrap()), "10.0.0.5"),
        (NodeIp::Interface("eth0".into()), "203.0.113.5"),
        (NodeIp::Interface("eth2".into()), "interface eth2 has no address"),
        (NodeIp::Interface("eth3".into()), "interface eth3 is missing"),
        (NodeIp::Cidr("192.168.0.0/16".parse().unwrap()), "no interface has an address in 192.168.0.0/16"),
        (NodeIp::Address([10, 0, 0, 6].into()), "no interface has the address 10.0.0.6"),
    ] {
        assert_eq!(network.choose(&wanted).map_or_else(|why| why, |found| found.ip.to_string()), expected);
    }
}

#[test]
fn an_address_that_cannot_be_listened_on_is_awaited() {
    for (up, flags, expected) in [
        (true, "80", "fd00::5"),
        (true, "c0", "eth1 has fd00::5, but it is still tentative"),
        (true, "c8", "eth1 has fd00::5, but another machine has it too"),
        (true, "01", "eth1 has fd00::5, but it is a temporary address"),
        (false, "80", "eth1 has fd00::5, but the interface is down"),
    ] {
        let mut network = Network::default();
        let table = format!("fd000000000000000000000000000005 03 40 00 {flags}     eth1");
        network.add(Address { interface: "eth1".into(), ip: "fd00::5".parse().unwrap() }, up, &table);
        let found = network.choose(&NodeIp::Cidr("fd00::/64".parse().unwrap()));
        assert_eq!(found.map_or_else(|why| why, |found| found.ip.to_string()), expected);
    }
}
