//! These give files to other users, so they need root.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown, symlink};

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use crate::halt::Halt;
use crate::host::Stage;
use crate::testing::{Machine, Rig, cause};

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f";
const HASH: &str = "$6$salt$aaaaaaaaaaaaaaaaaaaaaaaa";

/// With the account files of a host where `adduser -D old` has been run.
fn rig() -> Rig {
    let rig = Rig::new(Machine::bare());
    rig.machine.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\nold:x:1000:1000:Old:/home/old:/bin/ash\n");
    rig.machine.write("/etc/shadow", "root:*:1::::::\nold:!:1:0:99999:7:::\n");
    rig.machine.write("/etc/group", "root:x:0:\nadm:x:4:root\nwheel:x:10:old\nold:x:1000:\n");
    rig
}

fn line(rig: &Rig, file: &str, name: &str) -> String {
    let text = rig.machine.root.text(format!("/etc/{file}"));
    text.lines().find(|line| line.starts_with(&format!("{name}:"))).unwrap_or("").to_owned()
}

async fn converge(rig: &Rig, yaml: &str) -> Vec<String> {
    let foreseen = rig.dry_run(Stage::Users, yaml).await.unwrap();
    assert_eq!(rig.apply(Stage::Users, yaml).await.unwrap(), foreseen);
    assert_eq!(rig.apply(Stage::Users, yaml).await.unwrap(), [""; 0]);
    foreseen
}

#[tokio::test]
async fn new_accounts_follow_the_hosts_settings_and_no_other_byte_changes() {
    let rig = rig();
    let machine = &rig.machine;
    machine.write("/etc/login.defs", "UID_MIN\t\t 2000\nUMASK 027\n");
    machine.write("/etc/default/useradd", "# HOME=/no\nSHELL=/bin/bash\n");
    machine.write("/etc/subuid", "old:100000:65536\n");
    machine.write("/etc/skel/.config/a", "text");
    fs::write(machine.root.at("/etc/passwd"), b"# caf\xe9\nroot:x:0:0::/root:/bin/sh\n+::::::").unwrap();
    let yaml = "{groups: [team, {name: svc, system: true}], users: [{name: ops, comment: Zoë, groups: [adm, b]}, \
                {name: b, uid: 2000, gid: 3000}, {name: svc, system: true}, {name: c, primaryGroup: team}]}";
    converge(&rig, yaml).await;
    let added = "ops:x:2001:2001:Zoë:/home/ops:/bin/bash\nb:x:2000:3000::/home/b:/bin/bash\n\
                 svc:x:1999:999::/home/svc:/bin/false\nc:x:2002:3001::/home/c:/bin/bash\n";
    let expected = [b"# caf\xe9\nroot:x:0:0::/root:/bin/sh\n", added.as_bytes(), b"+::::::\n"].concat();
    assert_eq!(
        fs::read(machine.root.at("/etc/passwd")).unwrap(),
        expected,
        "{}",
        machine.root.text("/etc/passwd")
    );
    assert_eq!(["adm", "b"].map(|group| line(&rig, "group", group)), ["adm:x:4:root,ops", "b:x:3000:ops"]);
    assert_eq!(line(&rig, "subuid", "ops"), "ops:165536:65536");
    assert!(line(&rig, "shadow", "ops").starts_with("ops:*:"));
    assert_eq!(
        (machine.mode("/home/ops"), machine.has("/home/svc"), machine.has("/etc/gshadow")),
        (0o750, false, false)
    );
    assert_eq!(machine.root.at("/home/ops/.config/a").metadata().unwrap().uid(), 2001);
}

