use muster_common::ids::TurnId;
use muster_common::wire::{AgentUpdate, Artifact, TurnEnd};

use super::*;
use crate::system::fs;

const INSTALLED: &str = "/usr/local/bin/muster-agent";
const CANDIDATE: &str = "/usr/local/bin/.muster-update/muster-agent";
const OLD: &str = "the agent";
const NEW: &str = "#!/bin/sh\necho muster-agent 9\n";

impl Scene {
    pub(super) fn runs_from(&self, path: &str) {
        let link = self.machine.root.at("/proc/self/exe");
        fs::remove(&link).unwrap();
        fs::ensure_link(&link, self.machine.root.at(path).to_str().unwrap()).unwrap();
    }

    /// The node has nothing else to do.
    fn offer(&self, turn: u64, agent: &str) {
        let mut assignment = self.assignment(Distro::K0s, Role::Worker);
        assignment.binary = Pending::Awaited(Default::default());
        let binary = Artifact { sha256: Sha256::of(agent), size: agent.len() as u64 };
        assignment.upkeep.agent = Some(AgentUpdate { turn: TurnId(turn), binary });
        self.server.world.send_modify(|world| world.artifact = agent.to_owned());
        self.server.deliver(turn, &assignment);
    }

    async fn trial_begins(&self, number: u32) {
        let has_begun = || {
            self.machine.root.text("/var/lib/muster/update.json").contains(&format!("\"starts\":{number}"))
        };
        eventually("a trial", || has_begun().then_some(())).await
    }

    async fn update_ends(&self, turn: u64) -> (Option<Sha256>, Option<String>) {
        let is_it = |end: &TurnEnd| end.turn == TurnId(turn);
        let report =
            self.report("the end", |report| report.standing.updated.as_ref().is_some_and(is_it)).await;
        (report.standing.agent, report.standing.updated.unwrap().failure)
    }
}

#[tokio::test]
async fn a_new_agent_is_installed_only_once_it_has_been_spoken_to() {
    let scene = Scene::new().await;
    scene.runs_from(INSTALLED);
    scene.offer(1, NEW);
    scene.with_agent(scene.trial_begins(1)).await;

    scene.runs_from(CANDIDATE);
    scene.server.world.send_modify(|world| world.delivery = None);
    let probation = async {
        assert_eq!(scene.report("a report", |_| true).await.standing.agent, Some(Sha256::of(OLD)));
        assert_eq!(scene.machine.root.text(INSTALLED), OLD);
        scene.offer(1, NEW);
        assert_eq!(scene.update_ends(1).await, (Some(Sha256::of(NEW)), None));
    };
    scene.with_agent(probation).await;
    assert_eq!(scene.machine.root.text(INSTALLED), NEW);
}

#[tokio::test]
async fn a_power_cut_just_after_the_swap_still_ends_in_success() {
    let scene = Scene::new().await;
    scene.runs_from(INSTALLED);
    scene.offer(1, NEW);
    scene.with_agent(scene.trial_begins(1)).await;
    std::fs::rename(scene.machine.root.at(CANDIDATE), scene.machine.root.at(INSTALLED)).unwrap();
    let success = async { assert_eq!(scene.update_ends(1).await, (Some(Sha256::of(NEW)), None)) };
    scene.with_agent(success).await;
    assert!(!scene.machine.has("/usr/local/bin/.muster-update"));
}

#[tokio::test]
async fn a_probation_that_is_cut_off_again_and_again_is_given_up() {
    let scene = Scene::new().await;
    scene.runs_from(INSTALLED);
    scene.offer(1, NEW);
    for number in 1..=3 {
        scene.with_agent(scene.trial_begins(number)).await;
    }
    scene
        .with_agent(async { assert!(scene.update_ends(1).await.1.unwrap().contains("cut off 3 times")) })
        .await;
    assert_eq!(scene.machine.root.text(INSTALLED), OLD);
}

#[tokio::test]
async fn what_is_no_agent_is_tried_once_for_each_turn() {
    let scene = Scene::new().await;
    scene.runs_from(INSTALLED);
    let fails = async |turn| {
        scene.offer(turn, "#!/bin/sh\nexit 7\n");
        let (running, failure) = scene.update_ends(turn).await;
        assert_eq!(running, Some(Sha256::of(OLD)));
        assert!(failure.unwrap().contains("`muster-agent --version` failed (exit status: 7)"));
        assert_eq!(scene.server.requests("/download/agent/").len() as u64, turn);
    };
    scene.with_agent(fails(1)).await;
    let after_a_restart = async {
        fails(1).await;
        fails(2).await;
    };
    scene.with_agent(after_a_restart).await;
}

#[tokio::test]
async fn a_download_with_another_digest_is_never_run() {
    let scene = Scene::new().await;
    scene.runs_from(INSTALLED);
    scene.offer(1, NEW);
    scene.server.world.send_modify(|world| world.artifact = format!("{NEW}# changed\n"));
    scene
        .with_agent(async { assert!(scene.update_ends(1).await.1.unwrap().contains("has the digest")) })
        .await;
    assert!(!scene.machine.has(CANDIDATE));
}
