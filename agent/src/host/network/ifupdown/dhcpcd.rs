//! dhcpcd, which does IPv6 by itself once it is started for IPv4, and takes its settings from its own file.

use anyhow::Result;

use crate::host::network::link::Link;
use crate::host::network::marks;
use crate::host::network::plan::{Content, Plan};
use crate::system::{Root, programs};

const FILE: &str = "/etc/dhcpcd.conf";

/// Whether `inet dhcp` is sure to start it. busybox has a client of its own.
pub fn is_the_client(root: &Root) -> bool {
    let busybox = programs::find(root, "ifup").and_then(|ifup| ifup.read_link().ok());
    root.at(FILE).exists()
        && programs::find(root, "dhcpcd").is_some()
        && programs::find(root, "dhclient").is_none()
        && !busybox.is_some_and(|target| target.ends_with("busybox"))
}

pub fn plan(root: &Root, plan: &mut Plan, links: &[&Link]) -> Result<()> {
    let Some(found) = Content::read(root, FILE)? else { return Ok(()) };
    let mut sections = String::new();
    for link in links.iter().filter(|link| link.wanted.dhcp || link.wanted.dhcp6) {
        let section = section(link);
        if !found.text.contains(&section) {
            plan.touch(link);
        }
        sections += &section;
    }
    let text = marks::with_block_last(marks::original(&found.text), &sections);
    plan.want(root, FILE, Some(Content { text, mode: found.mode })).map(drop)
}

fn section(link: &Link) -> String {
    let wanted = &link.wanted;
    // Clouds route to the IPv6 address that the MAC gives.
    let mut text = format!("interface {}\nslaac hwaddr\n", link.name);
    for (applies, line) in [
        (!wanted.dhcp, "noipv4\n"),
        (!wanted.accept_ra && !wanted.dhcp6, "noipv6\n"),
        (!wanted.accept_ra, "noipv6rs\n"),
        (wanted.dhcp6, "ia_na\n"),
        (wanted.mtu.is_some(), "nooption interface_mtu\n"),
    ] {
        text += if applies { line } else { "" };
    }
    text.extend(link.metric().map(|metric| format!("metric {metric}\n")));
    text + "\n"
}
