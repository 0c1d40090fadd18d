use muster_common::secret::Secret;
use muster_common::wire::{NodeState, Order, Reason, RefusalCode};

use super::*;
use crate::testing::WORKER_TOKEN;

#[tokio::test]
async fn a_refused_token_is_told_once_and_tried_again_with_the_same_key() {
    let scene = Scene::new().await;
    scene.server.world.send_modify(|world| world.refusal = Some(RefusalCode::TokenRefused));
    scene
        .with_agent(eventually("three tries", || (scene.server.requests("/enroll").len() >= 3).then_some(())))
        .await;
    assert_eq!(
        scene.machine.root.text("/dev/console"),
        "muster-agent: the coordinator refused to enroll this machine: so it is\n"
    );
    let key = scene.machine.root.text("/var/lib/muster/node.key");

    scene.server.world.send_modify(|world| world.refusal = None);
    scene.with_agent(async { drop(scene.report("a report", |_| true).await) }).await;
    assert_eq!(scene.machine.root.text("/var/lib/muster/node.key"), key);
    assert!(!scene.machine.has("/var/lib/muster/token"));
}

#[tokio::test]
async fn a_machine_that_waits_to_be_admitted_keeps_saying_so_on_its_console() {
    let scene = Scene::new().await;
    scene.server.world.send_modify(|world| world.refusal = Some(RefusalCode::NotAdmittedYet));
    let twice = "muster-agent: not admitted yet: so it is\n".repeat(2);
    scene.with_agent(scene.console(&twice)).await;
}

#[tokio::test]
async fn no_request_reaches_a_server_of_another_ca() {
    let scene = Scene::new().await;
    scene.install(Sha256::of("another CA")).await.unwrap();
    scene.with_agent(scene.console("does not hold the CA that this node trusts")).await;
    assert_eq!(scene.server.requests(""), [""; 0]);
}

#[tokio::test]
async fn with_a_wrong_clock_only_the_time_is_asked() {
    let mut scene = Scene::new().await;
    scene.server = Server::start(&scene.machine.root, 3000).await;
    scene.server.world.send_modify(|world| world.ahead = std::time::Duration::from_secs(400 * 86400));
    scene.install(scene.server.fingerprint()).await.unwrap();
    scene.with_agent(scene.console("clock is wrong: it is 400 days behind")).await;
    assert_eq!(scene.server.requests(""), scene.server.requests("GET /agent/v1/time"));
}

#[tokio::test]
async fn renews_an_expired_certificate_and_keeps_the_higher_generation() {
    let scene = Scene::new().await;
    let mut assignment = scene.assignment(Distro::K0s, Role::Worker);
    scene.server.deliver(5, &assignment);
    let story = async {
        scene.reason("others are not prepared").await;
        scene.server.world.send_modify(|world| world.refusal = Some(RefusalCode::CertificateExpired));
        assignment.order = Order::Wait { reason: Reason::new("stale") };
        scene.server.deliver(4, &assignment);
        scene.console("offers generation 1.4, but this node has 1.5").await;
    };
    scene.with_agent(story).await;
    assert_eq!(scene.server.requests("/renew").len(), 1);
    assert!(!scene.machine.root.text("/var/lib/muster/assignment.json").contains("stale"));
}

#[tokio::test]
async fn a_download_resumes_and_a_damaged_one_is_never_installed() {
    let scene = Scene::new().await;
    let binary = testing::binary(Distro::K3s);
    let digest = Sha256::of(&binary);
    scene.machine.write(&format!("/usr/local/bin/.muster-downloads/{digest}.part"), "damaged");
    scene.server.deliver(1, &scene.assignment(Distro::K3s, Role::Worker));
    scene.with_agent(async { drop(scene.report("prepared", |report| report.standing.prepared).await) }).await;
    let request = format!("GET /agent/v1/artifacts/{digest}");
    assert_eq!(scene.server.requests("/artifacts"), [format!("{request} bytes=7-"), request]);
    assert_eq!(scene.machine.root.text("/usr/local/bin/kubectl"), binary);
}

#[tokio::test]
async fn a_binary_of_another_version_is_not_installed() {
    let scene = Scene::new().await;
    let version = "v1.35.0+k0s.0".parse().unwrap();
    scene.server.deliver(1, &Assignment { version, ..scene.assignment(Distro::K0s, Role::Worker) });
    scene.with_agent(async { drop(scene.reason("says that it is `v1.34.3+k0s.0`").await) }).await;
    assert!(!scene.machine.has("/usr/local/bin/k0s"));
}

#[tokio::test]
async fn a_failed_script_is_reported_with_its_secrets_masked() {
    let scene = Scene::new().await;
    let mut assignment = scene.assignment(Distro::K0s, Role::Worker);
    setup(&mut assignment).host.run = vec![Secret::new(format!("echo got {WORKER_TOKEN}; exit 3"))];
    scene.server.deliver(1, &assignment);
    let story = async {
        let report = scene.reason("script 1 of `run` failed").await;
        assert_eq!((report.state, report.log), (NodeState::Failed, vec!["got [secret]".to_owned()]));
    };
    scene.with_agent(story).await;
}

#[tokio::test]
async fn a_node_that_is_not_known_shows_its_voucher_and_changes_nothing() {
    let scene = Scene::new().await;
    scene.server.deliver(5, &scene.assignment(Distro::K0s, Role::Worker));
    scene.with_agent(async { drop(scene.reason("others are not prepared").await) }).await;
    let (identity, assignment) = ("/var/lib/muster/identity.json", "/var/lib/muster/assignment.json");
    scene.machine.amend(identity, r#""voucher":null"#, r#""voucher":"sealed""#);
    let (vouched, held) = (scene.machine.root.text(identity), scene.machine.root.text(assignment));

    scene.server.world.send_modify(|world| world.refusal = Some(RefusalCode::UnknownNode));
    scene
        .with_agent(eventually("the voucher", || {
            scene.server.requests("POST /agent/v1/return").pop().map(drop)
        }))
        .await;
    assert_eq!((scene.machine.root.text(identity), scene.machine.root.text(assignment)), (vouched, held));
}
