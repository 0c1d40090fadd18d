//! The spec's `hostname`: now, at boot, and in `/etc/hosts`.

use std::io::ErrorKind;

use anyhow::{Context, Result};
use muster_common::text::printable;
use nix::unistd::{AccessFlags, access};

use super::{Job, units};
use crate::halt::Halt;
use crate::system::{Command, fs};

const KIND: &str = "hostname";
const KERNEL: &str = "/proc/sys/kernel/hostname";
const HOSTS: &str = "/etc/hosts";
const HOSTS_MARK: &str = "# muster hostname";
pub const CLOUD_INIT: &str = "/etc/cloud/cloud.cfg.d/99-muster-hostname.cfg";
const SUSE_DHCP: &str = "/etc/sysconfig/network/dhcp";

pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    let Some(name) = &job.host.hostname else { return Ok(job.take_back(KIND, CLOUD_INIT)?) };
    let short = name.split('.').next().unwrap_or(name);
    if job.root.at("/etc/cloud").is_dir() {
        // The names are for `manage_etc_hosts`, which writes that file anew at each boot.
        let lines = format!("preserve_hostname: true\nhostname: \"{short}\"\nfqdn: \"{name}\"\n");
        job.keep_lines(KIND, CLOUD_INIT, &lines, 0o644).await?;
    }
    // The two stages would undo each other's work for ever.
    let is_ours = |path: &str| !job.host.files.iter().any(|file| file.path == path);
    if is_ours(SUSE_DHCP) {
        keep_from_dhcp(job).await?;
    }
    if is_ours(HOSTS) {
        make_resolvable(job, name, short).await?;
    }
    if is_ours("/etc/hostname") && job.root.text("/etc/hostname").trim() != name {
        job.keep(KIND, "/etc/hostname", &format!("{name}\n"), 0o644).await?;
    }
    units::keep_in_openrc_boot(job, "hostname")?;
    Ok(set_now(job, name).await?)
}

/// wicked, unlike other DHCP clients, puts a lease's name above `/etc/hostname`.
async fn keep_from_dhcp(job: &Job<'_>) -> Result<()> {
    let before = job.root.text(SUSE_DHCP);
    let mut after = before.clone();
    for setting in ["DHCLIENT_SET_HOSTNAME", "DHCLIENT6_SET_HOSTNAME"] {
        after = after.replace(&format!("{setting}=\"yes\""), &format!("{setting}=\"no\""));
    }
    if after == before { Ok(()) } else { job.keep(KIND, SUSE_DHCP, &after, 0o644).await }
}

/// sudo and others look the machine's own name up, and stall on DNS if it is not here.
async fn make_resolvable(job: &Job<'_>, name: &str, short: &str) -> Result<()> {
    let file = job.root.at(HOSTS);
    // A file that is read-only, or is not text, is someone else's to keep.
    let Ok(before) = String::from_utf8(fs::read(&file)?.unwrap_or_default()) else { return Ok(()) };
    let after = with_name(&before, name, short);
    if after == before || (file.exists() && access(&file, AccessFlags::W_OK).is_err()) {
        return Ok(());
    }
    let is_mount_point = |error: &anyhow::Error| {
        error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::ResourceBusy)
    };
    match job.keep(KIND, HOSTS, &after, 0o644).await {
        Err(error) if is_mount_point(&error) => {
            std::fs::write(&file, after).context("cannot write /etc/hosts")?;
            job.changed(KIND, HOSTS, "written");
            Ok(())
        }
        kept => kept,
    }
}

/// The agent's one line is there only while no other has the name.
fn with_name(hosts: &str, name: &str, short: &str) -> String {
    let own = format!(
        "127.0.1.1 {name}{} {HOSTS_MARK}\n",
        if short == name { String::new() } else { format!(" {short}") }
    );
    let has_name = |line: &str| {
        let entry = line.split('#').next().unwrap_or_default();
        entry.split_whitespace().skip(1).any(|listed| listed.eq_ignore_ascii_case(name))
    };
    let kept =
        hosts.split_inclusive('\n').filter(|line| *line == own || !line.trim_end().ends_with(HOSTS_MARK));
    let mut text: String = kept.collect();
    if !text.lines().any(has_name) {
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text += &own;
    }
    text
}

async fn set_now(job: &Job<'_>, name: &str) -> Result<()> {
    let before = job.root.text(KERNEL);
    if before.trim() == name {
        return Ok(());
    }
    // A container's /proc/sys is read-only, though the system call is allowed.
    if !job.dry_run && std::fs::write(job.root.at(KERNEL), name).is_err() {
        Command::find(job.root, "hostname")?.arg(name).run().await?;
    }
    job.changed(KIND, name, format!("set, in place of {}", printable(before.trim(), 64)));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Stage::Hostname;
    use crate::testing::{Machine, Rig};

    #[tokio::test]
    async fn lasts_through_cloud_init_and_dhcp_and_keeps_one_line_in_hosts() {
        let rig = Rig::new(Machine::bare());
        let text = |path: &str| rig.machine.root.text(path);
        rig.machine.write(KERNEL, "stock\n");
        rig.machine.write(HOSTS, "127.0.0.1 localhost # a.example.com");
        rig.machine.write("/etc/cloud/cloud.cfg", "");
        rig.machine.write(SUSE_DHCP, "A=\"yes\"\nDHCLIENT_SET_HOSTNAME=\"yes\"\n");

        let foreseen = rig.dry_run(Hostname, "hostname: a.example.com").await.unwrap();
        assert_eq!(rig.apply(Hostname, "hostname: a.example.com").await.unwrap(), foreseen);
        assert_eq!(foreseen[4], "hostname a.example.com: set, in place of stock");
        assert_eq!([text(KERNEL), text("/etc/hostname")], ["a.example.com", "a.example.com\n"]);
        assert!(text(HOSTS).ends_with("\n127.0.1.1 a.example.com a # muster hostname\n"));
        assert_eq!(text(SUSE_DHCP), "A=\"yes\"\nDHCLIENT_SET_HOSTNAME=\"no\"\n");
        assert!(rig.apply(Hostname, "hostname: a.example.com").await.unwrap().is_empty());

        rig.apply(Hostname, "hostname: b").await.unwrap();
        assert_eq!(text(HOSTS), "127.0.0.1 localhost # a.example.com\n127.0.1.1 b # muster hostname\n");
        assert_eq!(rig.apply(Hostname, "{}").await.unwrap(), [format!("hostname {CLOUD_INIT}: removed")]);
    }

    #[tokio::test]
    async fn leaves_hosts_alone_if_it_has_the_name_or_comes_from_files() {
        let rig = Rig::new(Machine::bare());
        rig.machine.write(KERNEL, "stock\n");
        rig.machine.write(HOSTS, "10.0.0.5 A\n");
        rig.apply(Hostname, "hostname: a").await.unwrap();
        rig.apply(Hostname, "{hostname: b, files: [{path: /etc/hosts, content: x}]}").await.unwrap();
        assert_eq!(rig.machine.root.text(HOSTS), "10.0.0.5 A\n");
    }
}
