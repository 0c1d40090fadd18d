//! The spec's `hooks`. How far each list has got is on disk, so that a power cut repeats at most the
//! script that it interrupted.

use std::time::Duration;

use anyhow::{Result, anyhow};
use muster_common::digest::Sha256;
use muster_common::wire::Host;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::{execute, execute_unless_overtaken};
use crate::halt::Halt;
use crate::host::Job;
use crate::state::Store;

const APPLY: &str = "apply-hooks.json";
const RESET: &str = "reset-hooks.json";
/// A script that takes the machine down with it would otherwise do so at every boot.
const MOST_STARTS: u32 = 2;

#[derive(Clone, Copy)]
pub enum Moment {
    Before,
    After,
}

impl Moment {
    fn name(self, hook: &str) -> String {
        format!("{hook}.{}", ["before", "after"][self as usize])
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The section that the `apply` hooks are run for.
    section: Option<Sha256>,
    /// How many scripts are behind it, for each [`Moment`].
    done: [usize; 2],
    /// How often the next `reset` script has been started.
    starts: u32,
}

pub async fn before_apply(job: &Job<'_>) -> Result<(), Halt> {
    if job.host.hooks.apply == Default::default() && !job.dry_run {
        // Should the hooks return with the section that they last ran for, that is a change too.
        return Ok(job.store.remove(APPLY)?);
    }
    around_apply(job, Moment::Before).await
}

pub async fn after_apply(job: &Job<'_>) -> Result<(), Halt> {
    around_apply(job, Moment::After).await
}

/// Also if the record cannot be read, so that `after_apply` says why.
pub fn after_apply_is_due(store: &Store, host: &Host) -> bool {
    let count = host.hooks.apply.after.len();
    count > 0
        && !progress_with(store, host)
            .is_ok_and(|(progress, _)| progress.done[Moment::After as usize] >= count)
}

async fn around_apply(job: &Job<'_>, moment: Moment) -> Result<(), Halt> {
    let hook = &job.host.hooks.apply;
    if *hook == Default::default() {
        return Ok(());
    }
    let (mut progress, is_new) = progress_with(job.store, job.host)?;
    if is_new && !job.dry_run {
        job.store.save(APPLY, &progress)?;
    }
    let (name, scripts) = (moment.name("apply"), [&hook.before, &hook.after][moment as usize]);
    for (script, number) in scripts.iter().zip(1..).skip(progress.done[moment as usize]) {
        if !job.dry_run {
            let stem = job.store.path("run").join(format!("{}-{number}", name.replace('.', "-")));
            execute_unless_overtaken(job, script, &stem, &format!("script {number} of `hooks.{name}`"))
                .await?;
            progress.done[moment as usize] = number;
            job.store.save(APPLY, &progress)?;
        }
        job.changed("hook", format!("{name} {number}"), "run");
    }
    Ok(())
}

/// And whether the section is another than the one on record.
fn progress_with(store: &Store, host: &Host) -> Result<(Progress, bool)> {
    let mut section = serde_json::to_value(host)?;
    drop_unset(&mut section);
    let section = Some(Sha256::of(section.to_string()));
    Ok(match store.load::<Progress>(APPLY)? {
        Some(progress) if progress.section == section => (progress, false),
        _ => (Progress { section, ..Progress::default() }, true),
    })
}

/// So that a field which a later agent adds is no change. Says whether `value` is set itself.
fn drop_unset(value: &mut Value) -> bool {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| drop_unset(field));
            !fields.is_empty()
        }
        Value::Array(items) => {
            for item in items.iter_mut() {
                drop_unset(item);
            }
            !items.is_empty()
        }
        Value::Null | Value::Bool(false) => false,
        _ => true,
    }
}

/// Makes all `reset` hooks due, and `apply.after` too: the next cluster has not seen it.
pub fn begin_reset(store: &Store) -> Result<()> {
    store.remove(RESET)?;
    let Some(mut progress) = store.load::<Progress>(APPLY)? else { return Ok(()) };
    progress.done[Moment::After as usize] = 0;
    store.save(APPLY, &progress)
}

/// Makes every hook due.
pub fn forget_hooks(store: &Store) -> Result<()> {
    store.remove(APPLY).and_then(|()| store.remove(RESET))
}

