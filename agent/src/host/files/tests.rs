//! These give files to other users, so they need root.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use muster_common::digest::Sha256;

use crate::host::Stage;
use crate::testing::{Machine, Rig, cause};

fn rig() -> Rig {
    let rig = Rig::new(Machine::bare());
    rig.machine.write("/etc/passwd", "app:x:1500:1500::/home/app:/bin/sh\n");
    rig.machine.write("/etc/group", "app:x:1500:\n");
    rig.machine.write("/home/app/.profile", "");
    chown(rig.machine.root.at("/home/app"), Some(1500), Some(1500)).unwrap();
    rig
}

fn access(rig: &Rig, path: &str) -> String {
    let found = rig.machine.root.at(path).symlink_metadata().unwrap();
    format!("{}:{} {:o}", found.uid(), found.gid(), found.mode() & 0o7777)
}

async fn converge(rig: &Rig, yaml: &str) -> Vec<String> {
    let foreseen = rig.dry_run(Stage::Files, yaml).await.unwrap();
    assert_eq!(rig.apply(Stage::Files, yaml).await.unwrap(), foreseen);
    assert_eq!(rig.apply(Stage::Files, yaml).await.unwrap(), [""; 0]);
    foreseen
}

#[tokio::test]
async fn files_and_folders_get_their_owner_and_mode_and_changes_say_what_differed() {
    let rig = rig();
    let yaml = "files:
      - {path: /srv/data, folder: true, owner: app, mode: 2750}
      - {path: /etc/new/key, content: one, secret: true, dirMode: 0710, owner: app}
      - {path: /home/app/.config/run, content: '', mode: 4755, owner: app, group: app}";
    assert_eq!(converge(&rig, yaml).await.len(), 3);
    let paths =
        ["/srv", "/srv/data", "/etc/new", "/etc/new/key", "/home/app/.config", "/home/app/.config/run"];
    let expected = ["0:0 755", "1500:0 2750", "0:0 710", "1500:0 600", "1500:1500 755", "1500:1500 4755"];
    assert_eq!(paths.map(|path| access(&rig, path)), expected);

    symlink("passwd", rig.machine.root.at("/etc/resolv.conf")).unwrap();
    let yaml = "files:
      - {path: /srv/data, folder: true, owner: app}
      - {path: /etc/new/key, content: two, mode: 640, group: app}
      - {path: /etc/resolv.conf, content: ''}";
    let expected = [
        "file /etc/new/key: new content, mode 0600 to 0640, owner 1500:0 to 0:app",
        "file /etc/resolv.conf: written in place of a link to passwd",
        "folder /srv/data: mode 02750 to 0755",
    ];
    assert_eq!(converge(&rig, yaml).await, expected);
    assert!(rig.machine.root.text("/etc/passwd").starts_with("app:"));
}

#[tokio::test]
async fn a_fault_in_one_entry_leaves_all_unwritten() {
    let rig = rig();
    for (entry, expected) in [
        ("path: /home/app, content: x", "/home/app is a folder, where a file should be"),
        ("path: /etc/passwd/a, content: x", "/etc/passwd is a file, where a folder should be"),
        ("path: /etc/passwd, folder: true", "/etc/passwd is a file, where a folder should be"),
        ("path: /b, content: x, owner: ap", "cannot find the owner of /b: there is no user `ap`"),
    ] {
        let yaml = format!("files: [{{path: /a, content: x}}, {{{entry}}}]");
        assert_eq!(cause(&rig.dry_run(Stage::Files, &yaml).await.unwrap_err()), expected);
        assert_eq!(cause(&rig.apply(Stage::Files, &yaml).await.unwrap_err()), expected);
        assert!(!rig.machine.has("/a"));
    }
    let yaml = "{users: [{name: soon}], files: [{path: /a, content: x, owner: soon}]}";
    assert_eq!(rig.dry_run(Stage::Files, yaml).await.unwrap(), ["file /a: created with mode 0644"]);
}

