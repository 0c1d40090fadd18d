//! `dns` and `search` on a machine where nothing carries them from the manager to `/etc/resolv.conf`.

use anyhow::Result;

use super::link::Link;
use super::manager::Manager;
use super::marks;
use super::plan::{Content, Plan};
use crate::system::{Root, programs};

const FILE: &str = "/etc/resolv.conf";
/// What dhcpcd puts at the top whenever it writes the file anew.
const DHCPCD_HEAD: &str = "/etc/resolv.conf.head";
const RESOLVED_STUB: &str = "nameserver 127.0.0.53";

pub fn plan(root: &Root, plan: &mut Plan, links: &[Link]) -> Result<()> {
    let has_keeper = root.at(FILE).is_symlink() || marks::original(&root.text(FILE)).contains(RESOLVED_STUB);
    let unserved = links.iter().filter(|link| match link.manager {
        Manager::NetworkManager => false,
        Manager::Ifupdown => !has_keeper && programs::find(root, "resolvconf").is_none(),
        Manager::Netplan | Manager::Networkd => !has_keeper,
    });
    let (mut lines, mut domains, mut dhcpcd) = (String::new(), Vec::new(), false);
    for link in unserved {
        lines.extend(link.wanted.dns.iter().map(|server| format!("nameserver {server}\n")));
        domains.extend(link.wanted.search.iter().map(String::as_str));
        dhcpcd |= link.manager == Manager::Ifupdown && programs::find(root, "dhcpcd").is_some();
    }
    if !domains.is_empty() {
        lines += &format!("search {}\n", domains.join(" "));
    }
    put_first(root, plan, DHCPCD_HEAD, if dhcpcd { &lines } else { "" })?;
    put_first(root, plan, FILE, &lines)
}

fn put_first(root: &Root, plan: &mut Plan, path: &str, lines: &str) -> Result<()> {
    let block = marks::block(lines);
    let found = Content::read(root, path)?;
    let (before, mode) = found.as_ref().map_or(("", 0o644), |found| (&found.text, found.mode));
    let others = marks::original(before);
    if if block.is_empty() { others == before } else { before.contains(&block) } {
        return Ok(());
    }
    let mut text = block;
    for line in others.split_inclusive('\n') {
        // Of several such lines, only the last would count.
        let competes =
            lines.contains("search ") && (line.starts_with("search") || line.starts_with("domain"));
        text += &if competes { marks::hidden(line) } else { line.to_owned() };
    }
    plan.want(root, path, (path == FILE || !text.is_empty()).then_some(Content { text, mode })).map(drop)
}