#[tokio::test]
async fn what_leaves_the_spec_is_taken_back_and_what_others_gave_stays() {
    let rig = rig();
    let (machine, keys) = (&rig.machine, "/home/old/.ssh/authorized_keys");
    machine.program("sudo", "");
    machine.write("/bin/sh", "");
    machine.write(keys, &format!("{KEY} theirs\n{KEY} both"));
    let yaml = format!(
        "users: [{{name: old, shell: /bin/sh, groups: [adm, wheel], sudo: true, passwordHash: {HASH}, \
         sshAuthorizedKeys: [{KEY} both, {KEY} ours]}}]"
    );
    let expected = [
        "user old: shell `/bin/ash` to `/bin/sh`",
        "user old: password set",
        "user old: added to adm",
        "sudo old: granted",
        "keys /home/old/.ssh/authorized_keys: 1 added",
    ];
    assert_eq!(converge(&rig, &yaml).await, expected);
    assert_eq!(machine.root.text("/etc/sudoers.d/90-muster"), "old ALL=(ALL:ALL) NOPASSWD: ALL # muster\n");
    assert_eq!(converge(&rig, &yaml.replace("ours", "next")).await.len(), 1);
    assert_eq!(machine.root.text(keys), format!("{KEY} theirs\n{KEY} both\n{KEY} next\n"));

    assert_eq!(converge(&rig, "users: []").await.len(), 4);
    assert_eq!(machine.root.text(keys), format!("{KEY} theirs\n{KEY} both\n"));
    assert_eq!(["adm", "wheel"].map(|group| line(&rig, "group", group)), ["adm:x:4:root", "wheel:x:10:old"]);
    assert_eq!(line(&rig, "passwd", "old"), "old:x:1000:1000:Old:/home/old:/bin/sh");
    assert!(line(&rig, "shadow", "old").starts_with("old:*:") && !machine.has("/etc/sudoers.d/90-muster"));
    assert_eq!(machine.calls(""), [""; 0]);
}

#[tokio::test]
async fn keys_unlock_what_adduser_left_locked_and_not_what_an_administrator_locked() {
    let rig = rig();
    let yaml = format!("users: [{{name: old, sshAuthorizedKeys: [{KEY}]}}]");
    assert_eq!(converge(&rig, &yaml).await[0], "user old: unlocked for SSH keys");
    assert_eq!(
        ["", "/authorized_keys"].map(|end| rig.machine.mode(&format!("/home/old/.ssh{end}"))),
        [0o700, 0o600]
    );
    rig.machine.write("/etc/shadow", "old:!*:1::::::\n");
    assert_eq!(converge(&rig, &yaml).await, [""; 0]);
    rig.machine.write("/etc/shadow", "old:!$6$a$b:1::::::\n");
    converge(&rig, &format!("users: [{{name: old, passwordHash: {HASH}}}]")).await;
    assert!(line(&rig, "shadow", "old").starts_with(&format!("old:!{HASH}:")));
}

#[tokio::test]
async fn a_link_in_a_home_is_not_followed_and_saves_nobodys_rights() {
    let rig = rig();
    let machine = &rig.machine;
    converge(&rig, &format!("users: [{{name: ops, sudo: true, sshAuthorizedKeys: [{KEY}]}}]")).await;
    machine.write("/root/.ssh/authorized_keys", "root's\n");
    fs::rename(machine.root.at("/home/ops/.ssh"), machine.root.at("/home/ops/hidden")).unwrap();
    symlink("/root/.ssh", machine.root.at("/home/ops/.ssh")).unwrap();
    let yaml = format!("users: [{{name: ops, sshAuthorizedKeys: [{KEY} new]}}]");
    let halt = rig.apply(Stage::Users, &yaml).await.unwrap_err();
    assert!(cause(&halt).starts_with("/home/ops/.ssh is a symbolic link"));
    assert_eq!(machine.root.text("/root/.ssh/authorized_keys"), "root's\n");
    assert!(!machine.has("/etc/sudoers.d/90-muster"));

    fs::remove_file(machine.root.at("/home/ops/.ssh")).unwrap();
    fs::rename(machine.root.at("/home/ops/hidden"), machine.root.at("/home/ops/.ssh")).unwrap();
    assert_eq!(converge(&rig, &yaml).await, ["keys /home/ops/.ssh/authorized_keys: 1 added, 1 removed"]);
}

#[tokio::test]
async fn doas_gets_a_drop_in_where_it_reads_them_and_marked_lines_elsewhere() {
    let rig = rig();
    let (machine, rule) = (&rig.machine, "permit nopass \"old\" # muster\n");
    machine.program("doas", "");
    machine.write("/etc/doas.conf", "permit :wheel\n");
    assert_eq!(converge(&rig, "users: [{name: old, sudo: true}]").await, ["doas old: granted"]);
    assert_eq!(machine.root.text("/etc/doas.conf"), format!("permit :wheel\n{rule}"));
    fs::create_dir(machine.root.at("/etc/doas.d")).unwrap();
    converge(&rig, "users: [{name: old, sudo: true}]").await;
    let texts = ["/etc/doas.conf", "/etc/doas.d/90-muster.conf"].map(|path| machine.root.text(path));
    assert_eq!(texts, ["permit :wheel\n", rule]);
    assert!(!machine.has("/etc/sudoers.d"));
}

