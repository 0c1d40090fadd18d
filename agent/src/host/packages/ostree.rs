//! rpm-ostree, which installs into the system that the next boot will run.

use super::{KIND, Manager, lock, run};
use crate::halt::Halt;
use crate::host::Job;
use crate::init::environment_text;
use crate::system::{Command, fs};

const PURPOSE: &str = "finish installing packages";
/// The boot in which packages were staged, and their names, a word each.
const STAGED: &str = "staged-packages";
const PROXY: &str = "/run/muster/rpm-ostreed.env";
const PROXY_DROP_IN: &str = "/run/systemd/system/rpm-ostreed.service.d/muster-proxy.conf";

pub async fn layer(job: &Job<'_>, missing: &[&str]) -> Result<(), Halt> {
    let note = job.store.path(STAGED);
    let staged = String::from_utf8_lossy(&fs::read(&note)?.unwrap_or_default()).into_owned();
    if job.dry_run {
        missing.iter().for_each(|name| job.changed(KIND, name, "staged for the next boot"));
        return Ok(());
    }
    if !staged.is_empty() && !staged.split(' ').skip(1).any(|name| missing.contains(&name)) {
        job.reboot_has_helped(PURPOSE)?;
        fs::remove(&note)?;
    }
    if missing.is_empty() {
        return Ok(());
    }
    let wanted = format!("{} {}", job.root.text("/proc/sys/kernel/random/boot_id").trim(), missing.join(" "));
    // A staged deployment is lost in a power cut, or to `rpm-ostree cleanup`.
    if staged != wanted || !job.root.at("/run/ostree/staged-deployment").exists() {
        pass_on_proxy(job).await?;
        let attempt = run(job, Manager::RpmOstree, Manager::RpmOstree.install(), missing).await?;
        if !attempt.succeeded {
            return Err(attempt.failure(Manager::RpmOstree, missing, Vec::new()));
        }
        fs::ensure(&note, wanted.as_bytes(), 0o600)?;
        missing.iter().for_each(|name| job.changed(KIND, name, "staged for the next boot"));
    }
    Err(job.reboot_once(PURPOSE).await)
}

/// It is the daemon that downloads, and it does not see its client's environment.
async fn pass_on_proxy(job: &Job<'_>) -> Result<(), Halt> {
    let (root, variables) = (job.root, job.surroundings.proxy_environment());
    let text = environment_text(variables.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    if root.text(PROXY) == text {
        return Ok(());
    }
    // A restart would cut another's transaction short.
    let status = Command::find(root, "rpm-ostree")?.arg("status").run().await?;
    if let Some(transaction) = status.lines().find(|line| line.starts_with("Transaction:")) {
        return Err(lock::busy(job, transaction));
    }
    fs::ensure(&root.at(PROXY_DROP_IN), format!("[Service]\nEnvironmentFile=-{PROXY}\n").as_bytes(), 0o644)?;
    Command::find(root, "systemctl")?.arg("daemon-reload").run().await?;
    fs::ensure(&root.at(PROXY), text.as_bytes(), 0o600)?;
    Command::find(root, "systemctl")?.args(["try-restart", "rpm-ostreed.service"]).run().await?;
    Ok(())
}
