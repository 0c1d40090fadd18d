//! `run` and `hooks`.

use super::{HostScope, HostSection};
use crate::secret::Secret;
use crate::spec::problem::{Path, Problems};
use crate::wire::{Hook, Hooks, Host, Reason};

pub(super) fn check(path: &Path, host: &HostSection, problems: &Problems<'_>) {
    check_scripts(&path.key("run"), &host.run, problems);
    for (name, hook) in host.hooks.named() {
        let path = path.key("hooks").key(name);
        check_scripts(&path.key("before"), &hook.before, problems);
        check_scripts(&path.key("after"), &hook.after, problems);
    }
}

fn check_scripts(path: &Path, scripts: &[Secret], problems: &Problems<'_>) {
    for (index, script) in scripts.iter().enumerate() {
        if script.expose().trim().is_empty() || script.expose().contains('\0') {
            problems.error(&path.index(index), "a command cannot be empty or hold a NUL");
        }
    }
}

/// The spec's own line endings are gone by now, but not those of a file that a tool has quoted into it.
pub(super) fn with_unix_endings(text: &str) -> String {
    text.trim_start_matches('\u{feff}').trim_end_matches('\r').replace("\r\n", "\n")
}

fn appended(scope: &HostScope<'_>, list: &dyn Fn(&HostSection) -> &Vec<Secret>) -> Vec<Secret> {
    scope.all(list).map(|script| Secret::new(with_unix_endings(script.expose()))).collect()
}

pub(super) fn resolve(scope: &HostScope<'_>, host: &mut Host) -> Result<(), Reason> {
    host.run = appended(scope, &|host| &host.run);
    let hook = |of: fn(&Hooks) -> &Hook| Hook {
        before: appended(scope, &|host| &of(&host.hooks).before),
        after: appended(scope, &|host| &of(&host.hooks).after),
    };
    host.hooks = Hooks {
        apply: hook(|hooks| &hooks.apply),
        upgrade: hook(|hooks| &hooks.upgrade),
        backup: hook(|hooks| &hooks.backup),
        reset: hook(|hooks| &hooks.reset),
    };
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
