use super::*;

const GIB: u64 = 1 << 30;
const UUID: &str = "3f1c2a9e-77b0-4c5d-9e21-0a1b2c3d4e5f";

fn matching(properties: &str) -> String {
    format!("{{match: {{{properties}}}, mount: /data, format: ext4}}")
}

#[tokio::test]
async fn finds_a_disk_by_what_sysfs_says_with_no_udev() {
    let rig = rig();
    rig.disk(
        "nvme1n1",
        100 * GIB,
        &[("device/serial", "vol0abc123  \n"), ("device/model", "Amazon EBS  \n")],
    );
    rig.disk("sdb", 101 * GIB, &[("device/vpd_pg80", "\0\u{1}\0\t100200300"), ("queue/rotational", "1\n")]);
    rig.disk("vdb", 1_000_204_886_016, &[("serial", &UUID[..20])]);
    rig.disk("sdc", GIB, &[("device/wwid", "naa.6000c29000004c5d9e210a1b2c3d4e5f\n")]);
    rig.disk("sdd", 2 * GIB, &[]);
    rig.link("/dev/disk/by-id/scsi-0HC_Volume_77", "/dev/sdd");
    for name in ["zram0", "mtdblock0", "rbd0", "nbd0", "drbd1000", "zd16"] {
        rig.disk(name, 100 * GIB, &[]);
    }
    rig.disk("loop0", 100 * GIB, &[("ro", "1\n")]);
    for (properties, device) in [
        ("volumeId: vol-0abc123", "nvme1n1"),
        ("volumeId: 100200300", "sdb"),
        ("volumeId: 77", "sdd"),
        (&format!("volumeId: {}", UUID.to_uppercase()), "vdb"),
        ("volumeId: 6000c290-0000-4c5d-9e21-0a1b2c3d4e5f", "sdc"),
        ("serial: VOL0ABC123", "nvme1n1"),
        ("model: amazon ebs", "nvme1n1"),
        ("size: 100G", "nvme1n1"),
        ("size: 1TB", "vdb"),
        ("minSize: 200G", "vdb"),
        ("maxSize: 1GiB", "sdc"),
        ("minSize: 50G, maxSize: 200G, rotational: true", "sdb"),
    ] {
        assert_has(&rig.foreseen_volumes(&matching(properties)).await, &format!("formatted /dev/{device} "));
    }
    for properties in ["volumeId: 10020030", "volumeId: vol-0abc123, size: 50G", "size: 1TiB"] {
        let outcome = rig.volumes(&matching(properties)).await;
        assert_has(
            &outcome,
            &format!("waiting: no disk for /data matches {{{properties}}}; the machine has"),
        );
        assert_has(&outcome, "/dev/nvme1n1 (100GiB, model Amazon EBS, serial vol0abc123)");
    }
}

#[tokio::test]
async fn a_label_is_found_on_a_partition_and_not_on_the_half_of_a_mirror() {
    let rig = rig();
    rig.disk("sdb", 8 * MIB, &[]);
    for (place, device) in [("sdb/sdb1", "/dev/sdb1"), ("sdc", "/dev/sdc")] {
        rig.disk(place, 4 * MIB, &[]);
        rig.make_ext4(device, "data");
    }
    assert_has(&rig.volumes(&matching("label: data")).await, ": /dev/sdb1 (4MiB), /dev/sdc (4MiB) |");
    rig.machine.write("/sys/devices/sdc/holders/md0", "");
    assert_has(&rig.volumes(&matching("label: data")).await, "/data: mounted from /dev/sdb1");
}

#[tokio::test]
async fn no_disk_under_the_system_is_taken_however_it_is_stacked_or_named() {
    let rig = rig();
    for place in "sda sda/sda1 sda/sda2 sdb md0 dm-0 dm-1 sdc sdc/sdc1 sdd sde sdf".split(' ') {
        rig.disk(place, 4 * MIB, &[("serial", place)]);
    }
    for (upper, lower) in [("md0", "sda1"), ("md0", "sdb"), ("dm-0", "md0"), ("dm-1", "md0")] {
        rig.link(&format!("/sys/devices/{upper}/slaves/{lower}"), &format!("/sys/class/block/{lower}"));
    }
    for member in ["sdd", "sde"] {
        rig.link(&format!("/sys/fs/btrfs/1/devices/{member}"), &format!("/sys/devices/{member}"));
    }
    rig.link("/sys/dev/block/254:0", "/sys/devices/dm-0");
    let table = "1 0 254:0 / / rw - ext4 /dev/root rw\n2 1 0:31 / /var rw - btrfs /dev/sdd rw\n";
    rig.machine.write("/proc/self/mountinfo", table);
    rig.machine.write("/proc/swaps", "Filename Type Size\n/dev/sdc1 partition 4\n");
    for (name, purpose) in
        [("sda", "/"), ("sda2", "/"), ("sdb", "/"), ("dm-1", "/"), ("sdc", "swap"), ("sde", "/var")]
    {
        let refusal =
            format!("failed: /dev/{name} is on the disk that holds {purpose}, and is left as it is");
        assert_has(&rig.volumes(&DATA.replace("sdb", name)).await, &refusal);
    }
    assert_has(&rig.volumes(&matching("serial: sdb")).await, "serial sdb) with / on its disk");
    assert_has(&rig.foreseen_volumes(&matching("size: 4MiB")).await, "formatted /dev/sdf ");
}

#[tokio::test]
async fn a_second_matching_disk_that_is_a_moment_late_is_still_seen() {
    let rig = rig();
    rig.disk("sdb", 4 * MIB, &[]);
    let volume = matching("size: 4MiB");
    assert_eq!(
        rig.volumes(&volume).await,
        "waiting: making sure that /dev/sdb stays the only match for /data"
    );
    rig.disk("sdc", 4 * MIB, &[("serial", "late")]);
    let refusal =
        "more than one disk for /data matches {size: 4MiB}: /dev/sdb (4MiB), /dev/sdc (4MiB, serial late)";
    assert_has(&rig.volumes(&volume).await, refusal);
    assert!(rig.machine.calls("").is_empty());
}

#[tokio::test]
async fn a_disk_is_not_taken_from_another_volume_or_use() {
    let rig = rig();
    let beside = async |other: &str| {
        let volumes = format!("{}, {{mount: /other, format: ext4, {other}}}", matching("size: 4MiB"));
        told(rig.apply(Stage::Volumes, &format!("timeouts: {{device: 0s}}\nvolumes: [{volumes}]")).await)
    };
    rig.disk("sdb", 4 * MIB, &[("serial", "b")]);
    assert_has(
        &beside("match: {minSize: 1M}").await,
        "/dev/sdb (4MiB, serial b) matches both /data and /other",
    );
    assert_has(&beside("match: {serial: b}").await, "the machine has /dev/sdb (4MiB, serial b) for /other");
    rig.disk("sdc", 4 * MIB, &[]);
    rig.machine.write("/proc/self/mountinfo", "1 0 0:9 / /pod rw - ext4 /dev/sdc rw\n");
    assert_has(&beside("device: /dev/sdb").await, "/dev/sdc (4MiB) in use");
    rig.disk("sdd", 4 * MIB, &[]);
    let made = beside("device: /dev/sdb").await;
    assert_has(&made, "/data: mounted from /dev/sdd");
    assert_has(&made, "/other: mounted from /dev/sdb");
}
