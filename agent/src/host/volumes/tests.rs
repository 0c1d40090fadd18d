//! Real `blkid` and `mkfs.ext4` work on an image file; `mount` only writes down its calls.

use std::os::unix::fs::{FileExt, symlink};

use super::*;
use crate::system::programs;
use crate::testing::Machine;

const DEVICE: &str = "/dev/disk/by-id/data";

fn machine_with_disk() -> (Machine, std::fs::File) {
    let machine = Machine::booted();
    for tool in ["blkid", "mkfs.ext4"] {
        let real = programs::find(&Root::new("/"), tool).expect("these tests need util-linux and e2fsprogs");
        symlink(real, machine.root.at("/usr/bin").join(tool)).unwrap();
    }
    machine.program("mount", "");
    machine.write(DEVICE, "");
    let disk = std::fs::OpenOptions::new().write(true).open(machine.root.at(DEVICE)).unwrap();
    disk.set_len(32 << 20).unwrap();
    (machine, disk)
}

/// Why the volume is not mounted, or nothing.
async fn attempt(machine: &Machine, format: Filesystem) -> String {
    let volume =
        Volume { device: DEVICE.into(), mount: "/data".into(), format: Some(format), options: vec![] };
    match apply(&machine.root, &Store::open(&machine.root).unwrap(), &[volume]).await {
        Ok(()) => String::new(),
        Err(Halt::Failed { reason, .. } | Halt::Waiting { reason, .. }) => reason.cause,
        Err(other) => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn formats_once_and_never_over_a_filesystem() {
    let (machine, _disk) = machine_with_disk();
    assert_eq!(attempt(&machine, Filesystem::Ext4).await, "");
    assert_eq!(machine.calls("mount"), [format!("mount -t ext4 -o defaults {DEVICE} /data")]);
    // The line holds the UUID, which another mkfs would change.
    let fstab = machine.root.text("/etc/fstab");
    assert!(fstab.ends_with(" /data ext4 nofail,x-systemd.device-timeout=30s 0 0\n"), "{fstab}");
    assert_eq!(
        attempt(&machine, Filesystem::Xfs).await,
        format!("{DEVICE} holds ext4, not xfs, and is left as it is")
    );
    assert_eq!(attempt(&machine, Filesystem::Ext4).await, "");
    assert_eq!(machine.root.text("/etc/fstab"), fstab);
}

#[tokio::test]
async fn unknown_data_is_formatted_over_only_where_the_agents_own_mkfs_left_it() {
    let (machine, disk) = machine_with_disk();
    let refused = format!("{DEVICE} holds data of an unknown kind at byte 5000, and is left as it is");
    machine.program("mkfs.xfs", "exit 1");
    assert!(attempt(&machine, Filesystem::Xfs).await.contains("mkfs.xfs"));
    disk.write_all_at(b"x", 5000).unwrap();
    machine.write("/sys/dev/block/0:0/serial", "another disk");
    assert_eq!(attempt(&machine, Filesystem::Ext4).await, refused);
    machine.write("/sys/dev/block/0:0/serial", "");
    assert_eq!(attempt(&machine, Filesystem::Ext4).await, "");
    assert!(!machine.has("/var/lib/muster/formatting.json"));
}

#[tokio::test]
async fn no_fstab_line_is_written_for_a_volume_that_is_not_mounted() {
    let (machine, _disk) = machine_with_disk();
    machine.program("mount", "exit 32");
    assert!(attempt(&machine, Filesystem::Ext4).await.ends_with("failed (exit status: 32)"));
    machine.write("/data/old/file", "");
    assert!(attempt(&machine, Filesystem::Ext4).await.ends_with("/data/old/file"));
    std::fs::remove_file(machine.root.at(DEVICE)).unwrap();
    assert_eq!(
        attempt(&machine, Filesystem::Ext4).await,
        format!("the device {DEVICE} for /data has not appeared")
    );
    assert!(!machine.has("/etc/fstab"));
}

const MOUNTED: &str = "1 1 8:32 / /data rw - ext4 /dev/sdc rw";

/// The volume was made, and its name now leads to a blank disk. The real one is at `/dev/sdc`.
async fn renumbered() -> Machine {
    let (machine, _disk) = machine_with_disk();
    assert_eq!(attempt(&machine, Filesystem::Ext4).await, "");
    std::fs::rename(machine.root.at(DEVICE), machine.root.at("/dev/sdc")).unwrap();
    std::fs::File::create(machine.root.at(DEVICE)).unwrap().set_len(32 << 20).unwrap();
    machine
}

fn is_blank(machine: &Machine) -> bool {
    std::fs::read(machine.root.at(DEVICE)).unwrap()[..4096].iter().all(|byte| *byte == 0)
}

#[tokio::test]
async fn a_known_volume_is_found_by_its_uuid_until_its_line_is_deleted() {
    let machine = renumbered().await;
    let fstab = machine.root.text("/etc/fstab");
    assert!(attempt(&machine, Filesystem::Ext4).await.ends_with("for /data has not appeared"));
    machine.write("/sys/class/block/sdc/dev", "");
    assert_eq!(attempt(&machine, Filesystem::Ext4).await, "");
    assert!(machine.calls("mount")[1].ends_with(" /dev/sdc /data"));
    assert_eq!(machine.root.text("/etc/fstab"), fstab);

    machine.write("/etc/fstab", &fstab.replace("# muster volume\n", ""));
    assert!(attempt(&machine, Filesystem::Ext4).await.starts_with("/etc/fstab mounts UUID="));
    assert!(is_blank(&machine));
    machine.write("/etc/fstab", "# muster volume\n");
    assert_eq!(attempt(&machine, Filesystem::Ext4).await, "");
    assert!(!is_blank(&machine));
}

#[tokio::test]
async fn the_mount_that_boot_makes_is_not_raced() {
    let machine = renumbered().await;
    machine.write("/sys/class/block/sdc/dev", "");
    let boot_mounts = format!("echo '{MOUNTED}' >\"$ROOT/proc/self/mountinfo\"");
    machine.program("mount", &format!("{boot_mounts}; exit 32"));
    assert_eq!(attempt(&machine, Filesystem::Ext4).await, "");
    machine.write("/proc/self/mountinfo", "");
    machine.program("systemctl", &boot_mounts);
    assert_eq!(restore(&machine.root, &["/data".into()]).await, Ok(()));
    assert_eq!(machine.calls("mount").len(), 2);
}

#[tokio::test]
async fn options_that_do_not_work_stay_out_of_fstab() {
    let machine = renumbered().await;
    machine.write("/proc/self/mountinfo", MOUNTED);
    machine.program("mount", "case $4 in *typo*) exit 32;; esac");
    for (option, works) in [("typo", false), ("noatime", true)] {
        let options = vec![option.into()];
        let volume = Volume { device: DEVICE.into(), mount: "/data".into(), format: None, options };
        let outcome = apply(&machine.root, &Store::open(&machine.root).unwrap(), &[volume]).await;
        assert_eq!((outcome.is_ok(), machine.root.text("/etc/fstab").contains(option)), (works, works));
    }
}
