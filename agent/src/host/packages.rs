//! The spec's `packages`.

mod database;
mod lock;
mod manager;
mod ostree;
#[cfg(test)]
mod tests;

use manager::Manager;
use muster_common::wire::Reason;

use super::Job;
use crate::halt::Halt;
use crate::system::{Command, fs, last_lines};

const KIND: &str = "package";

pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    if job.host.packages.is_empty() {
        return Ok(());
    }
    let Some(manager) = Manager::detect(job.root) else { return without_manager(job) };
    let mut wanted: Vec<&str> = Vec::new();
    for name in job.host.packages.iter().flat_map(|package| manager.names(package)) {
        if !wanted.contains(&name) {
            wanted.push(name);
        }
    }
    let survey = database::survey(job.root, manager, &wanted).await?;
    if manager == Manager::RpmOstree {
        return ostree::layer(job, &survey.missing).await;
    }
    if survey.missing.is_empty() {
        return Ok(());
    }
    if job.dry_run {
        survey.missing.iter().for_each(|name| job.changed(KIND, name, "installed"));
        return Ok(());
    }
    lock::check_free(job, manager)?;
    let mut log = Vec::new();
    for step in manager.preparations(survey.unfinished) {
        // One dead repository must not keep out what the others have, so these only explain a later failure.
        log.extend(run(job, manager, step, &[]).await?.complaints());
    }
    let attempt = run(job, manager, manager.install(), &survey.missing).await?;
    // rpm and apk do not wait for the disk, and their databases would vouch for files that a power cut loses.
    let system = job.root.at("/");
    fs::unblocked(move || Ok(nix::unistd::syncfs(std::fs::File::open(system)?)?)).await?;

    // The database is the judge: yum passes over unknown names, and zypper has other codes for success than 0.
    let still_missing = database::survey(job.root, manager, &survey.missing).await?.missing;
    for name in survey.missing.iter().filter(|name| !still_missing.contains(name)) {
        job.changed(KIND, name, "installed");
    }
    if still_missing.is_empty() { Ok(()) } else { Err(attempt.failure(manager, &still_missing, log)) }
}

fn without_manager(job: &Job<'_>) -> Result<(), Halt> {
    let needed = job.host.packages.iter().filter(|package| !package.skip_without_manager);
    let names: Vec<&str> = needed.map(|package| package.name.as_str()).collect();
    if names.is_empty() {
        return Ok(());
    }
    Err(Halt::failed(
        format!("this system has no package manager to install {} with", names.join(", ")),
        "put them in the image or a system extension, and mark them `skipWithoutManager: true`",
    ))
}

struct Attempt {
    succeeded: bool,
    output: String,
}

/// Runs a program and its options on `names`. Losing a race for the lock is a wait.
async fn run(job: &Job<'_>, manager: Manager, words: &str, names: &[&str]) -> Result<Attempt, Halt> {
    let (program, options) = words.split_once(' ').unwrap_or((words, ""));
    let mut environment = job.surroundings.proxy_environment();
    for (name, value) in manager.environment() {
        environment.insert((*name).to_owned(), (*value).to_owned());
    }
    let mut command = Command::find(job.root, program)?.envs(&environment).without_time_limit();
    for word in options.split_whitespace().chain(names.iter().copied()) {
        command = command.arg(word);
    }
    let ended = command.output().await?;
    let attempt = Attempt { succeeded: ended.status.success(), output: ended.stdout + "\n" + &ended.stderr };
    if !attempt.succeeded {
        lock::check_output(job, manager, &attempt.output)?;
    }
    Ok(attempt)
}

impl Attempt {
    /// apt and apk only warn of a repository that they cannot reach.
    fn complaints(&self) -> Vec<String> {
        let warns = self.output.lines().any(|line| line.starts_with("W: ") || line.starts_with("WARNING"));
        let mut lines = if self.succeeded && !warns { Vec::new() } else { last_lines(&self.output) };
        lines.split_off(lines.len().saturating_sub(3))
    }

    fn failure(&self, manager: Manager, names: &[&str], mut log: Vec<String>) -> Halt {
        log.extend(last_lines(&self.output));
        let cause = format!("{} did not install {}", manager.program(), names.join(", "));
        let fix = format!(
            "check that the node reaches its repositories; if the name differs on this system, give it as `{}:`",
            manager.field()
        );
        Halt::Failed { reason: Reason::new(cause).with_fix(fix), log }
    }
}
