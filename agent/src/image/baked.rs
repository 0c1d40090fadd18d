//! The binary and archives that `muster bake` has put on the disk, to spare their download.

use std::path::{Path, PathBuf};

use muster_common::digest::Sha256;
use muster_common::image::BAKED_FILES;

use crate::net::Partial;
use crate::progress::log_line;
use crate::system::{Root, fs};

/// Moves the file with this digest to `target`, if the image has it and it is whole.
pub async fn take(root: &Root, sha256: Sha256, target: &Path) -> bool {
    let file = file_of(root, sha256);
    if !file.exists() {
        return false;
    }
    let taken = async { Partial::from_file(file, target).await?.finish(sha256).await }.await;
    match &taken {
        Ok(()) => log_line(&format!("took {sha256} from the image")),
        Err(error) => {
            log_line(&format!("cannot use the image's copy of {sha256}, so it is downloaded: {error:#}"))
        }
    }
    remove_empty_folders(root);
    taken.is_ok()
}

/// Frees the room of what the spec has left behind since the image was baked.
pub fn keep_only(root: &Root, wanted: impl Iterator<Item = Sha256>) {
    let wanted: Vec<_> = wanted.map(|sha256| file_of(root, sha256)).collect();
    let files = fs::list(&root.at(BAKED_FILES)).unwrap_or_default();
    for file in files.iter().filter(|file| !wanted.contains(file)) {
        match fs::remove(file) {
            Ok(()) => log_line(&format!("removed {}, which the spec no longer names", file.display())),
            Err(error) => log_line(&format!("{error:#}")),
        }
    }
    remove_empty_folders(root);
}

fn file_of(root: &Root, sha256: Sha256) -> PathBuf {
    root.at(BAKED_FILES).join(sha256.to_string())
}

fn remove_empty_folders(root: &Root) {
    let _ = root.at(BAKED_FILES).ancestors().take(2).try_for_each(std::fs::remove_dir);
}
