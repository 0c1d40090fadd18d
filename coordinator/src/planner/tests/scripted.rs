//! Stories with their exact orders.

use muster_common::ids::GrantId;
use muster_common::wire::Peer;

use super::super::founding::{PATIENCE, PATIENCE_WITH_COMPANY};
use super::*;

const WORKER: u8 = 99;

impl Bench {
    fn boot(&mut self, controllers: &[u8]) {
        for n in controllers {
            self.enroll(*n);
            self.report(*n, prepared(*n));
        }
    }

    fn serve(&mut self, n: u8, grant: Option<u32>) -> Vec<Decision> {
        self.report(n, Standing { serving: true, grant: grant.map(GrantId), ..prepared(n) })
    }

    fn says(&self, n: u8) -> String {
        let names =
            |peers: Vec<Peer>| peers.iter().map(|peer| peer.name.to_string()).collect::<Vec<_>>().join(" ");
        match self.order(n) {
            Order::Wait { reason } => reason.cause,
            Order::Found { grant, founders } => format!("found #{} with {}", grant.0, names(founders)),
            Order::StandDown { grant } => format!("stand down #{}", grant.0),
            Order::Join { servers } => format!("join {}", names(servers)),
            Order::Serve { servers } => format!("serve with {}", names(servers)),
        }
    }
}

#[test]
fn controllers_prepared_together_found_together() {
    let mut bench = Bench::new(3);
    assert_eq!(bench.says(WORKER), "no controller has enrolled");
    bench.boot(&[1, 2]);
    assert_eq!(bench.says(1), "waiting for controllers to be prepared");
    bench.boot(&[3]);
    assert_eq!(bench.says(1), "found #1 with c1 c2 c3");
    assert_eq!(bench.says(WORKER), "waiting for c1, c2, c3 to found the cluster");
    bench.serve(2, Some(1));
    assert_eq!(
        [bench.says(2), bench.says(3), bench.says(WORKER)],
        ["serve with c2", "found #1 with c1 c2 c3", "join c2"]
    );
}

#[test]
fn the_wait_for_company_is_bounded() {
    let mut bench = Bench::new(3);
    bench.boot(&[1]);
    assert_eq!(bench.deadline, Some(bench.now + PATIENCE));
    bench.enroll(2);
    bench.enroll(3);
    assert_eq!(bench.deadline, Some(bench.now + PATIENCE_WITH_COMPANY));
    bench.report(2, prepared(2));
    bench.pass(PATIENCE_WITH_COMPANY);
    assert_eq!([bench.says(1), bench.says(2)], ["found #1 with c1", "waiting for c1 to found the cluster"]);
}

#[test]
fn later_controllers_join_one_at_a_time() {
    let mut bench = Bench::new(1);
    bench.boot(&[1, 2, 3]);
    bench.serve(1, Some(1));
    assert_eq!([bench.says(2), bench.says(3)], ["join c1", "controllers join one at a time; waiting for c2"]);
    bench.serve(2, None);
    assert_eq!([bench.says(1), bench.says(3)], ["serve with c2", "join c1 c2"]);
}

#[test]
fn silence_does_not_move_the_grant_but_removal_does() {
    let mut bench = Bench::new(1);
    bench.boot(&[1, 2]);
    bench.change(Change::WentSilent(id(1)));
    bench.pass(Duration::from_secs(86_400));
    assert_eq!(bench.says(2), "waiting for c1 to found the cluster");
    bench.change(Change::Removed(id(1)));
    assert_eq!(bench.says(2), "found #2 with c2");
    bench.serve(1, Some(1));
    assert!(!bench.control.is_founded());
}

