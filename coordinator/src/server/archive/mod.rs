//! The coordinator's own backup, as one file: a tar archive, encrypted with age under a passphrase.

mod restore;

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use age::stream::StreamWriter;
use age::{DecryptError, Decryptor, Encryptor, scrypt};
use anyhow::{Context, Result, anyhow, bail, ensure};
use muster_common::digest::{Hasher, Sha256};
use muster_common::ids::ClusterName;
use muster_common::secret::Secret;
use muster_common::text::printable;
use muster_common::timestamp::Timestamp;
pub use restore::restore;
use serde::{Deserialize, Serialize};

use crate::data_dir::{ADMIN_TOKEN, AGENTS, ARTIFACTS, MASTER_KEY};
use crate::store::recovery::Snapshot;

/// Raised when an earlier release would misread the archive.
const FORMAT: u32 = 1;
const RELEASE: &str = env!("CARGO_PKG_VERSION");
const MANIFEST: &str = "manifest.json";
const STORE: &str = "store.json";

/// scrypt's log N. 18 takes 256 MiB and about a second; without optimization it would take a minute.
const WORK: u8 = if cfg!(debug_assertions) { 10 } else { 18 };
const MOST_WORK: u8 = 22;

/// The first entry.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    #[serde(flatten)]
    pub origin: Origin,
    pub taken_at: Timestamp,
    /// Where nodes look for the coordinator.
    pub urls: Vec<String>,
    pub clusters: Vec<ClusterName>,
    pub files: Vec<Shelved>,
    /// For a person.
    pub left_out: Vec<String>,
}

/// The part of a manifest that every release can read.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Origin {
    format: u32,
    release: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Shelved {
    Agent(Sha256),
    Artifact(Sha256),
}

/// All of a backup but its shelved files.
pub struct Contents {
    pub manifest: Manifest,
    pub store: Snapshot,
    pub master_key: Secret,
    pub admin_token: Secret,
}

impl Origin {
    pub fn this_release() -> Self {
        Self { format: FORMAT, release: RELEASE.to_owned() }
    }
}

/// Major, minor and patch of a version, for comparing.
fn release_numbers(version: &str) -> Vec<u64> {
    version.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).take(3).collect()
}

impl Shelved {
    /// Its name in the archive, and below the data folder.
    fn path(self) -> PathBuf {
        let (Self::Agent(digest) | Self::Artifact(digest)) = self;
        Path::new(if matches!(self, Self::Agent(_)) { AGENTS } else { ARTIFACTS }).join(digest.to_string())
    }
}

impl Contents {
    /// Writes the archive in clear, with the shelved files of `data_dir`.
    pub fn pack(&self, data_dir: &Path, output: impl Write) -> Result<()> {
        let mut archive = tar::Builder::new(output);
        let mut add = |name: &Path, size: u64, content: &mut dyn Read| {
            let mut header = tar::Header::new_gnu();
            header.set_size(size);
            header.set_mode(0o600);
            header.set_mtime(self.manifest.taken_at.millis().unsigned_abs() / 1000);
            archive.append_data(&mut header, name, content)
        };
        for (name, text) in [
            (MANIFEST, serde_json::to_string_pretty(&self.manifest)?),
            (STORE, serde_json::to_string(&self.store)?),
            (MASTER_KEY, self.master_key.expose().to_owned()),
            (ADMIN_TOKEN, self.admin_token.expose().to_owned()),
        ] {
            add(Path::new(name), text.len() as u64, &mut text.as_bytes())?;
        }
        for shelved in &self.manifest.files {
            let path = data_dir.join(shelved.path());
            let mut file = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
            add(&shelved.path(), file.metadata()?.len(), &mut file)?;
        }
        Ok(archive.into_inner()?.flush()?)
    }

