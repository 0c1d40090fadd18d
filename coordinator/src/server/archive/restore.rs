//! Turning a backup into a data folder and a database, with no coordinator running.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use muster_common::secret::Secret;
use muster_common::timestamp::Timestamp;
use muster_common::wire::LONGEST_TURN;
use serde::{Deserialize, Serialize};

use super::{Contents, Manifest, Shelved};
use crate::data_dir::DataDir;
use crate::data_dir::{LOCK, MASTER_KEY};
use crate::files;
use crate::fleet::recovery::unconfirmed_tokens;
use crate::pki::Authority;
use crate::store::recovery::{Snapshot, Tenant};
use crate::store::{Database, Event, EventKind, MasterKey};

/// On disk from before the first write until after the last. No coordinator starts beside it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Underway {
    backup_taken_at: Timestamp,
    epoch: u64,
}

/// The store as it is to be written.
struct Rehearsed {
    store: Snapshot,
    epoch: u64,
    root_pem: String,
    tokens: Revived,
}

/// The tokens of the backup, of which some may have been revoked since.
pub struct Revived {
    /// They wait to be confirmed.
    pub enrollment: Vec<String>,
    pub api: Vec<String>,
}

/// If it is interrupted, the same call finishes it.
pub async fn restore(
    file: &Path,
    passphrase: &Secret,
    data_dir: &DataDir,
    database: &Database,
) -> Result<(Manifest, Revived)> {
    let contents = Contents::read(file, passphrase)?;
    let rehearsed = rehearse(&contents).await.context("the backup cannot be restored")?;
    let taken_at = contents.manifest.taken_at;
    // First without the lock, so that a refusal leaves no trace.
    is_written(data_dir, database, taken_at).await?;
    let _claim = data_dir.claim()?;
    if !is_written(data_dir, database, taken_at).await? {
        let underway = Underway { backup_taken_at: taken_at, epoch: rehearsed.epoch };
        files::write_private(&data_dir.restoring_file(), serde_json::to_vec(&underway)?)?;
        write_shelves(file, passphrase, data_dir)?;
        for (path, text) in [
            (data_dir.path().join(MASTER_KEY), format!("{}\n", contents.master_key.expose())),
            (data_dir.admin_token_file(), format!("{}\n", contents.admin_token.expose())),
            (data_dir.ca_file(), rehearsed.root_pem),
        ] {
            files::write_private(&path, text)?;
        }
        // Last, so that a filled database means that all is there.
        rehearsed.store.load_into(database).await?;
    }
    std::fs::remove_file(data_dir.restoring_file())?;
    File::open(data_dir.path())?.sync_all()?;
    Ok((contents.manifest, rehearsed.tokens))
}

/// Migrates a scratch copy, opens its records with the master key, and starts the new epoch in it.
async fn rehearse(contents: &Contents) -> Result<Rehearsed> {
    let (now, taken_at) = (Timestamp::now(), contents.manifest.taken_at);
    // Only the clock knows of an earlier restore of the same backup.
    ensure!(
        now >= taken_at,
        "it was taken at {taken_at}, and this machine's clock says {now}; set the clock"
    );
    let scratch = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
    let store = contents.store.migrate_in(&scratch.path().join("muster.db")).await?;
    let store = store.unlock(MasterKey::parse(&contents.master_key)?);
    let mut session = store.write().await?;
    let authority = Authority::new(session.authority().await?)?;
    let old_epoch = session.epoch().await?;
    let epoch = session.start_epoch(old_epoch, now).await?;
    // The lost coordinator may have sent nodes away until any time.
    if session.end_of_absences().await?.is_some() {
        session.extend_absences(now + LONGEST_TURN).await?;
    }
    let mut tokens = Vec::new();
    for mut cluster in session.clusters().await? {
        for token in session.tokens(cluster.id()).await? {
            session.user_data(&token.id).await?;
        }
        session.begin_recovery(&mut cluster, old_epoch, now).await?;
        session.skip_revisions(&mut cluster, epoch).await?;
        tokens.extend(unconfirmed_tokens(&mut session, &cluster).await?);
    }
    // The new epoch is what holds these.
    for cluster in session.talos_clusters().await? {
        tokens.extend(cluster.live_tokens());
    }
    // Some were ended after the backup was taken.
    session.delete_all_sign_ins().await?;
    let api_tokens = session.api_tokens().await?.into_iter().filter(|token| !token.has_expired());
    let api_tokens = api_tokens.map(|token| format!("{} ({})", token.name, token.role.as_str())).collect();
    let message = format!("the coordinator was restored from its backup of {taken_at}");
    session.add_event(&Event::new(EventKind::CoordinatorRestored, message)).await?;
    Ok(Rehearsed {
        store: session.snapshot().await?,
        epoch,
        root_pem: authority.root_pem().to_owned(),
        tokens: Revived { enrollment: tokens, api: api_tokens },
    })
}

/// Whether an interrupted restore got as far as filling the database. Anything else in the way is refused.
async fn is_written(data_dir: &DataDir, database: &Database, taken_at: Timestamp) -> Result<bool> {
    let folder = data_dir.path().display();
    let underway = files::read_if_present(&data_dir.restoring_file())?;
    let underway: Option<Underway> = underway.and_then(|text| serde_json::from_str(&text).ok());
    match &underway {
        Some(Underway { backup_taken_at, .. }) => ensure!(
            *backup_taken_at == taken_at,
            "{folder} holds an unfinished restore of the backup of {backup_taken_at}; finish that, or use an empty folder"
        ),
        None if data_dir.path().exists() => {
            for entry in
                std::fs::read_dir(data_dir.path()).with_context(|| format!("cannot read {folder}"))?
            {
                let name = entry?.file_name().to_string_lossy().into_owned();
                ensure!(
                    [LOCK, "lost+found"].contains(&&*name) || files::is_unfinished(&name),
                    "{folder} is not empty, and nothing was changed; move it aside, or use another --data-dir"
                );
            }
        }
        None => {}
    }
    match Tenant::of(database).await? {
        Tenant::Nobody => Ok(false),
        Tenant::Coordinator { epoch } if underway.is_some_and(|underway| underway.epoch == epoch) => Ok(true),
        _ => bail!("the database is not empty, and nothing was changed; give --database a new one"),
    }
}

fn write_shelves(file: &Path, passphrase: &Secret, data_dir: &DataDir) -> Result<()> {
    let path = |shelved: Shelved| data_dir.path().join(shelved.path());
    let place = |shelved| {
        let path = path(shelved);
        files::create_private_dir(files::folder_of(&path))?;
        Ok(files::begin_in(files::folder_of(&path))?)
    };
    let written =
        Contents::unpack(file, passphrase, place, |shelved, copy| files::persist(copy, &path(shelved)));
    written.map(drop).with_context(|| format!("cannot fill {}", data_dir.path().display()))
}