#[test]
fn a_set_without_quorum_stops_before_another_is_granted() {
    let mut bench = Bench::new(3);
    bench.boot(&[1, 2, 3]);
    bench.change(Change::Removed(id(2)));
    assert_eq!(bench.says(1), "found #1 with c1 c2 c3");
    bench.change(Change::Removed(id(3)));
    bench.boot(&[4, 5]);
    bench.serve(1, Some(1));
    assert_eq!(
        [bench.says(1), bench.says(4)],
        ["stand down #1", "the founding grant is withdrawn; waiting for c1 to stop"]
    );
    bench.report(1, Standing { stood_down: Some(GrantId(1)), ..prepared(1) });
    assert_eq!(bench.says(1), "found #2 with c1 c4 c5");
}

#[test]
fn a_lost_cofounder_leaves_etcd_before_its_replacement_joins() {
    let mut bench = Bench::new(3);
    bench.boot(&[1, 2, 3]);
    assert_eq!(bench.change(Change::Removed(id(3))), []);
    bench.boot(&[4]);
    let decisions = bench.serve(1, Some(1));
    assert!(matches!(&decisions[1], Decision::Forget(_, gone) if gone.address == prepared(3).address));
    bench.serve(2, Some(1));
    assert_eq!(bench.says(4), "waiting until the removed c3 has left etcd");
    bench.change(Change::Forgotten(id(3)));
    assert_eq!(bench.says(4), "join c1 c2");
}

#[test]
fn the_last_founder_of_a_quorum_is_needed() {
    let mut bench = Bench::new(3);
    bench.boot(&[1, 2, 3]);
    bench.serve(1, Some(1));
    assert!(!bench.control.needs_for_quorum(&id(3)));
    bench.change(Change::Removed(id(3)));
    assert!(bench.control.needs_for_quorum(&id(2)));
}

#[test]
fn a_founded_cluster_is_never_founded_again() {
    let mut bench = Bench::new(1);
    bench.boot(&[1]);
    bench.serve(1, Some(1));
    bench.change(Change::WentSilent(id(1)));
    bench.boot(&[2]);
    bench.pass(Duration::from_secs(86_400));
    assert_eq!(bench.says(2), "no controller is serving, and the cluster is never founded twice");
}

#[test]
fn a_store_older_than_the_cluster_founds_nothing() {
    let mut bench = Bench::new(3);
    bench.enroll(1);
    bench.report(1, Standing { joined: true, serving: true, ..prepared(1) });
    bench.boot(&[2]);
    assert_eq!([bench.says(1), bench.says(2)], ["serve with c1", "join c1"]);
}

#[test]
fn controllers_at_one_address_are_held_back() {
    let mut bench = Bench::new(1);
    bench.boot(&[1]);
    bench.serve(1, Some(1));
    bench.enroll(2);
    bench.report(2, prepared(1));
    assert_eq!(bench.says(2), "c1 has the same address");
}

#[test]
fn a_founder_whose_address_changed_starts_over() {
    let mut bench = Bench::new(1);
    bench.boot(&[1]);
    bench.report(1, prepared(7));
    assert_eq!(bench.says(1), "stand down #1");
}

#[test]
fn with_an_external_datastore_a_newcomer_succeeds_the_last_controller() {
    let mut bench = Bench::new(1);
    bench.policy.external_datastore = true;
    bench.boot(&[1, 2]);
    assert_eq!([bench.says(1), bench.says(2)], ["found #1 with c1", "waiting for c1 to found the cluster"]);
    bench.serve(1, Some(1));
    bench.serve(2, None);
    let decisions = bench.change(Change::Removed(id(2)));
    assert!(matches!(&decisions[..], [Decision::Forget(_, gone)] if gone.address.is_none()));
    assert!(!bench.control.is_leaving_etcd(&id(2)));
    bench.boot(&[3, 4]);
    assert_eq!(bench.says(3), "waiting until the removed c2 is cleared away");
    bench.change(Change::WentSilent(id(1)));
    assert_eq!(bench.says(3), "waiting for c1 to serve");
    bench.change(Change::Removed(id(1)));
    assert_eq!([bench.says(3), bench.says(4)], ["join ", "controllers join one at a time; waiting for c3"]);
}
