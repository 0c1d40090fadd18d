//! Whether an enforcing SELinux has the policy that the distro needs. Enforcement is never relaxed.

use muster_common::distro::Distro;
use muster_common::wire::Check;

use super::{Candidate, Finding};
use crate::system::selinux::{self, Policy};
use crate::system::{fs, programs};

pub fn check(candidate: &Candidate<'_>) -> Finding {
    let root = candidate.root;
    if !selinux::is_enforcing(root) {
        return Finding::pass(Check::Selinux, "not enforcing");
    }
    let policy = Policy::read(root);
    let lacking = match candidate.distro {
        _ if !candidate.role.runs_pods() => None,
        Distro::K3s if !policy.knows_k3s() => Some((
            "k3s-selinux",
            "install container-selinux, and k3s-selinux from rpm.rancher.io, as with `host.packages`",
        )),
        Distro::K0s if !policy.knows_containers() => {
            Some(("container-selinux", "install container-selinux, as with `host.packages`"))
        }
        _ => None,
    };
    if let Some((name, fix)) = lacking {
        let message = format!("SELinux is enforcing, and the policy {name} is not installed");
        return Finding::warning(Check::Selinux, message, fix)
            .fatal_if(confines_pods(candidate) && policy.is_readable());
    }
    if programs::find(root, "restorecon").is_none() {
        let message = "SELinux is enforcing, and without `restorecon` no label can be restored";
        return Finding::warning(Check::Selinux, message, "install policycoreutils, as with `host.packages`");
    }
    Finding::pass(Check::Selinux, "enforcing, with the policy that is needed")
}

/// The runtime then asks for the policy's types, and no pod starts without them.
fn confines_pods(candidate: &Candidate<'_>) -> bool {
    if candidate.distro == Distro::K3s {
        return candidate.native().is_on("selinux");
    }
    let mut files = fs::list(&candidate.root.at("/etc/k0s/containerd.d")).unwrap_or_default();
    files.push(candidate.root.at("/etc/k0s/containerd.toml"));
    let turns_on = |line: &str| line.replace([' ', '\t'], "").starts_with("enable_selinux=true");
    files.iter().any(|file| std::fs::read_to_string(file).is_ok_and(|text| text.lines().any(turns_on)))
}
