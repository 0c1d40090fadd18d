use muster_common::ids::{BackupId, TurnId};
use muster_common::wire::{
    AgentUpdate, Artifact, BackupTask, Occasion, Reason, Restore, Task, TaskOutcome, Work,
};

use super::*;

#[tokio::test]
async fn a_restorer_starts_on_nothing_but_the_snapshot_and_replaces_no_other_data() {
    let scene = Scene::new().await;
    let (machine, mut assignment) = (&scene.machine, scene.assignment(Distro::K0s, Role::ControllerWorker));
    let mut order = |number| {
        let snapshot = Some(Artifact { sha256: Sha256::of("not what the server sends"), size: 25 });
        assignment.upkeep.restore = Some(Restore { backup: BackupId::random(), snapshot });
        let founders = vec![peer("one", "127.0.0.1")];
        scene.order(number, &assignment, Order::Found { grant: GrantId(1), founders });
    };
    order(1);
    scene.with_agent(async { _ = scene.reason("the download has the digest").await }).await;

    machine.write("/var/lib/k0s/etcd/member/snap/db", "someone's data");
    order(2);
    scene.with_agent(async { _ = scene.reason("holds a datastore already").await }).await;

    assert_eq!(machine.root.text("/var/lib/k0s/etcd/member/snap/db"), "someone's data");
    assert!(!machine.has("/k0scontroller.up"));
    assert!(!scene.is_enabled("k0scontroller"));
    assert!(!machine.has("/var/lib/k0s/etcd/.muster-restore"));
}

#[tokio::test]
async fn a_snapshot_is_not_passed_over_for_an_external_datastore() {
    let scene = Scene::new().await;
    let mut assignment = scene.assignment(Distro::K0s, Role::ControllerWorker);
    let config =
        json!({"storage": {"type": "kine", "kine": {"dataSource": "postgres://u:p@127.0.0.1:1/demo"}}});
    setup(&mut assignment).settings.config = serde_json::from_value(config).unwrap();
    let snapshot = Some(Artifact { sha256: Sha256::of(""), size: 1 });
    assignment.upkeep.restore = Some(Restore { backup: BackupId::random(), snapshot });
    scene.order(1, &assignment, Order::Found { grant: GrantId(1), founders: vec![peer("one", "127.0.0.1")] });
    scene.with_agent(async { _ = scene.reason("cannot be put into an external datastore").await }).await;
    assert!(!scene.machine.has("/k0scontroller.up"));
}

/// The node has nothing else to do.
fn asked_for_a_backup(scene: &Scene) -> Assignment {
    let mut assignment = scene.assignment(Distro::K0s, Role::Controller);
    assignment.binary = Pending::Awaited(Default::default());
    let work = Work::Backup(BackupTask { backup: BackupId::random(), occasion: Occasion::Request });
    assignment.tasks = vec![Task { id: "task00000001".parse().unwrap(), work }];
    assignment
}

#[tokio::test]
async fn a_backup_fails_while_its_hooks_are_unknown() {
    let scene = Scene::new().await;
    let setup = Pending::Awaited(Reason::new("a variable is not set"));
    scene.server.deliver(1, &Assignment { setup, ..asked_for_a_backup(&scene) });
    let story = async {
        let outcome =
            scene.report("an outcome", |report| !report.tasks.is_empty()).await.tasks.into_values().next();
        let cause = "this node's backup hooks are not known yet: a variable is not set";
        assert_eq!(outcome, Some(TaskOutcome::Failed(cause.to_owned())));
    };
    scene.with_agent(story).await;
}

#[tokio::test]
async fn the_after_hook_of_a_backup_that_was_cut_off_runs_at_the_next_start() {
    let scene = Scene::new().await;
    let mut assignment = asked_for_a_backup(&scene);
    setup(&mut assignment).host.hooks.backup = scene.hook("touch frozen; sleep 60", "echo thawed >>log");
    scene.server.deliver(1, &assignment);
    scene.with_agent(scene.file("/frozen")).await;
    assert!(!scene.machine.has("/log"));
    scene.server.world.send_modify(|world| world.delivery = None);
    let settled = || (!scene.machine.has("/var/lib/muster/backup-after.json")).then_some(());
    scene.with_agent(eventually("the hook", settled)).await;
    assert_eq!(scene.machine.root.text("/log"), "thawed\n");
}

#[tokio::test]
async fn an_update_waits_for_a_backup() {
    const NEW: &str = "#!/bin/sh\necho muster-agent 9\n";
    let scene = Scene::new().await;
    scene.runs_from("/usr/local/bin/muster-agent");
    let mut assignment = asked_for_a_backup(&scene);
    let staged = "until test -e usr/local/bin/.muster-update/muster-agent; do sleep 0.05; done; sleep 0.5";
    setup(&mut assignment).host.hooks.backup = scene.hook(&format!("touch frozen; {staged}"), "touch thawed");
    scene.server.deliver(1, &assignment);
    let story = async {
        scene.file("/frozen").await;
        let binary = Artifact { sha256: Sha256::of(NEW), size: NEW.len() as u64 };
        assignment.upkeep.agent = Some(AgentUpdate { turn: TurnId(1), binary });
        scene.server.world.send_modify(|world| world.artifact = NEW.to_owned());
        scene.server.deliver(2, &assignment);
        let has_begun = || scene.machine.root.text("/var/lib/muster/update.json").contains("\"starts\":1");
        eventually("a trial", || has_begun().then_some(())).await;
        assert!(scene.machine.has("/thawed"));
    };
    scene.with_agent(story).await;
}
