use std::os::unix::fs::FileExt;

use super::*;
use crate::host::volumes::probe::SECTOR;

const MADE: &str =
    "/data: formatted /dev/sdb as ext4; /data: mounted from /dev/sdb; /data: added to /etc/fstab";

fn wiping(refusal: &str) -> String {
    let request = refusal.split_once("`wipe: ").unwrap_or_else(|| panic!("{refusal}")).1;
    DATA.replace('}', &format!(", wipe: {}}}", request.split_once('`').unwrap().0))
}

fn forget_the_volume(rig: &Rig) {
    rig.unmount_all();
    rig.machine.write("/etc/fstab", "");
}

#[tokio::test]
async fn formats_once_and_never_over_a_filesystem() {
    let rig = rig();
    rig.disk("sdb", 4 * MIB, &[]);
    let blank = rig.digest("/dev/sdb");
    assert_eq!(rig.foreseen_volumes(DATA).await, MADE);
    assert!(rig.digest("/dev/sdb") == blank && !rig.machine.has("/data") && !rig.machine.has("/etc/fstab"));

    assert_eq!(rig.volumes(DATA).await, MADE);
    let (fstab, made) = (rig.machine.root.text("/etc/fstab"), rig.digest("/dev/sdb"));
    assert!(fstab.ends_with(" /data ext4 nofail,x-systemd.device-timeout=30s 0 0\n"), "{fstab}");
    assert_eq!(rig.volumes(DATA).await, "");
    let xfs = DATA.replace("ext4", "xfs");
    assert_has(&rig.volumes(&xfs).await, "holds ext4, not xfs, and is left as it is");
    forget_the_volume(&rig);
    assert_has(&rig.volumes(&xfs).await, "holds ext4, not xfs, and is left as it is");
    assert_eq!(rig.volumes(DATA).await, "/data: mounted from /dev/sdb; /data: added to /etc/fstab");
    assert_eq!((rig.machine.root.text("/etc/fstab"), rig.digest("/dev/sdb")), (fstab, made));
}

