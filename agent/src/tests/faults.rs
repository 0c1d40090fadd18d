//! What a kill, a full disk or a damaged file leaves for the agent to find.

use std::os::unix::process::{CommandExt, ExitStatusExt};

use muster_common::wire::NodeState;

use super::*;
use crate::host::scripts;
use crate::progress::Status;
use crate::state::{RECORD, Record, Store};
use crate::system::fs;

const K0S: &str = "/usr/local/bin/k0s";

fn download() -> String {
    format!("/usr/local/bin/.muster-downloads/{}", Sha256::of(testing::binary(Distro::K0s)))
}

impl Scene {
    async fn of_a_member() -> Self {
        let scene = Self::new().await;
        scene.order(1, &scene.assignment(Distro::K0s, Role::Controller), serve());
        scene.with_agent(scene.started()).await;
        scene
    }

    async fn prepared(&self) {
        self.report("prepared", |report| report.standing.prepared).await;
    }

    /// Runs an agent until it has said why it cannot begin.
    async fn standstill(&self) -> Status {
        let root = &self.machine.root;
        let failed = || Status::read(root).ok().filter(|status| status.state == NodeState::Failed);
        tokio::select! {
            ended = agent::run_once_it_can(root) => panic!("the agent ended: {ended:?}"),
            status = eventually("the standstill", failed) => status,
        }
    }
}

#[tokio::test]
async fn a_member_with_a_damaged_file_says_what_to_do_and_changes_nothing() {
    for (name, fix) in [
        ("record.json", "run `muster node replace`"),
        ("node.key", "run `muster node replace`"),
        ("identity.json", "run user-data"),
        ("config.json", "run user-data"),
    ] {
        let (scene, path) = (Scene::of_a_member().await, format!("/var/lib/muster/{name}"));
        scene.machine.write(&path, "\0");
        let calls = scene.machine.calls("");
        let status = scene.standstill().await;
        assert!(status.reason.unwrap().contains(&format!("{path} is damaged")), "{name}");
        assert!(status.fix.unwrap().starts_with(fix), "{name}");
        assert!(scene.machine.root.text("/dev/console").contains(fix), "{name}");
        assert_eq!((scene.machine.calls(""), scene.machine.root.text(&path)), (calls, "\0".to_owned()));
    }
}

#[tokio::test]
async fn user_data_mends_a_damaged_identity_or_config_and_keeps_the_key() {
    for name in ["identity.json", "config.json"] {
        let scene = Scene::of_a_member().await;
        let key = scene.machine.root.text("/var/lib/muster/node.key");
        scene.machine.write(&format!("/var/lib/muster/{name}"), "{");
        if name == "identity.json" {
            let refusal = scene.install(Sha256::of("another CA")).await.unwrap_err().to_string();
            assert!(refusal.starts_with("this machine is a node of another coordinator"), "{refusal}");
        }
        scene.install(scene.server.fingerprint()).await.unwrap();
        scene.with_agent(scene.started()).await;
        assert_eq!(scene.machine.root.text("/var/lib/muster/node.key"), key);
    }
}

#[tokio::test]
async fn what_can_be_had_again_is_replaced_unaided() {
    let scene = Scene::new().await;
    let files =
        ["node.key", "hardware.json", "assignment.json"].map(|name| format!("/var/lib/muster/{name}"));
    files.iter().for_each(|path| scene.machine.write(path, "{"));
    scene.server.deliver(1, &scene.assignment(Distro::K0s, Role::Worker));
    scene.with_agent(scene.prepared()).await;
    assert_eq!(files.map(|path| scene.machine.root.text(path) == "{"), [false; 3]);
}

#[tokio::test]
async fn an_assignment_that_cannot_be_stored_is_reported_until_it_can() {
    let scene = Scene::of_a_member().await;
    let obstacle = scene.machine.root.at("/var/lib/muster/.assignment.json.muster-new");
    std::fs::create_dir(&obstacle).unwrap();
    let story = async {
        scene.started().await;
        scene.order(2, &scene.assignment(Distro::K0s, Role::Controller), Order::Serve { servers: vec![] });
        let report = scene.reason("cannot write").await;
        assert_eq!((report.state, report.generation.number), (NodeState::Failed, 1));
        std::fs::remove_dir(&obstacle).unwrap();
        let caught_up = scene.report("generation 2", |report| report.generation.number == 2).await;
        assert_ne!(caught_up.state, NodeState::Failed);
    };
    scene.with_agent(story).await;
}

