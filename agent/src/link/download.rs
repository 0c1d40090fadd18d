//! Fetching from the coordinator: the loop for the distro's binary, and any other file by its digest.

use std::path::{Path, PathBuf};

use anyhow::Result;
use muster_common::digest::Sha256;
use muster_common::wire::{Artifact, Reason, Step, StepState, route};

use super::Link;
use super::session::Session;
use super::trouble::Trouble;
use crate::agent::{Agent, announce, follow};
use crate::backoff::{Backoff, EAGER, PATIENT};
use crate::net::{Partial, Request};
use crate::system::{Root, fs, programs};

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Download {
    #[default]
    UnderWay,
    /// Being tried again.
    Troubled(Reason),
    Done,
}

/// A file has this name only once its digest has been checked. It lies beside its final place, so that
/// installing it copies nothing even where /var is a filesystem of its own.
pub fn downloaded_file(root: &Root, artifact: &Artifact) -> Result<PathBuf> {
    Ok(root.at(programs::writable_folder(root)?).join(".muster-downloads").join(artifact.sha256.to_string()))
}

/// Runs while the host is being set up.
pub async fn download(agent: &Agent, link: &Link) {
    follow(&agent.wanted, async |wanted| {
        announce(&agent.downloaded, Download::UnderWay);
        let Some(artifact) = wanted else { return };
        agent.board.mark(&Step::DOWNLOAD, StepState::Running);
        let mut backoff = Backoff::default();
        let mut partial = None;
        while let Err(trouble) = fetch_binary(agent, link, artifact, &mut partial).await {
            announce(&agent.downloaded, Download::Troubled(trouble.reason()));
            // Starting over costs the coordinator the whole file.
            let cap = if partial.is_some() { EAGER } else { PATIENT };
            link.pause(trouble.pause(&mut backoff, cap)).await;
        }
        agent.board.mark(&Step::DOWNLOAD, StepState::Done);
        announce(&agent.downloaded, Download::Done);
    })
    .await
}

async fn fetch_binary(
    agent: &Agent,
    link: &Link,
    artifact: Artifact,
    kept: &mut Option<Partial>,
) -> Result<(), Trouble> {
    let target = downloaded_file(&agent.root, &artifact)?;
    let outdated = |path: &&PathBuf| path.file_stem() != target.file_stem();
    fs::list(fs::parent(&target))?.iter().filter(outdated).try_for_each(|path| fs::remove(path))?;
    fetch(link, artifact.sha256, &target, kept, &|| announce(&agent.downloaded, Download::UnderWay)).await
}

impl Link {
    /// Resumes for as long as each try gets further.
    pub async fn fetch(&self, sha256: Sha256, target: &Path) -> Result<(), Reason> {
        let (mut kept, mut had) = (None::<Partial>, 0);
        while let Err(trouble) = fetch(self, sha256, target, &mut kept, &|| {}).await {
            let further = kept.as_ref().map(|partial| partial.length).filter(|length| *length > had);
            had = further.ok_or_else(|| trouble.reason())?;
        }
        Ok(())
    }
}

/// Leaves in `kept` whatever the next try can build on.
async fn fetch(
    link: &Link,
    sha256: Sha256,
    target: &Path,
    kept: &mut Option<Partial>,
    on_answer: &dyn Fn(),
) -> Result<(), Trouble> {
    if target.exists() {
        return Ok(());
    }
    let mut partial = match kept.take() {
        Some(partial) => partial,
        None => Partial::open(target).await?,
    };
    let request = partial.for_the_rest(Request::get(format!("{}/{sha256}", route::ARTIFACTS)));
    let mut session = Session::new(link);
    let transfer = async {
        let response = session.begin(&request).await?;
        on_answer();
        Ok(partial.append(response).await?)
    };
    if let Err(trouble) = transfer.await {
        *kept = partial.is_whole().then_some(partial);
        return Err(trouble);
    }
    Ok(partial.finish(sha256).await?)
}
