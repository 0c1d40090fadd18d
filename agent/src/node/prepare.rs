//! All that can be done before the order to start.

use muster_common::wire::{Artifact, Assignment, Pending, Reason, Setup, Step, StepState};

use super::Node;
use super::steps::{Stopped, at};
use crate::agent::{Agent, announce};
use crate::distro::{binary, preflight};
use crate::halt::{Halt, SOON};
use crate::host::{files, scripts, volumes};
use crate::link::{Download, downloaded_file};
use crate::state::Installed;
use crate::system::network::{Address, Network};
use crate::system::{fs, programs};

pub struct Prepared<'a> {
    pub setup: &'a Setup,
    pub binary: Installed,
    pub address: Address,
}

impl Node<'_> {
    pub(super) async fn prepare<'a>(&mut self, assignment: &'a Assignment) -> Result<Prepared<'a>, Stopped> {
        let agent = self.agent;
        let (root, store) = (&agent.root, &agent.store);
        let claim = async {
            preflight::check(root, &agent.record())?;
            Ok(agent.remember(|record| record.claimed.extend([assignment.distro]))?)
        };
        self.steps.run(Step::PREFLIGHT, "looking for another k3s or k0s", &assignment.distro, claim).await?;

        // From here on, the download runs beside the host's steps.
        let installed = usable_binary(agent, assignment);
        let wanted = ready(&assignment.binary, Step::DOWNLOAD).copied();
        announce(&agent.wanted, wanted.as_ref().ok().copied().filter(|_| installed.is_none()));

        let setup = ready(&assignment.setup, Step::VOLUMES)?;
        let host = &setup.host;
        let mount = async {
            volumes::apply(root, store, &host.volumes).await?;
            preflight::check(root, &agent.record())
        };
        self.steps.run(Step::VOLUMES, "mounting volumes", &host.volumes, mount).await?;
        let write = async { Ok(files::apply(root, &host.files).await?) };
        self.steps.run(Step::FILES, "writing files", &(&host.volumes, &host.files), write).await?;
        let run = async { Ok(scripts::apply(root, store, host).await?) };
        self.steps.run(Step::RUN, "running the spec's scripts", &host.run, run).await?;

        let binary = match installed {
            Some(installed) => installed,
            None => self.obtain_binary(assignment, wanted?).await?,
        };
        let finish = async {
            Ok(binary::add_companions(root, &binary.path, assignment.distro, assignment.role).await?)
        };
        self.steps.run(Step::INSTALL, "installing the binary", &(&binary, assignment.role), finish).await?;

        let address = find_address(agent, setup).map_err(at(Step::ADDRESS))?;
        Ok(Prepared { setup, binary, address })
    }

    async fn obtain_binary(
        &mut self,
        assignment: &Assignment,
        artifact: Artifact,
    ) -> Result<Installed, Stopped> {
        let (agent, Assignment { distro, version, .. }) = (self.agent, assignment);
        let file = downloaded_file(&agent.store, &artifact);
        if !file.exists() {
            return Err(at(Step::DOWNLOAD)(match &*agent.downloaded.borrow() {
                Download::Troubled(reason) => {
                    let cause = format!("cannot download {distro} {version}: {}", reason.cause);
                    Halt::until_told(Reason { cause, fix: reason.fix.clone() })
                }
                _ => Halt::Working(Reason::new(format!(
                    "downloading {distro} {version} ({} MB)",
                    artifact.size / 1_000_000
                ))),
            }));
        }
        self.steps.check_news().map_err(at(Step::INSTALL))?;
        agent.board.mark(&Step::DOWNLOAD, StepState::Done);
        self.steps.begin(&Step::INSTALL, "installing the binary");
        install(agent, assignment, artifact).await.map_err(at(Step::INSTALL))
    }
}

fn ready<T>(pending: &Pending<T>, step: Step) -> Result<&T, Stopped> {
    match pending {
        Pending::Ready(value) => Ok(value),
        Pending::Awaited(reason) => Err(at(step)(Halt::until_told(reason.clone()))),
    }
}

/// The installed binary, unless it is to be replaced. A joined node keeps the one that it has: the
/// next restart would otherwise upgrade it out of turn.
fn usable_binary(agent: &Agent, assignment: &Assignment) -> Option<Installed> {
    let record = agent.record();
    let joined = record.joined();
    let assigned = |installed: &Installed| matches!(assignment.binary, Pending::Ready(artifact) if artifact.sha256 == installed.sha256);
    record
        .installed
        .filter(|installed| agent.root.at(&installed.path).is_file() && (joined || assigned(installed)))
}

async fn install(agent: &Agent, assignment: &Assignment, artifact: Artifact) -> Result<Installed, Halt> {
    // Hours may have passed since the first look.
    preflight::check(&agent.root, &agent.record())?;
    agent.remember(|record| {
        record.owned.insert(assignment.distro);
        record.installed = None;
    })?;
    let path = format!("{}/{}", programs::writable_folder(&agent.root)?, assignment.distro);
    let file = downloaded_file(&agent.store, &artifact);
    binary::install(&agent.root, &file, &path, &assignment.version).await?;
    let installed = Installed { sha256: artifact.sha256, path };
    agent.remember(|record| record.installed = Some(installed.clone()))?;
    announce(&agent.wanted, None);
    fs::remove(&file)?;
    Ok(installed)
}

fn find_address(agent: &Agent, setup: &Setup) -> Result<Address, Halt> {
    let network = Network::read(&agent.root)?;
    let found = network.choose(&setup.settings.node_ip);
    agent.board.post(|posts| {
        posts.standing.address = found.as_ref().ok().map(|address| address.ip);
        posts.standing.external_address = setup.settings.external_ip;
    });
    let address = found.map_err(|missing| {
        Halt::waiting(SOON, missing, "bring that network up, or correct `nodeIP` in the spec")
    })?;
    agent.board.mark(&Step::ADDRESS, StepState::Done);
    Ok(address.clone())
}
