//! `preflight` and `binDir`.

use super::{HostScope, HostSection};
use crate::spec::problem::{Path, Problems};
use crate::spec::values;
use crate::wire::{Host, Reason};

pub(super) fn check(path: &Path, host: &HostSection, problems: &Problems<'_>) {
    if let Some(Err(cause)) = host.bin_dir.as_deref().map(values::absolute_path) {
        problems.error(&path.key("binDir"), cause);
    }
}

pub(super) fn resolve(scope: &HostScope<'_>, host: &mut Host) -> Result<(), Reason> {
    host.preflight.fix_boot_options = scope.last(|host| host.preflight.fix_boot_options);
    host.bin_dir = scope.last(|host| values::absolute_path(host.bin_dir.as_ref()?).ok());
    Ok(())
}
