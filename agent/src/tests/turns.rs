use std::time::Duration;

use muster_common::ids::{Term, TurnId};
use muster_common::secret::Secret;
use muster_common::span::Span;
use muster_common::wire::{Artifact, Edition, NodeState, Turn, TurnEnd};

use super::*;

const BINARY: &str = "/usr/local/bin/k0s";
const UNIT: &str = "/etc/systemd/system/k0scontroller.service";
const NEXT: &str = "#!/bin/sh\necho v1.35.0+k0s.0\n";
const WAL: &str = "/var/lib/k0s/etcd/member/wal/0.wal";

fn turn(id: u64, seconds: u64) -> Option<Turn> {
    let limit = Span(Duration::from_secs(seconds));
    Some(Turn { id: TurnId(id), limit, reversible: false, peers: Vec::new(), peers_needed: 0 })
}

impl Scene {
    /// A controller whose API is ready as soon as it runs.
    fn member(&self) -> Assignment {
        let mut assignment = self.assignment(Distro::K0s, Role::Controller);
        (assignment.order, assignment.upkeep.edition) = (serve(), Some(Edition(Sha256::of("first"))));
        self.server.deliver(1, &assignment);
        assignment
    }

    async fn becomes_ready(&self) {
        self.started().await;
        self.kubernetes("POST /api/v1/namespaces/kube-system/secrets", json!({}));
        self.kubernetes("GET /readyz", json!("ok"));
        self.set_api(true);
        self.report("ready", |report| report.state == NodeState::Ready).await;
    }

    fn set_api(&self, up: bool) {
        const KUBECONFIG: &str = "/var/lib/k0s/pki/admin.conf";
        if up { self.write_kubeconfig(KUBECONFIG) } else { self.machine.write(KUBECONFIG, "") }
    }

    /// Offers the next minor version, a flag and a variable, and waits until the node has staged them.
    async fn offer_upgrade(&self, assignment: &mut Assignment) {
        self.server.world.send_modify(|world| world.artifact = NEXT.to_owned());
        assignment.version = "v1.35.0+k0s.0".parse().unwrap();
        assignment.binary = Pending::Ready(Artifact { sha256: Sha256::of(NEXT), size: NEXT.len() as u64 });
        assignment.upkeep.edition = Some(Edition(Sha256::of("second")));
        setup(assignment).settings.flags = vec!["--new".into()];
        setup(assignment).host.environment = [("NEW".into(), Secret::new("1"))].into();
        self.server.deliver(2, assignment);
        self.report("staging", |report| report.standing.staged == assignment.upkeep.edition).await;
    }

    fn has_upgraded(&self) -> [bool; 3] {
        let root = &self.machine.root;
        [
            root.text(BINARY) == NEXT,
            root.text(UNIT).contains("--new"),
            self.machine.has("/etc/muster/environment"),
        ]
    }

    async fn upgraded(&self) {
        let started = || self.machine.has("/k0scontroller.up") && self.has_upgraded() == [true; 3];
        eventually("the restart", || started().then_some(())).await
    }

    async fn turn_end(&self) -> TurnEnd {
        self.report("the turn's end", |report| report.standing.restarted.is_some())
            .await
            .standing
            .restarted
            .unwrap()
    }
}

#[tokio::test]
async fn a_member_changes_nothing_before_its_turn_and_restarts_once_in_it() {
    let scene = Scene::new().await;
    let mut assignment = scene.member();
    let story = async {
        scene.becomes_ready().await;
        scene.offer_upgrade(&mut assignment).await;
        assert_eq!((scene.has_upgraded(), scene.machine.calls("systemctl stop").len()), ([false; 3], 0));
        assignment.upkeep.turn = turn(7, 600);
        scene.server.deliver(3, &assignment);
        assert_eq!(scene.turn_end().await, TurnEnd { turn: TurnId(7), failure: None });
    };
    scene.with_agent(story).await;
    let again = scene.report("another pass", |report| report.generation.number == 3);
    scene.with_agent(async { drop(again.await) }).await;
    assert_eq!((scene.has_upgraded(), scene.machine.calls("systemctl stop").len()), ([true; 3], 1));
    assert!(!scene.machine.has("/usr/local/bin/.muster-spares"));
}

