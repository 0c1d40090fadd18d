use super::super::restore;
use super::*;

#[tokio::test]
async fn a_late_disk_is_awaited_up_to_the_deadline_with_no_line_in_fstab() {
    let rig = rig();
    let late = "the device /dev/sdb for /data has not appeared";
    assert_eq!(rig.foreseen_volumes(DATA).await, format!("/data: awaited, since {late}"));
    assert_eq!(rig.volumes(DATA).await, format!("waiting: {late}"));
    let impatient = format!("timeouts: {{device: 0s}}\nvolumes: [{DATA}]");
    assert_has(
        &told(rig.apply(Stage::Volumes, &impatient).await),
        &format!("failed: still after 0s, {late}"),
    );
    assert!(!rig.machine.has("/etc/fstab"));
    rig.disk("sdb", 4 * MIB, &[]);
    assert_has(&told(rig.apply(Stage::Volumes, &impatient).await), "added to /etc/fstab");
}

#[tokio::test]
async fn no_line_is_written_for_a_volume_that_is_not_mounted() {
    let rig = rig();
    rig.disk("sdb", 4 * MIB, &[]);
    rig.machine.program("mount", "exit 32");
    assert_has(&rig.volumes(DATA).await, "failed (exit status: 32)");
    rig.machine.write("/data/old/file", "");
    assert_has(&rig.volumes(DATA).await, "/data/old/file");
    assert!(!rig.machine.has("/etc/fstab"));
}

#[tokio::test]
async fn a_line_of_someone_else_is_kept_if_it_means_the_same_disk() {
    let rig = rig();
    rig.disk("sdb", 4 * MIB, &[]);
    let (theirs, blank) = ("LABEL=old /data ext4 defaults 0 2\n", rig.digest("/dev/sdb"));
    rig.machine.write("/etc/fstab", theirs);
    assert_eq!(rig.volumes(DATA).await, "failed: /etc/fstab mounts LABEL=old at /data | remove that line");
    assert_eq!(rig.digest("/dev/sdb"), blank);
    rig.make_ext4("/dev/sdb", "old");
    assert_eq!([rig.volumes(DATA).await, rig.volumes(DATA).await], ["/data: mounted from /dev/sdb", ""]);
    assert_eq!(rig.machine.root.text("/etc/fstab"), theirs);
}

/// The volume was made, and after a reboot its name leads to a blank disk.
async fn renumbered() -> Rig {
    let rig = rig();
    rig.disk("sdb", 4 * MIB, &[]);
    assert_has(&rig.volumes(DATA).await, "added to /etc/fstab");
    std::fs::rename(rig.machine.root.at("/dev/sdb"), rig.machine.root.at("/detached")).unwrap();
    rig.disk("sdb", 4 * MIB, &[]);
    rig.unmount_all();
    rig
}

fn attach_as_sdc(rig: &Rig) {
    rig.disk("sdc", 4 * MIB, &[]);
    std::fs::rename(rig.machine.root.at("/detached"), rig.machine.root.at("/dev/sdc")).unwrap();
}

#[tokio::test]
async fn a_known_volume_is_found_by_its_uuid_until_its_line_is_deleted() {
    let rig = renumbered().await;
    let (fstab, blank) = (rig.machine.root.text("/etc/fstab"), rig.digest("/dev/sdb"));
    assert_has(&rig.volumes(DATA).await, "for /data has not appeared");
    attach_as_sdc(&rig);
    assert_eq!(rig.volumes(DATA).await, "/data: mounted from /dev/sdc");
    assert_eq!((rig.machine.root.text("/etc/fstab"), rig.digest("/dev/sdb")), (fstab, blank));

    rig.unmount_all();
    rig.machine.write("/etc/fstab", "# muster volume\n");
    assert_has(&rig.volumes(DATA).await, "formatted /dev/sdb");
}

#[tokio::test]
async fn a_second_run_starts_no_program_where_udev_links_the_uuid() {
    let rig = rig();
    rig.disk("sdb", 4 * MIB, &[]);
    rig.volumes(DATA).await;
    let line = super::super::fstab::own_line(&rig.machine.root.text("/etc/fstab"), "/data").unwrap();
    rig.link(&format!("/dev/disk/by-uuid/{}", line.uuid), "/dev/sdb");
    let before = rig.machine.calls("");
    assert_eq!((rig.volumes(DATA).await, rig.machine.calls("")), (String::new(), before));
}

#[tokio::test]
async fn the_mount_that_boot_makes_is_not_raced() {
    let rig = renumbered().await;
    attach_as_sdc(&rig);
    rig.machine.program("mount", &format!("{MOUNT}; exit 32"));
    assert_eq!(rig.volumes(DATA).await, "/data: mounted from /dev/sdc");
    rig.unmount_all();
    rig.machine
        .program("systemctl", "echo '1 1 0:9 / /data rw - ext4 /dev/sdc rw' >\"$ROOT/proc/self/mountinfo\"");
    assert_eq!(restore(&rig.machine.root, &["/data".into()]).await, Ok(()));
    assert_eq!(rig.machine.calls("mount").len(), 2);
}

#[tokio::test]
async fn options_that_do_not_work_stay_out_of_fstab() {
    let rig = rig();
    rig.disk("sdb", 4 * MIB, &[]);
    rig.volumes(DATA).await;
    rig.machine.program("mount", "case $4 in *typo*) exit 32;; esac");
    for (option, works) in [("typo", false), ("noatime", true)] {
        let outcome = rig.volumes(&DATA.replace('}', &format!(", options: [{option}]}}"))).await;
        assert_eq!(outcome == format!("/data: options set to {option}"), works, "{outcome}");
        assert_eq!(rig.machine.root.text("/etc/fstab").contains(option), works);
    }
}

#[tokio::test]
async fn a_name_that_has_moved_to_another_volumes_disk_is_neither_mounted_nor_offered_a_wipe() {
    let rig = renumbered().await;
    attach_as_sdc(&rig);
    let before = rig.digest("/dev/sdc");
    for (point, format) in [("/a", "xfs"), ("/z", "ext4")] {
        let outcome =
            rig.volumes(&format!("{DATA}, {{device: /dev/sdc, mount: {point}, format: {format}}}")).await;
        assert_has(&outcome, &format!("for {point} holds the filesystem of /data, and is left as it is"));
        assert!(!outcome.contains("wipe") && !rig.machine.root.text("/etc/fstab").contains(point));
    }
    assert_eq!(rig.digest("/dev/sdc"), before);
}

#[tokio::test]
async fn an_empty_filesystem_gets_the_selinux_label_of_its_place_once() {
    let rig = rig();
    rig.disk("sdb", 4 * MIB, &[]);
    rig.machine.write("/sys/fs/selinux/enforce", "1");
    rig.machine.program("restorecon", "");
    rig.foreseen_volumes(DATA).await;
    assert_has(&rig.volumes(DATA).await, "added to /etc/fstab");
    rig.volumes(DATA).await;
    assert_eq!(rig.machine.calls("restorecon"), ["restorecon /data"]);
}
