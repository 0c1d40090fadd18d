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
use crate::image::baked;
use crate::net::{Partial, Request};
use crate::system::{Root, fs, programs};

/// Where user-data gets the agent, too.
const AGENTS: &str = "/download/agent";
const MOST_FRUITLESS_TRIES: u32 = 4;

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Download {
    #[default]
    UnderWay,
    /// Being tried again.
    Troubled(Reason),
    Done,
}

/// A file has this name only once its digest has been checked, and a later run checks it again. It lies beside
/// its final place, so that installing it copies nothing even where /var is a filesystem of its own.
pub fn downloaded_file(root: &Root, artifact: &Artifact) -> Result<PathBuf> {
    Ok(root.at(programs::writable_folder(root)?).join(fs::DOWNLOADS).join(artifact.sha256.to_string()))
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
    let on_answer = || announce(&agent.downloaded, Download::UnderWay);
    fetch(link, route::ARTIFACTS, artifact.sha256, &target, kept, &on_answer).await
}

impl Link {
    /// Resumes for as long as each try gets further.
    pub async fn fetch(&self, sha256: Sha256, target: &Path) -> Result<(), Reason> {
        let (mut kept, mut had) = (None::<Partial>, 0);
        while let Err(trouble) = fetch(self, route::ARTIFACTS, sha256, target, &mut kept, &|| {}).await {
            let further = kept.as_ref().map(|partial| partial.length).filter(|length| *length > had);
            had = further.ok_or_else(|| trouble.reason())?;
        }
        Ok(())
    }

    /// Waits for a coordinator that is away, and gives up after a few other tries that get no further.
    pub async fn fetch_agent(&self, sha256: Sha256, target: &Path) -> Result<(), Reason> {
        let (mut kept, mut had, mut fruitless, mut backoff) = (None::<Partial>, 0, 0, Backoff::default());
        while let Err(trouble) = fetch(self, AGENTS, sha256, target, &mut kept, &|| {}).await {
            match kept.as_ref().map(|partial| partial.length) {
                Some(length) if length > had => had = length,
                _ if matches!(trouble, Trouble::Unreachable(_) | Trouble::Dates) => {}
                _ if fruitless == MOST_FRUITLESS_TRIES => return Err(trouble.reason()),
                _ => fruitless += 1,
            }
            self.pause(trouble.pause(&mut backoff, PATIENT)).await;
        }
        Ok(())
    }
}

/// Leaves in `kept` whatever the next try can build on.
async fn fetch(
    link: &Link,
    shelf: &str,
    sha256: Sha256,
    target: &Path,
    kept: &mut Option<Partial>,
    on_answer: &dyn Fn(),
) -> Result<(), Trouble> {
    if fs::keep_if_whole(target, sha256).await? || baked::take(&link.root, sha256, target).await {
        return Ok(());
    }
    let mut partial = match kept.take() {
        Some(partial) => partial,
        None => Partial::open(target).await?,
    };
    let request = partial.for_the_rest(Request::get(format!("{shelf}/{sha256}")));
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