#[tokio::test]
async fn noise_is_blank_only_on_request_and_only_with_nothing_else_among_it() {
    let rig = rig();
    let disk = rig.disk("sdb", 4 * MIB, &[]);
    let digests = (0..MIB as u32 / 32).map(|seed| Sha256::of(seed.to_le_bytes()).to_string());
    let hex = digests.collect::<String>();
    let noise: Vec<_> =
        (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
    disk.write_all_at(&noise, 0).unwrap();
    assert_has(&rig.volumes(DATA).await, "holds data of an unknown kind at byte 0");

    let encrypted = DATA.replace('}', ", noiseIsBlank: true}");
    disk.write_all_at(&[b'x'; SECTOR], 8192).unwrap();
    assert_has(&rig.volumes(&encrypted).await, "holds data of an unknown kind at byte 8192");
    disk.write_all_at(&noise, 0).unwrap();
    assert_eq!(rig.volumes(&encrypted).await, MADE);

    // With its first superblock lost, a filesystem still shows in its tables.
    forget_the_volume(&rig);
    disk.write_all_at(&noise[..4096], 0).unwrap();
    assert_has(&rig.volumes(&encrypted).await, "holds data of an unknown kind");
}

#[tokio::test]
async fn a_missing_mkfs_names_its_package_unless_a_dry_run_would_have_installed_it() {
    let rig = rig();
    rig.disk("sdb", 4 * MIB, &[]);
    let xfs = DATA.replace("ext4", "xfs");
    let missing = "failed: `mkfs.xfs` is not installed | add xfsprogs to `host.packages` or to the image";
    assert_eq!([rig.volumes(&xfs).await, rig.foreseen_volumes(&xfs).await], [missing, missing]);
    let section = format!("packages: [xfsprogs]\nvolumes: [{xfs}]");
    assert_has(&told(rig.dry_run(Stage::Volumes, &section).await), "formatted /dev/sdb as xfs");
}

#[tokio::test]
async fn unknown_data_is_formatted_over_only_where_the_agents_own_mkfs_left_it() {
    let rig = rig();
    let disk = rig.disk("sdb", 4 * MIB, &[("serial", "one")]);
    rig.machine.program("mkfs.xfs", "exit 1");
    assert_has(&rig.volumes(&DATA.replace("ext4", "xfs")).await, "mkfs.xfs");
    disk.write_all_at(b"x", 5000).unwrap();
    rig.machine.write("/sys/devices/sdb/serial", "another");
    assert_has(&rig.volumes(DATA).await, "holds data of an unknown kind at byte 5000");
    rig.machine.write("/sys/devices/sdb/serial", "one");
    assert_eq!(rig.volumes(DATA).await, MADE);
    assert!(!rig.machine.has("/var/lib/muster/formatting.json"));
}

#[tokio::test]
async fn what_the_blkid_of_busybox_overlooks_still_stops_the_step() {
    const RAID: &[u8] = &[0xfc, 0x4e, 0x2b, 0xa9];
    // It exits 0 whatever it finds, and knows filesystems only.
    let ext4 = r#"echo "$2: UUID=\"1\" TYPE=\"ext4\"""#;
    for (blkid, offset, bytes, why) in [
        ("", 510, &[0x55, 0xaa][..], "has a partition table"),
        (ext4, 509, &[1, 0x55, 0xaa], "has a partition table"),
        ("", 512, b"LABELONE", "holds LVM2_member"),
        ("", 0, b"LUKS\xba\xbe", "holds crypto_LUKS"),
        ("", 4096, RAID, "holds linux_raid_member"),
        (ext4, 4 * MIB - 8192, RAID, "holds linux_raid_member"),
        ("", 4 * MIB - 1, b"x", "holds data of an unknown kind"),
        ("echo 'I/O error' >&2; exit 2", 0, b"", "blkid cannot tell"),
    ] {
        let rig = rig();
        rig.machine.program("blkid", blkid);
        rig.disk("sdb", 4 * MIB, &[]).write_all_at(bytes, offset).unwrap();
        let before = rig.digest("/dev/sdb");
        assert_has(&rig.volumes(DATA).await, why);
        assert!(rig.digest("/dev/sdb") == before && rig.machine.calls("mount").is_empty());
    }
    let rig = rig();
    rig.machine.program("blkid", &format!("test -e \"$ROOT/made\" && {ext4}; exit 0"));
    std::fs::remove_file(rig.machine.root.at("/usr/bin/mkfs.ext4")).unwrap();
    rig.machine.program("mkfs.ext4", "touch \"$ROOT/made\"");
    rig.disk("sdb", 4 * MIB, &[]);
    assert_eq!(rig.volumes(DATA).await, MADE);
}

#[tokio::test]
async fn a_wipe_fits_one_content_on_one_disk_and_fires_once() {
    let rig = rig();
    let fill = |serial: &str, data: &[u8]| {
        rig.disk("sdb", 4 * MIB, &[("serial", serial)]).write_all_at(data, 5000).unwrap();
    };
    fill("one", b"old");
    let request = wiping(&rig.volumes(DATA).await);
    for (serial, data) in [("clone", b"old"), ("one", b"new")] {
        fill(serial, data);
        assert_has(&rig.volumes(&request).await, "is spent or for other content");
    }
    fill("one", b"old");
    let (before, wiped) = (rig.digest("/dev/sdb"), "/data: wiped /dev/sdb, which holds data of an unknown");
    assert_has(&rig.foreseen_volumes(&request).await, wiped);
    rig.machine.write("/sys/devices/sdb/holders/dm-0", "");
    assert_has(&rig.volumes(&request).await, "is in use");
    std::fs::remove_file(rig.machine.root.at("/sys/devices/sdb/holders/dm-0")).unwrap();
    assert_eq!(rig.digest("/dev/sdb"), before);

    assert_has(&rig.volumes(&request).await, wiped);
    assert_eq!(rig.volumes(&request).await, "");

    // A backup is restored to the same disk.
    forget_the_volume(&rig);
    fill("one", b"old");
    let refusal = rig.volumes(&request).await;
    assert_has(&refusal, "is spent or for other content");
    assert_eq!(rig.digest("/dev/sdb"), before);
    assert_has(&rig.volumes(&wiping(&refusal)).await, wiped);
}

#[tokio::test]
async fn a_wipe_that_a_power_cut_interrupts_is_finished_while_it_is_still_asked_for() {
    let rig = rig();
    // With no serial number, only the mark on it tells after the reboot that this is the disk.
    let disk = rig.disk("sdb", 4 * MIB, &[]);
    rig.disk("sdb/sdb1", MIB, &[]);
    let request = wiping(&rig.volumes(DATA).await);
    rig.machine.program("blockdev", "exit 1");
    assert_has(&rig.volumes(&request).await, "blockdev --rereadpt");
    // What had not reached the disk, and what the next boot finds.
    disk.write_all_at(b"left over", 5000).unwrap();
    std::fs::remove_dir_all(rig.machine.root.at("/sys/devices/sdb/sdb1")).unwrap();
    rig.machine.write("/proc/sys/kernel/random/boot_id", "next");

    let refusal = rig.volumes(DATA).await;
    assert_has(&refusal, "is half wiped");
    assert_eq!(wiping(&refusal), request);
    assert_eq!(rig.volumes(&request).await, format!("/data: wiped /dev/sdb, which is half wiped; {MADE}"));
}
