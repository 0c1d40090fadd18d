//! What muster has created. When such a thing leaves the spec and nobody has changed it, it is removed.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Context;
use muster_common::digest::Sha256;
use muster_common::wire::Unit;
use nix::unistd::UnlinkatFlags;
use serde::{Deserialize, Serialize};

use crate::halt::Halt;
use crate::host::files::batch::Batch;
use crate::host::files::tree::{Kind, Tree, name_of};
use crate::host::{Job, Later, Stage, units};
use crate::system::fs;

const RECORD: &str = "made.json";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Made {
    File(Sha256),
    Folder,
    Link(String),
    /// A file of the unit with this name.
    Unit(String, Sha256),
}

impl Made {
    fn kind(&self) -> &'static str {
        match self {
            Self::File(_) => "file",
            Self::Folder => "folder",
            Self::Link(_) => "link",
            Self::Unit(..) => "unit",
        }
    }

    /// Whether this is what `path` holds.
    async fn is_at(&self, job: &Job<'_>, tree: &mut Tree<'_>, path: &Path) -> Result<bool, Halt> {
        let Ok(Some(found)) = tree.find(path) else { return Ok(false) };
        Ok(match (self, found.kind) {
            (Self::File(digest) | Self::Unit(_, digest), Kind::File) => {
                let read = fs::digest(tree.open(path)?).await;
                read.with_context(|| format!("cannot read {}", path.display()))? == *digest
            }
            (Self::Folder, Kind::Folder) => fs::list(&job.root.at(path))?.is_empty(),
            (Self::Link(target), Kind::Link(found)) => found == Path::new(target),
            _ => false,
        })
    }
}

type Record = BTreeMap<String, Made>;

/// What a stage is to leave on the machine.
fn wanted(job: &Job<'_>, stage: Stage) -> Record {
    let host = job.host;
    let file = |file: &muster_common::wire::File| {
        let digest = file.remote.as_ref().map_or_else(|| Sha256::of(&file.content.0), |remote| remote.sha256);
        (file.path.clone(), if file.folder { Made::Folder } else { Made::File(digest) })
    };
    let of_unit = |unit: &Unit| {
        let made = |(path, text): (String, String)| (path, Made::Unit(unit.name.clone(), Sha256::of(text)));
        units::files_of(job, unit).into_iter().map(made).collect::<Vec<_>>()
    };
    match stage {
        Stage::Links => {
            host.links.iter().map(|link| (link.path.clone(), Made::Link(link.target.clone()))).collect()
        }
        Stage::Units => host.units.iter().flat_map(of_unit).collect(),
        _ => host.files.iter().filter(|file| file.early == (stage == Stage::EarlyFiles)).map(file).collect(),
    }
}

/// Does a stage's `work`, records what that creates, and removes what the spec no longer has.
pub async fn around(job: &Job<'_>, stage: Stage, work: Later<'_, Result<(), Halt>>) -> Result<(), Halt> {
    // Files that are applied by hand may each be a part of the whole, or stand beside a coordinator's spec.
    if job.surroundings.is_local() {
        return work.await;
    }
    let mut record: Record = job.store.load(RECORD)?.unwrap_or_default();
    let mut stored = record.clone();
    let mut save = |record: &Record| {
        if !job.dry_run && *record != stored {
            job.store.save(RECORD, record)?;
            stored.clone_from(record);
        }
        anyhow::Ok(())
    };
    let wanted = wanted(job, stage);

    let is_in_the_way = |path: &str, _: &Made| {
        wanted.keys().any(|new| {
            Path::new(new).starts_with(path)
                || (Path::new(path).starts_with(new) && wanted[new] != Made::Folder)
        })
    };
    prune(job, &mut record, &is_in_the_way).await?;
    // First, so that no power cut leaves a file that seems to have been there before.
    let mut tree = Tree::new(job.root);
    for (path, made) in &wanted {
        if !record.contains_key(path) && matches!(tree.find(Path::new(path)), Ok(None)) {
            record.insert(path.clone(), made.clone());
        }
    }
    save(&record)?;

    let mut outcome = work.await;
    let mut tree = Tree::new(job.root);
    for (path, made) in &wanted {
        let Some(recorded) = record.get_mut(path) else { continue };
        if outcome.is_ok() || (recorded != made && made.is_at(job, &mut tree, Path::new(path)).await?) {
            *recorded = made.clone();
        } else if matches!(tree.find(Path::new(path)), Ok(None)) {
            record.remove(path);
        }
    }
    // Only now, so that a mistake in a new entry does not cost the one that it replaces.
    if outcome.is_ok() && [Stage::Links, Stage::Units].contains(&stage) {
        let is_due = |_: &str, made: &Made| matches!(made, Made::Unit(..)) == (stage == Stage::Units);
        outcome = prune(job, &mut record, &is_due).await;
    }
    save(&record)?;
    outcome
}

/// With no link on the way, since /lib/a and /usr/lib/a may be one file.
fn real_path(tree: &mut Tree<'_>, path: &str) -> PathBuf {
    match tree.reach(fs::parent(Path::new(path))) {
        Ok((folder, None)) => folder.path.join(name_of(Path::new(path))),
        _ => path.into(),
    }
}

async fn prune(job: &Job<'_>, record: &mut Record, is_due: &dyn Fn(&str, &Made) -> bool) -> Result<(), Halt> {
    let host = job.host;
    let files = host.files.iter().map(|file| (&*file.path, if file.folder { "folder" } else { "file" }));
    let listed: BTreeSet<_> = files.chain(host.links.iter().map(|link| (&*link.path, "link"))).collect();
    let has_left = |(path, made): &(&String, &Made)| match made {
        Made::Unit(name, _) => !units::is_listed(host, name),
        _ => !listed.contains(&(path.as_str(), made.kind())),
    };
    // Backwards, so that what is in a folder goes before it.
    let left = record.iter().rev().filter(has_left).filter(|(path, made)| is_due(path, made));
    let left: Vec<_> = left.map(|(path, made)| (path.clone(), made.clone())).collect();
    if left.is_empty() {
        return Ok(());
    }
    let mut tree = Tree::new(job.root);
    let mut in_use: BTreeSet<_> =
        listed.iter().map(|(path, kind)| (real_path(&mut tree, path), *kind)).collect();
    in_use.extend(wanted(job, Stage::Units).keys().map(|path| (real_path(&mut tree, path), "file")));
    for (path, made) in left {
        let (mut batch, place) = (Batch::new(job), Path::new(&path));
        let kind = if let Made::Unit(..) = made { "file" } else { made.kind() };
        let is_unused = !in_use.contains(&(real_path(&mut batch.tree, &path), kind));
        if is_unused && made.is_at(job, &mut batch.tree, place).await? {
            if !job.dry_run {
                if let Made::Unit(name, _) = &made {
                    units::retire(job, name, place).await?;
                }
                let how =
                    if made == Made::Folder { UnlinkatFlags::RemoveDir } else { UnlinkatFlags::NoRemoveDir };
                batch.remove(place, how)?;
                batch.flush().await?;
                if let Made::Unit(..) = made {
                    units::read_files_again(job).await?;
                }
            }
            job.changed(made.kind(), &path, "removed");
        }
        record.remove(&path);
    }
    Ok(())
}
