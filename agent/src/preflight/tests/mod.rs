//! Each check on a machine in a temporary folder, whose files and programs say what real ones do.

mod boot;
mod firewall;
mod machine;
mod selinux;

use muster_common::distro::Distro::{K0s, K3s};
use muster_common::distro::Role::{Controller, ControllerWorker, Worker};
use serde_json::json;

use super::Outcome::{Failure, Pass, Warning};
use super::command::usual_setup;
use super::*;
use crate::testing::Machine;

/// A machine that is to have a role, with the usual settings, at 10.0.0.1 on eth1.
struct Case {
    machine: Machine,
    distro: Distro,
    role: Role,
    setup: Setup,
}

impl Case {
    fn new(distro: Distro, role: Role) -> Self {
        Self { machine: Machine::booted(), distro, role, setup: usual_setup(distro, role) }
    }

    fn with(self, files: &[(&str, &str)]) -> Self {
        files.iter().for_each(|(path, text)| self.machine.write(path, text));
        self
    }

    fn configured(mut self, config: serde_json::Value) -> Self {
        self.setup.settings.config = serde_json::from_value(config).unwrap();
        self
    }

    fn candidate(&self) -> Candidate<'_> {
        let address = Some(Address { interface: "eth1".into(), ip: [10, 0, 0, 1].into() });
        Candidate { address, ..Candidate::new(&self.machine.root, self.distro, self.role, &self.setup) }
    }
}

#[track_caller]
fn assert_finds(finding: &Finding, outcome: Outcome, parts: &[&str]) {
    let text = finding.log_line();
    assert_eq!(finding.outcome, outcome, "{text}");
    assert_eq!(finding.fix.is_some(), finding.is_trouble(), "{text}");
    parts.iter().for_each(|part| assert!(text.contains(part), "`{part}` is not in: {text}"));
}
