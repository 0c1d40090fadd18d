//! Finding programs, and a place for new ones.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};

use super::{Command, Root, fs};
use crate::state::Store;

pub const SEARCH_PATH: &str =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin:/var/lib/muster/bin";
const FOLDERS: [&str; 3] = ["/usr/local/bin", "/opt/bin", "/var/lib/muster/bin"];
const FOLDERS_FILE: &str = "folders.json";

/// The folders that the operator has chosen. They are kept in the agent's state.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Folders {
    /// From `install --bin-dir`. The distro goes there too, unless it has its own.
    pub agent: Option<String>,
    /// From `host.binDir`.
    pub distro: Option<String>,
}

impl Folders {
    pub fn load(root: &Root) -> Result<Self> {
        Ok(Store::at(root).load(FOLDERS_FILE)?.unwrap_or_default())
    }

    /// Every folder that muster may have put a program in.
    pub fn all(&self) -> impl Iterator<Item = &str> {
        self.distro.iter().chain(&self.agent).map(String::as_str).chain(FOLDERS)
    }

    pub fn save(&self, store: &Store) -> Result<()> {
        store.save(FOLDERS_FILE, self)
    }
}

pub fn find(root: &Root, name: &str) -> Option<PathBuf> {
    let within = |folder: &str| Some(root.at(folder).join(name)).filter(|path| path.is_file());
    SEARCH_PATH.split(':').find_map(within).or_else(|| {
        let Folders { agent, distro } = Folders::load(root).ok()?;
        distro.iter().chain(&agent).find_map(|folder| within(folder))
    })
}

/// The agent's folder: the chosen one, or the first usual one that is writable and allows execution.
pub fn writable_folder(root: &Root) -> Result<String> {
    if let Some(folder) = Folders::load(root)?.agent {
        return chosen_folder(root, folder, "`muster-agent install --bin-dir`");
    }
    let mut failures = Vec::new();
    for folder in FOLDERS {
        match try_folder(&root.at(folder)) {
            Ok(()) => return Ok(folder.to_owned()),
            Err(error) => failures.push(format!("{folder}: {}", error.root_cause())),
        }
    }
    bail!(
        "no folder takes a program ({}); name one with `muster-agent install --bin-dir`",
        failures.join("; ")
    )
}

pub fn distro_folder(root: &Root) -> Result<String> {
    match Folders::load(root)?.distro {
        Some(folder) => chosen_folder(root, folder, "`host.binDir`"),
        None => writable_folder(root),
    }
}

/// No other is ever taken in its place.
pub fn chosen_folder(root: &Root, folder: String, chosen_by: &str) -> Result<String> {
    match try_folder(&root.at(&folder)) {
        Ok(()) => Ok(folder),
        Err(error) => bail!(
            "{folder} must be writable and allow execution ({}); correct that, or name another with {chosen_by}",
            error.root_cause()
        ),
    }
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
        Ok(command) if super::selinux::is_enabled(root) => command.arg(path).run().await.map(drop),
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

    #[test]
    fn a_chosen_folder_is_used_and_searched_and_never_given_up_for_another() {
        let machine = Machine::bare();
        let (root, store) = (&machine.root, Store::open(&machine.root).unwrap());
        Folders { agent: Some("/srv/a".into()), distro: None }.save(&store).unwrap();
        assert_eq!([writable_folder(root).unwrap(), distro_folder(root).unwrap()], ["/srv/a", "/srv/a"]);
        machine.write("/srv/a/k3s", "");
        assert_eq!(find(root, "k3s"), Some(root.at("/srv/a/k3s")));

        Folders { agent: None, distro: Some("/srv/a/k3s/bin".into()) }.save(&store).unwrap();
        let error = distro_folder(root).unwrap_err().to_string();
        assert!(
            error.starts_with("/srv/a/k3s/bin must be writable") && error.ends_with("`host.binDir`"),
            "{error}"
        );
    }
}
