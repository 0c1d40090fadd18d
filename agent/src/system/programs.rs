//! Finding programs, and a place for new ones.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use nix::unistd::{AccessFlags, access};

use super::{Command, Root, fs};

pub const SEARCH_PATH: &str =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin:/var/lib/muster/bin";
const FOLDERS: [&str; 3] = ["/usr/local/bin", "/opt/bin", "/var/lib/muster/bin"];

pub fn find(root: &Root, name: &str) -> Option<PathBuf> {
    SEARCH_PATH.split(':').map(|folder| root.at(folder).join(name)).find(|path| path.is_file())
}

/// The first usual folder that proves to be writable and to allow execution.
pub fn writable_folder(root: &Root) -> Result<&'static str> {
    let mut failures = Vec::new();
    for folder in FOLDERS {
        match try_folder(&root.at(folder)) {
            Ok(()) => return Ok(folder),
            Err(error) => failures.push(format!("{folder}: {}", error.root_cause())),
        }
    }
    bail!("no folder takes a program ({})", failures.join("; "))
}

fn try_folder(folder: &Path) -> Result<()> {
    fs::create_folders(folder, 0o755)?;
    let probe = folder.join(".muster-probe");
    fs::create_private(&probe)?.set_permissions(PermissionsExt::from_mode(0o700))?;
    // The kernel refuses this on a `noexec` mount, even to root.
    let executable = access(&probe, AccessFlags::X_OK);
    std::fs::remove_file(probe)?;
    Ok(executable?)
}

/// Gives a file the SELinux label of its place, which a rename does not.
pub async fn relabel(root: &Root, path: &Path) -> Result<()> {
    match Command::find(root, "restorecon") {
        Ok(command) if root.at("/sys/fs/selinux/enforce").exists() => command.arg(path).run().await.map(drop),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Machine;

    #[test]
    fn passes_over_a_folder_that_cannot_be_written() {
        let machine = Machine::bare();
        machine.write("/usr/local", "a file in the way");
        assert_eq!(writable_folder(&machine.root).unwrap(), "/opt/bin");
    }
}
