//! `packages`.

use super::{Distinct, HostScope, HostSection};
use crate::spec::problem::{Path, Problems};
use crate::wire::{Host, Reason};

pub(super) fn check(path: &Path, host: &HostSection, problems: &Problems<'_>) {
    let mut names = Distinct::new(problems);
    for (index, entry) in host.packages.iter().enumerate() {
        names.claim(&path.key("packages").index(index), Ok(entry.name.clone()));
    }
}

pub(super) fn resolve(scope: &HostScope<'_>, host: &mut Host) -> Result<(), Reason> {
    host.packages =
        scope.merged(|host| &host.packages, |entry| entry.name.clone()).into_iter().cloned().collect();
    Ok(())
}
