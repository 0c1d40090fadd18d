//! What a settled node costs its coordinator, and how it leaves one that fails.

use std::sync::atomic::Ordering;

use muster_common::wire::{REPORT_AFTER_HEADER, Reason, route};

use super::*;
use crate::state::Store;
use crate::testing::HASTE;

const ASSIGNMENT: &str = "/var/lib/muster/assignment.json";

impl Scene {
    /// With a heartbeat of 300 ms.
    async fn hasty(hears: bool) -> (Self, Assignment) {
        HASTE.set(50);
        let scene = Self::new().await;
        let assignment = scene.assignment(Distro::K0s, Role::Worker);
        scene.server.world.send_modify(|world| world.hears = hears);
        scene.server.deliver(1, &assignment);
        (scene, assignment)
    }

    fn count(&self, route: &str) -> usize {
        self.server.requests(route).len()
    }

    async fn more(&self, route: &str, count: usize) {
        let wanted = self.count(route) + count;
        eventually(route, || (self.count(route) >= wanted).then_some(())).await
    }

    async fn connections(&self, count: usize) {
        let open = || self.server.connections.load(Ordering::Relaxed);
        eventually(&format!("{count} connections"), || (open() == count).then_some(())).await
    }

    async fn holds(&self, cause: &str) {
        eventually(cause, || self.machine.root.text(ASSIGNMENT).contains(cause).then_some(())).await
    }

    async fn is_renamed(&self, hostname: &str) {
        self.machine.write("/proc/sys/kernel/hostname", hostname);
        self.report(hostname, |report| report.facts.hostname == hostname).await;
    }

    async fn settled(&self) {
        self.reason("others are not prepared").await;
    }

    /// Whose URL comes before that of the scene's own server.
    async fn first_coordinator(&self) -> Arc<Server> {
        let first = self.server.listen_beside("127.0.0.1:0").await;
        let path = format!("/var/lib/muster/{}", crate::state::CONFIG);
        self.machine.amend(&path, ":1\"", &format!(":{}\"", first.port));
        first
    }
}

fn wait(cause: &str) -> Order {
    Order::Wait { reason: Reason::new(cause) }
}

#[tokio::test]
async fn a_coordinator_that_excuses_nothing_gets_every_heartbeat() {
    let (scene, _) = Scene::hasty(false).await;
    let story = async {
        scene.settled().await;
        scene.more(route::REPORT, 5).await;
        scene.connections(2).await;
    };
    scene.with_agent(story).await;
}

#[tokio::test]
async fn a_settled_node_holds_one_connection_and_reports_only_news() {
    let (scene, _) = Scene::hasty(true).await;
    let story = async {
        scene.settled().await;
        let mut since = (0, 0);
        eventually("eight polls without a report", || {
            let (reports, polls) = (scene.count(route::REPORT), scene.count(route::ASSIGNMENT));
            if reports != since.0 {
                since = (reports, polls);
            }
            (polls >= since.1 + 8).then_some(())
        })
        .await;
        scene.connections(1).await;
        scene.is_renamed("two").await;
        scene.server.world.send_modify(|world| world.hears = false);
        scene.more(route::REPORT, 3).await;
    };
    scene.with_agent(story).await;
}

#[tokio::test]
async fn between_turns_a_node_holds_no_connection_and_still_reports_news() {
    let (scene, assignment) = Scene::hasty(true).await;
    let story = async {
        scene.settled().await;
        scene.server.world.send_modify(|world| world.headers = vec![("retry-after", "1")]);
        scene.more(route::ASSIGNMENT, 3).await;
        scene.server.world.send_modify(|world| world.headers = vec![("retry-after", "600")]);
        scene.order(2, &assignment, wait("given with the turn"));
        scene.reason("given with the turn").await;
        let polls = scene.count(route::ASSIGNMENT);
        scene.is_renamed("two").await;
        scene.connections(0).await;
        assert_eq!(scene.count(route::ASSIGNMENT), polls);
    };
    scene.with_agent(story).await;
}

#[tokio::test]
async fn reports_are_held_back_until_the_time_is_up_or_another_assignment_comes() {
    let (scene, assignment) = Scene::hasty(true).await;
    let hold = |millis| scene.server.world.send_modify(|it| it.headers = vec![(REPORT_AFTER_HEADER, millis)]);
    let story = async {
        scene.settled().await;
        hold("200");
        scene.order(2, &assignment, wait("briefly held"));
        scene.reason("briefly held").await;
        hold("600000");
        scene.order(3, &assignment, wait("long held"));
        scene.holds("long held").await;
        scene.more(route::ASSIGNMENT, 4).await;
        assert_eq!(scene.server.world.borrow().report.as_ref().unwrap().generation.number, 2);
        scene.server.world.send_modify(|world| world.headers.clear());
        scene.order(4, &assignment, wait("not held"));
        scene.reason("not held").await;
    };
    scene.with_agent(story).await;
}

#[tokio::test]
async fn an_overloaded_coordinator_is_told_of_only_when_it_stays_so() {
    let scene = Scene::new().await;
    scene.server.world.send_modify(|world| (world.busy, world.headers) = (true, vec![("retry-after", "0")]));
    let story = async {
        scene.more(route::ENROLL, 3).await;
        assert_eq!(scene.machine.root.text("/dev/console"), "");
        HASTE.set(1000);
        scene.console("it is busy").await;
        scene.server.world.send_modify(|world| (world.busy, world.headers) = (false, Vec::new()));
        scene.report("a report", |_| true).await;
    };
    scene.with_agent(story).await;
}

#[tokio::test]
async fn a_coordinator_that_hangs_is_left_for_the_next() {
    let (scene, assignment) = Scene::hasty(true).await;
    let first = scene.first_coordinator().await;
    let artifact = scene.server.world.borrow().artifact.clone();
    first.world.send_modify(|world| (world.hears, world.artifact) = (true, artifact));
    first.deliver(1, &assignment);
    // However slow the first one is on a busy machine, the story takes place there.
    scene.server.world.send_modify(|world| world.busy = true);
    let story = async {
        let prepared = || first.world.borrow().report.as_ref().is_some_and(|it| it.standing.prepared);
        eventually("a report to the first", || prepared().then_some(())).await;
        let polls = first.requests(route::ASSIGNMENT).len();
        eventually("a poll", || (first.requests(route::ASSIGNMENT).len() > polls).then_some(())).await;
        first.world.send_modify(|world| world.hangs = true);
        scene.server.world.send_modify(|world| world.busy = false);
        scene.order(2, &assignment, wait("from the second"));
        scene.holds("from the second").await;
    };
    scene.with_agent(story).await;
}

#[tokio::test]
async fn two_loops_that_meet_one_failure_pass_over_one_url() {
    let scene = Scene::new().await;
    let first = scene.first_coordinator().await;
    let store = Store::open(&scene.machine.root).unwrap();
    let config = store.load(crate::state::CONFIG).unwrap().unwrap();
    let link = crate::link::Link::new(config, &scene.machine.root, &store, &Default::default()).unwrap();
    let time = crate::net::Request::get(route::TIME);
    let mut sessions = [(); 2].map(|()| crate::link::Session::new(&link));
    for busy in [false, true] {
        first.world.send_modify(|world| world.busy = busy);
        for session in &mut sessions {
            assert_eq!(session.send(&time).await.is_err(), busy);
        }
    }
    for session in &mut sessions {
        assert!(session.send(&time).await.is_ok());
    }
    assert_eq!(scene.count(route::TIME), 2);
}
