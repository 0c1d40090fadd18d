//! The file behind `muster-agent status`.

use std::fmt;

use anyhow::{Context, Result};
use muster_common::ids::NodeName;
use muster_common::timestamp::Timestamp;
use muster_common::wire::{NodeState, Reason, Step, StepTiming};
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use crate::system::{Root, fs};

/// Below `/run`, so that no status outlives the boot that it describes.
const FILE: &str = "/run/muster/status.json";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub name: Option<NodeName>,
    pub state: NodeState,
    pub step: Step,
    pub reason: Option<String>,
    pub fix: Option<String>,
    pub since: Timestamp,
    /// What is wrong between this node and its coordinator.
    pub coordinator: Option<Reason>,
    pub steps: Vec<StepTiming>,
    pub log: Vec<String>,
    pub agent_pid: u32,
}

impl Status {
    pub fn read(root: &Root) -> Result<Self> {
        let bytes = fs::read(&root.at(FILE))?
            .context("no agent has run since this machine booted; `muster-agent install` sets one up")?;
        let mut status: Self =
            serde_json::from_slice(&bytes).with_context(|| format!("cannot read {FILE}"))?;
        if kill(Pid::from_raw(status.agent_pid.cast_signed()), None) == Err(Errno::ESRCH) {
            status.reason = Some(format!("the agent is not running; the node was last {}", status.state));
            status.fix = Some("start the service muster-agent".to_owned());
            status.state = NodeState::Offline;
        }
        Ok(status)
    }

    pub(super) fn write(&self, root: &Root) -> Result<()> {
        let path = root.at(FILE);
        fs::create_folders(fs::parent(&path), 0o755)?;
        Ok(fs::publish(&path, &serde_json::to_vec(self)?)?)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let link = self.coordinator.as_ref().filter(|link| Some(&link.cause) != self.reason.as_ref());
        for (label, value) in [
            ("Node", self.name.as_ref().map(ToString::to_string)),
            ("State", Some(self.state.to_string())),
            ("Step", Some(self.step.to_string())),
            ("Since", Some(self.since.to_string())),
            ("Reason", self.reason.clone()),
            ("Fix", self.fix.clone()),
            ("Link", link.map(|link| link.cause.clone())),
        ] {
            value.map_or(Ok(()), |value| writeln!(f, "{label:<7} {value}"))?;
        }
        writeln!(f)?;
        for StepTiming { name, state, duration_ms, .. } in &self.steps {
            match duration_ms {
                Some(millis) => writeln!(f, "  {name:<10} {:>4}.{:03} s", millis / 1000, millis % 1000)?,
                None => writeln!(f, "  {name:<10} {state:>10}")?,
            }
        }
        self.log.iter().try_for_each(|line| writeln!(f, "  | {line}"))
    }
}
