//! `packages`, `units`, `hostname`, `modules`, `sysctl` and `environment`.

use muster_common::spec::Blueprint;
use muster_common::wire::Host;

use crate::support::*;

fn with_host(host: &str) -> String {
    format!("{K3S}{POOLS}host: {host}\n")
}

fn host(text: &str) -> Host {
    resolve(text, "workers", &[]).unwrap().setup.host
}

#[test]
fn what_could_be_misread_is_refused_on_its_line() {
    for (section, message) in [
        ("packages: [--purge]", "`--purge` is not a package's name"),
        ("packages: [openssh-server-]", "inner `+-._`"),
        ("packages: ['curl jq']", "an item of its own"),
        ("packages: [curl=8.5]", "versions cannot be chosen"),
        ("packages: [a.rpm]", "install a file with `run`"),
        ("packages: [{name: a, dnf: 'b -y'}]", "packages[0].dnf: `-y` is not"),
        ("packages: [{name: a, apk: false}]", "apk: none"),
        ("packages: [{name: a, apk: ''}]", "or `none`"),
        ("units: [{name: ../a, enabled: true}]", "not a unit's name"),
        ("units: [{name: a, enabled: true}, {name: a.service, masked: true}]", "a.service is listed twice"),
        ("units: [{name: k3s.service, enabled: false}]", "muster runs k3s itself"),
        ("units: [{name: muster-agent, content: '[Unit]'}]", "takes only `dropIns`"),
        ("units: [{name: a, enabled: true, masked: true}]", "a masked unit cannot be enabled"),
        ("units: [{name: a@, enabled: true}]", "a template cannot run"),
        ("units: [{name: a, content: ExecStart=/a}]", "expected a systemd unit"),
        ("units: [{name: a, dropIns: {../b: '[Unit]'}}]", "not a file name"),
        ("units: [{name: a, dropIns: {b: Nice=1}}]", "a drop-in needs a section"),
        ("units: [{name: a}]", "warning: host.units[0]: this neither starts nor stops"),
        ("hostname: a_b", "`a_b` is not a host name"),
        ("hostname: 'x-{{ facts.hostname }}'", "would change again each time"),
        ("modules: [-r]", "not a module's name"),
        ("modules: ['zfs zfs_arc_max=1']", "/etc/modprobe.d"),
        ("sysctl: {net/../../../etc/passwd: 1}", "not one kernel setting"),
        ("sysctl: {net.//.//.a: 1}", "not one kernel setting"),
        ("sysctl: {net.ipv4.conf.*.rp_filter: 1}", "not one kernel setting"),
        ("sysctl: {vm.swappiness: 1, vm/swappiness: 2}", "vm.swappiness is listed twice"),
        ("sysctl: {vm.swappiness: \"1\\nkernel.panic=1\"}", "on one line"),
        ("sysctl: {net.ipv4.ip_forward: true}", "1 or 0"),
        ("environment: {A-B: hunter2}", "a variable's name"),
        ("environment: {K3S_CLUSTER_INIT: hunter2}", "what muster sets"),
        ("environment: {command_args: hunter2}", "OpenRC keeps"),
        ("environment: {A: \"hunter2\\r\"}", "control characters"),
    ] {
        let found = problems(with_host(&format!("{{{section}}}")));
        let [problem] = &found[..] else { panic!("{section}: {found:#?}") };
        assert!(problem.starts_with("f:9:") && problem.contains(message), "{section}: {problem}");
        assert!(!problem.contains("hunter2"), "{problem}");
    }
}

#[test]
fn a_node_overrides_the_cluster_however_each_spells_a_name() {
    let text = with_host(
        "{hostname: a, packages: [g++, nfs], units: [{name: a, enabled: true}], modules: [dm-crypt], \
         sysctl: {net.ipv4.conf.eth0.7.rp_filter: 1, vm/swappiness: 1}, environment: {A: 1, no_proxy: 010}}",
    ) + "nodes:\n  n1:\n    host: {hostname: '{{ node.name }}.example.com', modules: [dm_crypt], \
         packages: [{name: nfs, apt: nfs-common rpcbind, apk: None}], units: [{name: a.service, masked: true}], \
         sysctl: {net.ipv4.conf.eth0/7.rp_filter: 2}, environment: {A: 2}}\n";
    let host = host(&text);
    assert_eq!(host.hostname.unwrap(), "n1.example.com");
    let [_, nfs] = &host.packages[..] else { panic!() };
    let names = [&nfs.apt, &nfs.dnf, &nfs.apk].map(|field| nfs.names(field).collect::<Vec<_>>());
    assert_eq!(names, [&["nfs-common", "rpcbind"][..], &["nfs"], &[]]);
    assert_eq!((host.units.len(), host.units[0].enabled, host.modules.len()), (1, None, 1));
    let sysctl: Vec<_> = host.sysctl.iter().map(|(key, value)| format!("{key}={value}")).collect();
    assert_eq!(sysctl, ["net/ipv4/conf/eth0.7/rp_filter=2", "vm.swappiness=1"]);
    assert_eq!([host.environment["A"].expose(), host.environment["no_proxy"].expose()], ["2", "010"]);

    let stored = serde_json::to_string(&blueprint(&text)).unwrap();
    assert_eq!(serde_json::from_str::<Blueprint>(&stored).unwrap(), blueprint(&text));
}

#[test]
fn windows_line_endings_reach_no_unit_or_interpreter_line() {
    let units = host(&with_host(
        r##"{units: [{name: a, content: "#!/sbin/openrc-run\r\n"}, {name: k3s, dropIns: {b: "[Service]\r\nNice=1"}}]}"##,
    ))
    .units;
    assert_eq!(
        (&units[0].content, units[0].init_script.as_ref().unwrap().expose()),
        (&None, "#!/sbin/openrc-run\n")
    );
    assert_eq!(units[1].drop_ins["b.conf"].expose(), "[Service]\nNice=1\n");
}

#[test]
fn a_variable_cannot_make_an_invalid_host_name() {
    let text = with_host("{hostname: '{{ vars.site }}-1'}");
    let reason = resolve(&text, "workers", &[("site", "a\nb")]).unwrap_err();
    assert!(reason.cause.starts_with("hostname: `a b-1` is not a host name"), "{}", reason.cause);
}
