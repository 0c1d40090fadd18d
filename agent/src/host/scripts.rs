//! The spec's `run` scripts.

use anyhow::{Context, Result};
use muster_common::digest::Sha256;
use muster_common::wire::Host;

use crate::state::Store;
use crate::system::{Command, Root, fs};

/// Runs each script that has not yet succeeded with this text.
pub async fn apply(root: &Root, store: &Store, host: &Host) -> Result<()> {
    for (index, script) in host.run.iter().enumerate() {
        let stem = store.path("run").join(Sha256::of(script.expose()).to_string());
        let [source, log, done] = ["sh", "log", "done"].map(|ending| stem.with_extension(ending));
        if done.exists() {
            continue;
        }
        // From a file: anyone can read a command line, and the script might read its own stdin.
        fs::ensure(&source, script.expose().as_bytes(), 0o600)?;
        let log = fs::create_private(&log).with_context(|| format!("cannot write {}", log.display()))?;
        let shell = Command::new(&root.at("/bin/sh")).arg("-e").arg(&source);
        let result = shell.envs(&host.run_environment).logging_to(log).without_time_limit().run().await;
        fs::remove(&source)?;
        result.with_context(|| format!("script {} of `run` failed", index + 1))?;
        // What the script wrote must not be lost to a power cut that the marker survives.
        let folder = std::fs::File::open(root.at("/")).context("cannot open /")?;
        fs::unblocked(move || Ok(nix::unistd::syncfs(folder)?)).await?;
        fs::ensure(&done, b"", 0o600)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use muster_common::secret::Secret;

    use super::*;
    use crate::system::CommandFailed;
    use crate::testing::Machine;

    #[tokio::test]
    async fn a_script_runs_until_it_succeeds_and_never_again() {
        let machine = Machine::booted();
        let store = Store::open(&machine.root).unwrap();
        let host = Host {
            run: ["echo one >>$OUT", "echo two >>$OUT; echo oops >&2; false; echo three >>$OUT"]
                .map(Secret::new)
                .into(),
            run_environment: [("OUT".into(), machine.root.at("/out").display().to_string())].into(),
            ..Host::default()
        };
        apply(&machine.root, &store, &host).await.unwrap_err();
        let error = apply(&machine.root, &store, &host).await.unwrap_err();
        assert_eq!(error.to_string(), "script 2 of `run` failed");
        assert_eq!(error.downcast_ref::<CommandFailed>().unwrap().log, ["oops"]);
        assert_eq!(machine.root.text("/out"), "one\ntwo\ntwo\n");
    }
}
