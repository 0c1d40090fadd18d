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
