//! Getting a member's next binary, while it runs on its present one.

use std::path::{Path, PathBuf};

use muster_common::wire::{Artifact, Assignment, Reason, Step};

use super::Node;
use super::prepare::ready;
use super::steps::{Stopped, at};
use crate::agent::{Agent, announce};
use crate::distro::binary;
use crate::halt::Halt;
use crate::link::{Download, downloaded_file};
use crate::state::Installed;
use crate::system::fs;

/// Whether a turn would need `artifact`, and it is not here.
pub fn lacks(agent: &Agent, assignment: &Assignment, installed: &Installed, artifact: &Artifact) -> bool {
    let next = Installed { sha256: artifact.sha256, ..installed.clone() };
    assignment.upkeep.edition.is_some() && next != *installed && !binary::spare(&agent.root, &next).exists()
}

/// `None` while the download is going well.
pub fn downloaded(
    agent: &Agent,
    assignment: &Assignment,
    artifact: &Artifact,
) -> Result<Option<PathBuf>, Stopped> {
    let file = downloaded_file(&agent.root, artifact).map_err(at(Step::DOWNLOAD))?;
    match &*agent.downloaded.borrow() {
        Download::Done if file.exists() => Ok(Some(file)),
        Download::Done => {
            // It has gone since, so the download starts over.
            agent.wanted.send_modify(|_| {});
            Ok(None)
        }
        Download::Troubled(reason) => {
            let cause =
                format!("cannot download {} {}: {}", assignment.distro, assignment.version, reason.cause);
            Err(at(Step::DOWNLOAD)(Halt::until_told(Reason { cause, fix: reason.fix.clone() })))
        }
        Download::UnderWay => Ok(None),
    }
}

pub fn discard(agent: &Agent, download: &Path) -> anyhow::Result<()> {
    announce(&agent.wanted, None);
    fs::remove(download)?;
    let _ = std::fs::remove_dir(fs::parent(download));
    Ok(())
}

/// If `placed` is a failure that damage to the download explains, the next pass fetches it again.
pub async fn discard_if_damaged(
    placed: Result<(), Halt>,
    download: &Path,
    artifact: &Artifact,
) -> Result<(), Halt> {
    if placed.is_err() {
        fs::keep_if_whole(download, artifact.sha256).await?;
    }
    placed
}

impl Node<'_> {
    /// The assignment's binary, once it is here and has shown that it runs. The node stays ready meanwhile.
    pub(super) async fn stage(
        &mut self,
        assignment: &Assignment,
        installed: &Installed,
    ) -> Result<Option<Installed>, Stopped> {
        let agent = self.agent;
        // The rollout's status says why the coordinator does not have it.
        let Ok(artifact) = ready(&assignment.binary, Step::DOWNLOAD) else { return Ok(None) };
        let next = Installed { sha256: artifact.sha256, ..installed.clone() };
        if lacks(agent, assignment, installed, artifact) {
            let Some(file) = downloaded(agent, assignment, artifact)? else {
                self.staging = true;
                return Ok(None);
            };
            let added = binary::add_spare(&agent.root, &file, &next, &assignment.version).await;
            discard_if_damaged(added, &file, artifact).await.map_err(at(Step::INSTALL))?;
            discard(agent, &file).map_err(at(Step::INSTALL))?;
        }
        Ok(Some(next))
    }
}
