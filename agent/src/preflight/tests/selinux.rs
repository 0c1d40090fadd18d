//! SELinux is enforcing.

use super::*;
use crate::distro::binary;
use crate::testing::{self, cause};

const CONTEXTS: &str = "/etc/selinux/targeted/contexts/files/file_contexts";
const PLAIN: &str = "/usr/bin(/.*)?\tsystem_u:object_r:bin_t:s0\n";
const CONTAINERS: &str = "/usr/bin/runc\t--\tsystem_u:object_r:container_runtime_exec_t:s0\n";

/// The label of every file is kept in `/label`, and `restorecon` sets it to `by_policy`.
fn enforcing(distro: Distro, contexts: &str, by_policy: &str) -> Case {
    let case = Case::new(distro, Worker).with(&[
        ("/sys/fs/selinux/enforce", "1"),
        (CONTEXTS, contexts),
        ("/label", "tmp_t"),
    ]);
    case.machine.program("restorecon", &format!("echo {by_policy} >$ROOT/label"));
    case.machine.program("chcon", "echo $2 >$ROOT/label");
    case.machine.program("stat", "echo system_u:object_r:$(cat $ROOT/label):s0");
    case.machine.program("semanage", "");
    case
}

async fn install(case: &Case, path: &str) -> Result<(), String> {
    let root = &case.machine.root;
    case.machine.write("/download", &testing::binary(case.distro));
    let version = testing::version(case.distro).parse().unwrap();
    binary::install(root, &root.at("/download"), path, &version).await.map_err(|halt| cause(&halt))
}

#[test]
fn a_missing_policy_fails_where_pods_are_to_be_confined() {
    let check = |case: Case| policy::check(&case.candidate());
    let confined = |contexts| enforcing(K3s, contexts, "").configured(json!({"selinux": true}));
    let module = [("/var/lib/selinux/targeted/active/modules/200/k3s/cil", "")];
    let drop_in = [("/etc/k0s/containerd.d/a.toml", "  enable_selinux = true\n")];
    assert_finds(&check(enforcing(K3s, CONTAINERS, "")), Warning, &["k3s-selinux is not installed"]);
    assert_finds(&check(confined(CONTAINERS)), Failure, &["rpm.rancher.io"]);
    assert_finds(&check(confined(CONTAINERS).with(&module)), Pass, &[]);
    assert_finds(&check(confined(PLAIN).with(&[("/sys/fs/selinux/enforce", "0")])), Pass, &["not enforcing"]);
    assert_finds(&check(enforcing(K0s, PLAIN, "")), Warning, &["container-selinux"]);
    assert_finds(&check(enforcing(K0s, PLAIN, "").with(&drop_in)), Failure, &[]);
    assert_finds(&check(enforcing(K0s, CONTAINERS, "").with(&drop_in)), Pass, &[]);
}

#[tokio::test]
async fn a_binary_gets_its_label_wherever_it_is_put() {
    for (distro, by_policy, expected, rules) in [
        (K0s, "bin_t", "bin_t", 0),
        (K0s, "var_t", "bin_t", 1),
        (K3s, "container_runtime_exec_t", "container_runtime_exec_t", 0),
        (K3s, "bin_t", "container_runtime_exec_t", 1),
    ] {
        let case = enforcing(distro, CONTAINERS, by_policy);
        let (root, path) = (&case.machine.root, format!("/srv/my bin/{distro}"));
        install(&case, &path).await.unwrap();
        binary::verify_label(root, &path).await.unwrap();
        assert_eq!(root.text("/label").trim(), expected);
        assert_eq!(case.machine.calls("restorecon"), [format!("restorecon {path}")]);
        assert_eq!(case.machine.calls(&format!("semanage fcontext -a -t {expected} ")).len(), rules);

        case.machine.write("/label", "default_t");
        binary::verify_label(root, &path).await.unwrap();
        assert_eq!(root.text("/label").trim(), expected);
    }
}

#[tokio::test]
async fn a_label_that_does_not_hold_fails_the_install_and_enforcement_stays() {
    let case = enforcing(K0s, PLAIN, "nfs_t");
    case.machine.program("chcon", "");
    case.machine.program("setenforce", "");
    let error = install(&case, "/mnt/k0s").await.unwrap_err();
    assert!(error.ends_with("/mnt/k0s has the SELinux type nfs_t, and needs bin_t"), "{error}");
    assert_eq!(case.machine.root.text("/sys/fs/selinux/enforce"), "1");
    assert!(case.machine.calls("setenforce").is_empty());

    case.machine.write("/sys/fs/selinux/enforce", "0");
    assert_eq!(install(&case, "/mnt/k0s").await, Ok(()));
}
