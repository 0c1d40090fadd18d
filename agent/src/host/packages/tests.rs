//! Each program here answers as its source says that the real one does.

use crate::halt::Halt;
use crate::host::Stage::Packages;
use crate::testing::{Machine, Rig, cause};

const ISCSI: &str = "packages: [curl, {name: open-iscsi, dnf: iscsi-initiator-utils}, {name: x, dnf: none}]";

/// `/rpms/NAME` stands for an installed package that provides the name.
fn with_rpm(release: &str) -> Rig {
    let machine = Machine::booted();
    machine.write("/etc/os-release", release);
    machine.write("/rpms/curl", "curl-minimal-8.5.0-1.amzn2023.x86_64\n");
    machine.program(
        "rpm",
        r#"shift 2; absent=0
        for name; do cat "$ROOT/rpms/$name" 2>/dev/null || { echo "no package provides $name"; absent=$((absent+1)); }; done
        exit $absent"#,
    );
    Rig::new(machine)
}

fn waits(outcome: Result<Vec<String>, Halt>) -> String {
    let halt = outcome.unwrap_err();
    assert!(matches!(halt, Halt::Waiting { .. }), "{halt:?}");
    cause(&halt)
}

#[tokio::test]
async fn dnf_leaves_curl_minimal_alone_and_goes_through_the_proxy() {
    let rig = with_rpm("ID=\"amzn\"\nID_LIKE=\"fedora\"\n");
    rig.machine.program("apt-get", "exit 100");
    rig.machine.program("dnf", r#"echo "$https_proxy" >"$ROOT/rpms/iscsi-initiator-utils""#);
    let changes = ["package iscsi-initiator-utils: installed"];
    assert_eq!(rig.dry_run(Packages, ISCSI).await.unwrap(), changes);
    assert_eq!(rig.apply(Packages, ISCSI).await.unwrap(), changes);
    assert!(rig.apply(Packages, ISCSI).await.unwrap().is_empty());
    assert_eq!(
        rig.machine.calls("dnf"),
        ["dnf install -y --refresh --setopt=exit_on_lock=True iscsi-initiator-utils"]
    );
    assert_eq!(rig.machine.root.text("/rpms/iscsi-initiator-utils"), "http://proxy.test:3128\n");
}

#[tokio::test]
async fn a_name_that_yum_passes_over_is_a_failure() {
    let rig = with_rpm("ID=\"amzn\"\nID_LIKE=\"centos rhel fedora\"\n");
    rig.machine.program("yum", r#"echo "No package nope available."; echo jq >"$ROOT/rpms/jq""#);
    let Err(Halt::Failed { reason, log }) = rig.apply(Packages, "packages: [jq, nope]").await else {
        panic!()
    };
    assert_eq!((&*reason.cause, &*log[0]), ("yum did not install nope", "No package nope available."));
}

#[tokio::test]
async fn a_lock_that_is_lost_in_a_race_is_a_wait_with_every_manager() {
    for (program, message) in [
        ("apt-get", "E: Could not get lock /var/lib/apt/lists/lock. It is held by process 812 (apt-get)"),
        ("dnf", "metadata already locked by 812"),
        (
            "dnf",
            "Transaction failed: Failed to obtain rpm transaction lock. Another transaction is in progress.",
        ),
        ("yum", "Another app is currently holding the yum lock; exiting as configured by exit_on_lock"),
        ("zypper", "System management is locked by the application with pid 812 (zypper)."),
        ("apk", "ERROR: Unable to lock database: temporary error (try again later)"),
    ] {
        let rig = with_rpm("");
        rig.machine.program(program, &format!("echo '{message}' >&2; exit 7"));
        let cause = waits(rig.apply(Packages, "packages: [jq]").await);
        assert_eq!(cause, format!("another program holds the package lock ({message})"));
        assert_eq!(rig.machine.calls(program).len(), 1);
    }
}

#[tokio::test]
async fn a_held_lock_names_its_holder_fails_past_the_deadline_and_is_tried_again() {
    let rig = with_rpm("");
    rig.machine.program("yum", r#"echo jq >"$ROOT/rpms/jq""#);
    rig.machine.write("/var/run/yum.pid", "4242");
    rig.machine.write("/proc/4242/comm", "yum-cron\n");
    let held = "yum-cron (process 4242) holds the package lock /var/run/yum.pid";
    assert_eq!(waits(rig.apply(Packages, "packages: [jq]").await), held);

    let impatient = "{packages: [jq], timeouts: {packageLock: 0s}}";
    let Err(Halt::Failed { reason, .. }) = rig.apply(Packages, impatient).await else { panic!() };
    assert_eq!(reason.cause, format!("still after 0s, {held}"));
    assert!(rig.machine.calls("yum").is_empty());

    std::fs::remove_file(rig.machine.root.at("/proc/4242/stat")).unwrap();
    assert_eq!(rig.apply(Packages, impatient).await.unwrap(), ["package jq: installed"]);
    assert!(rig.machine.has("/var/run/yum.pid"));
}

#[tokio::test]
async fn apk_counts_provided_names_and_mends_a_broken_package() {
    let rig = Rig::new(Machine::bare());
    let database = "P:busybox-binsh\nV:1.37.0-r12\np:/bin/sh sh=1.37.0-r12\n\nP:jq\nV:1.7.1-r0\n";
    rig.machine.write("/lib/apk/db/installed", &format!("{database}f:s\n\n"));
    rig.machine.program("apk", r#"[ "$1" != fix ] || sed -i /^f:/d "$ROOT/lib/apk/db/installed""#);
    assert_eq!(rig.apply(Packages, "packages: [sh, jq]").await.unwrap(), ["package jq: installed"]);
    assert!(rig.apply(Packages, "packages: [sh, jq]").await.unwrap().is_empty());
    assert_eq!(rig.machine.calls(""), ["apk update", "apk fix", "apk add --no-progress jq"]);
}

#[tokio::test]
async fn flatcar_refuses_unless_nothing_is_to_be_installed() {
    let rig = Rig::new(Machine::booted());
    let halt = rig.apply(Packages, "packages: [jq, {name: a, skipWithoutManager: true}]").await.unwrap_err();
    assert_eq!(cause(&halt), "this system has no package manager to install jq with");
    assert!(rig.apply(Packages, "packages: [{name: a, skipWithoutManager: true}]").await.unwrap().is_empty());
}

/// Zincati is at work for as long as `/busy` exists.
fn coreos() -> Rig {
    let rig = with_rpm("ID=fedora\nVARIANT_ID=coreos\n");
    rig.machine.write("/run/ostree-booted", "");
    rig.machine.program("dnf", "exit 1");
    rig.machine.program(
        "rpm-ostree",
        r#"if [ -e "$ROOT/busy" ]; then
            [ "$1" != status ] || { printf 'State: busy\nTransaction: deploy --lock-finalization\n'; exit; }
            echo "error: Transaction in progress: deploy --lock-finalization" >&2; exit 1
        fi
        [ "$1" != install ] || touch "$ROOT/run/ostree/staged-deployment""#,
    );
    boot(&rig, "first");
    rig
}

fn boot(rig: &Rig, id: &str) {
    let _ = std::fs::remove_dir_all(rig.machine.root.at("/run/ostree"));
    rig.machine.write("/run/ostree/.keep", "");
    rig.machine.write("/proc/sys/kernel/random/boot_id", id);
}

#[tokio::test]
async fn rpm_ostree_waits_for_zincati_stages_once_and_reboots() {
    let rig = coreos();
    let count = |call: &str| rig.machine.calls(call).len();
    rig.machine.write("/busy", "");
    assert!(waits(rig.apply(Packages, ISCSI).await).contains("Transaction: deploy"));
    assert_eq!(count("systemctl"), 0);

    std::fs::remove_file(rig.machine.root.at("/busy")).unwrap();
    rig.may_reboot.set(false);
    assert_eq!(waits(rig.apply(Packages, ISCSI).await), "a reboot is needed to finish installing packages");
    assert_eq!(rig.machine.mode("/run/muster/rpm-ostreed.env"), 0o600);
    rig.may_reboot.set(true);
    assert_eq!(waits(rig.apply(Packages, ISCSI).await), "rebooting to finish installing packages");
    assert_eq!((count("rpm-ostree install"), count("systemctl --no-block reboot")), (1, 1));

    // The spec gains a package during the reboot, which has helped all the same.
    boot(&rig, "second");
    rig.machine.write("/rpms/iscsi-initiator-utils", "");
    let more = ISCSI.replace("curl", "jq");
    rig.machine.write("/busy", "");
    assert!(waits(rig.apply(Packages, &more).await).contains("Transaction in progress"));
    std::fs::remove_file(rig.machine.root.at("/busy")).unwrap();
    assert_eq!(waits(rig.apply(Packages, &more).await), "rebooting to finish installing packages");
    boot(&rig, "third");
    rig.machine.write("/rpms/jq", "");
    assert!(rig.apply(Packages, &more).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_deployment_that_did_not_last_is_staged_again_but_is_no_reason_to_loop() {
    let rig = coreos();
    waits(rig.apply(Packages, ISCSI).await);
    boot(&rig, "second");
    assert!(cause(&rig.apply(Packages, ISCSI).await.unwrap_err()).ends_with("that did not help"));
    assert!(rig.machine.has("/run/ostree/staged-deployment"));
    assert_eq!(rig.machine.calls("systemctl --no-block reboot").len(), 1);
}
