//! Running other programs.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::{Root, programs};

/// Above the 90 s that an init system gives a service to stop.
const USUAL_LIMIT: Duration = Duration::from_secs(150);
const BUSY_LIMIT: Duration = Duration::from_secs(10);
const BUSY_PAUSE: Duration = Duration::from_millis(5);
const KEPT_BYTES: u64 = 64 * 1024;
/// Of what a program prints for the agent to read, such as a large firewall's rules.
const LARGEST_ANSWER: u64 = 16 << 20;
const KEPT_LINES: usize = 12;

#[derive(Debug, thiserror::Error)]
#[error("`{command}` failed ({status})")]
pub struct CommandFailed {
    command: String,
    status: ExitStatus,
    pub log: Vec<String>,
}

pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// A program with a clean environment and no input. No argument may be a secret.
pub struct Command {
    process: tokio::process::Command,
    shown: String,
    limit: Duration,
    log: Option<File>,
}

impl Command {
    pub fn new(program: &Path) -> Self {
        let mut process = tokio::process::Command::new(program);
        process.env_clear().env("PATH", programs::SEARCH_PATH).env("HOME", "/root");
        process.current_dir("/").stdin(Stdio::null()).process_group(0);
        let shown = program.file_name().unwrap_or_default().display().to_string();
        Self { process, shown, limit: USUAL_LIMIT, log: None }
    }

    pub fn find(root: &Root, name: &str) -> Result<Self> {
        let program = programs::find(root, name).with_context(|| format!("`{name}` is not installed"))?;
        Ok(Self::new(&program))
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.shown += &format!(" {}", argument.as_ref().display());
        self.process.arg(argument);
        self
    }

    pub fn args(self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        arguments.into_iter().fold(self, Self::arg)
    }

    pub fn envs<'a>(mut self, variables: impl IntoIterator<Item = (&'a String, &'a String)>) -> Self {
        self.process.envs(variables);
        self
    }

    pub fn without_time_limit(self) -> Self {
        Self { limit: Duration::MAX, ..self }
    }

    pub fn within(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }

    pub fn logging_to(self, log: File) -> Self {
        Self { log: Some(log), ..self }
    }

    /// What the program printed, if it succeeded.
    pub async fn run(self) -> Result<String> {
        let command = self.shown.clone();
        let Output { status, stdout, stderr } = self.output().await?;
        if status.success() {
            return Ok(stdout);
        }
        Err(CommandFailed { command, status, log: last_lines(&format!("{stdout}\n{stderr}")) }.into())
    }

    pub async fn output(mut self) -> Result<Output> {
        // Files and not pipes: a daemon that the program leaves behind would hold a pipe open for ever.
        let in_memory = || memfd_create("output", MFdFlags::MFD_CLOEXEC).map(File::from);
        let merged = self.log.is_some();
        let (stdout, stderr) = match self.log {
            Some(log) => (log.try_clone()?, log),
            None => (in_memory()?, in_memory()?),
        };
        self.process.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let started = spawn(|| self.process.spawn()).await;
        let mut child = started.with_context(|| format!("cannot run `{}`", self.shown))?;
        let mut unfinished = Unfinished(child.id());
        let status = tokio::time::timeout(self.limit, child.wait())
            .await
            .map_err(|_| anyhow!("`{}` did not end within {} s", self.shown, self.limit.as_secs()))??;
        unfinished.0 = None;
        Ok(Output {
            status,
            stdout: last_bytes(&stdout, if merged { KEPT_BYTES } else { LARGEST_ANSWER }),
            stderr: if merged { String::new() } else { tail(&stderr) },
        })
    }
}

/// Starts a program, which may have been written just now. The kernel refuses to run a file that is open
/// for writing, and a child that was forked meanwhile holds it so until it runs a program of its own.
pub async fn spawn<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let began = Instant::now();
    loop {
        match attempt() {
            Err(error) if error.kind() == ErrorKind::ExecutableFileBusy && began.elapsed() < BUSY_LIMIT => {}
            outcome => return outcome,
        }
        tokio::time::sleep(BUSY_PAUSE).await;
    }
}

/// Ends an abandoned command's process group, so that the next try does not run beside it.
struct Unfinished(Option<u32>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = killpg(Pid::from_raw(leader.cast_signed()), Signal::SIGKILL);
        }
    }
}

/// The end of a file, from the start of a line: part of a secret could not be masked.
pub fn tail(file: &File) -> String {
    last_bytes(file, KEPT_BYTES)
}

fn last_bytes(file: &File, most: u64) -> String {
    let length = file.metadata().map_or(0, |metadata| metadata.len());
    let start = length.saturating_sub(most);
    let mut bytes = vec![0; (length - start) as usize];
    if file.read_exact_at(&mut bytes, start).is_err() {
        return String::new();
    }
    let text = String::from_utf8_lossy(&bytes);
    if start == 0 { &text } else { text.split_once('\n').map_or("", |(_, rest)| rest) }.to_owned()
}

pub fn last_lines(text: &str) -> Vec<String> {
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(KEPT_LINES)..].iter().map(|line| (*line).to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Machine;

    #[tokio::test]
    async fn a_long_answer_keeps_its_beginning() {
        let printed = Command::new(Path::new("/bin/sh")).args(["-c", "seq 100000"]).run().await.unwrap();
        assert_eq!(printed.lines().count(), 100_000);
    }

    #[tokio::test]
    async fn a_program_that_is_still_open_for_writing_is_run_once_it_is_closed() {
        let machine = Machine::bare();
        machine.program("new", "echo ran");
        let path = machine.root.at("/usr/bin/new");
        let writer = File::options().append(true).open(&path).unwrap();
        let (printed, ()) = tokio::join!(Command::new(&path).run(), async { drop(writer) });
        assert_eq!(printed.unwrap(), "ran\n");
    }
}
