//! Disk space and memory.

use std::path::Path;

use muster_common::distro::{Distro, Role};
use muster_common::wire::Check;
use nix::sys::statvfs::{FsFlags, Statvfs, statvfs};

use super::{Candidate, Finding};
use crate::distro::Layout;
use crate::system::mounts;

const MB: u64 = 1 << 20;
/// With less, neither distro can even unpack its programs.
const LEAST_DISK_MB: u64 = 150;
/// With less, swap included, an API server is killed before it is ready.
const LEAST_CONTROLLER_MB: u64 = 300;

/// In megabytes.
pub struct Space {
    pub size: u64,
    pub free: u64,
    /// Free as well, but for root alone. The kubelet does not count it.
    pub reserved: u64,
}

pub fn disk(candidate: &Candidate<'_>) -> Finding {
    let (root, layout) = (candidate.root, Layout::of(candidate.distro));
    let data = layout.data;
    let mounted = mounts::read(root).unwrap_or_default();
    let mut volumes = candidate.setup.host.volumes.iter().map(|volume| Path::new(&volume.mount));
    if let Some(volume) = volumes.rfind(|point| Path::new(data).starts_with(point))
        && !mounted
            .iter()
            .any(|mount| root.at(volume).canonicalize().is_ok_and(|real| real == root.at(&mount.point)))
    {
        let message =
            format!("{data} will be on the volume at {}, which is not mounted yet", volume.display());
        return Finding::warning(Check::Disk, message, "check again once the agent has mounted it");
    }
    let filesystem = |path: &str| root.at(path).ancestors().find_map(|folder| statvfs(folder).ok());
    let has = |found: Option<&Statvfs>, flag| found.is_some_and(|found| found.flags().contains(flag));
    let (found, programs) =
        (filesystem(data), layout.in_data(if candidate.distro == Distro::K0s { "bin" } else { "data" }));
    let fix = |option| format!("remount it with `{option}`, or mount a volume at {data} with `host.volumes`");
    if has(found.as_ref(), FsFlags::ST_RDONLY) {
        return Finding::failure(Check::Disk, format!("{data} is on a read-only filesystem"), fix("rw"));
    }
    if has(filesystem(&programs).as_ref(), FsFlags::ST_NOEXEC) {
        let message =
            format!("{} runs programs from {programs}, which is mounted `noexec`", candidate.distro);
        return Finding::failure(Check::Disk, message, fix("exec"));
    }
    #[allow(clippy::useless_conversion, reason = "these are narrower on 32-bit machines")]
    let space = found.filter(|found| found.blocks() > 0).map(|found| {
        let megabytes = |blocks| u64::from(blocks) * u64::from(found.fragment_size()) / MB;
        let free = megabytes(found.blocks_available());
        Space {
            size: megabytes(found.blocks()),
            free,
            reserved: megabytes(found.blocks_free()).saturating_sub(free),
        }
    });
    space.map_or(Finding::pass(Check::Disk, format!("the filesystem of {data} tells no size")), |space| {
        judge(candidate, &space)
    })
}

/// Trouble is told by the limit and not the amount, so that the message stays the same from try to try.
pub fn judge(candidate: &Candidate<'_>, &Space { size, free, reserved }: &Space) -> Finding {
    let (distro, data) = (candidate.distro, Layout::of(candidate.distro).data);
    let advised = match candidate.role {
        Role::Controller => 500,
        Role::Worker => 1300,
        Role::Single | Role::ControllerWorker => 1800,
    };
    // Where each distro's kubelet begins to evict pods.
    let percent = if distro == Distro::K0s { 15 } else { 5 };
    let fix = format!("free some space, grow the disk, or mount a volume at {data} with `host.volumes`");
    let message = if free < LEAST_DISK_MB {
        format!("{data} has less than {LEAST_DISK_MB} MB free, and {distro} needs about {advised} MB")
    } else if free < advised && !candidate.started {
        format!("{data} has less than the {advised} MB free that {distro} should have")
    } else if candidate.role.runs_pods() && free * 100 < size * percent {
        format!("{data} has less than {percent}% free, so the kubelet will evict pods")
    } else {
        return Finding::pass(Check::Disk, format!("{data} has {free} MB free"));
    };
    let has_run = Layout::of(distro).traces.iter().any(|trace| candidate.root.at(data).join(trace).exists());
    Finding::warning(Check::Disk, message, fix).fatal_if(free + reserved < LEAST_DISK_MB && !has_run)
}

pub fn memory(candidate: &Candidate<'_>) -> Finding {
    let table = candidate.root.text("/proc/meminfo");
    let megabytes = |name: &str| {
        let row = table.lines().find_map(|row| row.strip_prefix(name))?;
        Some(row.split_whitespace().next()?.parse::<u64>().ok()? / 1024)
    };
    let Some(total) = megabytes("MemTotal:") else {
        return Finding::warning(Check::Memory, "/proc/meminfo cannot be read", "mount /proc");
    };
    let (distro, role) = (candidate.distro, candidate.role);
    let advised = match distro {
        _ if role == Role::Worker => 512,
        Distro::K0s => 1024,
        Distro::K3s => 2048,
    };
    // The kernel and the firmware keep part of what a machine is sold with.
    if total * 5 >= advised * 4 {
        return Finding::pass(Check::Memory, format!("{total} MB"));
    }
    let message =
        format!("this machine has {total} MB of memory, and a {distro} {role} should have {advised} MB");
    let hopeless = role.is_controller() && total + megabytes("SwapTotal:").unwrap_or(0) < LEAST_CONTROLLER_MB;
    Finding::warning(Check::Memory, message, "give the machine more memory").fatal_if(hopeless)
}
