use muster_common::secret::Secret;
use muster_common::wire::{Hook, NodeState, RefusalCode};

use super::*;

impl Scene {
    pub(super) fn hook(&self, before: &str, after: &str) -> Hook {
        let script = |text| vec![Secret::new(format!("cd {}; {text}", self.machine.root.at("/").display()))];
        Hook { before: script(before), after: script(after) }
    }
}

#[tokio::test]
async fn after_apply_waits_for_readiness_shows_its_failure_and_is_not_repeated_by_a_restart() {
    let scene = Scene::new().await;
    let mut assignment = scene.assignment(Distro::K0s, Role::ControllerWorker);
    setup(&mut assignment).host.hooks.apply = scene
        .hook("echo before >>log", "touch tried; test -e go || { echo not yet; false; }; echo after >>log");
    scene.order(1, &assignment, serve());
    let story = async {
        scene.started().await;
        scene.write_kubeconfig("/var/lib/k0s/pki/admin.conf");
        scene.kubernetes("GET /readyz", json!("ok"));
        scene.kubernetes("POST /api/v1/namespaces/kube-system/secrets", json!({}));
        scene.reason("has not registered").await;
        assert!(!scene.machine.has("/tried"));
        scene.node_is_ready(Timestamp::now());
        let report = scene.reason("script 1 of `hooks.apply.after` failed").await;
        assert_eq!((report.state, report.log), (NodeState::Failed, vec!["not yet".to_owned()]));
        scene.machine.write("/go", "");
        scene.report("ready", |report| report.state == NodeState::Ready).await;
        assert_eq!(scene.machine.root.text("/log"), "before\nafter\n");
    };
    scene.with_agent(story).await;
    let settled = |report: &Report| report.state == NodeState::Ready && report.generation.number == 1;
    scene.with_agent(async { drop(scene.report("ready again", settled).await) }).await;
    assert_eq!(scene.machine.root.text("/log"), "before\nafter\n");
}

#[tokio::test]
async fn reset_hooks_surround_the_stop_and_their_failure_does_not_prevent_it() {
    let scene = Scene::new().await;
    let mut assignment = scene.assignment(Distro::K0s, Role::Controller);
    setup(&mut assignment).host.hooks.reset =
        scene.hook("ls k0scontroller.up >>log; false", "test ! -e k0scontroller.up; echo stopped >>log");
    scene.order(1, &assignment, serve());
    let story = async {
        scene.started().await;
        scene.server.world.send_modify(|world| world.refusal = Some(RefusalCode::NodeRemoved));
        scene.console("script 1 of `hooks.reset.before` failed").await;
        scene.console("its distro is stopped").await;
    };
    scene.with_agent(story).await;
    assert_eq!(scene.machine.root.text("/log"), "k0scontroller.up\nstopped\n");
}
