//! The service's main process: it is the agent, or it watches over a new one.
//!
//! Every later release must keep its side of this: it is started as `run --on-probation`, renames its
//! file over the installed one when it has passed, and then exits.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use muster_common::span::Span;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::sync::Notify;

use super::journal::Journal;
use super::program::Program;
use crate::agent;
use crate::progress::Status;
use crate::state::Store;
use crate::system::{Root, spawn};

const LOOK_EVERY: Duration = Duration::from_millis(50);
/// How long an agent has to end the commands that it has under way.
const GRACE: Duration = Duration::from_secs(3);

static STEP_ASIDE: Notify = Notify::const_new();

/// Has the agent's loops dropped. It never returns, so the caller keeps what it holds until then.
pub(super) async fn step_aside<T>() -> T {
    STEP_ASIDE.notify_one();
    std::future::pending().await
}

async fn until_it_steps_aside(agent: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::select! {
        biased;
        () = STEP_ASIDE.notified() => Ok(()),
        ended = agent => ended,
    }
}

/// A new agent has `limit` to pass.
pub async fn run(root: &Root, limit: Span) -> Result<()> {
    loop {
        until_it_steps_aside(agent::run_once_it_can(root)).await?;
        let store = Store::at(root);
        let begun = Journal::load(&store).begun.context("no update is on record")?;
        let program = Program::running(root).context("the agent cannot find its own file")?;
        let Some(failure) = supervise(root, &program, limit).await else {
            let error = Command::new(&program.installed).args(std::env::args_os().skip(1)).exec();
            return Err(error).context("cannot start the new agent");
        };
        // If this is lost, the number of starts still ends the tries.
        let _ = Journal::load(&store).fail(&store, begun.update, &failure);
    }
}

pub async fn run_on_probation(root: &Root) -> Result<()> {
    // The init system knows only the supervisor, and an orphan would keep the next agent out.
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    until_it_steps_aside(Box::pin(agent::run(root.clone()))).await
}

/// What the candidate did wrong, unless it has passed. Either way it has ended.
async fn supervise(root: &Root, program: &Program, limit: Span) -> Option<String> {
    match Ward::start(program).await {
        Ok(ward) => judge(root, program, ward, limit).await,
        Err(error) => Some(format!("could not be started: {error}")),
    }
}

async fn judge(root: &Root, program: &Program, mut ward: Ward, limit: Span) -> Option<String> {
    let failure = match tokio::time::timeout(limit.0, ward.end()).await {
        Ok(how) => format!("ended during its probation ({how})"),
        Err(_) => {
            let status = Status::read(root).ok().filter(|status| status.agent_pid == ward.0.id());
            let why = status.and_then(|status| status.coordinator).map(|link| format!(" ({})", link.cause));
            format!("did not get through to the coordinator within {limit}{}", why.unwrap_or_default())
        }
    };
    if program.withdraw_candidate() {
        return Some(failure);
    }
    // It may be in the middle of a script.
    ward.end().await;
    None
}

/// A child that does not outlive this value.
struct Ward(Child);

impl Ward {
    async fn start(program: &Program) -> std::io::Result<Self> {
        let mut command = Command::new(program.candidate());
        command.args(["run", "--on-probation"]).stdin(Stdio::null());
        spawn(|| command.spawn()).await.map(Self)
    }

    async fn end(&mut self) -> String {
        loop {
            match self.0.try_wait() {
                Ok(None) => tokio::time::sleep(LOOK_EVERY).await,
                Ok(Some(status)) => return status.to_string(),
                Err(error) => return error.to_string(),
            }
        }
    }

    fn is_running(&mut self) -> bool {
        matches!(self.0.try_wait(), Ok(None))
    }
}

impl Drop for Ward {
    fn drop(&mut self) {
        if self.is_running() {
            let _ = kill(Pid::from_raw(self.0.id().cast_signed()), Signal::SIGTERM);
        }
        let asked = Instant::now();
        while self.is_running() && asked.elapsed() < GRACE {
            std::thread::sleep(LOOK_EVERY);
        }
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::fs;
    use crate::testing::{Machine, eventually};

    #[tokio::test]
    async fn only_a_candidate_that_promotes_itself_in_time_is_installed() {
        let promote = r#"mv "$0" "${0%/*/*}/agent""#;
        for (script, failure) in [
            ("exit 3", Some("ended during its probation (exit status: 3)")),
            ("exit 0", Some("ended during its probation (exit status: 0)")),
            ("kill -KILL $$", Some("ended during its probation (signal: 9 (SIGKILL))")),
            ("trap '' TERM; exec sleep 600", Some("did not get through to the coordinator within 1s")),
            (&format!("trap '{promote}; exit' TERM; while sleep 0.1; do :; done"), Some("within 1s")),
            (promote, None),
            (&format!(r#"{promote}; sleep 2; echo >"${{0%/*/*}}/finished""#), None),
        ] {
            let machine = Machine::bare();
            machine.write("/bin/agent", "old");
            let installed = machine.root.at("/bin/agent");
            fs::ensure_link(&machine.root.at("/proc/self/exe"), installed.to_str().unwrap()).unwrap();
            let program = Program::running(&machine.root).unwrap();
            fs::ensure(&program.candidate(), format!("#!/bin/sh\n{script}\n").as_bytes(), 0o755).unwrap();

            // No outcome may depend on how much a script gets done within the second.
            let ward = Ward::start(&program).await.unwrap();
            if failure.is_none() {
                eventually("the promotion", || (machine.root.text("/bin/agent") != "old").then_some(()))
                    .await;
            }
            let seconds = if failure.is_some_and(|failure| failure.starts_with("ended")) { 60 } else { 1 };
            let found = judge(&machine.root, &program, ward, Span(Duration::from_secs(seconds))).await;

            assert_eq!(found.is_some(), failure.is_some(), "{script}: {found:?}");
            let (found, expected) = (found.unwrap_or_default(), failure.unwrap_or_default());
            assert!(found.ends_with(expected), "{script}: {found}");
            assert_eq!(machine.root.text("/bin/agent") == "old", failure.is_some(), "{script}");
            assert_eq!(machine.has("/bin/finished"), script.contains("finished"), "{script}");
        }
    }
}