#[tokio::test]
async fn a_new_config_that_the_next_run_finishes_is_no_drift() {
    let scene = Scene::new().await;
    let assignment = scene.assignment(Distro::K0s, Role::Controller);
    let obstacle = scene.machine.root.at("/etc/k0s/.k0s.yaml.muster-new");
    scene.order(1, &assignment, found(1));
    let story = async {
        scene.started().await;
        std::fs::create_dir(&obstacle).unwrap();
        scene.order(2, &assignment, serve());
        scene.reason("cannot write").await;
    };
    scene.with_agent(story).await;
    std::fs::remove_dir(&obstacle).unwrap();
    let story = async {
        let report = scene.report("generation 2", |report| report.generation.number == 2).await;
        assert!(scene.is_enabled("k0scontroller") && report.drift.repaired.is_empty(), "{:?}", report.drift);
    };
    scene.with_agent(story).await;
}

#[tokio::test]
async fn a_start_clears_away_a_document_that_was_never_finished() {
    let (scene, left) = (Scene::new().await, "/var/lib/muster/.update.json.muster-new");
    scene.machine.write(left, "{");
    scene.with_agent(async { drop(scene.report("a report", |_| true).await) }).await;
    assert!(!scene.machine.has(left));
}

#[test]
fn a_full_disk_is_named_with_its_fix() {
    let error = anyhow::Error::new(std::io::Error::from(nix::errno::Errno::ENOSPC)).context("cannot write a");
    let reason = crate::halt::reason_of(&error);
    assert!(reason.cause.ends_with("because a disk is full"), "{reason:?}");
    assert!(reason.fix.unwrap().starts_with("free some space"));
}

#[tokio::test]
async fn a_finished_download_that_was_damaged_since_is_fetched_again() {
    let (scene, binary) = (Scene::new().await, testing::binary(Distro::K0s));
    scene.machine.write(&download(), &format!("{binary}# It still tells its version.\n"));
    scene.server.deliver(1, &scene.assignment(Distro::K0s, Role::Worker));
    scene.with_agent(scene.prepared()).await;
    assert_eq!(scene.machine.root.text(K0S), binary);
}

#[tokio::test]
async fn an_installed_binary_that_is_damaged_is_fetched_again_once_the_distro_is_down() {
    let scene = Scene::of_a_member().await;
    scene.machine.write(K0S, "damaged");
    scene.machine.program("systemctl", "");
    let is_whole = || (scene.machine.root.text(K0S) == testing::binary(Distro::K0s)).then_some(());
    scene.with_agent(eventually("the binary", is_whole)).await;
    assert!(scene.machine.root.text("/dev/console").contains("k0s is damaged, and is downloaded again"));
}

#[tokio::test]
async fn an_install_that_was_cut_off_leaves_only_the_binary() {
    for is_on_record in [false, true] {
        let scene = Scene::new().await;
        let (root, store) = (&scene.machine.root, Store::at(&scene.machine.root));
        scene.server.deliver(1, &scene.assignment(Distro::K0s, Role::Worker));
        scene.with_agent(scene.prepared()).await;
        fs::create_folders(fs::parent(&root.at(download())), 0o700).unwrap();
        std::fs::hard_link(root.at(K0S), root.at(download())).unwrap();
        let mut record: Record = store.load(RECORD).unwrap().unwrap();
        record.installed.take_if(|_| !is_on_record);
        store.save(RECORD, &record).unwrap();

        scene.with_agent(scene.prepared()).await;
        let left = fs::list(&root.at("/usr/local/bin")).unwrap();
        assert_eq!(left, [root.at(K0S), root.at("/usr/local/bin/muster-agent")], "{is_on_record}");
    }
}

#[test]
fn the_script_of_a_killed_agent_is_ended() {
    let (machine, source) = (Machine::bare(), "/var/lib/muster/run/1.sh");
    machine.write(source, "sleep 60; true");
    let mut shell = std::process::Command::new("/bin/sh");
    let mut script = shell.arg("-e").arg(machine.root.at(source)).process_group(0).spawn().unwrap();
    let process = format!("/proc/{}", script.id());
    machine.write(&format!("{process}/cmdline"), &format!("sh\0-e\0{}\0", machine.root.at(source).display()));
    fs::ensure_link(&machine.root.at(&process).join("stat"), &format!("{process}/stat")).unwrap();

    scripts::end_orphans(&machine.root, &Store::at(&machine.root)).unwrap();
    assert_eq!((script.wait().unwrap().signal(), machine.has(source)), (Some(9), false));
}
