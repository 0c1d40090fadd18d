use muster_common::ids::{GrantId, TaskId};
use muster_common::secret::Secret;
use muster_common::wire::{NodeState, Order, RefusalCode, StepState, Task, TaskOutcome, Work};

use super::*;

impl Scene {
    fn set_aside(&self, data: &str, file: &str) -> Vec<String> {
        let folders = crate::system::fs::list(&self.machine.root.at(data).join(".muster-aside")).unwrap();
        folders.iter().filter_map(|folder| std::fs::read_to_string(folder.join(file)).ok()).collect()
    }
}

#[tokio::test]
async fn a_founder_comes_to_serve_without_a_restart_and_can_then_only_join() {
    let scene = Scene::new().await;
    let (machine, assignment) = (&scene.machine, scene.assignment(Distro::K0s, Role::ControllerWorker));
    scene.order(1, &assignment, found(1));
    let mut steps = Vec::new();
    let story = async {
        scene.started().await;
        assert!(
            machine.root.text(K0S_CONFIG).contains("initial-cluster") && !scene.is_enabled("k0scontroller")
        );
        scene.write_kubeconfig("/var/lib/k0s/pki/admin.conf");
        scene.kubernetes("GET /readyz", json!("ok"));
        scene.kubernetes("POST /api/v1/namespaces/kube-system/secrets", json!({}));
        assert!(scene.reason("has not registered").await.standing.serving);
        scene.node_is_ready(Timestamp::from_millis(0));
        scene.reason("has not renewed its Lease").await;
        scene.node_is_ready(Timestamp::now());
        steps = scene.report("ready", |report| report.state == NodeState::Ready).await.steps;

        scene.order(2, &assignment, serve());
        eventually("enabling", || scene.is_enabled("k0scontroller").then_some(())).await;
        scene.order(3, &assignment, found(2));
        assert!(scene.reason("refuses to found another").await.standing.joined);
    };
    scene.with_agent(story).await;
    let config = machine.root.text(K0S_CONFIG);
    assert!(
        config.contains(r#""initial-cluster-state": "existing""#) && !config.contains(r#""initial-cluster""#)
    );
    assert!(machine.root.text("/etc/systemd/system/k0scontroller.service").contains("--token-file"));
    assert_eq!(machine.calls("systemctl stop"), [""; 0]);
    let mut done: Vec<_> =
        steps.iter().filter(|step| step.state == StepState::Done).map(|step| &*step.name.0).collect();
    done.sort();
    let all =
        "address checks configure connect download enroll install preflight ready start system-users waiting";
    assert_eq!(done.join(" "), all);

    scene.order(4, &assignment, serve());
    let restarted = async {
        assert_eq!(scene.report("ready", |report| report.state == NodeState::Ready).await.steps, steps)
    };
    scene.with_agent(restarted).await;
}

#[tokio::test]
async fn a_founder_that_was_removed_while_off_does_not_come_back_founding() {
    let scene = Scene::new().await;
    scene.order(1, &scene.assignment(Distro::K3s, Role::ControllerWorker), found(1));
    scene.with_agent(scene.started()).await;
    scene.machine.write("/var/lib/rancher/k3s/server/db/etcd/name", "data");

    scene.server.world.send_modify(|world| world.delivery = None);
    let story = async {
        scene.reason("waiting for the coordinator to confirm").await;
        scene.server.world.send_modify(|world| world.refusal = Some(RefusalCode::NodeRemoved));
        scene.console("this node was removed").await;
    };
    scene.with_agent(story).await;
    assert_eq!(
        scene.machine.calls("systemctl st")[1..],
        ["systemctl start --no-block k3s", "systemctl stop k3s"]
    );
    assert_eq!(scene.set_aside("/var/lib/rancher/k3s", "server/db/etcd/name"), ["data"]);
    assert!(!scene.machine.has("/etc/systemd/system/k3s.service"));
}

#[tokio::test]
async fn no_state_passes_from_one_grant_to_the_next() {
    let scene = Scene::new().await;
    let (machine, assignment) = (&scene.machine, scene.assignment(Distro::K0s, Role::Controller));
    scene.order(1, &assignment, found(1));
    let story = async {
        scene.started().await;
        machine.write("/var/lib/k0s/etcd/member/db", "first");
        scene.order(2, &assignment, found(2));
        scene.report("grant 2", |report| report.standing.grant == Some(GrantId(2))).await;
        machine.write("/var/lib/k0s/etcd/member/db", "second");
        scene.order(3, &assignment, Order::StandDown { grant: GrantId(2) });
        let standing = scene.reason("grant 2 is withdrawn").await.standing;
        assert_eq!((standing.stood_down, standing.grant, standing.prepared), (Some(GrantId(2)), None, true));
    };
    scene.with_agent(story).await;
    assert_eq!(scene.set_aside("/var/lib/k0s", "etcd/member/db"), ["first", "second"]);
}

#[tokio::test]
async fn a_worker_starts_once_admitted_and_new_settings_restart_it_only_until_it_has_joined() {
    let scene = Scene::new().await;
    let (machine, mut assignment) = (&scene.machine, scene.assignment(Distro::K0s, Role::Worker));
    assignment.order = Order::Join { servers: vec![peer("a", "127.0.0.1")] };
    scene.server.deliver(1, &assignment);
    let story = async {
        scene.reason("no controller admits this node yet").await;
        assert!(!machine.has("/etc/systemd/system/k0sworker.service"));
        scene.kubernetes("GET /apis/certificates.k8s.io/v1/certificatesigningrequests", json!({}));
        scene.started().await;
        setup(&mut assignment).settings.flags = vec!["--first".into()];
        scene.server.deliver(2, &assignment);
        eventually("a restart", || {
            (machine.calls("systemctl start --no-block k0s").len() == 2).then_some(())
        })
        .await;

        scene.write_kubeconfig("/var/lib/k0s/kubelet.conf");
        scene.node_is_ready(Timestamp::now());
        scene.report("joined", |report| report.standing.joined).await;
        setup(&mut assignment).settings.flags = vec!["--second".into()];
        scene.server.deliver(3, &assignment);
        eventually("the pass", || (machine.calls("systemctl start --no-block k0s").len() == 3).then_some(()))
            .await;
        scene.server.world.send_modify(|world| world.refusal = Some(RefusalCode::UnknownNode));
        scene.console("does not know this node").await;
    };
    scene.with_agent(story).await;
    assert_eq!(machine.calls("systemctl stop"), ["systemctl stop k0sworker"]);
    assert!(scene.is_enabled("k0sworker"));
}

#[tokio::test]
async fn a_new_environment_restarts_a_distro_that_has_not_joined() {
    let scene = Scene::new().await;
    let (machine, mut assignment) = (&scene.machine, scene.assignment(Distro::K3s, Role::ControllerWorker));
    scene.order(1, &assignment, found(1));
    let story = async {
        scene.started().await;
        let value = muster_common::secret::Secret::new("75");
        setup(&mut assignment).host.environment.insert("GOGC".into(), value);
        scene.order(2, &assignment, found(1));
        let starts = || machine.calls("systemctl start --no-block k3s").len();
        eventually("a restart", || (starts() == 2).then_some(())).await;
    };
    scene.with_agent(story).await;
    assert_eq!(machine.calls("systemctl stop"), ["systemctl stop k3s"]);
}

#[tokio::test]
async fn a_single_does_not_start_without_its_datastore() {
    let scene = Scene::new().await;
    scene.order(1, &scene.assignment(Distro::K3s, Role::Single), serve());
    scene.with_agent(async { drop(scene.reason("server/db/state.db is missing").await) }).await;
    assert_eq!(scene.machine.calls("systemctl start --no-block k3s"), [""; 0]);
}

#[tokio::test]
async fn a_foreign_distro_is_left_alone_whatever_the_order() {
    let scene = Scene::new().await;
    let mut assignment = scene.assignment(Distro::K0s, Role::Controller);
    setup(&mut assignment).host.run = vec![Secret::new("true")];
    scene.machine.write("/var/lib/k0s/etcd/member/db", "theirs");
    scene.order(1, &assignment, found(1));
    let story = async {
        scene.console("found a k0s that muster did not install").await;
        scene.order(2, &assignment, Order::StandDown { grant: GrantId(1) });
        scene.report("standing down", |report| report.standing.stood_down.is_some()).await;
        scene.server.world.send_modify(|world| world.refusal = Some(RefusalCode::NodeRemoved));
        scene.console("this node was removed").await;
    };
    scene.with_agent(story).await;
    assert_eq!(scene.machine.root.text("/var/lib/k0s/etcd/member/db"), "theirs");
    assert_eq!(
        ["/var/lib/muster/run", "/usr/local/bin/.muster-downloads", "/etc/k0s"]
            .map(|path| scene.machine.has(path)),
        [false; 3]
    );
}

#[tokio::test]
async fn a_label_waits_for_its_node_while_other_tasks_go_ahead() {
    let scene = Scene::new().await;
    let mut assignment = scene.assignment(Distro::K3s, Role::Controller);
    let (label, forget) = (TaskId::random(), TaskId::random());
    assignment.tasks = vec![
        Task {
            id: label.clone(),
            work: serde_json::from_value(json!({"do": "label", "node": "new", "labels": {"a": "b"}}))
                .unwrap(),
        },
        Task { id: forget.clone(), work: Work::Forget { node: "old".parse().unwrap(), etcd_address: None } },
    ];
    scene.write_kubeconfig("/etc/rancher/k3s/k3s.yaml");
    scene.order(1, &assignment, serve());
    let story = async {
        assert_eq!(
            scene.report("a task", |report| !report.tasks.is_empty()).await.tasks,
            [(forget, TaskOutcome::Done)].into()
        );
        scene.kubernetes("GET /api/v1/nodes/new", json!({}));
        scene.kubernetes("PATCH /api/v1/nodes/new", json!({}));
        scene.report("the label", |report| report.tasks.get(&label) == Some(&TaskOutcome::Done)).await;
    };
    scene.with_agent(story).await;
    assert!(scene.server.requests("PATCH")[0].contains(r#""labels":{"a":"b"}"#));
    assert_eq!(
        scene.server.requests("DELETE"),
        ["DELETE /api/v1/nodes/old", "DELETE /api/v1/namespaces/kube-system/secrets/old.node-password.k3s"]
    );
}

#[tokio::test]
async fn a_distro_that_keeps_exiting_shows_its_errors() {
    let scene = Scene::new().await;
    scene.machine.program("journalctl", "echo starting; echo 'Error: unknown flag'; echo bye");
    scene.order(1, &scene.assignment(Distro::K0s, Role::Controller), found(1));
    let story = async {
        scene.started().await;
        for ticks in 1..=2 {
            let asked = scene.machine.calls("systemctl show").len();
            scene.machine.write(
                "/proc/4242/stat",
                &format!("4242 (a) S 1{}", format!(" {ticks}000000000000").repeat(20)),
            );
            eventually("the exit", || (scene.machine.calls("systemctl show").len() > asked).then_some(()))
                .await;
            scene.machine.write("/var/lib/k0s/pki/admin.conf", "");
            scene
                .report("the next look", |report| {
                    report.reason.as_ref().is_some_and(|why| !why.cause.contains("yet"))
                })
                .await;
        }
        let report = scene.reason("k0s keeps exiting").await;
        assert_eq!((report.state, report.log), (NodeState::Failed, vec!["Error: unknown flag".to_owned()]));
    };
    scene.with_agent(story).await;
}

#[tokio::test]
async fn k3s_is_asked_on_its_api_port_whether_it_admits_joiners() {
    let scene = Scene::new().await;
    let supervisor = scene.server.listen_beside("127.0.0.1:0").await;
    let mut assignment = scene.assignment(Distro::K3s, Role::Controller);
    setup(&mut assignment).settings.api_port = supervisor.port;
    scene.write_kubeconfig("/etc/rancher/k3s/k3s.yaml");
    scene.kubernetes("GET /readyz", json!("ok"));
    supervisor.answer_to("GET /v1-k3s/readyz", json!("ok"));
    scene.order(1, &assignment, found(1));
    scene.with_agent(async { drop(scene.report("serving", |report| report.standing.serving).await) }).await;
}
