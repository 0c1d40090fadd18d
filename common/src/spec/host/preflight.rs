//! `preflight` and `binDir`.

use super::{HostScope, HostSection};
use crate::spec::problem::{Path, Problems};
use crate::spec::values;
use crate::wire::{Check, Host, Reason};

pub(super) fn check(path: &Path, host: &HostSection, problems: &Problems<'_>) {
    for (index, name) in host.preflight.skip.iter().enumerate() {
        if let Err(cause) = name.parse::<Check>() {
            problems.error(&path.key("preflight").key("skip").index(index), cause);
        }
    }
    if let Some(Err(cause)) = host.bin_dir.as_deref().map(values::absolute_path) {
        problems.error(&path.key("binDir"), cause);
    }
}

pub(super) fn resolve(scope: &HostScope<'_>, host: &mut Host) -> Result<(), Reason> {
    let skipped =
        |check: &&Check| scope.all(|host| &host.preflight.skip).any(|name| name.parse() == Ok(**check));
    host.preflight.skip = Check::ALL.iter().filter(skipped).map(Check::to_string).collect();
    host.preflight.fix_boot_options = scope.last(|host| host.preflight.fix_boot_options);
    host.bin_dir = scope.last(|host| values::absolute_path(host.bin_dir.as_ref()?).ok());
    Ok(())
}
