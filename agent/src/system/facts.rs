//! What the machine says of itself.

use anyhow::{Context, Result};
use muster_common::distro::Arch;
use muster_common::wire::Facts;

use super::Root;
use super::network::Network;

/// All but the cloud's, which take time to get.
pub fn gather(root: &Root) -> Result<Facts> {
    let release = root.text("/etc/os-release") + "\n" + &root.text("/usr/lib/os-release");
    let memory = root.text("/proc/meminfo");
    let kibibytes = field(&memory, "MemTotal:").trim_end_matches(" kB").parse::<u64>().unwrap_or(0);
    let network = Network::read(root)?;
    Ok(Facts {
        hostname: root.text("/proc/sys/kernel/hostname").trim().to_owned(),
        arch: Arch::of_this_build().context("muster does not know this architecture")?,
        os: field(&release, "ID=").to_owned(),
        os_version: field(&release, "VERSION_ID=").to_owned(),
        kernel: root.text("/proc/sys/kernel/osrelease").trim().to_owned(),
        cpus: std::thread::available_parallelism().map_or(1, |count| count.get() as u32),
        memory_bytes: kibibytes * 1024,
        ipv4: network.default_ipv4().map(|address| address.ip),
        ipv6: network.default_ipv6().map(|address| address.ip),
        agent_version: env!("CARGO_PKG_VERSION").to_owned(),
        cloud: None,
    })
}

fn field<'a>(text: &'a str, start: &str) -> &'a str {
    text.lines().find_map(|line| line.strip_prefix(start)).unwrap_or("").trim().trim_matches(['"', '\''])
}
