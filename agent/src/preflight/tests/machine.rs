use muster_common::timestamp::Timestamp;

use super::*;
use crate::preflight::controllers::Target;
use crate::preflight::resources::Space;

const UNIFIED: &str = "/sys/fs/cgroup/cgroup.controllers";
const V1_TABLE: &str = "#subsys_name\thierarchy\tnum_cgroups\tenabled\ncpuset\t3\t1\t1\ncpu\t1\t9\t1\n\
    cpuacct\t1\t9\t1\nmemory\t4\t9\t1\ndevices\t5\t9\t1\nfreezer\t6\t1\t1\npids\t8\t9\t1\n";

#[test]
fn a_missing_memory_cgroup_is_found_under_both_versions() {
    let disabled = V1_TABLE.replace("memory\t4\t9\t1", "memory\t0\t9\t0");
    let (v1, openrc) = (("/sys/fs/cgroup/cpu/tasks", ""), ("/sbin/openrc-run", ""));
    for (files, outcome) in [
        (&[(UNIFIED, "cpuset cpu io memory pids\n"), ("/proc/cgroups", "cpu\t0\t9\t1\n")][..], Pass),
        (&[(UNIFIED, "cpuset cpu io pids\n")], Failure),
        (&[v1, ("/proc/cgroups", V1_TABLE)], Pass),
        (&[v1, ("/proc/cgroups", &disabled)], Failure),
        (&[openrc, ("/proc/cgroups", "cpu\t0\t9\t1\n")], Pass),
        (&[openrc, ("/proc/cgroups", &disabled)], Failure),
        (&[openrc, ("/proc/cmdline", "ro cgroup_disable=memory")], Failure),
        (&[openrc, ("/proc/cmdline", "cgroup_disable=memory cgroup_enable=memory")], Pass),
    ] {
        for distro in [K0s, K3s] {
            let case = Case::new(distro, Worker).with(files);
            if files.contains(&openrc) {
                std::fs::remove_dir_all(case.machine.root.at("/run/systemd")).unwrap();
            }
            let cause = if outcome == Failure { "without the memory cgroup" } else { "" };
            assert_finds(&cgroups::check(&case.candidate()), outcome, &[cause]);
        }
        assert_finds(&cgroups::check(&Case::new(K0s, Controller).with(files).candidate()), Pass, &[]);
    }
}

#[test]
fn cgroup_v1_fails_only_for_releases_that_refuse_it() {
    for (version, config, outcome) in [
        ("v1.35.3+k0s.0", json!({}), Pass),
        ("v1.35.4+k0s.0", json!({}), Failure),
        ("v1.34.9+k3s1", json!({}), Pass),
        ("v1.35.0+k3s1", json!({}), Failure),
        ("v1.35.0+k3s1", json!({"kubelet-arg": ["fail-cgroupv1=false"]}), Pass),
    ] {
        let version: Version = version.parse().unwrap();
        let case = Case::new(version.distro(), Worker).configured(config);
        let case = case.with(&[("/sys/fs/cgroup/cpu/tasks", ""), ("/proc/cgroups", V1_TABLE)]);
        let fix = if outcome == Failure { "add `systemd.unified_cgroup_hierarchy=1`" } else { "" };
        assert_finds(
            &cgroups::check(&Candidate { version: Some(&version), ..case.candidate() }),
            outcome,
            &[fix],
        );
    }
}

#[test]
fn a_module_may_be_at_work_or_built_in_or_loadable() {
    let at_work = [
        ("/proc/sys/kernel/osrelease", "6.1.0\n"),
        ("/etc/os-release", "ID=ubuntu\n"),
        ("/proc/filesystems", "\text4\nnodev\toverlay\n"),
        ("/proc/sys/net/netfilter/nf_conntrack_max", ""),
        ("/proc/sys/net/bridge/bridge-nf-call-iptables", ""),
    ];
    let (built_in, loadable) = ("/lib/modules/6.1.0/modules.builtin", "/lib/modules/6.1.0/modules.dep");
    let (other, vxlan) = ("kernel/fs/xfs/xfs.ko:\n", "kernel/drivers/net/vxlan/vxlan.ko.zst:\n");
    for (files, outcome, part) in [
        (&[("/sys/module/vxlan/version", "")][..], Pass, "overlay, nf_conntrack, br_netfilter, vxlan"),
        (&[(built_in, vxlan)], Pass, ""),
        (&[(built_in, other), (loadable, vxlan)], Pass, ""),
        (&[(built_in, other), (loadable, other)], Failure, "install linux-modules-extra-6.1.0"),
        (
            &[(built_in, other), (loadable, vxlan), ("/proc/sys/kernel/modules_disabled", "1\n")],
            Failure,
            "disabled",
        ),
        (&[], Warning, "the running kernel has no modules installed"),
        (
            &[("/run/systemd/container", "")],
            Warning,
            "`modprobe vxlan` on the machine that runs this container",
        ),
    ] {
        let findings = kernel_modules::check(&Case::new(K3s, Worker).with(&at_work).with(files).candidate());
        assert_eq!(findings.len(), 1, "{findings:?}");
        assert_finds(&findings[0], outcome, &[part]);
    }
}

