//! `packages`.

use super::{Distinct, HostScope, HostSection};
use crate::spec::problem::{Path, Problems};
use crate::text::printable;
use crate::wire::{Host, Reason};

pub(super) fn check(path: &Path, host: &HostSection, problems: &Problems<'_>) {
    let mut names = Distinct::new(problems);
    for (index, package) in host.packages.iter().enumerate() {
        let path = path.key("packages").index(index);
        names.claim(&path, package_name(&package.name));
        let fields = [
            ("apt", &package.apt),
            ("dnf", &package.dnf),
            ("apk", &package.apk),
            ("zypper", &package.zypper),
        ];
        for (manager, field) in fields {
            match field.as_deref().map(str::trim) {
                Some("") => problems.error(&path.key(manager), "expected a package's name, or `none`"),
                Some(_) => (package.names(field).filter_map(|name| package_name(name).err()))
                    .for_each(|cause| problems.error(&path.key(manager), cause)),
                None => {}
            }
        }
    }
}

/// Nothing that a manager would take for an option, a file, a pattern or a removal.
fn package_name(name: &str) -> Result<String, String> {
    let plain = name.len() <= 128
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "+-._".contains(c));
    let rule = if name.contains(['=', '<', '>']) {
        "versions cannot be chosen here"
    } else if name.contains([' ', ',']) {
        "write each package as an item of its own"
    } else if ["none", "false", "no", "true", "yes"].iter().any(|word| name.eq_ignore_ascii_case(word)) {
        "to leave a package out on one family, write such as `{name: curl, apk: none}`"
    } else if [".deb", ".rpm", ".apk"].iter().any(|ending| name.ends_with(ending)) {
        "install a file with `run`"
    } else if !plain || name.ends_with('-') {
        "use letters, digits and inner `+-._`"
    } else {
        return Ok(name.to_owned());
    };
    Err(format!("`{}` is not a package's name: {rule}", printable(name, 80)))
}

pub(super) fn resolve(scope: &HostScope<'_>, host: &mut Host) -> Result<(), Reason> {
    host.packages =
        scope.merged(|host| &host.packages, |entry| entry.name.clone()).into_iter().cloned().collect();
    Ok(())
}
