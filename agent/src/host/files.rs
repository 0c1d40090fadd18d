//! The spec's files and folders.

pub(super) mod batch;
pub(super) mod tree;

mod labels;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use batch::Batch;
use muster_common::mode::Mode;
use muster_common::wire::File;
use tree::{Access, Found, Kind, Tree, in_the_way};

use super::Job;
use crate::halt::Halt;
use crate::system::accounts;
use crate::system::fs::{self, Owner};

/// Stands for an account that a dry run has not made.
const FUTURE_ID: u32 = u32::MAX;

struct Edit<'a> {
    file: &'a File,
    access: Access,
    detail: String,
    /// Where a remote file's bytes are.
    download: Option<PathBuf>,
}

/// Looks at every file before it writes one, so that a mistake in any leaves all as they are.
pub async fn apply(job: &Job<'_>, early: bool) -> Result<(), Halt> {
    let files: Vec<&File> = job.host.files.iter().filter(|file| file.early == early).collect();
    if files.is_empty() {
        return Ok(());
    }
    let (mut tree, mut ids, mut edits) = (Tree::new(job.root), Ids::default(), Vec::new());
    for &file in &files {
        let owner = Owner {
            user: ids.of(job, file, "user", &file.owner).await?,
            group: ids.of(job, file, "group", &file.group).await?,
        };
        let (path, access) = (Path::new(&file.path), Access { owner, mode: file.mode.0 });
        let differences = if file.folder {
            compare_folder(&mut tree, file, access)?
        } else {
            compare_file(&mut tree, file, access).await?
        };
        if !differences.is_empty() {
            tree.check_writable(if file.folder { path } else { fs::parent(path) }, path)?;
            edits.push(Edit { file, access, detail: differences.join(", "), download: None });
        }
    }
    if !job.dry_run {
        write(job, &mut edits).await?;
        // Also those of a run that was cut off once its files were in place.
        let mut remotes = files.iter().filter_map(|file| file.remote.as_ref());
        remotes.try_for_each(|remote| fs::remove(&job.download_of(remote)))?;
    }
    for Edit { file, detail, .. } in edits {
        job.changed(if file.folder { "folder" } else { "file" }, &file.path, detail);
    }
    Ok(())
}

async fn write(job: &Job<'_>, edits: &mut [Edit<'_>]) -> Result<(), Halt> {
    for edit in edits.iter_mut() {
        if let Some(remote) = &edit.file.remote {
            edit.download = Some(job.fetch(remote).await?);
        }
    }
    let mut batch = Batch::new(job);
    for Edit { file, access, download, .. } in edits.iter() {
        let path = Path::new(&file.path);
        batch.folders(fs::parent(path), file.dir_mode.0, Some(access.owner))?;
        if file.folder {
            batch.folder(path, *access)?;
        } else if let Some(download) = download.clone() {
            let mut target = batch.create(path)?;
            let copy =
                move || Ok(io::copy(&mut std::fs::File::open(download)?, &mut target).map(|_| target)?);
            let target = fs::unblocked(copy).await.with_context(|| format!("cannot write {}", file.path))?;
            batch.seal(path, &target, *access)?;
        } else {
            batch.write(path, &file.content.0, *access)?;
        }
    }
    batch.commit().await
}

async fn compare_file(tree: &mut Tree<'_>, file: &File, access: Access) -> Result<Vec<String>, Halt> {
    let path = Path::new(&file.path);
    let Some(found) = tree.find(path)? else { return Ok(created(file)) };
    match found.kind {
        Kind::Folder => return Err(in_the_way("a folder", path, "a file")),
        Kind::Special => return Err(in_the_way("a device, pipe or socket", path, "a file")),
        Kind::Link(target) => return Ok(vec![format!("written in place of a link to {}", target.display())]),
        Kind::File => {}
    }
    let same = match &file.remote {
        Some(remote) => {
            let digest = fs::digest(tree.open(path)?).await;
            digest.with_context(|| format!("cannot read {}", file.path))? == remote.sha256
        }
        None => found.size == file.content.0.len() as u64 && tree.read(path, found.size)? == file.content.0,
    };
    let mut differences = compare_access(&found, file, access);
    if !same {
        differences.insert(0, "new content".to_owned());
    }
    Ok(differences)
}

/// A link of root's to a folder will do, as /opt is one on some hosts.
fn compare_folder(tree: &mut Tree<'_>, file: &File, access: Access) -> Result<Vec<String>, Halt> {
    let found = match tree.reach(Path::new(&file.path))? {
        (folder, None) => tree.find(&folder.path)?,
        _ => None,
    };
    Ok(found.map_or_else(|| created(file), |found| compare_access(&found, file, access)))
}

fn created(file: &File) -> Vec<String> {
    vec![format!("created with mode {}", file.mode)]
}

fn compare_access(found: &Found, file: &File, wanted: Access) -> Vec<String> {
    let Access { owner, mode } = found.access;
    let mut differences = Vec::new();
    if mode != wanted.mode {
        differences.push(format!("mode {} to {}", Mode(mode), file.mode));
    }
    if owner != wanted.owner {
        differences.push(format!("owner {}:{} to {}:{}", owner.user, owner.group, file.owner, file.group));
    }
    differences
}

/// The numbers of the users and groups that have been looked up.
#[derive(Default)]
struct Ids<'a>(Vec<(&'static str, &'a str, u32)>);

impl<'a> Ids<'a> {
    async fn of(
        &mut self,
        job: &Job<'_>,
        file: &File,
        kind: &'static str,
        name: &'a str,
    ) -> Result<u32, Halt> {
        if let Some((.., id)) = self.0.iter().find(|known| (known.0, known.1) == (kind, name)) {
            return Ok(*id);
        }
        let host = job.host;
        let (id, listed) = match kind {
            "user" => (accounts::user_id(job.root, name).await, false),
            _ => {
                (accounts::group_id(job.root, name).await, host.groups.iter().any(|group| group.name == name))
            }
        };
        let may_come = listed || host.users.iter().any(|user| user.name == name) || !host.packages.is_empty();
        let id = match id {
            Ok(id) => id,
            Err(_) if job.dry_run && may_come && !file.early => FUTURE_ID,
            Err(error) => {
                let fix = match file.early {
                    true => {
                        "give a number, since an `early` file is written before accounts are made".to_owned()
                    }
                    false => format!("correct the name, or list it in `host.{kind}s`"),
                };
                return Err(Halt::failed(format!("cannot find the owner of {}: {error}", file.path), fix));
            }
        };
        self.0.push((kind, name, id));
        Ok(id)
    }
}
