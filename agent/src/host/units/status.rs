//! What systemd says of a unit.

use anyhow::{Result, ensure};
use muster_common::wire::Unit;

use crate::system::{Command, Root};

const PROPERTIES: &str = "--property=Id,LoadState,ActiveState,SubState,UnitFileState,FragmentPath,\
    NeedDaemonReload,Job,Result,Type,RemainAfterExit,ExecMainExitTimestampMonotonic,NRestarts";

/// Lines of `Name=value`.
pub struct Status(String);

impl Status {
    /// With one call for all of them. A template has no state, and cannot be asked for.
    pub async fn of(root: &Root, units: &[&Unit]) -> Result<Vec<Self>> {
        if units.is_empty() {
            return Ok(Vec::new());
        }
        let show = Command::find(root, "systemctl")?.args(["show", PROPERTIES]);
        let text = show.args(units.iter().map(|unit| &unit.name)).run().await?;
        let all: Vec<Self> = text.trim().split("\n\n").map(|lines| Self(lines.to_owned())).collect();
        ensure!(all.len() == units.len(), "`systemctl show` did not answer for every unit");
        Ok(all)
    }

    pub fn get(&self, name: &str) -> &str {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default()
    }

    fn is_set(&self, number: &str) -> bool {
        !matches!(self.get(number), "" | "0")
    }

    /// Its real name, if it was asked for by an alias.
    pub fn id(&self) -> &str {
        self.get("Id")
    }

    pub fn is_missing(&self) -> bool {
        self.get("LoadState") == "not-found"
    }

    pub fn is_masked(&self) -> bool {
        self.get("LoadState") == "masked"
    }

    pub fn has_job(&self) -> bool {
        self.is_set("Job")
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self.get("ActiveState"), "inactive" | "failed")
    }

    /// It has ended badly, whether or not systemd will try again.
    pub fn is_failing(&self) -> bool {
        self.get("ActiveState") == "failed"
            || (self.get("SubState").starts_with("auto-restart") && self.get("Result") != "success")
    }

    /// Since it was last started by request.
    pub fn has_crashed(&self) -> bool {
        self.is_failing() || self.is_set("NRestarts")
    }

    /// A one-shot service that has done its work in this boot.
    pub fn has_finished(&self) -> bool {
        (self.get("Type"), self.get("RemainAfterExit"), self.get("Result")) == ("oneshot", "no", "success")
            && self.is_set("ExecMainExitTimestampMonotonic")
    }
}
