//! All that can be done before the order to start.

use std::path::Path;

use muster_common::distro::{Distro, Role};
use muster_common::wire::{Artifact, Assignment, Host, Pending, Reason, Running, Step, StepState};

use super::steps::{Stopped, at, fingerprint};
use super::surroundings::Enrolled;
use super::{Node, address, staging};
use crate::agent::{Agent, announce};
use crate::distro::{binary, bundles, family, foreign};
use crate::halt::Halt;
use crate::host::{Job, Stage, network};
use crate::image::baked;
use crate::link::downloaded_file;
use crate::state::{Basis, Installed};
use crate::system::{fs, programs};

const IMAGES: Step = Step::named("images");
const CHECKS: Step = Step::named("checks");

impl Node<'_> {
    pub(super) async fn prepare(&mut self, assignment: &Assignment) -> Result<Basis, Stopped> {
        let agent = self.agent;
        let (root, store) = (&agent.root, &agent.store);
        let surroundings = &Enrolled { agent, link: self.link, assignment };
        // First, since any step may be held up by a network that was left half changed.
        let job =
            Job { root, store, host: &Host::default(), dry_run: false, waits: self.waits, surroundings };
        Box::pin(network::recover(&job)).await.map_err(at(Stage::Network.describe().0))?;
        if let Pending::Ready(setup) = &assignment.setup {
            let folder = setup.host.bin_dir.as_ref();
            foreign::adopt_folder(root, store, &agent.record(), assignment.distro, folder)
                .map_err(at(Step::PREFLIGHT))?;
        }
        let claim = async {
            foreign::check(root, &agent.record())?;
            Ok(agent.remember(|record| record.claimed.extend([assignment.distro]))?)
        };
        self.steps.run(Step::PREFLIGHT, "looking for another k3s or k0s", &assignment.distro, claim).await?;

        // From here on, the download runs beside the host's steps.
        let installed = usable_binary(agent, assignment);
        let wanted = ready(&assignment.binary, Step::DOWNLOAD).copied();
        let lacking = |artifact: &Artifact| {
            installed.as_ref().is_none_or(|installed| staging::lacks(agent, assignment, installed, artifact))
        };
        announce(&agent.wanted, wanted.as_ref().ok().copied().filter(lacking));
        let in_use = wanted.as_ref().ok().copied().filter(|artifact| !lacking(artifact));

        let setup = ready(&assignment.setup, Step::VOLUMES)?;
        if let Ok(binary) = &wanted {
            baked::keep_only(root, setup.remotes().map(|remote| remote.sha256).chain([binary.sha256]));
        }
        let host = &setup.host;
        let job = Job { host, ..job };
        self.set_up_host(&job).await?;

        // Once the distro has been started, its state may be what a quorum rests on.
        if agent.record().life.is_none_or(|life| life.launched.is_none() && !life.joined && !life.returning) {
            let checks = Box::pin(crate::preflight::admit(agent, &job, assignment, setup));
            self.steps.run(CHECKS, "checking the machine", &(setup, &assignment.version), checks).await?;
        }

        let place = bundles::place(&job, assignment.distro, &setup.images);
        let input = (&host.volumes, &setup.images);
        if setup.images.is_empty() {
            self.steps.run_unseen(IMAGES, &input, place).await?;
        } else {
            self.steps.run(IMAGES, "downloading archives of images", &input, place).await?;
        }

        if assignment.distro == Distro::K0s && assignment.role.is_controller() {
            let add = async { Ok(binary::add_k0s_users(root).await?) };
            self.steps.run(Step::SYSTEM_USERS, "adding k0s's system users", &(), add).await?;
        }

        let binary = match installed {
            Some(installed) => installed,
            None => self.obtain_binary(assignment, wanted?).await?,
        };
        let finish = async {
            if let Some(artifact) = in_use {
                // The agent may have been cut off between using its download and discarding it.
                let _ = downloaded_file(root, &artifact).and_then(|file| staging::discard(agent, &file));
            }
            binary::verify_label(root, &binary.path).await?;
            Ok(binary::add_links(root, &binary.path, assignment.distro)?)
        };
        self.steps.run(Step::INSTALL, "installing the binary", &binary, finish).await?;

        let address = address::find(agent, &setup.settings).map_err(at(Step::ADDRESS))?;
        family::check(assignment, &setup.settings, address.ip).map_err(at(Step::ADDRESS))?;
        if setup.disabled && !agent.record().joined() {
            // A founder is stopped by the planner, which has to know of it.
            if assignment.role == Role::Worker {
                self.stay_out().await?;
            }
            let reason = Reason::new("it is prepared, and the spec keeps it out of the cluster").with_fix(
                format!("to let it join, take out `nodes.{}.disabled` and apply the spec", assignment.name),
            );
            return Err(at(Step::WAITING)(Halt::until_told(reason)));
        }
        let mounts = host.volumes.iter().map(|volume| volume.mount.clone()).collect();
        let running =
            assignment.upkeep.edition.map(|edition| Running { edition, version: assignment.version.clone() });
        let environment = Some(host.environment.clone());
        Ok(Basis { settings: setup.settings.clone(), binary, address, mounts, running, environment })
    }

    async fn set_up_host(&mut self, job: &Job<'_>) -> Result<(), Stopped> {
        let agent = self.agent;
        // The whole of it, since a stage may rest on any before it.
        let input = fingerprint(job.host);
        // A member's environment changes only in its turn.
        for stage in
            Stage::ALL.into_iter().filter(|stage| *stage != Stage::Environment || !agent.record().joined())
        {
            let (step, doing) = stage.describe();
            let work = async {
                stage.apply(job).await?;
                // A volume may have brought another installation's state.
                if stage == Stage::Volumes { foreign::check(job.root, &agent.record()) } else { Ok(()) }
            };
            if stage.is_empty(job.host) {
                self.steps.run_unseen(step, &input, work).await?;
            } else {
                self.steps.run(step, doing, &input, work).await?;
            }
        }
        self.waits.clear();
        Ok(())
    }

    async fn obtain_binary(
        &mut self,
        assignment: &Assignment,
        artifact: Artifact,
    ) -> Result<Installed, Stopped> {
        let agent = self.agent;
        let Some(file) = staging::downloaded(agent, assignment, &artifact)? else {
            let (Assignment { distro, version, .. }, size) = (assignment, artifact.size / 1_000_000);
            let doing = Reason::new(format!("downloading {distro} {version} ({size} MB)"));
            return Err(at(Step::DOWNLOAD)(Halt::Working(doing)));
        };
        self.steps.check_news().map_err(at(Step::INSTALL))?;
        agent.board.mark(&Step::DOWNLOAD, StepState::Done);
        self.steps.begin(&Step::INSTALL, "installing the binary");
        install(agent, assignment, artifact, &file).await.map_err(at(Step::INSTALL))
    }
}