#[tokio::test]
async fn only_links_that_root_alone_could_have_placed_are_followed() {
    let rig = rig();
    let at = |path: &str| rig.machine.root.at(path);
    for (folder, mode) in [("/tmp", 0o1777), ("/shared", 0o777)] {
        fs::create_dir(at(folder)).unwrap();
        fs::set_permissions(at(folder), PermissionsExt::from_mode(mode)).unwrap();
    }
    for (link, owner) in
        [("/home/app/mine", 1500), ("/home/app/moved", 0), ("/tmp/a", 1500), ("/shared/a", 0)]
    {
        symlink("/etc", at(link)).unwrap();
        std::os::unix::fs::lchown(at(link), Some(owner), None).unwrap();
        for entry in [format!("{link}/passwd, content: x"), format!("{link}, folder: true, owner: app")] {
            let halt = rig.apply(Stage::Files, &format!("files: [{{path: {entry}}}]")).await.unwrap_err();
            assert!(cause(&halt).starts_with(&format!("{link} is a symbolic link that a user")));
        }
    }
    assert_eq!(access(&rig, "/etc"), "0:0 755");

    symlink("/etc/../var/opt", at("/opt")).unwrap();
    symlink(at("/etc/passwd"), at("/home/app/.b.muster-new")).unwrap();
    converge(&rig, "files: [{path: /opt/a, content: x}, {path: /home/app/b, content: y}]").await;
    assert_eq!(["/var/opt/a", "/home/app/b"].map(|path| rig.machine.root.text(path)), ["x", "y"]);
    assert!(rig.machine.root.text("/etc/passwd").starts_with("app:"));

    let twice = "files: [{path: /opt/c, content: x}, {path: /var/opt/c, content: y}]";
    let halt = rig.apply(Stage::Files, twice).await.unwrap_err();
    assert_eq!(cause(&halt), "two entries of the spec both lead to /var/opt/c");
    assert_eq!(fs::read_dir(at("/var/opt")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_url_is_fetched_only_when_the_file_differs() {
    let rig = rig();
    let (text, digest) = ("large".repeat(50_000), Sha256::of("large".repeat(50_000)));
    let entry =
        |path| format!("{{path: {path}, source: 'https://example.com/a', sha256: {digest}, mode: 0755}}");
    let yaml = format!("files: [{}, {}]", entry("/opt/a"), entry("/opt/b"));
    assert_eq!(rig.dry_run(Stage::Files, &yaml).await.unwrap().len(), 2);
    rig.machine.write(&format!("/upstream/{digest}"), &text);
    converge(&rig, &yaml).await;
    assert!(rig.machine.root.text("/opt/b") == text && access(&rig, "/opt/b") == "0:0 755");
    assert_eq!(fs::read_dir(rig.store.path("downloads")).unwrap().count(), 0);

    fs::remove_dir_all(rig.machine.root.at("/upstream")).unwrap();
    assert_eq!(converge(&rig, &yaml).await, [""; 0]);
    rig.machine.write("/opt/a", "damaged");
    assert!(rig.apply(Stage::Files, &yaml).await.is_err());
}

#[tokio::test]
async fn many_files_take_one_lookup_and_one_restorecon_which_is_repeated_if_it_is_cut_off() {
    let rig = rig();
    let machine = &rig.machine;
    machine.write("/sys/fs/selinux/enforce", "1");
    machine.program("getent", "echo core:x:500:500::/var/home/core:/bin/bash");
    machine.program("restorecon", "false");
    let name = "n".repeat(253);
    let entries: Vec<_> =
        (10..40).map(|n| format!("{{path: /etc/new/{name}{n}, content: x, owner: core}}")).collect();
    let yaml = format!("files: [{}]", entries.join(","));
    assert!(rig.apply(Stage::Files, &yaml).await.is_err());
    assert_eq!(machine.calls(""), ["getent passwd core", "restorecon -i -f /var/lib/muster/unlabeled"]);

    machine.program("restorecon", "cp \"$3\" \"$ROOT/labeled\"");
    assert_eq!(converge(&rig, &yaml).await, [""; 0]);
    assert_eq!(machine.calls("restorecon").len(), 2);
    let labeled = machine.root.text("/labeled");
    assert!(labeled.lines().count() == 31 && labeled.contains("/etc/new\n"));
}

#[tokio::test]
async fn early_files_have_a_stage_of_their_own() {
    let rig = rig();
    let yaml = "files: [{path: /early, content: x, early: true}, {path: /late, content: x}]";
    assert_eq!(rig.apply(Stage::EarlyFiles, yaml).await.unwrap(), ["file /early: created with mode 0644"]);
    assert_eq!(converge(&rig, yaml).await, ["file /late: created with mode 0644"]);
}
