//! The agent's own file, and the one that may take its place.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muster_common::digest::Sha256;

use super::FOLDER;
use crate::init::AGENT_SERVICE;
use crate::system::{Command, Root, fs, selinux};

const SELF: &str = "/proc/self/exe";
const TRYOUT_LIMIT: Duration = Duration::from_secs(30);

pub struct Program {
    root: Root,
    running: PathBuf,
    /// What the service starts.
    pub installed: PathBuf,
}

impl Program {
    pub fn running(root: &Root) -> Option<Self> {
        let link = root.at(SELF).read_link().ok()?;
        // The kernel adds this once the file has been replaced.
        let running = link.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map(PathBuf::from);
        let running = running.unwrap_or(link);
        let folder = fs::parent(&running);
        let folder = if folder.ends_with(FOLDER) { fs::parent(folder) } else { folder };
        Some(Self { root: root.clone(), installed: folder.join(running.file_name()?), running })
    }

    pub fn is_on_probation(&self) -> bool {
        self.running != self.installed
    }

    fn folder(&self) -> PathBuf {
        self.installed.with_file_name(FOLDER)
    }

    pub fn download(&self, digest: Sha256) -> PathBuf {
        self.folder().join(digest.to_string())
    }

    /// Under the agent's own name, which is the one that lists of processes show.
    pub fn candidate(&self) -> PathBuf {
        self.folder().join(self.installed.file_name().unwrap_or_default())
    }

    pub async fn digest(&self) -> Result<Sha256> {
        let hashed = async { fs::digest(File::open(self.root.at(SELF))?).await };
        hashed.await.context("cannot read its own file")
    }

    /// Spares the node a restart for what is plainly no agent.
    pub async fn make_candidate(&self, download: &Path) -> Result<()> {
        let candidate = self.candidate();
        fs::rename(download, &candidate)
            .and_then(|()| std::fs::set_permissions(&candidate, PermissionsExt::from_mode(0o755)))
            .and_then(|()| File::open(&candidate)?.sync_all())
            .with_context(|| format!("cannot write {}", candidate.display()))?;
        selinux::restore_label(&self.root, &candidate).await?;
        let printed = Command::new(&candidate).arg("--version").within(TRYOUT_LIMIT).run().await?;
        ensure!(printed.starts_with(AGENT_SERVICE), "it does not call itself {AGENT_SERVICE}");
        Ok(())
    }

    /// The one step that cannot be taken back. It fails if the supervisor has given up first.
    pub async fn promote(&self) -> Result<()> {
        fs::rename(&self.candidate(), &self.installed)
            .with_context(|| format!("cannot replace {}", self.installed.display()))?;
        // The label that it has was good enough to run it.
        let _ = selinux::restore_label(&self.root, &self.installed).await;
        Ok(())
    }

    /// False if it is too late, because the candidate has been promoted.
    pub fn withdraw_candidate(&self) -> bool {
        let removed = std::fs::remove_file(self.candidate());
        !removed.is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
    }

    pub fn clear_folder(&self) -> Result<()> {
        fs::list(&self.folder())?.iter().try_for_each(|path| fs::remove(path))?;
        let _ = std::fs::remove_dir(self.folder());
        Ok(())
    }
}