/// Ends within `limit` whatever the scripts do, and returns what went wrong.
pub async fn around_reset(job: &Job<'_>, moment: Moment, limit: Duration) -> Vec<anyhow::Error> {
    let hook = &job.host.hooks.reset;
    let (name, scripts) = (moment.name("reset"), [&hook.before, &hook.after][moment as usize]);
    let mut progress: Progress = job.store.load(RESET).ok().flatten().unwrap_or_default();
    let (deadline, mut failures) = (Instant::now() + limit, Vec::new());
    for (script, number) in scripts.iter().zip(1..).skip(progress.done[moment as usize]) {
        progress.starts += 1;
        let stem = job.store.path("run").join(format!("{}-{number}", name.replace('.', "-")));
        let outcome = match job.store.save(RESET, &progress) {
            Err(error) => Err(error),
            _ if progress.starts > MOST_STARTS => Err(anyhow!("it was cut off twice")),
            _ if Instant::now() >= deadline => Err(anyhow!("no time was left for it")),
            _ => timeout_at(deadline, execute(job, script, &stem))
                .await
                .unwrap_or_else(|_| Err(anyhow!("it did not end within {} s", limit.as_secs()))),
        };
        match outcome {
            Ok(()) => job.changed("hook", format!("{name} {number}"), "run"),
            Err(error) => failures.push(error.context(format!("script {number} of `hooks.{name}` failed"))),
        }
        (progress.done[moment as usize], progress.starts) = (number, 0);
        failures.extend(job.store.save(RESET, &progress).err());
    }
    failures
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Stage;
    use crate::testing::{Machine, Rig, cause, eventually};

    /// A section whose scripts run in the machine's root folder.
    fn host(rig: &Rig, yaml: &str) -> Host {
        rig.host(&yaml.replace("CD", &format!("cd {}", rig.machine.root.at("/").display())))
    }

    #[tokio::test]
    async fn apply_hooks_run_once_for_each_change_and_resume_where_they_failed() {
        let rig = Rig::new(Machine::booted());
        let hooks = "hooks: {apply: {before: ['CD; echo a >>log', 'CD; echo $https_proxy >>log; test -e go'], \
                     after: ['CD; echo z >>log']}}\n";
        let round = async |host: &Host| {
            rig.machine.write("/log", "");
            before_apply(&rig.job(host)).await?;
            after_apply(&rig.job(host)).await.map(|()| rig.machine.root.text("/log").replace('\n', " "))
        };
        let (first, all) = (host(&rig, hooks), "a http://proxy.test:3128 z ");
        assert_eq!(rig.dry_run(Stage::Hooks, hooks).await.unwrap().len(), 2);
        assert!(!rig.store.path(APPLY).exists());
        assert!(
            cause(&round(&first).await.unwrap_err()).starts_with("script 2 of `hooks.apply.before` failed")
        );
        assert!(after_apply_is_due(&rig.store, &first));
        rig.machine.write("/go", "");
        assert_eq!(round(&first).await.unwrap(), all[2..]);
        assert!(!after_apply_is_due(&rig.store, &first));

        let second = host(&rig, &format!("{hooks}links: [{{path: /a, target: b}}]"));
        for (host, log) in
            [(&second, all), (&second, ""), (&first, all), (&Host::default(), ""), (&first, all)]
        {
            assert_eq!(round(host).await.unwrap(), log);
        }
    }

    #[tokio::test]
    async fn reset_hooks_that_fail_or_hang_are_passed_over() {
        let rig = Rig::new(Machine::booted());
        let host =
            host(&rig, "hooks: {reset: {before: ['exec sleep 600', 'true'], after: ['false', 'true']}}");
        let failures = around_reset(&rig.job(&host), Moment::After, Duration::from_secs(60)).await;
        assert_eq!(failures.len(), 1, "{failures:?}");
        let failures = around_reset(&rig.job(&host), Moment::Before, Duration::from_secs(5)).await;
        assert_eq!(failures.len(), 2, "{failures:?}");
        assert_eq!(
            format!("{:#}", failures[0]),
            "script 1 of `hooks.reset.before` failed: it did not end within 5 s"
        );
        assert!(around_reset(&rig.job(&host), Moment::Before, Duration::ZERO).await.is_empty());
        begin_reset(&rig.store).unwrap();
        assert_eq!(around_reset(&rig.job(&host), Moment::Before, Duration::ZERO).await.len(), 2);
    }

    #[tokio::test]
    async fn a_power_cut_repeats_only_the_interrupted_reset_hook_and_only_once() {
        let rig = Rig::new(Machine::booted());
        let scripts = "['CD; echo a >>log', 'CD; echo b >>log; exec sleep 600', 'CD; echo c >>log']";
        let host = host(&rig, &format!("hooks: {{reset: {{after: {scripts}}}}}"));
        let (job, limit) = (rig.job(&host), Duration::from_secs(60));
        for log in ["a\nb\n", "a\nb\nb\n"] {
            tokio::select! {
                _ = around_reset(&job, Moment::After, limit) => panic!("the hook ended"),
                () = eventually(log, || (rig.machine.root.text("/log") == log).then_some(())) => {}
            }
        }
        assert_eq!(around_reset(&job, Moment::After, limit).await.len(), 1);
        assert_eq!(rig.machine.root.text("/log"), "a\nb\nb\nc\n");
    }
}