#[tokio::test]
async fn it_goes_back_after_a_power_cut_and_with_the_coordinator_gone() {
    let scene = Scene::new().await;
    let mut assignment = scene.member();
    let story = async {
        scene.becomes_ready().await;
        scene.offer_upgrade(&mut assignment).await;
        scene.set_api(false);
        assignment.upkeep.turn = turn(7, 3);
        scene.server.deliver(3, &assignment);
        scene.upgraded().await;
    };
    scene.with_agent(story).await;
    scene.cut_power("k0scontroller");
    let story = async {
        eventually("the way back", || (scene.has_upgraded() == [false; 3]).then_some(())).await;
        scene.set_api(true);
        let failure = scene.turn_end().await.failure.unwrap();
        assert!(
            failure.starts_with("not ready after 3s") && failure.contains("went back to v1.34.3+k0s.0"),
            "{failure}"
        );
    };
    scene.with_agent(story).await;
}

#[tokio::test]
async fn it_stays_on_a_new_minor_version_that_has_written_to_the_datastore() {
    let scene = Scene::new().await;
    let mut assignment = scene.member();
    let story = async {
        scene.becomes_ready().await;
        scene.offer_upgrade(&mut assignment).await;
        scene.set_api(false);
        assignment.upkeep.turn = turn(7, 3);
        scene.server.deliver(3, &assignment);
        scene.upgraded().await;
        scene.machine.write(WAL, "");
        let failure = scene.turn_end().await.failure.unwrap();
        assert!(failure.contains("It stays on the new version"), "{failure}");
    };
    scene.with_agent(story).await;
    assert_eq!(scene.has_upgraded(), [true; 3]);
}

#[tokio::test]
async fn a_failed_hook_or_a_silent_peer_keeps_it_from_stopping() {
    // A hook must end within the turn's limit, so the case that waits that out has none.
    for (hook, seconds, peers_needed, cause) in [
        (Some("echo oh >&2; false"), 600, 0, "`hooks.upgrade.before` failed"),
        (None, 2, 1, "0 of the 1 other"),
    ] {
        let scene = Scene::new().await;
        let mut assignment = scene.member();
        setup(&mut assignment).host.hooks.upgrade.before = hook.map(Secret::new).into_iter().collect();
        let story = async {
            scene.becomes_ready().await;
            scene.offer_upgrade(&mut assignment).await;
            let peers = vec![peer("two", "127.0.0.2")];
            assignment.upkeep.turn = turn(7, seconds).map(|turn| Turn { peers, peers_needed, ..turn });
            scene.server.deliver(3, &assignment);
            let failure = scene.turn_end().await.failure.unwrap();
            assert!(failure.contains(cause) && failure.ends_with("it was not restarted"), "{failure}");
        };
        scene.with_agent(story).await;
        assert_eq!((scene.has_upgraded(), scene.machine.calls("systemctl stop").len()), ([false; 3], 0));
    }
}

#[tokio::test]
async fn a_new_term_sets_a_controllers_state_aside() {
    let scene = Scene::new().await;
    let mut assignment = scene.member();
    let story = async {
        scene.becomes_ready().await;
        scene.machine.write(WAL, "");
        assignment.upkeep.term = Term(1);
        scene.order(2, &assignment, Order::Wait { reason: Default::default() });
        let standing =
            scene.report("the term", |report| report.standing.term == Some(Term(1))).await.standing;
        assert!(!standing.joined && !standing.serving);
        assert!(
            !scene.machine.has(WAL)
                && !scene.machine.has("/k0scontroller.up")
                && !scene.is_enabled("k0scontroller")
        );
    };
    scene.with_agent(story).await;
}
