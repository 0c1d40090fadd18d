//! The spec's `sysctl`: set now and, once that has worked, at boot.

use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;

use super::{Job, units};
use crate::halt::Halt;

const KIND: &str = "sysctl";
/// The last file wins, and `99-sysctl.conf` is often there.
const FILE: &str = "/etc/sysctl.d/99-zz-muster.conf";

pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    let (mut lines, mut outcome) = (String::new(), Ok(()));
    for round in 0..3 {
        for (key, value) in job.host.sysctl.iter().filter(|(key, _)| round_of(key) == round) {
            match set(job, key, value) {
                Ok(()) => lines += &format!("{key} = {value}\n"),
                Err(halt) => outcome = outcome.and(Err(halt)),
            }
        }
    }
    job.keep_lines(KIND, FILE, &lines, 0o644).await?;
    if !lines.is_empty() {
        units::keep_in_openrc_boot(job, "sysctl")?;
    }
    outcome
}

/// Keys that overwrite others when they are set come before those.
fn round_of(key: &str) -> u8 {
    match key {
        "net.ipv4.ip_forward" => 0,
        _ if key.contains(".conf.all.") => 1,
        _ => 2,
    }
}

fn set(job: &Job<'_>, key: &str, value: &str) -> Result<(), Halt> {
    let path =
        format!("/proc/sys/{}", if key.contains('/') { key.to_owned() } else { key.replace('.', "/") });
    let file = job.root.at(&path);
    let Some(found) = file.metadata().ok().filter(|found| found.is_file()) else {
        let host = job.host;
        let may_yet_appear =
            !(host.modules.is_empty() && host.network.is_empty() && host.packages.is_empty());
        if job.dry_run && may_yet_appear {
            job.changed(KIND, key, format!("set to {value}"));
            return Ok(());
        }
        return Err(Halt::failed(format!("this kernel has no setting {key}"), fix_for_unknown(&path)));
    };
    if found.mode() & 0o400 == 0 {
        return Err(Halt::failed(format!("{key} is an action and not a setting"), "write to it in `run`"));
    }
    let read = || words(&job.root.text(&path));
    let before = read();
    if before == words(value) {
        return Ok(());
    }
    if !job.dry_run {
        let opened = std::fs::File::options().write(true).truncate(true).open(&file);
        // With no line break, since the kernel may take part of a value and pass over a second write.
        opened.and_then(|mut file| file.write_all(value.as_bytes())).map_err(|error| {
            let fix = match error.kind() {
                ErrorKind::InvalidInput | ErrorKind::NotFound => "give it a value that this kernel takes",
                _ => "take it out of `sysctl`; in a container, set it on the container's host",
            };
            Halt::failed(format!("cannot set {key} to {value}: {error}"), fix)
        })?;
        // The kernel has its own way to write some values, such as 16 for 0x10.
        if read() == before {
            return Ok(());
        }
    }
    job.changed(KIND, key, format!("{before} to {}", words(value)));
    Ok(())
}

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn fix_for_unknown(path: &str) -> &'static str {
    if path.contains("/net/bridge/") {
        "add br_netfilter to `modules`"
    } else if path.contains("nf_conntrack") {
        "add nf_conntrack to `modules`"
    } else if path.contains("/conf/") || path.contains("/neigh/") {
        "correct the key, or bring up the interface that it names"
    } else {
        "correct the key, or add the module that brings it to `modules`"
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Stage::Sysctl;
    use crate::testing::{Machine, Rig, cause};

    #[tokio::test]
    async fn an_unknown_key_is_named_and_is_kept_out_of_the_boot() {
        let rig = Rig::new(Machine::bare());
        rig.machine.write("/proc/sys/vm/swappiness", "60\n");
        let sysctl = "sysctl: {net.bridge.bridge-nf-call-iptables: 1, vm.swappiness: 1}";
        let foreseen = rig.dry_run(Sysctl, &format!("{sysctl}\nmodules: [br_netfilter]")).await.unwrap();
        assert_eq!(foreseen[1], "sysctl vm.swappiness: 60 to 1");

        let halt = rig.apply(Sysctl, sysctl).await.unwrap_err();
        assert_eq!(cause(&halt), "this kernel has no setting net.bridge.bridge-nf-call-iptables");
        assert_eq!(rig.machine.root.text("/proc/sys/vm/swappiness"), "1");
        assert!(rig.machine.root.text(FILE).ends_with("changes.\nvm.swappiness = 1\n"));
        assert_eq!(rig.apply(Sysctl, "{}").await.unwrap(), [format!("sysctl {FILE}: removed")]);
    }
}
