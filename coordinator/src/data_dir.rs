//! The coordinator's folder, and what lies where in it.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use muster_common::random_text;
use muster_common::secret::Secret;

use crate::files;
use crate::store::MasterKey;

pub(crate) const MASTER_KEY: &str = "master.key";
pub(crate) const ADMIN_TOKEN: &str = "admin.token";
pub(crate) const AGENTS: &str = "agents";
pub(crate) const ARTIFACTS: &str = "artifacts";
pub(crate) const LOCK: &str = "lock";

pub const SHORTEST_TOKEN: usize = 20;

#[derive(Debug, Clone)]
pub struct DataDir(pub PathBuf);

impl DataDir {
    /// Not the agent's /var/lib/muster, since a coordinator's machine can be a node too.
    pub fn default_for_user() -> Result<Self> {
        if nix::unistd::geteuid().is_root() {
            return Ok(Self("/var/lib/muster-coordinator".into()));
        }
        Ok(Self(files::user_folder("XDG_DATA_HOME", ".local/share")?))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("muster.db")
    }

    pub fn admin_token_file(&self) -> PathBuf {
        self.0.join(ADMIN_TOKEN)
    }

    /// The root certificate, for `curl --cacert` and for the CLI on this machine.
    pub fn ca_file(&self) -> PathBuf {
        self.0.join("ca.crt")
    }

    /// Where the CLI on this machine reaches the coordinator, and then where nodes do.
    pub fn urls_file(&self) -> PathBuf {
        self.0.join("urls")
    }

    /// There while a restore is unfinished.
    pub fn restoring_file(&self) -> PathBuf {
        self.0.join("restoring")
    }

    pub(crate) fn refuse_if_restoring(&self) -> Result<()> {
        if self.restoring_file().exists() {
            let folder = self.0.display();
            bail!(
                "a restore into {folder} was interrupted; run `muster coordinator restore` again to finish it"
            );
        }
        Ok(())
    }

    /// Creates the folder, and keeps other coordinators out of it until the result is dropped.
    pub fn claim(&self) -> Result<File> {
        files::create_private_dir(&self.0)?;
        let path = self.0.join(LOCK);
        let lock = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
        lock.try_lock()
            .ok()
            .with_context(|| format!("another coordinator is running on {}", self.0.display()))?;
        files::clear_unfinished(&self.0)?;
        Ok(lock)
    }

    /// Makes a key only for a store that has sealed nothing: a new one could open nothing.
    pub fn master_key(&self, store_holds_secrets: bool) -> Result<MasterKey> {
        let path = self.0.join(MASTER_KEY);
        if store_holds_secrets && !path.exists() {
            bail!(
                "{} is missing, and the database cannot be read without it; put it back from a backup, or copy it from another coordinator on this database",
                path.display()
            );
        }
        let key = read_or_create(&path, MasterKey::generate)?;
        MasterKey::parse(&key).with_context(|| format!("{} is damaged", path.display()))
    }

    /// The file keeps its owner, since root may do this for a service's user.
    pub(crate) fn replace_master_key(&self, key: &MasterKey) -> Result<()> {
        let path = self.0.join(MASTER_KEY);
        let replace = || -> Result<()> {
            let (old, mut file) = (path.metadata()?, files::begin_in(&self.0)?);
            if file.as_file().metadata()?.uid() != old.uid() {
                fchown(&file, Some(old.uid()), Some(old.gid()))?;
            }
            writeln!(file, "{}", key.text().expose())?;
            files::persist(file, &path)
        };
        replace().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Deleting the file gives a new token at the next start.
    pub fn admin_token(&self) -> Result<Secret> {
        let path = self.admin_token_file();
        let token = read_or_create(&path, || Secret::new(format!("msta1.{}", random_text(40))))?;
        if token.expose().len() < SHORTEST_TOKEN {
            bail!(
                "{} holds fewer than {SHORTEST_TOKEN} characters; delete it to get a new token",
                path.display()
            );
        }
        Ok(token)
    }
}

fn read_or_create(path: &Path, make: impl FnOnce() -> Secret) -> Result<Secret> {
    if let Some(text) = files::read_if_present(path)? {
        return Ok(Secret::new(text));
    }
    let secret = make();
    files::write_private(path, format!("{}\n", secret.expose()))?;
    Ok(secret)
}
