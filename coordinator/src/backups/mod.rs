//! Where clusters' backups are kept, and in what form.
//!
//! A backup is three objects below its cluster's name: `ID.snapshot.age`, `ID.definition.age` and, in clear,
//! `ID.json`. The last is written last and deleted first, so a backup that is listed has been whole.

mod cipher;
mod description;
mod folder;
mod place;
mod s3;

use std::io::{Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use cipher::Cipher;
pub use description::{Description, FORMAT, Snapshot, datastore_of};
use muster_common::digest::Sha256;
use muster_common::ids::{BackupId, ClusterName};
use muster_common::wire::Artifact;
use place::Place;
pub use place::Reader;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::task::spawn_blocking;
use tokio_util::io::SyncIoBridge;

use crate::data_dir::DataDir;
use crate::files;
use crate::store::{Definition, MasterKey};

const DESCRIPTION: &str = "json";
const DEFINITION: &str = "definition.age";
const SNAPSHOT: &str = "snapshot.age";
const LARGEST_DESCRIPTION: u64 = 64 << 10;
const LARGEST_DEFINITION: u64 = 64 << 20;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Where clusters' backups are kept: a folder, or s3://BUCKET/PREFIX with AWS_ACCESS_KEY_ID and
    /// AWS_SECRET_ACCESS_KEY set [default: backups in the data folder]
    #[arg(long, env = "MUSTER_BACKUP_STORE", value_name = "DIR|URL", hide_env_values = true)]
    backup_store: Option<String>,
    /// The URL of an S3-compatible store [default: AWS_ENDPOINT_URL, else Amazon's]
    #[arg(long, env = "MUSTER_BACKUP_ENDPOINT", value_name = "URL", hide_env_values = true)]
    backup_endpoint: Option<String>,
    /// The bucket's region [default: AWS_REGION, else us-east-1]
    #[arg(long, env = "MUSTER_BACKUP_REGION", value_name = "REGION")]
    backup_region: Option<String>,
}

/// What `ID.definition.age` holds. The description is repeated here, where nobody can alter it.
#[derive(Serialize, Deserialize)]
pub struct Contents {
    pub description: Description,
    pub definition: Definition,
}

pub struct Vault {
    place: Place,
    /// One for each master key, and first for the one in use.
    ciphers: Vec<Cipher>,
    /// Holds what has been encrypted until it is whole. Its files have no names.
    spool: PathBuf,
    is_in_data_folder: bool,
}

fn key(cluster: &ClusterName, id: &BackupId, part: &str) -> String {
    format!("{cluster}/{id}.{part}")
}

fn backup_described_at(key: &str) -> Option<(ClusterName, BackupId)> {
    let (cluster, id) = key.strip_suffix(DESCRIPTION)?.strip_suffix('.')?.split_once('/')?;
    Some((cluster.parse().ok()?, id.parse().ok()?))
}

impl Vault {
    /// Does not contact a bucket: its outage must not keep the coordinator from starting.
    pub async fn open(options: Options, data_dir: &DataDir, master_key: &MasterKey) -> Result<Self> {
        let store = options.backup_store.filter(|store| !store.is_empty());
        let place = match store.as_deref().map(|store| (store, store.split_once("://"))) {
            Some((_, Some((scheme, path)))) if scheme.eq_ignore_ascii_case("s3") => Place::Bucket(Box::new(
                s3::Bucket::new(path, options.backup_endpoint, options.backup_region)?,
            )),
            Some((_, Some(_))) => {
                bail!(
                    "--backup-store is a folder or s3://BUCKET/PREFIX; a store's URL goes in --backup-endpoint"
                )
            }
            _ if options.backup_endpoint.is_some_and(|endpoint| !endpoint.is_empty()) => {
                bail!("--backup-endpoint needs --backup-store s3://BUCKET/PREFIX")
            }
            Some((folder, None)) => Place::Folder(folder::Folder::open(folder.into())?),
            None => Place::Folder(folder::Folder::open(data_dir.path().join("backups"))?),
        };
        let spool = match &place {
            Place::Folder(folder) => folder.path().to_owned(),
            Place::Bucket(_) => data_dir.path().to_owned(),
        };
        files::create_private_dir(&spool)?;
        let ciphers = master_key.materials().map(Cipher::derive).collect::<Result<_>>()?;
        Ok(Self { place, ciphers, spool, is_in_data_folder: store.is_none() })
    }

    pub fn is_in_data_folder(&self) -> bool {
        self.is_in_data_folder
    }

    pub fn location(&self) -> String {
        self.place.to_string()
    }

    /// Tells master keys apart, and gives nothing of them away.
    pub fn key_digest(&self) -> Sha256 {
        self.ciphers[0].digest()
    }

    fn cipher_of(&self, description: &Description) -> Result<Cipher> {
        self.ciphers.iter().find(|cipher| cipher.digest() == description.key).cloned().context(
            "it is encrypted under another master key; it needs the master.key of the coordinator that took it",
        )
    }

    pub fn can_open(&self, description: &Description) -> bool {
        self.cipher_of(description).is_ok()
    }

    /// The first step of storing a backup. Returns the digest and size of what was read.
    pub async fn put_snapshot(
        &self,
        cluster: &ClusterName,
        id: &BackupId,
        clear: Reader,
    ) -> Result<Artifact> {
        self.put_encrypted(&key(cluster, id, SNAPSHOT), SyncIoBridge::new(clear)).await
    }

