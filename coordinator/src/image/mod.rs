//! Baking the agent and a token into a root folder or a disk image.
//!
//! The coordinator hands out a [`Kit`]. The rest runs in the CLI: it looks at the [`System`] in a
//! [`Target`], makes a [`Plan`], and has the target carry that out. Nothing of the image is ever run.

mod disk;
mod ext4;
mod folder;
mod kit;
mod partitions;
mod plan;
mod qcow2;
mod system;
mod tool;
mod tree;

use std::path::Path;

use anyhow::{Context, Result};
pub use disk::Disk;
pub use folder::Folder;
pub use kit::{Kit, KitFile, KitRequest};
pub use plan::Plan;
pub use system::System;
use tempfile::TempDir;
pub use tree::Tree;

/// What is baked into. It is as it was until `commit` succeeds.
pub trait Target {
    fn tree(&self) -> &dyn Tree;

    /// A private folder in which the plan's files wait.
    fn workshop(&mut self) -> Result<&Path>;

    /// Asked before anything is downloaded.
    fn check_fit(&self, _plan: &Plan) -> Result<()> {
        Ok(())
    }

    /// The slow part, which may be abandoned.
    fn prepare(&mut self, _plan: &Plan) -> Result<()> {
        Ok(())
    }

    fn commit(&mut self, plan: &Plan) -> Result<()>;
}

fn workshop_in(folder: &Path) -> Result<TempDir> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let made = tempfile::Builder::new().prefix(".muster-bake-").permissions(private).tempdir_in(folder);
    made.with_context(|| format!("cannot write to {}", folder.display()))
}

pub fn megabytes(bytes: u64) -> String {
    format!("{} MB", bytes.div_ceil(1_000_000))
}