#[tokio::test]
async fn on_fedora_coreos_accounts_in_usr_lib_count_and_shadow_keeps_its_label() {
    let rig = rig();
    let machine = &rig.machine;
    machine
        .write("/etc/nsswitch.conf", "passwd:     files altfiles systemd\ngroup: files altfiles systemd\n");
    machine.write("/usr/lib/passwd", "chrony:x:999:992::/var/lib/chrony:/sbin/nologin\n");
    machine.write("/usr/lib/group", "docker:x:999:\n");
    machine.program(
        "getent",
        "db=$1; shift; for key; do grep -E \"^$key:|:x:$key:\" \"$ROOT/usr/lib/$db\"; done",
    );
    machine.write("/sys/fs/selinux/enforce", "1");
    ["restorecon", "chcon"].iter().for_each(|name| machine.program(name, ""));
    let yaml = "users: [{name: svc, system: true, groups: [docker]}]";
    converge(&rig, yaml).await;
    assert!(line(&rig, "passwd", "svc").starts_with("svc:x:998:998:"));
    assert_eq!(line(&rig, "group", "docker"), "docker:x:999:svc");
    assert_eq!(machine.calls("chcon")[1], "chcon --reference /etc/shadow /etc/.shadow.muster-new");
    let calls = machine.calls("").len();
    converge(&rig, yaml).await;
    assert_eq!(machine.calls("").len(), calls);

    let halt = rig.apply(Stage::Users, "users: [{name: chrony, shell: /bin/sh}]").await.unwrap_err();
    assert_eq!(cause(&halt), "the user chrony is not in /etc/passwd, so its shell cannot be changed");
}

#[tokio::test]
async fn a_clash_is_refused_and_nothing_is_written() {
    let rig = rig();
    rig.machine.write("/etc/sudoers", "root ALL=(ALL) ALL\n");
    for (user, expected) in [
        ("name: old, uid: 7", "the user old has the number 1000, and the spec says 7"),
        ("name: old, shell: /bin/bash", "there is no /bin/bash, so as a shell it would lock old out"),
        ("name: b, uid: 0", "the user b cannot have the number 0, which is root's"),
        ("name: b, groups: [whel]", "there is no group `whel` for the user b"),
        ("name: wheel", "the user wheel cannot have a group of its own: there is a group `wheel` already"),
        (
            "name: b, sudo: true",
            "/etc/sudoers does not read /etc/sudoers.d, so `sudo: true` would have no effect",
        ),
    ] {
        let halt = rig.apply(Stage::Users, &format!("users: [{{name: a}}, {{{user}}}]")).await.unwrap_err();
        assert_eq!(cause(&halt), expected);
        assert!(line(&rig, "passwd", "a").is_empty() && !rig.machine.has("/home"));
    }
}

#[tokio::test]
async fn a_run_waits_for_the_lock_and_finishes_after_a_power_cut_between_the_files() {
    let rig = rig();
    let (machine, yaml) = (&rig.machine, "users: [{name: ops}]");
    machine.write("/etc/skel/.profile", "text");
    let lock = fs::File::create(machine.root.at("/etc/.pwd.lock")).unwrap();
    let whole = |kind| libc::flock { l_type: kind as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    fcntl(&lock, FcntlArg::F_OFD_SETLK(&whole(libc::F_WRLCK))).unwrap();
    assert!(matches!(rig.apply(Stage::Users, yaml).await, Err(Halt::Waiting { .. })));
    assert!(line(&rig, "passwd", "ops").is_empty() && !machine.has("/etc/.shadow.muster-new"));
    assert!(!machine.has("/home/ops"), "the lock's holder may give its number away");
    fcntl(&lock, FcntlArg::F_OFD_SETLK(&whole(libc::F_UNLCK))).unwrap();

    // As if the home had been begun and the group file replaced, and no other.
    fs::create_dir_all(machine.root.at("/home/ops")).unwrap();
    chown(machine.root.at("/home/ops"), Some(1001), Some(1001)).unwrap();
    machine.write("/etc/group", "ops:x:1001:\n");
    assert_eq!(converge(&rig, yaml).await, ["user ops: created with uid 1001"]);
    assert_eq!(machine.root.text("/home/ops/.profile"), "text");
}

#[tokio::test]
async fn a_home_from_an_earlier_machine_keeps_its_numbers() {
    let rig = rig();
    rig.machine.write("/home/b/notes", "");
    chown(rig.machine.root.at("/home/b"), Some(1001), Some(1005)).unwrap();
    converge(&rig, "users: [{name: a}, {name: b}]").await;
    assert!(
        line(&rig, "passwd", "a").starts_with("a:x:1002:")
            && line(&rig, "passwd", "b").starts_with("b:x:1001:1005:")
    );
}
