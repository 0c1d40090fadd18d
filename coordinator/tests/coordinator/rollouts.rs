//! Rollouts and removals, from the command line to simulated agents.

use muster_common::ids::Term;
use muster_common::wire::{Assignment, Running, TaskOutcome, TurnEnd, Work};
use serde_json::Value;

use crate::support::{Agent, Coordinator, K0S, POOLS, assert_says, spec};

const NEXT: &str = "v1.35.1+k0s.0";

fn at(version: &str) -> String {
    spec(&format!("{POOLS}rollout: {{backup: false}}")).replace(K0S, version)
}

fn running(assignment: &Assignment) -> Option<Running> {
    Some(Running { edition: assignment.upkeep.edition?, version: assignment.version.clone() })
}

async fn joined(coordinator: &Coordinator, pool: &str, name: &str, host: u8) -> Agent {
    let mut agent = Agent::enrolled(coordinator, pool, name).await;
    (agent.report.standing.term, agent.report.standing.running) =
        (Some(Term(0)), running(&agent.current().await));
    agent.prepare(host).await;
    agent.become_ready().await;
    agent
}

async fn cluster() -> (Coordinator, Agent, Agent) {
    let coordinator = Coordinator::started().await;
    coordinator.apply(&at(K0S)).await.unwrap();
    let controller = joined(&coordinator, "demo/control", "c", 1).await;
    let worker = joined(&coordinator, "demo/workers", "w", 2).await;
    (coordinator, controller, worker)
}

async fn stage(agent: &mut Agent) {
    agent.report.standing.staged = agent.current().await.upkeep.edition;
    agent.tell().await;
}

async fn take_turn(agent: &mut Agent, failure: Option<&str>) {
    let assignment = agent.until(|assignment| assignment.upkeep.turn.is_some()).await;
    if failure.is_none() {
        agent.report.standing.running = running(&assignment);
    }
    let turn = assignment.upkeep.turn.unwrap().id;
    agent.report.standing.restarted = Some(TurnEnd { turn, failure: failure.map(str::to_owned) });
    agent.tell().await;
}

async fn rollout(coordinator: &Coordinator, verb: &str) -> Value {
    serde_json::from_str(&coordinator.run(&format!("rollout {verb} -o json")).await.unwrap()).unwrap()
}

#[tokio::test]
async fn an_upgrade_outlasts_the_coordinator_and_holds_newcomers_to_the_controllers_version() {
    let (mut coordinator, mut controller, mut worker) = cluster().await;
    assert_says(&coordinator.apply(&at("v1.36.0+k0s.0")).await.unwrap_err(), "cannot be skipped");
    coordinator.apply(&at(NEXT)).await.unwrap();
    let mut newcomer = Agent::enrolled(&coordinator, "demo/workers", "new").await;
    assert_eq!(newcomer.current().await.version.as_str(), K0S);

    stage(&mut controller).await;
    assert_says(rollout(&coordinator, "status").await["reason"].as_str().unwrap(), "w has yet to download");
    assert_eq!(controller.current().await.upkeep.turn, None);
    stage(&mut worker).await;
    coordinator.kill().await;
    coordinator.start(&[]).await;
    take_turn(&mut controller, None).await;
    newcomer.until(|assignment| assignment.version.as_str() == NEXT).await;
    assert_eq!(coordinator.node("w").await["upToDate"], false);

    assert_eq!(worker.current().await.upkeep.turn, None);
    let (_, ()) = tokio::join!(take_turn(&mut worker, None), async {
        assert!(matches!(controller.finish_tasks().await[..], [Work::Drain { force: false, .. }]));
    });
    assert!(matches!(controller.finish_tasks().await[..], [Work::Uncordon { .. }]));
    assert_eq!(rollout(&coordinator, "status").await["state"], "complete");
    assert_says(&coordinator.run("rollout undo").await.unwrap_err(), "cannot go back a minor version");
}

#[tokio::test]
async fn a_failure_ends_a_wait_at_once_and_undo_puts_the_spec_back() {
    let (coordinator, mut controller, mut worker) = cluster().await;
    assert_says(&coordinator.run("rollout undo").await.unwrap_err(), "nothing to undo");
    coordinator.apply(&at(NEXT)).await.unwrap();
    stage(&mut controller).await;
    stage(&mut worker).await;
    take_turn(&mut controller, Some("no \x1b[2J luck")).await;

    let said = coordinator.run("wait demo").await.unwrap_err();
    assert_says(&said, "c failed its restart: no ");
    assert!(!said.contains('\x1b'));
    let status = rollout(&coordinator, "undo").await;
    assert_eq!((&status["state"], &status["version"]), (&"complete".into(), &K0S.into()));
    assert_says(&coordinator.run("rollout undo").await.unwrap_err(), "nothing to undo");
}

#[tokio::test]
async fn an_agent_that_knows_no_turns_is_named_and_gets_none() {
    let (coordinator, mut controller, mut worker) = cluster().await;
    (worker.report.standing.term, worker.report.standing.running) = (None, None);
    worker.tell().await;
    assert_eq!(rollout(&coordinator, "status").await["behind"], serde_json::json!([]));
    coordinator.apply(&at(NEXT)).await.unwrap();
    stage(&mut controller).await;
    take_turn(&mut controller, None).await;
    let status = rollout(&coordinator, "status").await;
    assert_eq!((&status["state"], &status["behind"][0]), (&"complete".into(), &"w".into()));
}

#[tokio::test]
async fn remove_returns_once_the_node_is_drained_and_cleared_away() {
    let (coordinator, mut controller, mut worker) = cluster().await;
    let (removed, ()) = tokio::join!(coordinator.run("node remove w --yes --force"), async {
        let task = controller.until(|assignment| !assignment.tasks.is_empty()).await.tasks.remove(0);
        assert!(matches!(task.work, Work::Drain { force: true, .. }));
        controller.report.tasks = [(task.id, TaskOutcome::Failed("pod a/b has yet to end".into()))].into();
        controller.tell().await;
        let node = coordinator.node("w").await;
        assert_eq!(node["state"], "removing");
        assert_eq!(node["reason"], "it is being drained: pod a/b has yet to end");
        worker.current().await;
        controller.finish_tasks().await;
        assert_says(&worker.next().await.unwrap_err().message, "removed w");
        assert!(matches!(controller.finish_tasks().await[..], [Work::Forget { etcd_address: None, .. }]));
    });
    assert_eq!(removed.unwrap(), "node w removed\n");
}