    /// Makes the backup exist, once it has been read back whole.
    pub async fn complete(&self, contents: &Contents) -> Result<()> {
        let description @ Description { cluster, id, .. } = &contents.description;
        let clear = std::io::Cursor::new(serde_json::to_vec(contents)?);
        self.put_encrypted(&key(cluster, id, DEFINITION), clear).await?;
        self.verify(description).await?;
        let mut file = self.spool_file()?;
        file.write_all(&serde_json::to_vec_pretty(description)?)?;
        self.place.put(&key(cluster, id, DESCRIPTION), file).await
    }

    fn spool_file(&self) -> Result<std::fs::File> {
        tempfile::tempfile_in(&self.spool)
            .with_context(|| format!("cannot write in {}", self.spool.display()))
    }

    async fn put_encrypted(&self, key: &str, clear: impl Read + Send + 'static) -> Result<Artifact> {
        let (cipher, file) = (self.ciphers[0].clone(), self.spool_file()?);
        let (read, file) = spawn_blocking(move || cipher.encrypt(clear, file)).await??;
        self.place.put(key, file).await?;
        Ok(read)
    }

    pub async fn description(&self, cluster: &ClusterName, id: &BackupId) -> Result<Option<Description>> {
        let key = key(cluster, id, DESCRIPTION);
        let Some(reader) = self.place.get(&key).await? else { return Ok(None) };
        let mut bytes = Vec::new();
        reader.take(LARGEST_DESCRIPTION).read_to_end(&mut bytes).await?;
        let description = Description::parse(&bytes).with_context(|| format!("cannot read {key}"))?;
        ensure!(description.cluster == *cluster && description.id == *id, "{key} describes another backup");
        Ok(Some(description))
    }

    /// The backups that seem to be there, readable or not.
    pub async fn names(&self, cluster: Option<&ClusterName>) -> Result<Vec<(ClusterName, BackupId)>> {
        let keys = self.place.list(cluster.map(ClusterName::as_str)).await?;
        Ok(keys.iter().filter_map(|key| backup_described_at(key)).collect())
    }

    /// Oldest first, and then why each of the others cannot be read.
    pub async fn list(&self, cluster: Option<&ClusterName>) -> Result<(Vec<Description>, Vec<String>)> {
        let (mut found, mut unreadable) = (Vec::new(), Vec::new());
        for (cluster, id) in self.names(cluster).await? {
            match self.description(&cluster, &id).await {
                Ok(description) => found.extend(description),
                Err(error) => unreadable.push(format!("{error:#}")),
            }
        }
        found.sort_by_key(|description| description.taken_at);
        Ok((found, unreadable))
    }

    pub async fn contents(&self, description: &Description) -> Result<Contents> {
        let cipher = self.cipher_of(description)?;
        let key = key(&description.cluster, &description.id, DEFINITION);
        let what = "the CAs, the tokens and the spec";
        let sealed = self.place.get(&key).await?.with_context(|| format!("{key} is missing, with {what}"))?;
        let sealed = SyncIoBridge::new(sealed.take(LARGEST_DEFINITION));
        let decrypted = spawn_blocking(move || cipher.decrypt(sealed, Vec::new())).await?;
        let (_, clear) = decrypted.with_context(|| format!("{key}, with {what}, cannot be decrypted"))?;
        // serde's own message could quote a secret.
        let contents: Contents =
            serde_json::from_slice(&clear).map_err(|_| anyhow!("{key} is in an unknown format"))?;
        ensure!(contents.description == *description, "its description is not the one sealed in {key}");
        Ok(contents)
    }

    /// Decrypts and hashes all of it, and names everything that is wrong.
    pub async fn verify(&self, description: &Description) -> Result<Contents> {
        let contents = self.contents(description).await;
        let mut snapshot = Ok(());
        if description.snapshot.is_some() && self.can_open(description) {
            snapshot = self.copy_snapshot(description, std::io::sink()).await;
        }
        match (contents, snapshot) {
            (Err(first), Err(second)) => bail!("{first:#}; {second:#}"),
            (contents, snapshot) => snapshot.and(contents),
        }
    }

    /// Fails, though only at the end, unless it is the snapshot that was described.
    pub async fn copy_snapshot(
        &self,
        description: &Description,
        clear: impl Write + Send + 'static,
    ) -> Result<()> {
        let key = key(&description.cluster, &description.id, SNAPSHOT);
        let what = "the snapshot of the datastore";
        let sealed = self.place.get(&key).await?.with_context(|| format!("{key} is missing, with {what}"))?;
        let (cipher, sealed) = (self.cipher_of(description)?, SyncIoBridge::new(sealed));
        let decrypted = spawn_blocking(move || cipher.decrypt(sealed, clear)).await?;
        let (found, _) = decrypted.with_context(|| format!("{key}, with {what}, cannot be decrypted"))?;
        ensure!(description.snapshot == Some(found.into()), "{key} is the snapshot of another backup");
        Ok(())
    }

    /// Also clears away one that was never completed.
    pub async fn delete(&self, cluster: &ClusterName, id: &BackupId) -> Result<()> {
        for part in [DESCRIPTION, DEFINITION, SNAPSHOT] {
            self.place.delete(&key(cluster, id, part)).await?;
        }
        Ok(())
    }
}

/// A transfer ends for lack of progress, never for a slow link's total.
const STALL_LIMIT: Duration = Duration::from_secs(60);
