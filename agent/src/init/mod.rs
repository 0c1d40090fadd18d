//! Services under systemd or OpenRC.

mod environment;
mod unit;

use std::path::PathBuf;

use anyhow::{Context, Result};
pub use environment::{ENVIRONMENT_FILE, PROXY_FILE, environment_text};
pub use unit::{Guard, Kind, Unit};

use crate::logs::Feed;
use crate::system::processes::Process;
use crate::system::{Command, Root, fs, last_lines, programs, tail};

pub const AGENT_SERVICE: &str = "muster-agent";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Init {
    Systemd,
    OpenRc,
}

impl Init {
    pub fn detect(root: &Root) -> Option<Self> {
        if root.at("/run/systemd/system").is_dir() {
            return Some(Self::Systemd);
        }
        programs::find(root, "openrc-run").map(|_| Self::OpenRc)
    }
}

#[derive(Debug, Clone)]
pub struct Service {
    root: Root,
    init: Init,
    name: &'static str,
}

impl Service {
    pub fn new(root: &Root, name: &'static str) -> Result<Self> {
        let init = Init::detect(root).context("this machine runs neither systemd nor OpenRC")?;
        Ok(Self { root: root.clone(), init, name })
    }

    fn file(&self) -> PathBuf {
        self.root.at(match self.init {
            Init::Systemd => format!("/etc/systemd/system/{}.service", self.name),
            Init::OpenRc => format!("/etc/init.d/{}", self.name),
        })
    }

    pub fn is_defined(&self) -> bool {
        self.file().exists()
    }

    /// Writes the unit and says whether it changed. A running service is not disturbed.
    pub async fn define(&self, unit: &Unit) -> Result<bool> {
        let mode = if self.init == Init::Systemd { 0o644 } else { 0o755 };
        let text = unit.render(self.init, self.name);
        let changed = fs::read(&self.file())?.as_deref() != Some(text.as_bytes());
        if changed {
            self.note_outdated()?;
            fs::ensure(&self.file(), text.as_bytes(), mode)?;
        }
        if self.outdated_mark().exists() {
            self.reload().await?;
            fs::remove(&self.outdated_mark())?;
        }
        self.rotate_log()?;
        Ok(changed)
    }

    /// Outlives an agent that dies between changing a unit and having it read.
    fn outdated_mark(&self) -> PathBuf {
        self.root.at(format!("/run/muster/{}.unread", self.name))
    }

    /// systemd reads a unit that is new to it on demand, so only one that it may hold costs a reload.
    fn note_outdated(&self) -> Result<()> {
        if self.is_defined() {
            fs::ensure(&self.outdated_mark(), b"", 0o600)?;
        }
        Ok(())
    }

    async fn reload(&self) -> Result<()> {
        if self.init == Init::Systemd {
            Command::find(&self.root, "systemctl")?.arg("daemon-reload").run().await?;
        }
        Ok(())
    }

    /// OpenRC writes a service's output to a plain file, which nothing else bounds.
    pub fn rotate_log(&self) -> Result<()> {
        let folder = self.root.at("/etc/logrotate.d");
        if self.init == Init::OpenRc && folder.is_dir() {
            let entry = include_str!("../../../images/units/openrc.logrotate").replace("@NAME@", self.name);
            fs::ensure(&folder.join(self.name), entry.as_bytes(), 0o644)?;
        }
        Ok(())
    }

    pub fn undefine(&self) -> Result<()> {
        self.note_outdated()?;
        fs::remove(&self.file())
    }

    /// Leaves nothing of a stopped service but its log.
    pub async fn remove(&self) -> Result<()> {
        self.set_enabled(false)?;
        if self.init == Init::OpenRc {
            fs::remove(&self.root.at("/etc/logrotate.d").join(self.name))?;
        }
        self.undefine()?;
        if self.outdated_mark().exists() {
            self.reload().await?;
        }
        fs::remove(&self.outdated_mark())
    }

    /// The service's file, if someone else wrote it.
    pub fn foreign_file(&self) -> Option<PathBuf> {
        let text = std::fs::read(self.file()).ok()?;
        (!String::from_utf8_lossy(&text).contains("# Written by muster-agent")).then(|| self.file())
    }

    /// Decides whether the service starts at boot.
    ///
    /// This is the link that `systemctl enable` or `rc-update add` would make, but it is on disk when
    /// the call returns and costs no reload.
    pub fn set_enabled(&self, enabled: bool) -> Result<()> {
        let name = self.name;
        let (link, target) = match self.init {
            Init::Systemd => (
                format!("/etc/systemd/system/multi-user.target.wants/{name}.service"),
                format!("/etc/systemd/system/{name}.service"),
            ),
            Init::OpenRc => (format!("/etc/runlevels/default/{name}"), format!("/etc/init.d/{name}")),
        };
        let link = self.root.at(link);
        if enabled { fs::ensure_link(&link, &target) } else { fs::remove(&link) }
    }

