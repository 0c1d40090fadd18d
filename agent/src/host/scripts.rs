//! The spec's `run` scripts.

use anyhow::Context;
use muster_common::digest::Sha256;

use super::Job;
use crate::halt::Halt;
use crate::system::{Command, fs};

/// Runs each script that has not yet succeeded with this text, and kills it if `overtaken` ends first.
pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    let Job { root, store, host, .. } = *job;
    for (index, script) in host.run.iter().enumerate() {
        let stem = store.path("run").join(Sha256::of(script.expose()).to_string());
        let [source, log, done] = ["sh", "log", "done"].map(|ending| stem.with_extension(ending));
        if done.exists() {
            continue;
        }
        if job.dry_run {
            job.changed("script", index + 1, "run");
            continue;
        }
        // From a file: anyone can read a command line, and the script might read its own stdin.
        fs::ensure(&source, script.expose().as_bytes(), 0o600)?;
        let log = fs::create_private(&log).with_context(|| format!("cannot write {}", log.display()))?;
        let shell = Command::new(&root.at("/bin/sh")).arg("-e").arg(&source);
        let shell = shell.envs(&host.run_environment).logging_to(log).without_time_limit();
        let result = tokio::select! {
            biased;
            () = job.surroundings.overtaken(script) => None,
            result = shell.run() => Some(result),
        };
        fs::remove(&source)?;
        result.ok_or(Halt::Superseded)?.with_context(|| format!("script {} of `run` failed", index + 1))?;
        // What the script wrote must not be lost to a power cut that the marker survives.
        let folder = std::fs::File::open(root.at("/")).context("cannot open /")?;
        fs::unblocked(move || Ok(nix::unistd::syncfs(folder)?)).await?;
        fs::ensure(&done, b"", 0o600)?;
        job.changed("script", index + 1, "run");
    }
    Ok(())
}

pub async fn before_apply(job: &Job<'_>) -> Result<(), Halt> {
    if job.host.hooks == Default::default() {
        return Ok(());
    }
    Err(Halt::failed("this agent cannot run `hooks`", "take them out of the spec"))
}

pub async fn after_apply(job: &Job<'_>) -> Result<(), Halt> {
    before_apply(job).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Machine, Rig};
    use muster_common::secret::Secret;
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
