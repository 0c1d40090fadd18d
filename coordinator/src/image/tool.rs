//! The programs of this machine that read and write disk images.

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};
use muster_common::text::printable;

/// A user's `PATH` often lacks the first two, and Homebrew links e2fsprogs nowhere.
const MORE_FOLDERS: [&str; 5] =
    ["/usr/sbin", "/sbin", "/usr/bin", "/opt/homebrew/opt/e2fsprogs/sbin", "/usr/local/opt/e2fsprogs/sbin"];

#[derive(Clone, Copy)]
pub struct Tool {
    name: &'static str,
    package: &'static str,
}

pub const DEBUGFS: Tool = Tool { name: "debugfs", package: "e2fsprogs" };
pub const E2FSCK: Tool = Tool { name: "e2fsck", package: "e2fsprogs" };
pub const QEMU_IMG: Tool = Tool { name: "qemu-img", package: "qemu-utils or qemu-img" };

impl Tool {
    /// It runs in `workshop` and is given only names that we chose, since these tools read options and
    /// protocols out of a file's name.
    pub fn command(self, workshop: &Path) -> Result<Command> {
        let Self { name, package } = self;
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&path).chain(MORE_FOLDERS.map(PathBuf::from));
        let program =
            folders.map(|folder| folder.join(name)).find(|file| file.is_absolute() && file.is_file());
        let mut command =
            Command::new(program.with_context(|| format!("this image needs `{name}`; install {package}"))?);
        command
            .current_dir(workshop)
            .env("LC_ALL", "C")
            .env("DEBUGFS_PAGER", "__none__")
            .stdin(Stdio::null());
        Ok(command)
    }

    pub fn output(self, workshop: &Path, arguments: &[&str]) -> Result<Output> {
        self.command(workshop)?.args(arguments).output().with_context(|| format!("cannot run {}", self.name))
    }

    pub fn run(self, workshop: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
        let output = self.output(workshop, arguments)?;
        ensure!(
            output.status.success(),
            "{} failed ({}): {}",
            self.name,
            output.status,
            excerpt(&output.stderr)
        );
        Ok(output.stdout)
    }
}

pub fn excerpt(output: &[u8]) -> String {
    let text = String::from_utf8_lossy(output);
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    printable(&lines.join("; "), 400)
}
