//! A machine in a temporary folder. Its programs are scripts that only write down their calls.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use tempfile::TempDir;

use crate::system::Root;

pub struct Machine {
    pub root: Root,
    _folder: TempDir,
}

impl Machine {
    pub fn bare() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { root: Root::new(folder.path().canonicalize().unwrap()), _folder: folder }
    }

    /// With a shell, a console, and a systemd whose services have run since boot once they are started.
    pub fn booted() -> Self {
        let machine = Self::bare();
        for file in ["/run/systemd/system/.keep", "/dev/console", "/proc/self/mountinfo", "/bin/.keep"] {
            machine.write(file, "");
        }
        machine.write("/proc/4242/stat", &format!("4242 (a) b) S 1{}", " 0".repeat(20)));
        symlink("/bin/sh", machine.root.at("/bin/sh")).unwrap();
        machine.program(
            "systemctl",
            "case $1 in start) touch \"$ROOT/$3.up\";; stop) rm -f \"$ROOT/$2.up\";;
             show) test -e \"$ROOT/$3.up\" && echo MainPID=4242;; esac",
        );
        machine
    }

    pub fn program(&self, name: &str, script: &str) {
        let (path, root) = (format!("/usr/bin/{name}"), self.root.at("/"));
        self.write(
            &path,
            &format!(
                "#!/bin/sh\nROOT='{}'\necho {name} \"$@\" >>\"$ROOT/calls\"\n{script}\n",
                root.display()
            ),
        );
        fs::set_permissions(self.root.at(path), PermissionsExt::from_mode(0o755)).unwrap();
    }

    /// The calls so far that begin with `start`.
    pub fn calls(&self, start: &str) -> Vec<String> {
        let calls = self.root.text("/calls").replace(&self.root.at("/").display().to_string(), "/");
        calls.lines().filter(|call| call.starts_with(start)).map(str::to_owned).collect()
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.root.at(path);
        crate::system::fs::create_folders(path.parent().unwrap(), 0o755).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Changes one of the agent's documents, and takes off its digest.
    pub fn amend(&self, path: &str, from: &str, to: &str) {
        let text = self.root.text(path);
        let content = text.rsplit_once(r#","sha256":"#).unwrap().0;
        self.write(path, &(content.replace(from, to) + "}"));
    }

    pub fn has(&self, path: &str) -> bool {
        self.root.at(path).symlink_metadata().is_ok()
    }

    pub fn mode(&self, path: &str) -> u32 {
        self.root.at(path).metadata().unwrap().mode() & 0o7777
    }
}
