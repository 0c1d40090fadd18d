mod day_two;
mod model;
mod rollouts;
mod scripted;
mod simulated;

use std::net::IpAddr;
use std::time::Duration;

use muster_common::ids::NodeId;
use muster_common::timestamp::Timestamp;
use muster_common::wire::{Order, Standing};

use super::{Backlog, Change, ControlPlane, Decision, Policy, plan};

fn id(n: u8) -> NodeId {
    format!("{n:012}").parse().unwrap()
}

fn prepared(n: u8) -> Standing {
    Standing { address: Some(IpAddr::from([10, 0, 0, n])), prepared: true, ..Standing::default() }
}

/// A planner with its clock.
struct Bench {
    control: ControlPlane,
    policy: Policy,
    backlog: Backlog,
    now: Timestamp,
    deadline: Option<Timestamp>,
}

impl Bench {
    fn new(largest_set: usize) -> Self {
        Self {
            control: ControlPlane::default(),
            policy: Policy {
                largest_set,
                external_datastore: false,
                rollout: Default::default(),
                held: false,
            },
            backlog: Backlog::default(),
            now: Timestamp::from_millis(0),
            deadline: None,
        }
    }

    fn change(&mut self, change: Change) -> Vec<Decision> {
        let plan = plan(&self.control, &self.policy, change, &self.backlog, self.now);
        // Through the stored form, as after a restart of the coordinator.
        if plan.control != self.control {
            self.control = serde_json::from_str(&serde_json::to_string(&plan.control).unwrap()).unwrap();
        }
        self.deadline = plan.deadline;
        plan.decisions
    }

    fn enroll(&mut self, n: u8) {
        self.change(Change::Enrolled(id(n), format!("c{n}").parse().unwrap()));
    }

    fn report(&mut self, n: u8, standing: Standing) -> Vec<Decision> {
        self.change(Change::Reported(id(n), Box::new(standing)))
    }

    fn pass(&mut self, time: Duration) {
        self.now = self.now + time;
        self.change(Change::Reconsider);
    }

    fn order(&self, n: u8) -> Order {
        self.control.order_for(&id(n))
    }
}
