//! `muster-agent check`.

use std::io::Write;

use anyhow::{Result, ensure};
use muster_common::distro::{Distro, Role};
use muster_common::endpoint::Endpoint;
use muster_common::ports::{Native, Shape, Traffic};
use muster_common::wire::{Check, Delivery, Pending, Setup};

use super::controllers::{self, Target};
use super::{Candidate, Finding, Outcome};
use crate::distro::USUAL_API_PORT;
use crate::state::{self, Record, Store};
use crate::system::Root;

#[derive(clap::Args, Default)]
pub struct Question {
    /// k3s or k0s. By default the assigned one, or else k3s.
    #[arg(long)]
    pub distro: Option<Distro>,
    /// single, controller, controller+worker or worker. By default the assigned one, or else controller+worker.
    #[arg(long)]
    pub role: Option<Role>,
    /// A controller or endpoint to try, instead of the assigned ones; repeat it for several.
    #[arg(long = "controller", value_name = "ADDRESS")]
    pub controllers: Vec<Endpoint>,
}

pub async fn check(root: &Root, question: Question, json: bool) -> Result<()> {
    let (subject, findings) = answer(root, question).await?;
    let text = if json {
        serde_json::to_string_pretty(&findings)? + "\n"
    } else {
        findings.iter().map(row).collect()
    };
    std::io::stdout().write_all(text.as_bytes())?;
    let failures = findings.iter().filter(|finding| finding.outcome == Outcome::Failure).count();
    let plural = if failures == 1 { "" } else { "s" };
    ensure!(failures == 0, "{failures} failure{plural} would stop {subject}");
    eprintln!("nothing was found that would stop {subject}");
    Ok(())
}

/// What the machine was checked for, and the findings.
pub(super) async fn answer(root: &Root, question: Question) -> Result<(String, Vec<Finding>)> {
    let store = Store::at(root);
    let record: Record = store.load(state::RECORD)?.unwrap_or_default();
    let stored = store.load::<Delivery>(state::ASSIGNMENT)?.map(|delivery| delivery.assignment);
    let stored = stored.filter(|_| !record.removed);
    let distro = question.distro.or(stored.as_ref().map(|stored| stored.distro)).unwrap_or(Distro::K3s);
    let role = question.role.or(stored.as_ref().map(|stored| stored.role)).unwrap_or(Role::ControllerWorker);
    let assignment = stored.as_ref().filter(|stored| (stored.distro, stored.role) == (distro, role));

    let usual = usual_setup(distro, role);
    let setup = match assignment.map(|assignment| &assignment.setup) {
        Some(Pending::Ready(setup)) => setup,
        _ => &usual,
    };
    let started = record.life.as_ref().is_some_and(|life| life.distro == distro && life.launched.is_some());
    let version = assignment.map(|assignment| &assignment.version);
    let candidate = Candidate { version, started, ..Candidate::new(root, distro, role, setup) };
    let targets = match assignment {
        Some(assignment) if question.controllers.is_empty() => {
            controllers::targets(&candidate, assignment, &record)
        }
        _ => question.controllers.into_iter().map(Target::at).collect(),
    };

    let mut findings = candidate.examine().await;
    if !candidate.skips(Check::Controllers) {
        findings.extend(controllers::check(&candidate, &targets).await);
    }
    for &check in Check::ALL.iter().filter(|check| candidate.skips(**check)) {
        findings
            .push(Finding { outcome: Outcome::Skipped, ..Finding::pass(check, "by `host.preflight.skip`") });
    }
    let basis = if assignment.is_some() { "as assigned" } else { "with the usual settings" };
    Ok((format!("a {distro} {role} {basis}"), findings))
}

pub(super) fn usual_setup(distro: Distro, role: Role) -> Setup {
    let own = Native { config: &Default::default(), flags: &[] };
    let shape = Shape { distro, single: role == Role::Single, api_port: USUAL_API_PORT, control: own, own };
    Setup { traffic: Traffic::of(shape, &[], &[]), ..Setup::default() }
}

fn row(finding: &Finding) -> String {
    let outcome = match finding.outcome {
        Outcome::Pass => "pass",
        Outcome::Skipped => "skipped",
        Outcome::Warning => "warning",
        Outcome::Failure => "FAILURE",
    };
    let fix = finding.fix.as_ref().map(|fix| format!("{:22}To fix: {fix}\n", "")).unwrap_or_default();
    format!("{outcome:9}{:13}{}\n{fix}", finding.check, finding.message)
}
