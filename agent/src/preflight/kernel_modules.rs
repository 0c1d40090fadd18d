//! The kernel modules that pods need. The distros load them, so being loadable is enough.

use std::cell::LazyCell;

use muster_common::distro::Distro;
use muster_common::ports::Service;
use muster_common::wire::Check;

use super::{Candidate, Finding};

struct Module {
    name: &'static str,
    purpose: &'static str,
    /// The distro itself stops without it.
    vital: bool,
}

pub fn check(candidate: &Candidate<'_>) -> Vec<Finding> {
    if !candidate.role.runs_pods() {
        return vec![Finding::pass(Check::Modules, "this role runs no pods")];
    }
    let root = candidate.root;
    let release = root.text("/proc/sys/kernel/osrelease").trim().to_owned();
    let list = |name: &str| {
        let in_folder = |folder: &str| root.text(format!("{folder}/{release}/{name}"));
        Some(in_folder("/lib/modules"))
            .filter(|text| !text.is_empty())
            .unwrap_or_else(|| in_folder("/usr/lib/modules"))
    };
    let (built_in, loadable) =
        (LazyCell::new(|| list("modules.builtin")), LazyCell::new(|| list("modules.dep")));
    let locked = root.text("/proc/sys/kernel/modules_disabled").trim() == "1";
    let needed = needed(candidate);
    let mut findings = Vec::new();
    for Module { name, purpose, vital } in &needed {
        let file = format!("/{name}.ko");
        if is_at_work(candidate, name) || built_in.contains(&file) || (loadable.contains(&file) && !locked) {
            continue;
        }
        let (trouble, fix) = if loadable.contains(&file) {
            (
                "is not loaded, and loading is disabled",
                format!("list {name} in /etc/modules-load.d, and reboot"),
            )
        } else if candidate.is_container() {
            (
                "does not seem to be loaded",
                format!("run `modprobe {name}` on the machine that runs this container"),
            )
        } else if loadable.is_empty() {
            let fix = format!("install the modules of kernel {release}, or reboot if that has been replaced");
            ("is not loaded, and the running kernel has no modules installed", fix)
        } else {
            ("is not installed", package_advice(candidate, &release))
        };
        // Without both lists, it may be built in and leave no trace.
        let certain = !loadable.is_empty() && !built_in.is_empty() && !candidate.is_container();
        let message = format!("the kernel module {name}, for {purpose}, {trouble}");
        findings.push(Finding::warning(Check::Modules, message, fix).fatal_if(*vital && certain));
    }
    if findings.is_empty() {
        let names: Vec<&str> = needed.iter().map(|module| module.name).collect();
        findings.push(Finding::pass(Check::Modules, format!("the kernel has {}", names.join(", "))));
    }
    findings
}

fn needed(candidate: &Candidate<'_>) -> Vec<Module> {
    let native = candidate.native();
    let other_runtime = native.is_on("docker")
        || native.text("snapshotter").is_some_and(|snapshotter| snapshotter != "overlayfs")
        || native.text("container-runtime-endpoint").or(native.text("cri-socket")).is_some();
    // k0s runs its pod network in pods and takes its snapshotter from files, so it starts all the same.
    let vital = candidate.distro == Distro::K3s;
    let uses = |service| candidate.setup.traffic.listeners.iter().any(|listener| listener.service == service);
    let modules = [
        (!other_runtime, Module { name: "overlay", purpose: "container images", vital }),
        (true, Module { name: "nf_conntrack", purpose: "services", vital: false }),
        (true, Module { name: "br_netfilter", purpose: "traffic between pods", vital: false }),
        (uses(Service::Vxlan), Module { name: "vxlan", purpose: "the pod network", vital }),
        (uses(Service::Wireguard), Module { name: "wireguard", purpose: "the pod network", vital }),
    ];
    modules.into_iter().filter_map(|(used, module)| used.then_some(module)).collect()
}

/// A module that is built in and has no parameters is not in `/sys/module`, but its effects show.
fn is_at_work(candidate: &Candidate<'_>, name: &str) -> bool {
    let root = candidate.root;
    root.at("/sys/module").join(name).exists()
        || match name {
            "overlay" => root.text("/proc/filesystems").split_whitespace().any(|kind| kind == name),
            "nf_conntrack" => root.at("/proc/sys/net/netfilter/nf_conntrack_max").exists(),
            "br_netfilter" => root.at("/proc/sys/net/bridge/bridge-nf-call-iptables").exists(),
            _ => false,
        }
}

fn package_advice(candidate: &Candidate<'_>, release: &str) -> String {
    let system = candidate.root.text("/etc/os-release");
    let package = if system.contains("ubuntu") {
        format!("linux-modules-extra-{release}")
    } else if system.contains("fedora") {
        format!("kernel-modules-extra-{release}")
    } else {
        return "install a kernel that has it, and reboot".to_owned();
    };
    format!("install {package}, as with `host.packages`, or a kernel that has the module")
}
