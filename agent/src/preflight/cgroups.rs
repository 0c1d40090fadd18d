//! The running kernel's cgroup controllers, of either version.

use muster_common::distro::Distro;
use muster_common::wire::Check;

use super::boot::{Loader, Options};
use super::{Candidate, Finding};
use crate::init::Init;
use crate::system::fs;

#[derive(Clone, Copy, PartialEq)]
enum Hierarchy {
    V1,
    V2,
    /// OpenRC mounts one only when a service wants it.
    Unmounted,
}

/// What keeps a kubelet from running.
pub struct Lack {
    pub cause: String,
    /// Absent where no boot option would help.
    pub options: Option<Options>,
    otherwise: &'static str,
}

pub fn check(candidate: &Candidate<'_>) -> Finding {
    if let Some(Lack { cause, options, otherwise }) = lack(candidate) {
        let loader = Loader::detect(candidate.root);
        let allowed = candidate.setup.host.preflight.fix_boot_options == Some(true);
        let offer = if loader.is_safe_to_change() && !allowed {
            ", or let the agent do so with `host.preflight.fixBootOptions: true`"
        } else {
            ""
        };
        let fix = options.map_or(otherwise.to_owned(), |options| loader.advice(&options) + offer);
        return Finding::failure(Check::Cgroups, cause, fix);
    }
    let message = match hierarchy(candidate) {
        _ if !candidate.role.runs_pods() => "this role runs no pods",
        Hierarchy::V1 => "version 1, with the controllers that are needed",
        Hierarchy::V2 => "version 2, with the controllers that are needed",
        Hierarchy::Unmounted if Init::detect(candidate.root) == Some(Init::OpenRc) => {
            "no controller is disabled, and OpenRC mounts them for the service"
        }
        Hierarchy::Unmounted => {
            let fix = "mount one: `mount -t cgroup2 none /sys/fs/cgroup`";
            return Finding::warning(
                Check::Cgroups,
                "no cgroup filesystem is mounted at /sys/fs/cgroup",
                fix,
            );
        }
    };
    Finding::pass(Check::Cgroups, message)
}

pub fn lack(candidate: &Candidate<'_>) -> Option<Lack> {
    if !candidate.role.runs_pods() {
        return None;
    }
    let hierarchy = hierarchy(candidate);
    let booted_with = candidate.root.text("/proc/cmdline");
    let booted_with: Vec<&str> = booted_with.split_whitespace().collect();
    let missing = missing(candidate, hierarchy, &booted_with);
    let outdated = hierarchy == Hierarchy::V1 && refuses_v1(candidate);
    let mut options = Options::enabling(&missing, &booted_with);
    let mut causes = Vec::new();
    let mut otherwise = "install a kernel that is built with it, and reboot";
    if !missing.is_empty() {
        causes.push(format!("the kernel runs without the {} cgroup controller", missing.join(" and the ")));
    }
    if outdated {
        causes.push(format!("this machine uses cgroup v1, which {} refuses", candidate.version?));
        if Init::detect(candidate.root) == Some(Init::OpenRc) {
            otherwise = "set rc_cgroup_mode=\"unified\" in /etc/rc.conf, and reboot";
        } else {
            options.choose_unified_hierarchy(&booted_with);
            otherwise = "upgrade to a system that uses cgroup v2";
        }
    }
    if candidate.is_container() {
        (options, otherwise) = (Options::default(), "correct this on the machine that runs this container");
    }
    let options = (options != Options::default()).then_some(options);
    (!causes.is_empty()).then(|| Lack { cause: causes.join(", and "), options, otherwise })
}

fn hierarchy(candidate: &Candidate<'_>) -> Hierarchy {
    let folder = candidate.root.at("/sys/fs/cgroup");
    if folder.join("cgroup.controllers").exists() {
        Hierarchy::V2
    } else if ["cpu", "memory", "pids", "systemd"].iter().any(|name| folder.join(name).exists()) {
        Hierarchy::V1
    } else {
        Hierarchy::Unmounted
    }
}

fn missing(candidate: &Candidate<'_>, hierarchy: Hierarchy, booted_with: &[&str]) -> Vec<&'static str> {
    let needed = match (candidate.distro, hierarchy) {
        (Distro::K0s, Hierarchy::V1) => "cpu cpuacct cpuset memory devices freezer pids",
        (Distro::K0s, _) => "cpu cpuset memory pids",
        (Distro::K3s, Hierarchy::V2) => "cpu cpuset memory",
        (Distro::K3s, _) => "memory",
    };
    let unified = candidate.root.text("/sys/fs/cgroup/cgroup.controllers");
    // Since Linux 6.12 this leaves out the controllers that are built for version 2 alone.
    let table = candidate.root.text("/proc/cgroups");
    let enabled = |name| {
        let row = table.lines().find(|row| row.split_whitespace().next() == Some(name))?;
        Some(row.split_whitespace().nth(3) != Some("0"))
    };
    let named_by = |option: &str, name| {
        booted_with
            .iter()
            .filter_map(|word| word.strip_prefix(option))
            .any(|list| list.split(',').any(|item| item == name))
    };
    let is_missing = |&name: &&'static str| match hierarchy {
        Hierarchy::V2 => !unified.split_whitespace().any(|listed| listed == name),
        Hierarchy::V1 => !table.is_empty() && enabled(name) != Some(true),
        Hierarchy::Unmounted => enabled(name)
            .map_or(named_by("cgroup_disable=", name) && !named_by("cgroup_enable=", name), |enabled| {
                !enabled
            }),
    };
    needed.split(' ').filter(is_missing).collect()
}

fn refuses_v1(candidate: &Candidate<'_>) -> bool {
    let Some(version) = candidate.version else { return false };
    let patch = version.as_str().split(['.', '-', '+']).nth(2).and_then(|patch| patch.parse().ok());
    match candidate.distro {
        Distro::K0s => {
            (version.minor(), patch.unwrap_or(0)) >= (35, 4)
                && !candidate.native().is_on("ignore-pre-flight-checks")
        }
        Distro::K3s => version.minor() >= 35 && !kubelet_may_allow_v1(candidate),
    }
}

fn kubelet_may_allow_v1(candidate: &Candidate<'_>) -> bool {
    let arguments = candidate.native().all("kubelet-arg");
    let mut arguments = arguments.iter().map(|argument| argument.trim_start_matches('-'));
    let drop_ins =
        fs::list(&candidate.root.at("/var/lib/rancher/k3s/agent/etc/kubelet.conf.d")).unwrap_or_default();
    arguments.any(|argument| argument.starts_with("fail-cgroupv1") || argument.starts_with("config"))
        || drop_ins
            .iter()
            .any(|file| std::fs::read_to_string(file).is_ok_and(|text| text.contains("failCgroupV1")))
}
