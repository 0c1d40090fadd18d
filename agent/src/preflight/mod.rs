//! Whether this machine can run its distro.
//!
//! A check fails only on what would stop the distro. What may be harmless, or cannot be told for
//! sure, is a warning: a false alarm would keep a good machine out of its cluster.

pub mod command;
pub mod reach;

mod boot;
mod cgroups;
mod clock;
mod controllers;
mod finding;
mod firewall;
mod kernel_modules;
mod policy;
mod ports;
mod resources;
mod watch;

use finding::{Finding, Outcome};
use muster_common::distro::{Distro, Role, Version};
use muster_common::ports::Native;
use muster_common::wire::{Assignment, Check, Reason, Setup};
pub use watch::watch;

use crate::agent::Agent;
use crate::halt::{Halt, RARELY};
use crate::host::{Job, Later};
use crate::system::Root;
use crate::system::network::{Address, Network};

const REBOOT_PURPOSE: &str = "apply the kernel's cgroup options";

/// What the machine is checked for.
struct Candidate<'a> {
    root: &'a Root,
    distro: Distro,
    role: Role,
    version: Option<&'a Version>,
    setup: &'a Setup,
    address: Option<Address>,
    /// muster has started the distro here, so its ports are rightly taken and its files unpacked.
    started: bool,
}

impl<'a> Candidate<'a> {
    fn new(root: &'a Root, distro: Distro, role: Role, setup: &'a Setup) -> Self {
        let network = Network::read(root).ok();
        let address = network.and_then(|network| network.choose(&setup.settings.node_ip).ok().cloned());
        Self { root, distro, role, version: None, setup, address, started: false }
    }

    fn assigned(root: &'a Root, assignment: &'a Assignment, setup: &'a Setup, started: bool) -> Self {
        let usual = Self::new(root, assignment.distro, assignment.role, setup);
        Self { version: Some(&assignment.version), started, ..usual }
    }

    fn native(&self) -> Native<'a> {
        Native { config: &self.setup.settings.config, flags: &self.setup.settings.flags }
    }

    fn skips(&self, check: Check) -> bool {
        self.setup.host.preflight.skips(check)
    }

    /// Its kernel, clock and boot loader are then another machine's.
    fn is_container(&self) -> bool {
        let signs =
            ["/run/systemd/container", "/run/host/container-manager", "/.dockerenv", "/run/.containerenv"];
        signs.iter().any(|sign| self.root.at(sign).exists())
    }

    /// All but whether the controllers can be reached, which may take seconds.
    fn examine(&self) -> Later<'_, Vec<Finding>> {
        Box::pin(async {
            let mut findings = Vec::new();
            for &check in Check::ALL.iter().filter(|check| !self.skips(**check)) {
                findings.extend(match check {
                    Check::Cgroups => vec![cgroups::check(self)],
                    Check::Modules => kernel_modules::check(self),
                    Check::Ports => ports::check(self),
                    Check::Disk => vec![resources::disk(self)],
                    Check::Memory => vec![resources::memory(self)],
                    Check::Clock => vec![clock::check(self).await],
                    Check::Firewall => vec![firewall::check(self).await],
                    Check::Selinux => vec![policy::check(self)],
                    Check::Controllers => Vec::new(),
                });
            }
            findings
        })
    }
}

/// Holds up a node whose distro is yet to be started.
pub async fn admit(agent: &Agent, job: &Job<'_>, assignment: &Assignment, setup: &Setup) -> Result<(), Halt> {
    let candidate = Candidate::assigned(job.root, assignment, setup, false);
    mend_boot_options(&candidate, job).await?;
    let findings = candidate.examine().await;
    let with = |outcome| findings.iter().filter(move |finding| finding.outcome == outcome);
    if let Some(reason) = finding::summary(&with(Outcome::Failure).collect::<Vec<_>>()) {
        // A steady pace and no backoff, so that a cure is noticed soon.
        return Err(Halt::Waiting { reason, recheck: Some(RARELY) });
    }
    // Only now, or every try would repeat them.
    with(Outcome::Warning).for_each(|warning| agent.board.log(&warning.log_line()));
    Ok(())
}

async fn mend_boot_options(candidate: &Candidate<'_>, job: &Job<'_>) -> Result<(), Halt> {
    if candidate.setup.host.preflight.fix_boot_options != Some(true) || candidate.skips(Check::Cgroups) {
        return Ok(());
    }
    let Some(lack) = cgroups::lack(candidate) else { return Ok(job.reboot_has_helped(REBOOT_PURPOSE)?) };
    let loader = boot::Loader::detect(job.root);
    let Some(options) = lack.options.filter(|_| loader.is_safe_to_change()) else { return Ok(()) };
    let by_hand = loader.advice(&options);
    let outcome = match loader.change(job, &options).await {
        Ok(()) => job.reboot_once(REBOOT_PURPOSE).await,
        Err(error) => Halt::from_error(&error.context("cannot change the boot options"), &by_hand),
    };
    let explained = |reason: Reason| Reason { cause: format!("{}; {}", lack.cause, reason.cause), ..reason };
    Err(match outcome {
        Halt::Failed { reason, log } => Halt::Failed { reason: explained(reason), log },
        Halt::Waiting { reason, recheck } => Halt::Waiting { reason: explained(reason), recheck },
        other => other,
    })
}

#[cfg(test)]
mod tests;
