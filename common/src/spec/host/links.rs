//! `links`.

use super::{Distinct, HostScope, HostSection};
use crate::spec::problem::Path;
use crate::spec::values;
use crate::wire::{Host, Link, Reason};

pub(super) fn check(path: &Path, host: &HostSection, paths: &mut Distinct<'_>) {
    for (index, link) in host.links.iter().enumerate() {
        paths.claim(&path.key("links").index(index).key("path"), values::absolute_path(&link.path));
    }
}

pub(super) fn resolve(scope: &HostScope<'_>, host: &mut Host) -> Result<(), Reason> {
    let path = |link: &Link| values::absolute_path(&link.path).unwrap_or_default();
    let links = scope.merged(|host| &host.links, path).into_iter();
    host.links = links.map(|link| Link { path: path(link), ..link.clone() }).collect();
    Ok(())
}
