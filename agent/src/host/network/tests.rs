use std::os::unix::fs::symlink;

use crate::host::Stage;
use crate::testing::{Machine, Rig, cause, eventually};

const OWN: &str = "/etc/systemd/network/0-muster-eth0.network";
const INTERFACES: &str = "/etc/network/interfaces";

fn plug(machine: &Machine, name: &str, index: u32, mac: &str) {
    let index = index.to_string();
    for (attribute, value) in [("ifindex", &*index), ("address", mac), ("mtu", "1500"), ("flags", "0x1003")] {
        machine.write(&format!("/sys/class/net/{name}/{attribute}"), value);
    }
}

/// With eth0 as its way out, and no manager.
fn unmanaged() -> Machine {
    let machine = Machine::bare();
    plug(&machine, "eth0", 2, "02:00:00:00:00:02");
    machine.write("/proc/net/route", "eth0 00000000 01 0003 0 0 0 00000000 0");
    machine.program("ip", "");
    machine
}

/// The coordinator is out of reach while eth0 has an address that ends in 66, or there is a file `/outage`.
fn with_networkd() -> Rig {
    let machine = unmanaged();
    machine.write("/run/systemd/units/invocation:systemd-networkd.service", "");
    machine.write("/run/systemd/netif/links/2", "");
    machine.program(
        "networkctl",
        r#"[ ! -e "$ROOT/refuse" ] || { rm "$ROOT/refuse"; echo no such luck; exit 1; }
        for n in 0 1; do
          file=$(ls "$ROOT"/etc/systemd/network/*eth$n.network | head -1)
          printf 'ADMIN_STATE=configured\nNETWORK_FILE=%s\n' "$file" >"$ROOT/run/systemd/netif/links/$((n + 2))"
        done"#,
    );
    let mut rig = Rig::new(machine);
    rig.coordinator =
        Box::new(|machine| Some(!machine.root.text(OWN).contains(".66/") && !machine.has("/outage")));
    rig
}

fn eth0_at(host: u8) -> String {
    format!("timeouts: {{network: 200ms}}\nnetwork: [{{interface: eth0, addresses: [10.0.0.{host}/24]}}]")
}

async fn refusal(rig: &Rig, yaml: &str) -> String {
    cause(&rig.apply(Stage::Network, yaml).await.unwrap_err())
}

#[tokio::test]
async fn what_is_unchanged_or_only_foreseen_runs_nothing() {
    let rig = with_networkd();
    rig.apply(Stage::Network, "{}").await.unwrap();
    let foreseen = rig.dry_run(Stage::Network, &eth0_at(5)).await.unwrap();
    assert!(rig.machine.calls("").is_empty() && !rig.machine.has("/var/lib/muster/network.json"));
    assert_eq!(rig.apply(Stage::Network, &eth0_at(5)).await.unwrap(), foreseen);

    let calls = rig.machine.calls("");
    assert!(rig.apply(Stage::Network, &eth0_at(5)).await.unwrap().is_empty());
    assert_eq!(rig.machine.calls(""), calls);

    let changes = rig.apply(Stage::Network, "{}").await.unwrap();
    assert_eq!(changes, [&format!("file {OWN}: removed"), "interface eth0: handed back to systemd-networkd"]);
    assert!(!rig.machine.has("/var/lib/muster/network.json"));
}

#[tokio::test]
async fn a_change_that_cuts_off_is_undone_and_not_tried_again_until_the_spec_changes() {
    let rig = with_networkd();
    rig.apply(Stage::Network, &eth0_at(5)).await.unwrap();
    let good = rig.machine.root.text(OWN);
    let restarts = || rig.machine.calls("networkctl reconfigure eth0").len();
    for _ in 0..2 {
        let cause = refusal(&rig, &eth0_at(66)).await;
        assert!(cause.contains("undone: with it the coordinator could not be reached"), "{cause}");
        assert_eq!((&rig.machine.root.text(OWN), restarts()), (&good, 3));
    }
    assert!(rig.apply(Stage::Network, &eth0_at(5)).await.unwrap().is_empty());
    refusal(&rig, &eth0_at(66)).await;
    assert_eq!(restarts(), 5);
}

#[tokio::test]
async fn a_manager_that_refuses_or_prefers_another_file_has_the_change_undone() {
    let rig = with_networkd();
    rig.machine.write("/refuse", "");
    assert!(refusal(&rig, &eth0_at(5)).await.contains("undone: `networkctl reload` failed"));
    assert!(!rig.machine.has(OWN));

    rig.machine.write("/etc/systemd/network/0-a-eth0.network", "");
    assert!(refusal(&rig, &eth0_at(6)).await.ends_with("/etc/systemd/network/0-a-eth0.network"));
    assert!(!rig.machine.has(OWN));
}

#[tokio::test]
async fn a_change_that_was_cut_short_is_undone_with_no_coordinator() {
    let rig = with_networkd();
    let bad = eth0_at(66).replace("200ms", "1h");
    tokio::select! {
        _ = rig.apply(Stage::Network, &bad) => panic!("it was judged"),
        () = eventually("the file", || rig.machine.has(OWN).then_some(())) => {}
    }
    rig.machine.write("/outage", "");
    assert!(refusal(&rig, &bad).await.starts_with("the network is not changed while the coordinator is out"));
    assert!(!rig.machine.has(OWN));
}

#[tokio::test]
async fn only_what_has_passed_before_is_written_while_the_coordinator_is_out_of_reach() {
    let rig = with_networkd();
    rig.apply(Stage::Network, &eth0_at(5)).await.unwrap();
    rig.machine.write("/outage", "");
    rig.machine.write(OWN, "edited");
    assert!(refusal(&rig, &eth0_at(6)).await.starts_with("the network is not changed"));
    rig.apply(Stage::Network, &eth0_at(5)).await.unwrap();
    assert!(rig.machine.root.text(OWN).contains("Address=10.0.0.5/24"));
}

#[tokio::test]
async fn a_private_link_is_awaited_found_by_its_mac_and_ranks_behind_the_public_one() {
    let (rig, mac) = (with_networkd(), "86:00:00:00:00:01");
    let yaml = format!(
        "timeouts: {{network: 200ms}}\nnetwork: [{{mac: '{mac}', addresses: [10.0.0.5/32], gateways: [10.0.0.1]}}]"
    );
    assert_eq!(refusal(&rig, &yaml).await, format!("the interface with MAC {mac} has not appeared"));

    for (name, index) in [("eth1", 3), ("eth1.7", 4)] {
        plug(&rig.machine, name, index, mac);
    }
    assert_eq!(refusal(&rig, &yaml).await, format!("both eth1 and eth1.7 have the MAC {mac}"));
    rig.machine.write("/sys/class/net/eth1/device", "");
    rig.machine.write("/sys/class/net/eth1/addr_assign_type", "0");
    rig.apply(Stage::Network, &yaml).await.unwrap();
    let file = rig.machine.root.text("/etc/systemd/network/0-muster-eth1.network");
    assert!(file.contains(&format!("[Match]\nPermanentMACAddress={mac}\n")), "{file}");
    assert!(
        file.ends_with("Destination=0.0.0.0/0\nGateway=10.0.0.1\nGatewayOnLink=true\nMetric=4096\n"),
        "{file}"
    );
}

#[tokio::test]
async fn of_two_ways_out_the_better_stays_the_better() {
    let rig = with_networkd();
    plug(&rig.machine, "eth1", 3, "02:00:00:00:00:03");
    let routes = "eth1 00000000 01 0003 0 0 200 00000000 0\neth0 00000000 01 0003 0 0 100 00000000 0";
    rig.machine.write("/proc/net/route", routes);
    let yaml =
        "timeouts: {network: 200ms}\nnetwork: [{interface: eth1, dhcp: true}, {interface: eth0, dhcp: true}]";
    rig.apply(Stage::Network, yaml).await.unwrap();
    assert!(rig.machine.root.text(OWN).contains("RouteMetric=100\n"));
    assert!(rig.machine.root.text(OWN.replace("eth0", "eth1")).contains("RouteMetric=4096\n"));
}

#[tokio::test]
async fn a_machine_without_a_manager_is_refused() {
    let cause = refusal(&Rig::new(unmanaged()), &eth0_at(5)).await;
    assert!(cause.ends_with("netplan or ifupdown, and none of them runs"), "{cause}");
}

#[tokio::test]
async fn stanzas_that_give_way_come_back_byte_for_byte() {
    let machine = unmanaged();
    machine.write("/run/ifstate", "eth0=eth0 1\n");
    machine.program("busybox", "");
    for name in ["ifup", "ifdown"] {
        symlink("busybox", machine.root.at(format!("/usr/bin/{name}"))).unwrap();
    }
    let main =
        b"# caf\xe9\r\nauto lo eth0\nsource-directory more\niface eth0 inet dhcp\n  up a \\\n  auto b\n\n\
        iface eth0:1 inet static\n  address 10.0.0.9/24\n";
    machine.write("/etc/network/more/six", "iface eth0 inet6 auto\niface eth01 inet dhcp\n");
    machine.write("/etc/resolv.conf", "search old.test\nnameserver 10.0.0.2\n");
    std::fs::write(machine.root.at(INTERFACES), main).unwrap();
    let rig = Rig::new(machine);
    let text = |path| rig.machine.root.text(path);

    let yaml = "network: [{interface: eth0, dhcp: true, dns: [10.0.0.53], search: [new.test]}]";
    rig.apply(Stage::Network, yaml).await.unwrap();
    assert!(
        text(INTERFACES)
            .contains("#muster#   up a \\\n#muster#   auto b\n\niface eth0:1 inet static\n  address")
    );
    assert!(!text(INTERFACES).contains("\nauto eth0") && !text(INTERFACES).contains("allow-hotplug"));
    assert_eq!(text("/etc/network/more/six"), "#muster# iface eth0 inet6 auto\niface eth01 inet dhcp\n");
    let resolver = text("/etc/resolv.conf");
    let active: Vec<_> = resolver.lines().filter(|line| !line.starts_with('#')).collect();
    assert_eq!(active, ["nameserver 10.0.0.53", "search new.test", "nameserver 10.0.0.2"]);
    assert_eq!(rig.machine.calls("busybox"), ["busybox -f eth0", "busybox -f eth0", "busybox -f eth0:1"]);
    assert!(rig.apply(Stage::Network, yaml).await.unwrap().is_empty());
    assert!(
        refusal(&rig, "network: [{interface: eth0, dhcp: true, dhcp6: true}]").await.contains("needs dhcpcd")
    );

    rig.apply(Stage::Network, "{}").await.unwrap();
    assert_eq!(std::fs::read(rig.machine.root.at(INTERFACES)).unwrap(), main);
    assert_eq!(text("/etc/resolv.conf"), "search old.test\nnameserver 10.0.0.2\n");
}

#[tokio::test]
async fn the_parent_of_a_vlan_is_refused_since_the_next_boot_would_lack_the_vlan() {
    let theirs = "/run/systemd/network/10-eth0.network";
    for place in [theirs, "/etc/systemd/network/10-eth0.network.d/vlan.conf"] {
        let rig = with_networkd();
        rig.machine.write("/run/systemd/netif/links/2", &format!("NETWORK_FILE={theirs}\n"));
        rig.machine.write(place, "[Network]\n#VLAN=old\nVLAN=eth0.7\n");
        let cause = refusal(&rig, &eth0_at(5)).await;
        assert!(cause.starts_with("eth0 carries another interface (`VLAN=eth0.7`)"), "{cause}");
        assert!(!rig.machine.has(OWN));
    }
}