#[test]
fn only_a_listener_that_is_in_the_way_counts_and_its_process_is_named() {
    let hex = |bytes: &[u8]| -> String {
        bytes.chunks(4).map(|word| format!("{:08X}", u32::from_ne_bytes(word.try_into().unwrap()))).collect()
    };
    for (distro, role, table, ip, port, state, outcome) in [
        (K0s, Controller, "tcp", &[0_u8, 0, 0, 0][..], 6443, "0A", Failure),
        (K0s, Controller, "tcp6", &[0; 16], 9443, "0A", Failure),
        (K0s, Controller, "tcp", &[10, 0, 0, 1], 2380, "0A", Failure),
        (K0s, Controller, "tcp", &[127, 0, 0, 1], 2380, "0A", Pass),
        (K0s, Controller, "tcp", &[10, 0, 0, 1], 2379, "0A", Pass),
        (K0s, Controller, "tcp", &[0; 4], 6443, "06", Pass),
        (K0s, Controller, "tcp", &[0; 4], 10250, "0A", Pass),
        (K0s, Worker, "tcp", &[0; 4], 6443, "0A", Pass),
        (K0s, Role::Single, "tcp", &[0; 4], 2379, "0A", Pass),
        (K3s, Worker, "tcp", &[127, 0, 0, 1], 6444, "0A", Failure),
        (K3s, Worker, "tcp", &[0; 4], 80, "0A", Pass),
        (K3s, Worker, "udp", &[0; 4], 10250, "07", Pass),
        (K3s, Worker, "udp", &[0; 4], 8472, "07", Warning),
    ] {
        let row = format!(
            "  sl  local_address\n   0: {}:{port:04X} 00000000:0000 {state} 0:0 00:0 0 0 0 777 1\n",
            hex(ip)
        );
        let case = Case::new(distro, role).with(&[
            (&format!("/proc/net/{table}"), &row),
            ("/proc/4242/comm", "haproxy\n"),
            ("/proc/4242/cgroup", "0::/system.slice/haproxy.service\n"),
            ("/proc/4242/fd/0", ""),
        ]);
        std::os::unix::fs::symlink("socket:[777]", case.machine.root.at("/proc/4242/fd/3")).unwrap();
        let named = ["in use by haproxy (pid 4242)", "`systemctl disable --now haproxy.service`"];
        assert_finds(
            &ports::check(&case.candidate())[0],
            outcome,
            if outcome == Pass { &[] } else { &named },
        );
        assert_finds(&ports::check(&Candidate { started: true, ..case.candidate() })[0], Pass, &[]);
    }
}

#[test]
fn little_disk_or_memory_warns_and_hardly_any_fails() {
    for (role, size, free, outcome, part) in [
        (Worker, 20_000, 10_000, Pass, "10000 MB free"),
        (Worker, 20_000, 2_000, Warning, "evict pods"),
        (Controller, 20_000, 2_000, Pass, ""),
        (Worker, 2_000, 1_000, Warning, "1300 MB"),
        (Controller, 2_000, 100, Failure, "`host.volumes`"),
    ] {
        assert_finds(
            &resources::judge(&Case::new(K0s, role).candidate(), &Space { size, free, reserved: 10 }),
            outcome,
            &[part],
        );
    }
    for (role, total, swap, outcome) in [
        (Controller, 950, 0, Pass),
        (Controller, 470, 0, Warning),
        (Controller, 230, 0, Failure),
        (Controller, 230, 512, Warning),
        (Worker, 230, 0, Warning),
    ] {
        let table = format!("MemTotal:  {} kB\nSwapTotal:  {} kB\n", total * 1024, swap * 1024);
        assert_finds(
            &resources::memory(&Case::new(K0s, role).with(&[("/proc/meminfo", &table)]).candidate()),
            outcome,
            &[],
        );
    }
}

#[tokio::test]
async fn a_wrong_clock_fails_unless_it_is_the_coordinators() {
    let (today, long_ago) = ("2026-06-01T00:00:00Z", "1970-01-01T00:10:00Z");
    for (now, ahead, synchronized, outcome, part) in [
        (today, Some(1), true, Pass, "agrees"),
        (today, None, true, Pass, "plausible"),
        (today, Some(1), false, Warning, "nothing keeps it synchronized"),
        (long_ago, None, false, Failure, "the year is 1970"),
        (today, Some(-90), false, Warning, "about 2 min behind"),
        (today, Some(3600), false, Failure, "about 60 min ahead of the coordinator's"),
        (today, Some(3600), true, Warning, "correct the clock of the coordinator's machine"),
    ] {
        let case = Case::new(K3s, Worker)
            .with(&[("/proc/4242/comm", if synchronized { "chronyd\n" } else { "sh\n" })]);
        case.machine.program("timedatectl", if synchronized { "echo yes" } else { "echo no" });
        let now: Timestamp = now.parse().unwrap();
        assert_finds(&clock::judge(&case.candidate(), now, ahead).await, outcome, &[part]);
    }
}

#[tokio::test]
async fn a_controller_that_refuses_is_reachable() {
    // Bound and not listening, so that nothing else can be there.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    assert_eq!(reach::knock(&address.parse().unwrap()).await, reach::Answer::Refused);
    let targets = [Target::at(address.parse().unwrap())];
    let findings = controllers::check(&Case::new(K3s, Worker).candidate(), &targets).await;
    assert_finds(&findings[0], Pass, &["127.0.0.1 can be reached"]);
}

#[tokio::test]
async fn a_skipped_check_is_not_made() {
    let mut case = Case::new(K3s, ControllerWorker).with(&[(UNIFIED, "cpu cpuset\n")]);
    let fails =
        async |case: &Case| case.candidate().examine().await.iter().any(|finding| finding.outcome == Failure);
    assert!(fails(&case).await);
    case.setup.host.preflight.skip = vec!["cgroups".into()];
    assert!(!fails(&case).await);
}
