//! The planner against model agents, through any order of boots, stale reports and losses.

use std::collections::{BTreeMap, BTreeSet};

use muster_common::ids::GrantId;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const CONTROLLERS: u8 = 7;

#[derive(Debug, Clone)]
enum Happening {
    /// The agent takes its order and does what it can of it.
    Acts(u8),
    /// Its report arrives, or one that it sent this many reports ago.
    Reports(u8, usize),
    FallsSilent(u8),
    IsRemoved(u8),
    TasksFinish,
    TimePasses(u64),
}

#[derive(Default)]
struct Agent {
    standing: Standing,
    joining: bool,
    sent: Vec<Standing>,
}

struct World {
    bench: Bench,
    agents: BTreeMap<u8, Agent>,
    removed: BTreeSet<u8>,
    tasks: Vec<NodeId>,
    foundings: usize,
}

impl World {
    fn happen(&mut self, happening: &Happening) {
        let decisions = match *happening {
            Happening::Acts(n) if !self.removed.contains(&n) => return self.act(n),
            Happening::Reports(n, age) if self.agents.contains_key(&n) => {
                let agent = self.agents.get_mut(&n).unwrap();
                agent.sent.push(agent.standing.clone());
                let standing = agent.sent[agent.sent.len().saturating_sub(1 + age)].clone();
                self.bench.report(n, standing)
            }
            Happening::FallsSilent(n) => self.bench.change(Change::WentSilent(id(n))),
            Happening::IsRemoved(n) if self.may_remove(n) => {
                self.agents.remove(&n);
                self.removed.insert(n);
                self.bench.change(Change::Removed(id(n)))
            }
            Happening::TasksFinish if !self.tasks.is_empty() => {
                self.bench.change(Change::Forgotten(self.tasks.remove(0)))
            }
            Happening::TimePasses(seconds) => return self.bench.pass(Duration::from_secs(seconds)),
            _ => return,
        };
        for decision in decisions {
            match decision {
                Decision::Forget(id, _) => self.tasks.push(id),
                Decision::Founded(_) => self.foundings += 1,
                Decision::Granted(_) => assert_eq!(self.foundings, 0, "a grant after the founding"),
                _ => {}
            }
        }
    }

    fn may_remove(&self, n: u8) -> bool {
        let control = &self.bench.control;
        self.agents.contains_key(&n) && !control.is_member(&id(n)) && !control.needs_for_quorum(&id(n))
    }

    fn act(&mut self, n: u8) {
        let running =
            |grant: GrantId| self.agents.values().filter(|agent| agent.standing.grant == Some(grant)).count();
        let order = self.bench.order(n);
        let quorum =
            matches!(&order, Order::Found { grant, founders } if running(*grant) * 2 > founders.len());
        let Some(agent) = self.agents.get_mut(&n) else {
            self.agents.insert(n, Agent { standing: prepared(n), ..Agent::default() });
            return self.bench.enroll(n);
        };
        let standing = &mut agent.standing;
        match order {
            Order::Wait { .. } => {}
            Order::Found { grant, .. } => {
                standing.serving = standing.grant == Some(grant) && quorum;
                standing.grant = Some(grant);
            }
            Order::StandDown { grant } => *standing = Standing { stood_down: Some(grant), ..prepared(n) },
            Order::Join { .. } => {
                standing.serving = agent.joining;
                agent.joining = !standing.serving;
            }
            Order::Serve { .. } => (standing.joined, standing.serving, agent.joining) = (true, true, false),
        }
    }

    fn check_safety(&self) {
        let grants: BTreeSet<_> = self.agents.values().filter_map(|agent| agent.standing.grant).collect();
        assert!(grants.len() <= 1, "two clusters run: {grants:?}");
        let joining = self.agents.keys().filter(|n| matches!(self.bench.order(**n), Order::Join { .. }));
        assert!(joining.count() <= 1, "two controllers join at once");
        assert!(self.foundings <= 1);
    }
}

fn happening() -> impl Strategy<Value = Happening> {
    let node = || 1..=CONTROLLERS;
    prop_oneof![
        10 => node().prop_map(Happening::Acts),
        8 => node().prop_map(|n| Happening::Reports(n, 0)),
        2 => (node(), 1..4usize).prop_map(|(n, age)| Happening::Reports(n, age)),
        1 => node().prop_map(Happening::FallsSilent),
        1 => (2..=CONTROLLERS).prop_map(Happening::IsRemoved),
        1 => Just(Happening::TasksFinish),
        1 => (0..30u64).prop_map(Happening::TimePasses),
    ]
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn one_cluster_is_founded_and_all_join_once_faults_stop(
        largest_set in prop::sample::select(vec![1, 3, 5]),
        happenings in prop::collection::vec(happening(), 0..150),
    ) {
        let (agents, removed) = Default::default();
        let mut world = World { bench: Bench::new(largest_set), agents, removed, tasks: Vec::new(), foundings: 0 };
        let calm_round = (1..=CONTROLLERS)
            .flat_map(|n| [Happening::Acts(n), Happening::Reports(n, 0)])
            .chain([Happening::TasksFinish, Happening::TimePasses(20)]);
        let calm: Vec<_> = std::iter::repeat_n(calm_round, 25).flatten().collect();
        for happening in happenings.iter().chain(&calm) {
            world.happen(happening);
            world.check_safety();
        }
        prop_assert!(world.agents.values().all(|agent| agent.standing.joined), "{:#?}", world.bench.control);
    }
}