    /// Reads and checks the whole file. Each shelved file is copied into `place` for it, and then `kept`.
    fn unpack<W: Write>(
        file: &Path,
        passphrase: &Secret,
        mut place: impl FnMut(Shelved) -> Result<W>,
        mut kept: impl FnMut(Shelved, W) -> Result<()>,
    ) -> Result<Self> {
        let damaged = || format!("{} is damaged or cut short", file.display());
        let mut archive = tar::Archive::new(decrypt(file, passphrase)?);
        let mut entries = archive.entries()?;
        let mut next = |name: &Path| {
            let entry = entries.next().transpose().with_context(damaged)?;
            let entry = entry.filter(|entry| entry.path().is_ok_and(|path| path == name));
            entry.with_context(|| {
                format!("{} is no whole backup of a coordinator: it lacks {}", file.display(), name.display())
            })
        };
        let mut text = |name: &str| io::read_to_string(next(Path::new(name))?).with_context(damaged);
        let manifest = text(MANIFEST)?;
        let Origin { format, release } = serde_json::from_str(&manifest).with_context(damaged)?;
        ensure!(
            format <= FORMAT && release_numbers(&release) <= release_numbers(RELEASE),
            "the backup is from a later muster ({}, format {format}); this is {RELEASE}, so use that release or a later one",
            printable(&release, 40)
        );
        let contents = Self {
            manifest: serde_json::from_str(&manifest).with_context(damaged)?,
            store: serde_json::from_str(&text(STORE)?).ok().with_context(damaged)?,
            master_key: Secret::new(text(MASTER_KEY)?),
            admin_token: Secret::new(text(ADMIN_TOKEN)?),
        };
        for &shelved in &contents.manifest.files {
            let (mut entry, mut copy) = (next(&shelved.path())?, place(shelved)?);
            let (mut hasher, mut buffer) = (Hasher::default(), vec![0; 1 << 16]);
            while let count @ 1.. = entry.read(&mut buffer).with_context(damaged)? {
                hasher.update(&buffer[..count]);
                copy.write_all(&buffer[..count])?;
            }
            let (Shelved::Agent(digest) | Shelved::Artifact(digest)) = shelved;
            ensure!(hasher.finish() == digest, "the backup's {} is damaged", shelved.path().display());
            kept(shelved, copy)?;
        }
        // age notices a missing end only when it is read.
        io::copy(&mut archive.into_inner(), &mut io::sink()).with_context(damaged)?;
        Ok(contents)
    }

    /// Checks the whole file, and writes nothing.
    pub fn read(file: &Path, passphrase: &Secret) -> Result<Self> {
        Self::unpack(file, passphrase, |_| Ok(io::sink()), |_, _| Ok(()))
    }
}

/// What is written to the result is whole only after its `finish`.
pub fn encrypt<W: Write>(output: W, passphrase: &Secret) -> Result<StreamWriter<W>> {
    let mut recipient = scrypt::Recipient::new(passphrase.expose().into());
    recipient.set_work_factor(WORK);
    Ok(Encryptor::with_recipients([&recipient as &dyn age::Recipient].into_iter())?.wrap_output(output)?)
}

pub fn is_encrypted(path: &Path) -> bool {
    path.is_file() && File::open(path).is_ok_and(|file| Decryptor::new_buffered(BufReader::new(file)).is_ok())
}

fn decrypt(path: &Path, passphrase: &Secret) -> Result<impl Read + use<>> {
    ensure!(!path.is_dir(), "{} is a folder", path.display());
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let decryptor = Decryptor::new_buffered(BufReader::new(file)).ok().filter(Decryptor::is_scrypt);
    let decryptor = decryptor.with_context(|| format!("{} is no backup of a coordinator", path.display()))?;
    let mut identity = scrypt::Identity::new(passphrase.expose().into());
    // The default depends on this machine's speed, which would lock a slow one out.
    identity.set_max_work_factor(MOST_WORK);
    match decryptor.decrypt([&identity as &dyn age::Identity].into_iter()) {
        Ok(reader) => Ok(reader),
        Err(DecryptError::DecryptionFailed) => bail!("the passphrase does not open {}", path.display()),
        Err(error) => Err(anyhow!("{} is damaged or cut short: {error}", path.display())),
    }
}
