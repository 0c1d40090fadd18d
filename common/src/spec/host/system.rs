//! `hostname`, `modules`, `sysctl` and `environment`.

use super::{HostScope, HostSection};
use crate::spec::problem::{Path, Problems};
use crate::wire::{Host, Reason};

pub(super) fn check(path: &Path, host: &HostSection, problems: &Problems<'_>) {
    if let Some(hostname) = &host.hostname {
        hostname.check(&path.key("hostname"), problems, |_| Ok(()));
    }
}

pub(super) fn resolve(scope: &HostScope<'_>, host: &mut Host) -> Result<(), Reason> {
    let hostname = scope.last(|host| host.hostname.as_ref());
    host.hostname = hostname.map(|name| scope.values.expand(name)).transpose()?;
    host.modules = scope.merged(|host| &host.modules, String::clone).into_iter().cloned().collect();
    for section in &scope.sections {
        host.sysctl.extend(section.sysctl.clone());
        host.environment.extend(section.environment.clone());
    }
    Ok(())
}
