use muster_common::wire::{DiskChoice, NodeState, Order, Pending, Reason, RefusalCode, Work};

use std::os::unix::fs::MetadataExt;

use crate::support::*;

const THREE: &str = "pools:\n  control: {role: controller+worker, count: 3}\n  workers: {role: worker}\n";

#[tokio::test]
async fn a_cluster_is_ready_once_every_seat_is_ready_and_labeled() {
    let coordinator = Coordinator::with_cluster(
        &POOLS.replace("count: 2", "count: 1, labels: {node-role.kubernetes.io/edge: x}"),
    )
    .await;
    assert_says(
        &coordinator.run("kubeconfig demo").await.unwrap_err(),
        "no controller has reported its address",
    );
    let mut worker = Agent::enrolled(&coordinator, "demo/workers", "w1").await;
    let mut controller = Agent::enrolled(&coordinator, "demo/control", "c1").await;
    assert!(matches!(worker.current().await.order, Order::Wait { .. }));

    tokio::join!(worker.become_ready(), async {
        controller.prepare(1).await;
        controller.become_ready().await;
    });

    assert_says(
        &coordinator.run("wait demo --timeout 0s").await.unwrap_err(),
        "a controller has yet to set the labels of w1",
    );
    assert!(
        matches!(&controller.finish_tasks().await[..], [Work::Label(task)] if task.node.as_str() == "w1")
    );
    assert_eq!(coordinator.run("wait demo").await.unwrap(), "cluster demo is ready: 2 of 2 nodes\n");
    assert_says(&coordinator.run("kubeconfig demo").await.unwrap(), "server: https://192.0.2.1:6443");
    assert_eq!(coordinator.run("kubeconfig demo --out kube").await.unwrap(), "");
    assert_says(&std::fs::read_to_string(coordinator.path("kube")).unwrap(), "client-key-data");
    assert_eq!(coordinator.path("kube").metadata().unwrap().mode() & 0o777, 0o600);
    assert_says(&coordinator.run("kubeconfig demo --out data").await.unwrap_err(), "not a plain file");
    assert_says(&coordinator.run("node remove c1 --yes").await.unwrap_err(), "c1 is the only controller");
}

#[tokio::test]
async fn a_grant_survives_a_killed_coordinator() {
    let mut coordinator = Coordinator::with_cluster(&format!("{THREE}founding: alone")).await;
    let mut first = Agent::enrolled(&coordinator, "demo/control", "c1").await;
    let mut second = Agent::enrolled(&coordinator, "demo/control", "c2").await;
    first.prepare(1).await;
    let granted = first.current().await;
    coordinator.kill().await;
    coordinator.start(&[]).await;

    second.prepare(2).await;
    assert_eq!(first.current().await.order, granted.order);
    assert_eq!(first.current().await.credentials, granted.credentials);
    assert!(matches!(second.current().await.order, Order::Wait { reason } if reason.cause.contains("c1")));
    assert_eq!(coordinator.events("founding-granted").await, ["c1 may found the cluster"]);
}

#[tokio::test]
async fn a_lone_controller_is_granted_at_the_deadline_even_across_a_restart() {
    let mut coordinator = Coordinator::with_cluster(THREE).await;
    let mut alone = Agent::enrolled(&coordinator, "demo/control", "c1").await;
    alone.prepare(1).await;
    coordinator.kill().await;
    coordinator.start(&[]).await;
    let granted = alone.until(|assignment| !matches!(assignment.order, Order::Wait { .. })).await;
    assert!(matches!(granted.order, Order::Found { founders, .. } if founders.len() == 1));
}

#[tokio::test]
async fn a_removed_cofounder_is_cleared_from_etcd_before_its_name_is_reused() {
    let coordinator = Coordinator::with_cluster(THREE).await;
    let mut founders = Vec::new();
    for n in 1..=3 {
        founders.push(Agent::enrolled(&coordinator, "demo/control", &format!("c{n}")).await);
        founders.last_mut().unwrap().prepare(n).await;
    }
    founders[0].become_ready().await;
    coordinator.run("node remove c3 --yes").await.unwrap();

    let (token, mut successor) =
        (coordinator.token("demo/control --name c3").await, Agent::new(&coordinator, "new"));
    assert_eq!(successor.enroll(&token).await.unwrap_err().code, RefusalCode::NotAdmittedYet);
    let forget = Work::Forget { node: "c3".parse().unwrap(), etcd_address: "192.0.2.3".parse().ok() };
    assert_eq!(founders[0].finish_tasks().await, [forget]);
    assert_eq!(successor.enroll(&token).await.unwrap().name.as_str(), "c3");
    founders[1].become_ready().await;
    successor.prepare(3).await;
    assert!(matches!(successor.current().await.order, Order::Join { servers } if servers.len() == 2));
}