    /// Does nothing to a running service, and does not wait for readiness.
    pub async fn start(&self) -> Result<()> {
        let start = || self.control("start", &["--no-block"]);
        if start().await.is_ok() {
            return Ok(());
        }
        // An older systemd remembers a unit as missing if another one names it.
        self.reload().await?;
        start().await
    }

    /// Returns once the service's main process has ended.
    pub async fn stop(&self) -> Result<()> {
        if self.is_defined() { self.control("stop", &[]).await } else { Ok(()) }
    }

    async fn control(&self, verb: &str, systemd_flags: &[&str]) -> Result<()> {
        let command = match self.init {
            Init::Systemd => {
                Command::find(&self.root, "systemctl")?.arg(verb).args(systemd_flags).arg(self.name)
            }
            Init::OpenRc => Command::find(&self.root, "rc-service")?.args([self.name, verb]),
        };
        command.run().await.map(drop)
    }

    pub async fn main_process(&self) -> Option<Process> {
        let id = match self.init {
            Init::Systemd => {
                let show = Command::find(&self.root, "systemctl").ok()?;
                show.args(["show", "--property=MainPID", self.name]).run().await.ok()?.replace("MainPID=", "")
            }
            Init::OpenRc => self.root.text(format!("/run/openrc/options/{}/child_pid", self.name)),
        };
        Process::find(&self.root, id.trim().parse().ok()?)
    }

    /// The last lines of the service's log that tell of errors, or else its very last.
    pub async fn last_errors(&self) -> Vec<String> {
        let log = match (self.init, Command::find(&self.root, "journalctl")) {
            (Init::Systemd, Ok(journal)) => {
                let arguments = ["--unit", self.name, "--boot", "--lines=200", "--output=cat", "--no-pager"];
                journal.args(arguments).run().await.unwrap_or_default()
            }
            _ => std::fs::File::open(self.log_file()).map(|file| tail(&file)).unwrap_or_default(),
        };
        let tells_of_error = |line: &&str| {
            let line = line.to_ascii_lowercase();
            ["error", "fatal", "fail", "panic", "reject"].iter().any(|word| line.contains(word))
        };
        let errors: Vec<&str> = log.lines().filter(tells_of_error).collect();
        if errors.is_empty() { last_lines(&log) } else { last_lines(&errors.join("\n")) }
    }

    /// `format` is the journal's. OpenRC's file is shown as it is.
    pub fn feed(&self, format: &'static str) -> Feed {
        match self.init {
            Init::Systemd => Feed::journal(&self.root, self.name, format),
            Init::OpenRc => Feed::file(self.log_file()),
        }
    }

    fn log_file(&self) -> PathBuf {
        self.root.at(format!("/var/log/{}.log", self.name))
    }

    /// The command that shows a person the whole log.
    pub fn log_hint(&self) -> String {
        match self.init {
            Init::Systemd => format!("journalctl -u {}", self.name),
            Init::OpenRc => format!("less /var/log/{}.log", self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Machine;

    #[tokio::test]
    async fn an_openrc_log_is_rotated_where_there_is_logrotate() {
        let machine = Machine::bare();
        machine.program("openrc-run", "");
        let service = Service::new(&machine.root, "k3s").unwrap();
        let unit = Unit {
            kind: Kind::Distro,
            program: "/k3s".into(),
            arguments: vec![],
            mounts: vec![],
            guard: None,
        };
        service.define(&unit).await.unwrap();
        assert!(!machine.has("/etc/logrotate.d"));
        machine.write("/etc/logrotate.d/other", "");
        service.define(&unit).await.unwrap();
        assert!(machine.root.text("/etc/logrotate.d/k3s").contains("\n/var/log/k3s.log {\n"));
    }

    #[tokio::test]
    async fn only_a_unit_that_systemd_may_hold_is_reloaded() {
        let machine = Machine::booted();
        let service = Service::new(&machine.root, "k3s").unwrap();
        let reloads_after = async |program: &str| {
            let (program, arguments, mounts) = (program.to_owned(), Vec::new(), Vec::new());
            service
                .define(&Unit { kind: Kind::Distro, program, arguments, mounts, guard: None })
                .await
                .unwrap();
            machine.calls("systemctl daemon-reload").len()
        };
        assert_eq!(
            [reloads_after("/a").await, reloads_after("/a").await, reloads_after("/b").await],
            [0, 0, 1]
        );
        service.undefine().unwrap();
        assert_eq!(reloads_after("/c").await, 2);
    }
}