pub(super) fn ready<T>(pending: &Pending<T>, step: Step) -> Result<&T, Stopped> {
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
    let folder = match &assignment.setup {
        Pending::Ready(setup) if record.life.is_none() => setup.host.bin_dir.as_ref(),
        _ => None,
    };
    let placed =
        |installed: &Installed| folder.is_none_or(|folder| fs::parent(Path::new(&installed.path)) == folder);
    record.installed.filter(|installed| {
        agent.root.at(&installed.path).is_file() && (joined || assigned(installed)) && placed(installed)
    })
}

async fn install(
    agent: &Agent,
    assignment: &Assignment,
    artifact: Artifact,
    file: &Path,
) -> Result<Installed, Halt> {
    // Hours may have passed since the first look.
    foreign::check(&agent.root, &agent.record())?;
    let path = format!("{}/{}", programs::distro_folder(&agent.root)?, assignment.distro);
    if let Some(earlier) = agent.record().installed.filter(|earlier| earlier.path != path) {
        binary::remove(&agent.root, &earlier.path)?;
    }
    agent.remember(|record| {
        record.owned.insert(assignment.distro);
        record.installed = None;
    })?;
    let placed = binary::install(&agent.root, file, &path, &assignment.version).await;
    staging::discard_if_damaged(placed, file, &artifact).await?;
    let installed = Installed { sha256: artifact.sha256, path };
    agent.remember(|record| record.installed = Some(installed.clone()))?;
    staging::discard(agent, file)?;
    Ok(installed)
}
