use crate::host::Stage;
use crate::testing::{Machine, Rig};

async fn apply(rig: &Rig, yaml: &str) -> Vec<String> {
    let mut changes = Vec::new();
    for stage in [Stage::EarlyFiles, Stage::Files, Stage::Links] {
        changes.extend(rig.apply(stage, yaml).await.unwrap());
    }
    changes
}

/// The tests may run as any user.
fn files(entries: &[&str]) -> String {
    let owner = format!("owner: '{}', group: '{}'", nix::unistd::geteuid(), nix::unistd::getegid());
    let entries: Vec<_> = entries.iter().map(|entry| format!("{{{entry}, {owner}}}")).collect();
    format!("files: [{}]\n", entries.join(", "))
}

#[tokio::test]
async fn only_what_muster_created_and_nobody_changed_is_removed() {
    let rig = Rig::new(Machine::bare());
    let machine = &rig.machine;
    machine.write("/etc/replaced", "the image's");
    let section = |text: &str| {
        let plain = ["own", "edited", "replaced", "empty/own"]
            .map(|name| format!("path: /etc/{name}, content: {text}"));
        let folders = ["path: /etc/empty, folder: true", "path: /etc/used, folder: true"];
        files(&[&plain.each_ref().map(String::as_str)[..], &folders].concat())
            + "links: [{path: /etc/link, target: own}]"
    };
    apply(&rig, &section("one")).await;
    apply(&rig, &section("two")).await;
    machine.write("/etc/edited", "by hand");
    machine.write("/etc/used/data", "precious");

    assert_eq!(rig.dry_run(Stage::Links, "{}").await.unwrap()[0], "file /etc/own: removed");
    let removed = ["file /etc/own", "link /etc/link", "file /etc/empty/own", "folder /etc/empty"];
    assert_eq!(apply(&rig, "{}").await, removed.map(|what| format!("{what}: removed")));
    let left = ["edited", "replaced", "used/data"].map(|name| machine.root.text(format!("/etc/{name}")));
    assert_eq!(left, ["by hand", "two", "precious"]);
    assert!(!machine.has("/etc/own") && !machine.has("/etc/empty"));
}

#[tokio::test]
async fn a_file_may_move_to_another_name_of_its_place_or_give_way_to_a_folder() {
    let rig = Rig::new(Machine::bare());
    rig.machine.write("/usr/lib/other", "");
    std::os::unix::fs::symlink("usr/lib", rig.machine.root.at("/lib")).unwrap();
    apply(&rig, &files(&["path: /lib/a, content: a", "path: /b, content: b"])).await;
    apply(&rig, &files(&["path: /usr/lib/a, content: a", "path: /b/c, content: c"])).await;
    assert_eq!(["/usr/lib/a", "/b/c"].map(|path| rig.machine.root.text(path)), ["a", "c"]);
}

#[tokio::test]
async fn a_service_that_muster_defined_is_stopped_and_removed_under_openrc() {
    let rig = Rig::new(Machine::bare());
    let machine = &rig.machine;
    for program in ["openrc-run", "rc-update", "rc-service"] {
        machine.program(program, "");
    }
    machine.write("/etc/init.d/theirs", "");
    let units = "units: [{name: ours, enabled: true, initScript: '#!/sbin/openrc-run'}, {name: theirs, enabled: true}]";
    rig.apply(Stage::Units, units).await.unwrap();
    assert!(machine.has("/etc/runlevels/default/ours"));

    assert_eq!(rig.apply(Stage::Units, "{}").await.unwrap(), ["unit /etc/init.d/ours: removed"]);
    assert_eq!(machine.calls("").last().unwrap(), "rc-service --nodeps ours stop");
    assert!(!machine.has("/etc/runlevels/default/ours") && machine.has("/etc/runlevels/default/theirs"));
}
