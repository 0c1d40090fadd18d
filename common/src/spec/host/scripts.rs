//! `run` and `hooks`.

use super::{HostScope, HostSection};
use crate::spec::problem::{Path, Problems};
use crate::wire::{Host, Reason};

pub(super) fn check(path: &Path, host: &HostSection, problems: &Problems<'_>) {
    for (index, script) in host.run.iter().enumerate() {
        if script.expose().trim().is_empty() || script.expose().contains('\0') {
            problems.error(&path.key("run").index(index), "a command cannot be empty or hold a NUL");
        }
    }
}

pub(super) fn resolve(scope: &HostScope<'_>, host: &mut Host) -> Result<(), Reason> {
    host.run = scope.all(|host| &host.run).cloned().collect();
    for (name, value) in scope.vars {
        host.run_environment.insert(format!("MUSTER_VAR_{}", name.to_uppercase()), value.clone());
    }
    for (variable, name) in [("NODE", "node.name"), ("POOL", "pool.name"), ("CLUSTER", "cluster.name")] {
        // A section that is applied locally has no pool or cluster.
        if let Ok(value) = (scope.values.0)(name) {
            host.run_environment.insert(format!("MUSTER_{variable}"), value);
        }
    }
    Ok(())
}
