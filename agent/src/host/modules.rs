//! The spec's `modules`: loaded now and, once that has worked, at boot.

use super::{Job, units};
use crate::halt::Halt;
use crate::system::{Command, Root};

const KIND: &str = "module";
/// Read by systemd and by OpenRC's service `modules`.
const FILE: &str = "/etc/modules-load.d/muster.conf";

pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    let (mut lines, mut outcome) = (String::new(), Ok(()));
    for name in &job.host.modules {
        match load(job, name).await {
            Ok(()) => lines += &format!("{name}\n"),
            Err(halt) => outcome = outcome.and(Err(halt)),
        }
    }
    job.keep_lines(KIND, FILE, &lines, 0o644).await?;
    if !lines.is_empty() {
        units::keep_in_openrc_boot(job, "modules")?;
    }
    outcome
}

async fn load(job: &Job<'_>, name: &str) -> Result<(), Halt> {
    let root = job.root;
    if is_present(root, name) {
        return Ok(());
    }
    if !job.dry_run {
        let count = || root.text("/proc/modules").lines().count();
        let before = count();
        let modprobe = Command::find(root, "modprobe");
        let modprobe = modprobe.map_err(|error| Halt::from_error(&error, "add `kmod` to `packages`"))?;
        modprobe.arg(name).run().await.map_err(|error| Halt::from_error(&error, &fix(root)))?;
        // An alias never shows under its own name, and what it stands for may have been there.
        if count() == before {
            return Ok(());
        }
    }
    job.changed(KIND, name, "loaded");
    Ok(())
}

fn folder(root: &Root) -> String {
    format!("/lib/modules/{}", root.text("/proc/sys/kernel/osrelease").trim())
}

/// Loaded or built in. The kernel writes `_` for every `-`.
fn is_present(root: &Root, name: &str) -> bool {
    let name = name.replace('-', "_");
    let file = format!("/{name}.ko");
    root.at(format!("/sys/module/{name}")).exists()
        || root
            .text(folder(root) + "/modules.builtin")
            .replace('-', "_")
            .lines()
            .any(|line| line.ends_with(&file))
}

fn fix(root: &Root) -> String {
    let folder = folder(root);
    if !root.at(&folder).exists() {
        return format!("the running kernel has no {folder}; if it was upgraded, reboot into the new one");
    }
    "correct the name, or add the package that has it, such as linux-modules-extra or kernel-modules-extra"
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Stage::Modules;
    use crate::testing::{Machine, Rig};

    fn rig() -> Rig {
        let machine = Machine::bare();
        machine.write("/proc/sys/kernel/osrelease", "6.1.0\n");
        machine.write("/lib/modules/6.1.0/modules.builtin", "kernel/drivers/md/dm-mod.ko\n");
        machine.write("/sys/module/overlay/initstate", "live\n");
        machine.program(
            "modprobe",
            r#"case $1 in
            iscsi-tcp) mkdir "$ROOT/sys/module/iscsi_tcp"; echo iscsi_tcp 24576 0 - Live >>"$ROOT/proc/modules";;
            fs-overlay) ;;
            *) echo "modprobe: FATAL: Module $1 not found in directory /lib/modules/6.1.0" >&2; exit 1;;
            esac"#,
        );
        Rig::new(machine)
    }

    #[tokio::test]
    async fn loads_only_what_is_neither_loaded_nor_built_in() {
        let (rig, section) = (rig(), "modules: [overlay, dm_mod, iscsi_tcp, iscsi-tcp]");
        let changes = ["module iscsi-tcp: loaded".to_owned(), format!("module {FILE}: written")];
        assert_eq!(rig.dry_run(Modules, section).await.unwrap(), changes);
        assert_eq!(rig.apply(Modules, section).await.unwrap(), changes);
        assert!(rig.apply(Modules, section).await.unwrap().is_empty());
        assert_eq!(rig.machine.calls(""), ["modprobe iscsi-tcp"]);
        assert!(rig.machine.root.text(FILE).ends_with("\noverlay\ndm_mod\niscsi-tcp\n"));

        rig.apply(Modules, "modules: [fs-overlay]").await.unwrap();
        assert!(rig.apply(Modules, "modules: [fs-overlay]").await.unwrap().is_empty());
        assert_eq!(rig.apply(Modules, "{}").await.unwrap(), [format!("module {FILE}: removed")]);
    }

    #[tokio::test]
    async fn one_that_does_not_load_is_kept_out_of_the_boot() {
        let rig = rig();
        let Err(Halt::Failed { reason, log }) = rig.apply(Modules, "modules: [nope, iscsi-tcp]").await else {
            panic!()
        };
        assert!(reason.fix.unwrap().contains("linux-modules-extra"));
        assert!(log[0].contains("Module nope not found"));
        assert!(rig.machine.root.text(FILE).ends_with("changes.\niscsi-tcp\n"));
    }

    #[tokio::test]
    async fn openrc_is_made_to_read_the_file_at_boot() {
        let rig = rig();
        rig.machine.program("openrc-run", "");
        rig.machine.write("/etc/init.d/modules", "");
        rig.apply(Modules, "modules: [overlay]").await.unwrap();
        assert!(rig.machine.has("/etc/runlevels/boot/modules"));
    }
}
