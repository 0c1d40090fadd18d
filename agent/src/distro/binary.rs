//! Putting the verified binary in its place.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use muster_common::digest::Sha256;
use muster_common::distro::{Distro, Version};
use muster_common::text::printable;

use super::{Layout, k0s, k3s};
use crate::halt::Halt;
use crate::state::Installed;
use crate::system::{Command, Root, accounts, fs, programs, selinux};

const SPARES: &str = ".muster-spares";

/// Installs `download` as `path`, if it is the release that it should be.
pub async fn install(root: &Root, download: &Path, path: &str, version: &Version) -> Result<(), Halt> {
    let target = root.at(path);
    place_checked(download, &target, &target, version).await?;
    selinux::restore_label(root, &target).await.map_err(mislabeled)
}

/// Where a binary waits for its turn, or for a way back to it.
pub fn spare(root: &Root, binary: &Installed) -> PathBuf {
    root.at(&binary.path).with_file_name(SPARES).join(binary.sha256.to_string())
}

/// Keeps `download` as a spare, if it is the release that it should be.
pub async fn add_spare(
    root: &Root,
    download: &Path,
    binary: &Installed,
    version: &Version,
) -> Result<(), Halt> {
    let spare = spare(root, binary);
    fs::create_folders(fs::parent(&spare), 0o700)?;
    place_checked(download, &root.at(&binary.path), &spare, version).await
}

/// Makes a spare of the binary that is in its place.
pub async fn keep_as_spare(root: &Root, binary: &Installed) -> Result<()> {
    let (present, spare) = (root.at(&binary.path), spare(root, binary));
    if spare.exists() { Ok(()) } else { duplicate(present, spare).await }
}

/// Puts a spare in the binary's place. Without one, it is there already.
pub async fn activate(root: &Root, binary: &Installed) -> Result<(), Halt> {
    let (spare, target) = (spare(root, binary), root.at(&binary.path));
    if spare.exists() {
        duplicate(spare, target.clone()).await?;
    }
    selinux::restore_label(root, &target).await.map_err(mislabeled)
}

/// Removes the spares beside `path`, but for `kept`.
pub fn remove_spares(root: &Root, path: &str, kept: Option<Sha256>) -> Result<()> {
    let folder = root.at(path).with_file_name(SPARES);
    let is_kept = |spare: &&PathBuf| kept.is_some_and(|kept| spare.ends_with(kept.to_string()));
    fs::list(&folder)?.iter().filter(|spare| !is_kept(spare)).try_for_each(|spare| fs::remove(spare))?;
    let _ = std::fs::remove_dir(folder);
    Ok(())
}

async fn duplicate(from: PathBuf, to: PathBuf) -> Result<()> {
    fs::unblocked(move || {
        let temporary = to.with_file_name(".muster-binary");
        stage(&from, &temporary)?;
        fs::rename(&temporary, &to).with_context(|| format!("cannot write {}", to.display()))?;
        // A rename between two names of one file leaves both.
        fs::remove(&temporary)
    })
    .await
}

async fn place_checked(download: &Path, home: &Path, target: &Path, version: &Version) -> Result<(), Halt> {
    // Under its own name, which k3s reads to choose what to be, but where nothing else runs it.
    let staged = fs::parent(home).join(".muster-staged").join(version.distro().as_str());
    let (from, to) = (download.to_owned(), staged.clone());
    fs::unblocked(move || stage(&from, &to)).await?;
    check_version(&staged, version).await?;
    fs::rename(&staged, target).with_context(|| format!("cannot write {}", target.display()))?;
    // After a run that was cut off just here, both are names of one file, and a rename leaves both.
    fs::remove(&staged)?;
    let _ = std::fs::remove_dir(fs::parent(&staged));
    Ok(())
}

/// Holds up the distro's start while SELinux would not let it run as it should.
pub async fn verify_label(root: &Root, path: &str) -> Result<(), Halt> {
    selinux::verify_label(root, &root.at(path)).await.map_err(mislabeled)
}

fn mislabeled(error: anyhow::Error) -> Halt {
    let fix = "install container-selinux and policycoreutils, and keep `host.binDir` on a filesystem that has labels";
    Halt::from_error(&error.context("cannot give the binary its SELinux label"), fix)
}

/// Takes away a binary that muster has installed, and its other names.
pub fn remove(root: &Root, path: &str) -> Result<()> {
    let file = root.at(path);
    let links = k3s::LINKS.iter().map(|name| file.with_file_name(name));
    let is_own =
        |link: &PathBuf| link.read_link().is_ok_and(|target| file.file_name() == Some(target.as_os_str()));
    links.filter(is_own).try_for_each(|link| fs::remove(&link))?;
    remove_spares(root, path, None)?;
    fs::remove(&file)
}

fn stage(download: &Path, staged: &Path) -> Result<()> {
    fs::create_folders(fs::parent(staged), 0o700)?;
    fs::remove(staged)?;
    std::fs::set_permissions(download, PermissionsExt::from_mode(0o755))
        .with_context(|| format!("cannot make {} executable", download.display()))?;
    // A link spares copying, where the filesystem has them.
    std::fs::hard_link(download, staged).or_else(|_| fs::copy(download, staged, 0o755))
}

async fn check_version(program: &Path, version: &Version) -> Result<(), Halt> {
    let (argument, word) = match version.distro() {
        Distro::K0s => ("version", 0),
        Distro::K3s => ("--version", 2),
    };
    let printed = Command::new(program).arg(argument).run().await?;
    let found = printed.split_whitespace().nth(word).unwrap_or_default();
    if found.parse().as_ref() == Ok(version) {
        return Ok(());
    }
    let cause = format!("the binary for {version} says that it is `{}`", printable(found, 64));
    Err(Halt::failed(cause, "give the coordinator the right file with `muster artifact add`"))
}

/// Gives the binary at `path` the other names that it answers to, where they are free.
pub fn add_links(root: &Root, path: &str, distro: Distro) -> Result<()> {
    (k3s::LINKS.iter().filter(|name| distro == Distro::K3s && programs::find(root, name).is_none()))
        .try_for_each(|name| fs::ensure_link(&root.at(path).with_file_name(name), "k3s"))
}

pub async fn add_k0s_users(root: &Root) -> Result<()> {
    for user in k0s::USERS {
        accounts::ensure_system_user(root, user, Layout::of(Distro::K0s).data).await?;
    }
    Ok(())
}
