use muster_common::ids::BackupId;
use muster_common::wire::{Artifact, Restore};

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
