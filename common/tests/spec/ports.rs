//! `ports`, `preflight` and `binDir`, and the ports that follow from a spec.

use muster_common::distro::Role;

use crate::support::*;

fn table(text: &str) -> Vec<String> {
    let ports = blueprint(text).spec.needed_ports();
    ports.iter().map(|port| format!("{port} {}>{}", port.from, port.to)).collect()
}

fn has(text: &str, port: &str) -> bool {
    table(text).iter().any(|row| row.starts_with(&format!("{port} ")))
}

#[test]
fn each_distro_has_its_usual_ports() {
    assert_eq!(
        table(&format!("{K0S}{POOLS}ports: {{tcp: [22], udp: [53]}}")),
        [
            "22/tcp clients>nodes",
            "179/tcp workers>workers",
            "2380/tcp controllers>controllers",
            "6443/tcp clients>controllers",
            "6443/tcp nodes>controllers",
            "8132/tcp workers>controllers",
            "9443/tcp controllers>controllers",
            "10250/tcp nodes>workers",
            "30000-32767/tcp clients>workers",
            "53/udp clients>nodes",
            "30000-32767/udp clients>workers",
            "ipip workers>workers",
        ]
    );
    assert_eq!(
        table(&format!("{K3S}{POOLS}")),
        [
            "80/tcp clients>workers",
            "443/tcp clients>workers",
            "2379/tcp controllers>controllers",
            "2380/tcp controllers>controllers",
            "6443/tcp clients>controllers",
            "6443/tcp nodes>controllers",
            "10250/tcp nodes>workers",
            "30000-32767/tcp clients>workers",
            "8472/udp workers>workers",
            "30000-32767/udp clients>workers",
        ]
    );
}

#[test]
fn a_single_node_is_called_only_by_clients() {
    assert_eq!(
        table(&format!("{K0S}pools: {{all: {{role: single}}}}")),
        [
            "6443/tcp clients>controllers",
            "30000-32767/tcp clients>workers",
            "30000-32767/udp clients>workers"
        ]
    );
}

#[test]
fn settings_move_ports_and_take_them_away() {
    for (distro, setting, gone, come) in [
        (K3S, "config: {https-listen-port: 7443}", "6443/tcp", "7443/tcp"),
        (K3S, "config: {flannel-backend: wireguard-native}", "8472/udp", "51820/udp"),
        (K3S, "flags: [--flannel-backend=none]", "8472/udp", "6443/tcp"),
        (K3S, "config: {disable: [traefik], embedded-registry: true}", "443/tcp", "5001/tcp"),
        (K3S, "config: {kubelet-arg: [port=10251]}", "10250/tcp", "10251/tcp"),
        (K3S, "config: {service-node-port-range: 20000-20100}", "30000-32767/tcp", "20000-20100/tcp"),
        (K0S, "config: {api: {k0sApiPort: 9444}}", "9443/tcp", "9444/tcp"),
        (K0S, "config: {network: {provider: calico}}", "179/tcp", "4789/udp"),
        (K0S, "config: {network: {provider: calico, calico: {mode: bird}}}", "4789/udp", "179/tcp"),
        (K0S, "flags: ['--disable-components=coredns,konnectivity-server']", "8132/tcp", "9443/tcp"),
    ] {
        let text = format!("{distro}{POOLS}{setting}");
        assert_eq!((has(&text, gone), has(&text, come)), (false, true), "{setting}");
    }
}

#[test]
fn a_worker_learns_what_only_controllers_are_configured_with() {
    let config = "config: {konnectivity: {agentPort: 8200}, network: {podCIDR: 10.9.0.0/16}}";
    let traffic = resolve(&format!("{K0S}{POOLS}{config}"), "workers", &[]).unwrap().setup.traffic;
    let called: Vec<_> =
        traffic.toward_controllers(Role::Worker).map(|found| found.port.to_string()).collect();
    assert_eq!(called, ["6443/tcp", "8200/tcp"]);
    assert_eq!(traffic.networks, ["10.9.0.0/16", "10.96.0.0/12"]);
}

#[test]
fn skipped_checks_add_up_and_the_rest_is_replaced() {
    let pools =
        "pools: {all: {role: single, host: {binDir: /srv//bin/, preflight: {skip: [Disk, clock]}}}}\n";
    let text =
        format!("{K0S}{pools}host: {{binDir: /a, preflight: {{skip: [clock], fixBootOptions: true}}}}");
    let host = resolve(&text, "all", &[]).unwrap().setup.host;
    assert_eq!(host.preflight.skip, ["disk", "clock"]);
    assert_eq!((host.preflight.fix_boot_options, host.bin_dir.as_deref()), (Some(true), Some("/srv/bin")));
}

#[test]
fn mistakes_are_pointed_out() {
    for (text, expected) in [
        ("host: {preflight: {skip: [cgroup]}}", "unknown check `cgroup`; did you mean `cgroups`?"),
        ("host: {binDir: bin}", "an absolute path"),
        ("ports: {tcp: [0]}", "a port is a number from 1 to 65535"),
        ("ports: {udp: [53, 53]}", "53 is listed twice"),
        ("ports: {tcp: [70000]}", "ports.tcp"),
    ] {
        let found = problems(format!("{K0S}{POOLS}{text}"));
        assert!(
            matches!(&found[..], [one] if one.starts_with("f:9:") && one.contains(expected)),
            "{found:?}"
        );
    }
}

#[test]
fn an_external_datastore_takes_the_place_of_etcd_and_its_url_stays_secret() {
    for (distro, config) in [
        (K3S, "{datastore-endpoint: 'postgres://k:hunter2@db:6432/k'}"),
        (K0S, "{storage: {type: kine, kine: {dataSource: 'postgres://k:hunter2@db:6432/k'}}}"),
    ] {
        let text = format!("{distro}{POOLS}config: {config}");
        assert!(table(&text).contains(&"6432/tcp controllers>datastore".to_owned()));
        assert!(!has(&text, "2380/tcp"));
        let traffic = resolve(&text, "workers", &[]).unwrap().setup.traffic;
        assert!(!format!("{traffic:?}").contains("hunter2"));
    }
}
