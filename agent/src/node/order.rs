//! What to do about an order. This is where a second cluster is ruled out.

use muster_common::distro::Role;
use muster_common::ids::GrantId;
use muster_common::wire::{Order, Peer, Reason};

use crate::state::Record;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action<'a> {
    Hold(Reason),
    Refuse(Reason),
    /// Stop the distro and set its state aside, then decide again.
    SetAside,
    /// Record that nothing of this grant is left here, then decide again.
    Acknowledge(GrantId),
    Launch(Way<'a>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Way<'a> {
    Found {
        grant: GrantId,
        founders: &'a [Peer],
    },
    Join(&'a [Peer]),
    /// Run as the etcd member that joining has made of it, though that is not on record yet.
    Rejoin,
    /// Run as a member, with a config that can only join.
    Stay(&'a [Peer]),
}

/// `fresh`: the order came from the coordinator in this run of the agent, and not from disk.
/// `in_etcd`: the machine holds an etcd member's data.
pub fn decide<'a>(order: &'a Order, role: Role, record: &Record, fresh: bool, in_etcd: bool) -> Action<'a> {
    let hold = |cause: String| Action::Hold(Reason::new(cause));
    let refuse = |cause: String| {
        Action::Refuse(
            Reason::new(cause).with_fix("check whether the coordinator runs on an old copy of its database"),
        )
    };
    let withdrawn =
        |grant: GrantId| hold(format!("founding grant {} is withdrawn; waiting for a new order", grant.0));
    let unconfirmed = || hold("waiting for the coordinator to confirm the order to start".to_owned());
    let joined = record.joined();
    let founded_under = record.life.as_ref().and_then(|life| life.grant);
    let entered = in_etcd && role.is_controller() && record.life.is_some() && founded_under.is_none();
    match order {
        Order::Wait { .. } if joined => Action::Launch(Way::Stay(&[])),
        // The quorum counts on it already, and its config cannot found.
        Order::Wait { .. } | Order::Join { .. } if entered && !joined => Action::Launch(Way::Rejoin),
        Order::Wait { reason } => Action::Hold(reason.clone()),

        Order::Found { .. } if joined => {
            refuse("this node belongs to a cluster, and refuses to found another".into())
        }
        Order::StandDown { .. } if joined => {
            refuse("this node belongs to a cluster, and refuses to stand down".into())
        }
        Order::Found { .. } | Order::StandDown { .. } if role == Role::Worker => {
            refuse("a worker takes no part in founding".into())
        }
        Order::Found { grant, .. } | Order::StandDown { grant } if founded_under > Some(*grant) => {
            refuse(format!("the order is for grant {}, but this node has a later one", grant.0))
        }

        Order::Found { grant, .. } if record.stood_down >= Some(*grant) => withdrawn(*grant),
        Order::Found { .. } if !fresh => unconfirmed(),
        Order::Found { grant, .. } if record.life.is_some() && founded_under != Some(*grant) => {
            Action::SetAside
        }
        Order::Found { grant, founders } => Action::Launch(Way::Found { grant: *grant, founders }),

        Order::StandDown { .. } if record.life.is_some() => Action::SetAside,
        Order::StandDown { grant } if record.stood_down < Some(*grant) => Action::Acknowledge(*grant),
        Order::StandDown { grant } => withdrawn(*grant),

        Order::Join { servers } | Order::Serve { servers } if joined => Action::Launch(Way::Stay(servers)),
        Order::Join { servers } | Order::Serve { servers } if role == Role::Worker => {
            Action::Launch(Way::Join(servers))
        }
        Order::Serve { servers } => Action::Launch(Way::Stay(servers)),
        Order::Join { .. } if role == Role::Single => {
            refuse("a node of the role `single` joins no cluster".into())
        }
        // Controllers join one at a time, and this one's turn may have passed.
        Order::Join { .. } if !fresh => unconfirmed(),
        Order::Join { .. } if founded_under.is_some() => Action::SetAside,
        Order::Join { servers } => Action::Launch(Way::Join(servers)),
    }
}

#[cfg(test)]
mod tests {
    use muster_common::distro::Distro;

    use super::*;
    use crate::state::Life;
    use crate::testing::assignment;

    fn living(grant: Option<u32>, joined: bool) -> Record {
        let life = Life::begin(&assignment(Distro::K0s, Role::Controller), grant.map(GrantId));
        Record { life: Some(Life { joined, ..life }), ..Record::default() }
    }

    fn outline(action: Action) -> String {
        match action {
            Action::Hold(_) => "Hold".into(),
            Action::Refuse(_) => "Refuse".into(),
            Action::Launch(Way::Found { grant, .. }) => format!("Found {}", grant.0),
            Action::Launch(Way::Join(_)) => "Join".into(),
            Action::Launch(Way::Rejoin) => "Rejoin".into(),
            Action::Launch(Way::Stay(_)) => "Stay".into(),
            Action::Acknowledge(grant) => format!("Ack {}", grant.0),
            Action::SetAside => "SetAside".into(),
        }
    }

    #[test]
    fn etcd_data_stands_in_for_a_fresh_order_only_on_a_joiner() {
        let order = Order::Join { servers: vec![] };
        for (record, expected) in [
            (living(None, false), "Rejoin"),
            (living(None, true), "Stay"),
            (living(Some(1), false), "Hold"),
            (Record::default(), "Hold"),
        ] {
            assert_eq!(outline(decide(&order, Role::Controller, &record, false, true)), expected);
        }
    }

    #[test]
    fn every_order_in_every_state() {
        use Role::{Controller, Single, Worker};
        let orders = [
            Order::Wait { reason: Reason::default() },
            Order::Found { grant: GrantId(2), founders: vec![] },
            Order::StandDown { grant: GrantId(2) },
            Order::Join { servers: vec![] },
            Order::Serve { servers: vec![] },
        ];
        let new = Record::default;
        let stood_down = |grant| Record { stood_down: Some(GrantId(grant)), ..new() };
        for (role, record, fresh, expected) in [
            (Controller, new(), true, ["Hold", "Found 2", "Ack 2", "Join", "Stay"]),
            (Controller, new(), false, ["Hold", "Hold", "Ack 2", "Hold", "Stay"]),
            (Controller, stood_down(1), true, ["Hold", "Found 2", "Ack 2", "Join", "Stay"]),
            (Controller, stood_down(2), true, ["Hold", "Hold", "Hold", "Join", "Stay"]),
            (Controller, living(Some(1), false), true, ["Hold", "SetAside", "SetAside", "SetAside", "Stay"]),
            (Controller, living(Some(2), false), true, ["Hold", "Found 2", "SetAside", "SetAside", "Stay"]),
            (Controller, living(Some(2), false), false, ["Hold", "Hold", "SetAside", "Hold", "Stay"]),
            (Controller, living(Some(3), false), true, ["Hold", "Refuse", "Refuse", "SetAside", "Stay"]),
            (Controller, living(None, false), true, ["Hold", "SetAside", "SetAside", "Join", "Stay"]),
            (Controller, living(Some(2), true), true, ["Stay", "Refuse", "Refuse", "Stay", "Stay"]),
            (Controller, living(None, true), false, ["Stay", "Refuse", "Refuse", "Stay", "Stay"]),
            (Single, new(), true, ["Hold", "Found 2", "Ack 2", "Refuse", "Stay"]),
            (Worker, new(), false, ["Hold", "Refuse", "Refuse", "Join", "Join"]),
            (Worker, living(None, true), false, ["Stay", "Refuse", "Refuse", "Stay", "Stay"]),
        ] {
            let actions = orders.each_ref().map(|order| outline(decide(order, role, &record, fresh, false)));
            assert_eq!(actions, expected, "{role}, fresh: {fresh}, {record:?}");
        }
    }
}
