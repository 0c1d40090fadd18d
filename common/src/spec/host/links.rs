//! `links`.

use super::{Distinct, HostScope, HostSection};
use crate::spec::problem::Path;
use crate::spec::values;
use crate::wire::{Host, Link, Reason};

pub(super) fn check(path: &Path, host: &HostSection, paths: &mut Distinct<'_>) {
    for (index, link) in host.links.iter().enumerate() {
        let path = path.key("links").index(index);
        paths.claim(&path.key("path"), values::absolute_path(&link.path));
        if !(1..4096).contains(&link.target.len()) || link.target.contains(char::is_control) {
            paths.problems.error(&path.key("target"), "expected a path, on one line");
        } else if values::absolute_path(&link.target)
            .is_ok_and(|to| values::absolute_path(&link.path) == Ok(to))
        {
            paths.problems.error(&path.key("target"), "a link cannot point to itself");
        }
    }
}

pub(super) fn resolve(scope: &HostScope<'_>, host: &mut Host) -> Result<(), Reason> {
    let path = |link: &Link| values::absolute_path(&link.path).unwrap_or_default();
    let links = scope.merged(|host| &host.links, path).into_iter();
    host.links = links.map(|link| Link { path: path(link), ..link.clone() }).collect();
    // Files are written first, so the two would undo each other at every run.
    for link in &host.links {
        if let Some(file) =
            host.files.iter().find(|file| std::path::Path::new(&file.path).starts_with(&link.path))
        {
            let cause = format!("{} of `files` is in the way of the link {}", file.path, link.path);
            return Err(Reason::new(cause).with_fix("write the file where the link points to"));
        }
    }
    Ok(())
}
