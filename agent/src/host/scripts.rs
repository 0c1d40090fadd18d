//! The spec's `run` scripts, and running any script.

pub(super) mod hooks;

use std::path::Path;

use anyhow::{Context, Result};
pub use hooks::{
    Moment, after_apply, after_apply_is_due, around_reset, before_apply, begin_reset, forget_hooks,
};
use muster_common::digest::Sha256;
use muster_common::secret::Secret;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::Job;
use crate::halt::Halt;
use crate::state::Store;
use crate::system::processes::Process;
use crate::system::{Command, Root, fs};

/// Runs each script that has not yet succeeded with this text.
pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    for (index, script) in job.host.run.iter().enumerate() {
        let stem = job.store.path("run").join(Sha256::of(script.expose()).to_string());
        let done = stem.with_extension("done");
        if done.exists() {
            continue;
        }
        if !job.dry_run {
            execute_unless_overtaken(job, script, &stem, &format!("script {} of `run`", index + 1)).await?;
            fs::ensure(&done, b"", 0o600)?;
        }
        job.changed("script", index + 1, "run");
    }
    Ok(())
}

/// Runs one list of a hook that keeps no record of its progress, such as `backup.before`.
pub async fn run_hook(job: &Job<'_>, name: &str, scripts: &[Secret]) -> Result<()> {
    for (script, number) in scripts.iter().zip(1..) {
        let stem = job.store.path("run").join(format!("{}-{number}", name.replace('.', "-")));
        execute(job, script, &stem)
            .await
            .with_context(|| format!("script {number} of `hooks.{name}` failed"))?;
        job.changed("hook", format!("{name} {number}"), "run");
    }
    Ok(())
}

async fn execute_unless_overtaken(
    job: &Job<'_>,
    script: &Secret,
    stem: &Path,
    what: &str,
) -> Result<(), Halt> {
    tokio::select! {
        biased;
        () = job.surroundings.overtaken(script) => return Err(Halt::Superseded),
        result = execute(job, script, stem) => result.with_context(|| format!("{what} failed")).map_err(|error| {
            let fix = format!("correct the script; its whole output is in {}", stem.with_extension("log").display());
            Halt::from_error(&error, &fix)
        })?,
    }
    // What the script wrote must not be lost to a power cut that the record of its success survives.
    // Not `sync`, which a dead network mount would hold up for ever.
    let places =
        ["/", "/etc", "/var"].into_iter().chain(job.host.volumes.iter().map(|volume| &*volume.mount));
    for folder in places.filter_map(|place| std::fs::File::open(job.root.at(place)).ok()) {
        fs::unblocked(move || nix::unistd::syncfs(folder).context("cannot write to the disk")).await?;
    }
    Ok(())
}

/// Its output goes to `stem` with the ending `.log`. Dropping this kills the script.
async fn execute(job: &Job<'_>, script: &Secret, stem: &Path) -> Result<()> {
    // From a file: anyone can read a command line, and the script might read its own stdin.
    let (source, log) = (Source(stem.with_extension("sh")), stem.with_extension("log"));
    fs::ensure(&source.0, script.expose().as_bytes(), 0o600)?;
    let log = fs::create_private(&log).with_context(|| format!("cannot write {}", log.display()))?;
    let shell = Command::new(&job.root.at("/bin/sh")).arg("-e").arg(&source.0);
    let shell = shell.envs(&job.surroundings.proxy_environment()).envs(&job.host.run_environment);
    shell.logging_to(log).without_time_limit().run().await.map(drop)
}

/// Ends the scripts of an agent that was killed, so that none runs beside its own repetition.
pub fn end_orphans(root: &Root, store: &Store) -> Result<()> {
    let mut sources = fs::list(&store.path("run"))?;
    sources.retain(|path| path.extension().is_some_and(|ending| ending == "sh"));
    for source in sources {
        for process in Process::all(root)? {
            if matches!(&process.arguments(root)[..], [_, flag, file, ..] if flag == "-e" && source == Path::new(file))
            {
                let _ = killpg(Pid::from_raw(process.id.cast_signed()), Signal::SIGKILL);
            }
        }
        fs::remove(&source)?;
    }
    Ok(())
}

/// A script's file, which goes however the script ends.
struct Source(std::path::PathBuf);

impl Drop for Source {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Machine, Rig};
    use muster_common::wire::Host;

    #[tokio::test]
    async fn a_script_runs_until_it_succeeds_and_never_again() {
        let rig = Rig::new(Machine::booted());
        let machine = &rig.machine;
        let host = Host {
            run: ["echo one >>$OUT", "echo two >>$OUT; echo oops >&2; false; echo three >>$OUT"]
                .map(Secret::new)
                .into(),
            run_environment: [("OUT".into(), machine.root.at("/out").display().to_string())].into(),
            ..Host::default()
        };
        for _ in 0..2 {
            let outcome = apply(&rig.job(&host)).await;
            let Err(Halt::Failed { reason, log }) = outcome else { panic!("{outcome:?}") };
            assert!(reason.cause.starts_with("script 2 of `run` failed"));
            assert_eq!(log, ["oops"]);
        }
        assert_eq!(machine.root.text("/out"), "one\ntwo\ntwo\n");
    }
}
