//! Puts this release's agents beside the earlier ones, which user-data in the field still names.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use muster_common::digest::Sha256;
use muster_common::distro::Arch;

use crate::artifacts::{Original, Shelf};

const BUILT_IN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/muster-agent"));

/// For each architecture, the first of: `muster-agent-<arch>` in `chosen`, the built-in agent, and the one
/// that was installed with this program.
pub async fn stock(shelf: &Shelf, chosen: Option<&Path>) -> Result<BTreeMap<Arch, Sha256>> {
    let chosen_for = |arch| chosen.map(|dir| dir.join(file_name(arch))).filter(|path| path.exists());
    if let Some(dir) = chosen {
        let any = Arch::ALL.iter().any(|&arch| chosen_for(arch).is_some());
        ensure!(any, "{} holds no muster-agent-amd64, -arm64 or -arm", dir.display());
    }
    let mut agents = BTreeMap::new();
    for &arch in Arch::ALL {
        let digest = if let Some(path) = chosen_for(arch) {
            shelve_file(shelf, &path, arch).await?
        } else if Arch::of_this_build() == Some(arch) {
            shelf.stock(Original::BuiltIn(BUILT_IN), arch).await.context("cannot store the built-in agent")?
        } else if let Some(path) = installed(arch) {
            shelve_file(shelf, &path, arch).await?
        } else {
            continue;
        };
        agents.insert(arch, digest);
    }
    Ok(agents)
}

fn file_name(arch: Arch) -> String {
    format!("muster-agent-{arch}")
}

/// Where the tarball and the .deb put it. The version keeps out what an earlier release left behind.
fn installed(arch: Arch) -> Option<PathBuf> {
    let program = std::env::current_exe().ok()?;
    let prefix = program.ancestors().nth(2)?;
    let path = prefix.join(concat!("lib/muster/", env!("CARGO_PKG_VERSION"))).join(file_name(arch));
    let owner = |path: &Path| path.symlink_metadata().ok().map(|file| file.uid());
    // Nodes run it as root, and the prefix may be a folder such as /tmp, where anyone can put a file.
    if owner(&path)? != owner(&program)? {
        tracing::warn!("{} is not used, since it and muster have different owners", path.display());
        return None;
    }
    Some(path)
}

async fn shelve_file(shelf: &Shelf, path: &Path, arch: Arch) -> Result<Sha256> {
    let shelved = shelf.stock(Original::File(path.to_owned()), arch);
    shelved.await.with_context(|| format!("cannot use {}", path.display()))
}
