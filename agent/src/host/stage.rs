//! The order in which a host is set up.

pub(super) mod made;

use muster_common::wire::{Host, Step};

use super::{
    Job, accounts, environment, files, hostname, links, modules, network, packages, scripts, sysctl, units,
    volumes,
};
use crate::halt::Halt;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Hooks,
    EarlyFiles,
    Hostname,
    Network,
    Packages,
    Volumes,
    Users,
    Files,
    Links,
    Modules,
    Sysctl,
    Environment,
    Units,
    Run,
}

impl Stage {
    /// Each may need those before it: packages bring `mkfs`, homes lie on volumes, files have owners,
    /// and a module brings its sysctl keys.
    pub const ALL: [Self; 14] = [
        Self::Hooks,
        Self::EarlyFiles,
        Self::Hostname,
        Self::Network,
        Self::Packages,
        Self::Volumes,
        Self::Users,
        Self::Files,
        Self::Links,
        Self::Modules,
        Self::Sysctl,
        Self::Environment,
        Self::Units,
        Self::Run,
    ];

    /// Its step, and what that is said to be doing.
    pub fn describe(self) -> (Step, &'static str) {
        match self {
            Self::Hooks => (Step::named("before-apply"), "running `hooks.apply.before`"),
            Self::EarlyFiles => (Step::named("early-files"), "writing early files"),
            Self::Hostname => (Step::named("hostname"), "setting the host name"),
            Self::Network => (Step::named("network"), "configuring the network"),
            Self::Packages => (Step::named("packages"), "installing packages"),
            Self::Volumes => (Step::VOLUMES, "mounting volumes"),
            Self::Users => (Step::named("users"), "adding users and groups"),
            Self::Files => (Step::FILES, "writing files"),
            Self::Links => (Step::named("links"), "making links"),
            Self::Modules => (Step::named("modules"), "loading kernel modules"),
            Self::Sysctl => (Step::named("sysctl"), "changing kernel settings"),
            Self::Environment => (Step::named("environment"), "writing the service's environment"),
            Self::Units => (Step::named("units"), "setting up services"),
            Self::Run => (Step::RUN, "running the spec's scripts"),
        }
    }

    /// An empty stage is not shown, but is still applied: it may have a file of its own to take back.
    pub fn is_empty(self, host: &Host) -> bool {
        match self {
            Self::Hooks => host.hooks.apply.before.is_empty(),
            Self::EarlyFiles => !host.files.iter().any(|file| file.early),
            Self::Hostname => host.hostname.is_none(),
            Self::Network => host.network.is_empty(),
            Self::Packages => host.packages.is_empty(),
            Self::Volumes => host.volumes.is_empty(),
            Self::Users => host.users.is_empty() && host.groups.is_empty(),
            Self::Files => host.files.iter().all(|file| file.early),
            Self::Links => host.links.is_empty(),
            Self::Modules => host.modules.is_empty(),
            Self::Sysctl => host.sysctl.is_empty(),
            Self::Environment => host.environment.is_empty(),
            Self::Units => host.units.is_empty(),
            Self::Run => host.run.is_empty(),
        }
    }

    pub async fn apply(self, job: &Job<'_>) -> Result<(), Halt> {
        // Boxed, or the agent's one future would be as large as the largest of them, for ever.
        let work: super::Later<'_, _> = match self {
            Self::Hooks => Box::pin(scripts::before_apply(job)),
            Self::EarlyFiles => Box::pin(files::apply(job, true)),
            Self::Hostname => Box::pin(hostname::apply(job)),
            Self::Network => Box::pin(network::apply(job)),
            Self::Packages => Box::pin(packages::apply(job)),
            Self::Volumes => Box::pin(volumes::apply(job)),
            Self::Users => Box::pin(accounts::apply(job)),
            Self::Files => Box::pin(files::apply(job, false)),
            Self::Links => Box::pin(links::apply(job)),
            Self::Modules => Box::pin(modules::apply(job)),
            Self::Sysctl => Box::pin(sysctl::apply(job)),
            Self::Environment => Box::pin(environment::apply(job)),
            Self::Units => Box::pin(units::apply(job)),
            Self::Run => Box::pin(scripts::apply(job)),
        };
        match self {
            Self::EarlyFiles | Self::Files | Self::Links | Self::Units => {
                Box::pin(made::around(job, self, work)).await
            }
            _ => work.await,
        }
    }
}