#[tokio::test]
async fn a_variable_set_later_reaches_the_waiting_node() {
    let with_volume =
        format!("{POOLS}host: {{volumes: [{{device: '/dev/{{{{ vars.disk }}}}', mount: /data}}]}}\n");
    let coordinator = Coordinator::with_cluster(&with_volume).await;
    let mut worker = Agent::enrolled(&coordinator, "demo/workers", "w1").await;
    assert!(
        matches!(worker.current().await.setup, Pending::Awaited(reason) if reason.cause.contains("`disk`"))
    );
    let later = spec(&format!("{with_volume}nodes: {{w1: {{vars: {{disk: vdb}}}}}}"));
    let (assignment, applied) =
        tokio::join!(worker.until(|a| matches!(a.setup, Pending::Ready(_))), coordinator.apply(&later));
    assert_says(&applied.unwrap(), "cluster demo changed");
    let disk = DiskChoice::Device("/dev/vdb".into());
    assert!(matches!(assignment.setup, Pending::Ready(setup) if setup.host.volumes[0].disk == disk));
}

#[tokio::test]
async fn a_failed_wait_says_why_and_a_node_cannot_steer_the_terminal() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let mut worker = Agent::enrolled(&coordinator, "demo/workers", "w1").await;
    worker.report.state = NodeState::Failed;
    worker.report.reason = Some(Reason::new("the disk\x1b[2J is full").with_fix("free some space"));
    worker.report.log = vec!["no space\nleft".to_owned()];
    worker.tell().await;

    let failure = coordinator.run("wait demo --timeout 0s").await.unwrap_err();
    assert_says(
        &failure,
        "w1 is failed at step download: the disk [2J is full\n  fix: free some space\n  | no space left",
    );
    assert_says(&failure, "control has empty seats");
    assert_says(&coordinator.run("describe w1").await.unwrap(), "free some space");
    assert_says(&coordinator.run("describe w2").await.unwrap_err(), "unknown node `w2`; did you mean `w1`?");
    assert_says(&coordinator.run("get nodes -o yaml").await.unwrap(), "state: failed");
}

#[tokio::test]
async fn a_deleted_cluster_admits_nobody_even_when_its_name_returns() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let token = coordinator.token("demo/workers").await;
    let mut worker = Agent::enrolled(&coordinator, "demo/workers", "w1").await;
    assert_says(&coordinator.run("delete demo").await.unwrap_err(), "Add --yes");
    coordinator.run("delete demo --yes").await.unwrap();
    coordinator.apply(&spec(POOLS)).await.unwrap();
    assert_eq!(worker.next().await.unwrap_err().code, RefusalCode::UnknownNode);
    assert_eq!(
        Agent::new(&coordinator, "w2").enroll(&token).await.unwrap_err().code,
        RefusalCode::TokenRefused
    );
    assert!(coordinator.get("nodes").await.is_empty());
}

#[tokio::test]
async fn a_removed_joiner_runs_on_until_it_has_left_etcd() {
    let coordinator = Coordinator::with_cluster(&format!("{THREE}founding: alone")).await;
    let mut member = Agent::enrolled(&coordinator, "demo/control", "c1").await;
    let mut joiner = Agent::enrolled(&coordinator, "demo/control", "c2").await;
    member.prepare(1).await;
    member.become_ready().await;
    joiner.prepare(2).await;
    member.report.standing.serving = false;
    member.tell().await;
    assert_says(
        &coordinator.run("node remove c2 --yes").await.unwrap_err(),
        "etcd may need c2 for its quorum",
    );

    member.become_ready().await;
    coordinator.run("node remove c2 --yes").await.unwrap();
    let mut dismissal = std::pin::pin!(joiner.next());
    tokio::select! {
        early = &mut dismissal => panic!("told too early: {early:?}"),
        waiting = coordinator.run("wait demo --timeout 0s") => assert_says(&waiting.unwrap_err(), "has yet to clear away c2"),
    }
    member.finish_tasks().await;
    assert_eq!(dismissal.await.unwrap_err().code, RefusalCode::NodeRemoved);
}

#[tokio::test]
async fn a_founder_starts_over_when_its_settings_change() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let mut founder = Agent::enrolled(&coordinator, "demo/control", "c1").await;
    founder.prepare(1).await;
    coordinator.apply(&spec(&format!("{POOLS}host: {{run: [date]}}"))).await.unwrap();
    assert!(matches!(founder.current().await.order, Order::Found { .. }));
    coordinator.apply(&spec(POOLS).replace("1.34.3", "1.31.1")).await.unwrap();
    assert!(matches!(founder.current().await.order, Order::StandDown { .. }));
}
