//! Stories of day two, with their exact order.

use super::model::Model;
use super::*;
use crate::planner::{Delay, Shortfall};

fn told(model: &mut Model) -> String {
    let words = model.story.drain(..).filter_map(|decision| match decision {
        Decision::BackUp => Some("backup".to_owned()),
        Decision::TurnBegun(name, _) => Some(format!("+{name}")),
        Decision::TurnEnded(name, _) => Some(format!("-{name}")),
        Decision::Paused(cause) | Decision::RemovalFailed(_, cause) => Some(format!("[{cause}]")),
        Decision::RolloutFinished => Some("done".to_owned()),
        _ => None,
    });
    words.collect::<Vec<_>>().join(" ")
}

fn resume(model: &mut Model, force: bool, skip_backup: bool) {
    model.change(Change::Resumed { force, skip_backup });
    model.rounds(30);
}

#[test]
fn downloads_then_a_backup_then_controllers_singly_then_workers_by_the_allowance() {
    let mut model = Model::running(3, 3, 2);
    model.nodes.get_mut(&13).unwrap().off = true;
    model.apply();
    model.rounds(5);
    assert_eq!(
        (told(&mut model), model.delay()),
        (String::new(), Some(Delay::Download("w13".parse().unwrap())))
    );
    model.nodes.get_mut(&13).unwrap().off = false;
    model.rounds(30);
    assert_eq!(told(&mut model), "backup +c1 -c1 +c2 -c2 +c3 -c3 +w11 +w12 -w11 -w12 +w13 -w13 done");
}

#[test]
fn an_offline_node_holds_nobody_up_unless_the_quorum_needs_it() {
    let mut model = Model::running(5, 2, 1);
    [4, 5, 11].into_iter().for_each(|n| model.power_off(n));
    model.apply();
    model.rounds(10);
    assert_eq!(
        model.delay(),
        Some(Delay::Quorum("c1".parse().unwrap(), Shortfall { serving: 2, needed: 3 }))
    );
    model.nodes.get_mut(&4).unwrap().off = false;
    model.rounds(30);
    assert_eq!(told(&mut model), "backup +c1 -c1 +c2 -c2 +c3 -c3 +c4 -c4 +w12 -w12 done");
    model.nodes.get_mut(&11).unwrap().off = false;
    model.rounds(10);
    assert_eq!(told(&mut model), "+w11 -w11 done");
}

#[test]
fn the_first_failure_pauses_and_a_corrected_spec_goes_on() {
    let mut model = Model::running(3, 0, 1);
    model.nodes.get_mut(&2).unwrap().doomed = true;
    model.apply();
    model.rounds(30);
    assert_eq!(told(&mut model), "backup +c1 -c1 +c2 [c2 failed its restart: it went back]");
    model.apply();
    model.rounds(30);
    assert_eq!(told(&mut model), "+c1 -c1 +c2 -c2 +c3 -c3 done");
}

#[test]
fn an_operators_pause_outlasts_an_apply_and_a_failed_backup_pauses_too() {
    let mut model = Model::running(1, 0, 1);
    model.change(Change::Paused("ops".into()));
    model.apply();
    model.rounds(5);
    assert_eq!(told(&mut model), "");
    model.change(Change::Resumed { force: false, skip_backup: false });
    model.end_backup(Err("no room".into()));
    model.rounds(5);
    assert_eq!(told(&mut model), "backup [the backup failed: no room]");
    resume(&mut model, false, true);
    assert_eq!(told(&mut model), "+c1 -c1 done");
}

#[test]
fn a_blocked_drain_is_uncordoned_at_its_deadline_which_our_downtime_moves() {
    let mut model = Model::running(1, 2, 1);
    model.guarded.insert("w11".into());
    model.apply();
    model.rounds(10);
    model.bench.now = model.bench.now + Duration::from_secs(3600);
    model.change(Change::CoordinatorStarted);
    assert_eq!(model.bench.deadline, Some(model.bench.now + Duration::from_secs(300)));
    model.rounds(62);
    assert_eq!(
        told(&mut model),
        "backup +c1 -c1 +w11 [w11 was not drained within 5m: a budget is in the way]"
    );
    assert!(model.cordoned.is_empty());
    resume(&mut model, true, false);
    assert_eq!(told(&mut model), "+w11 -w11 +w12 -w12 done");
}

#[test]
fn nothing_begins_outside_the_window() {
    let mut model = Model::running(1, 1, 1);
    model.bench.policy.rollout.window =
        serde_json::from_str(r#"{"start": "02:00", "length": "1m"}"#).unwrap();
    model.apply();
    model.rounds(5);
    let opening = Timestamp::from_millis(2 * 3_600_000);
    assert_eq!((told(&mut model), model.bench.deadline), (String::new(), Some(opening)));
    model.bench.now = opening + Duration::from_secs(54);
    model.rounds(10);
    assert_eq!(told(&mut model), "backup +c1 -c1");
    assert_eq!(model.delay(), Some(Delay::Window(opening + Duration::from_secs(86_400))));
}

#[test]
fn a_removal_never_costs_the_quorum_even_if_another_dies_during_the_drain() {
    let mut model = Model::running(3, 0, 1);
    assert!(model.remove(1));
    model.power_off(3);
    model.rounds(3);
    assert_eq!(told(&mut model), "[etcd would lose its quorum without c1]");
    assert_eq!([1, 2, 3].map(|n| model.remove(n)), [false, false, true]);
    model.rounds(3);
    assert!(model.remove(2));
    model.rounds(3);
    assert!(!model.remove(1));
    assert_eq!(model.nodes.keys().collect::<Vec<_>>(), [&1]);
}

#[test]
fn a_restore_waits_for_live_controllers_to_stop_and_for_the_sweep() {
    let mut model = Model::running(3, 1, 1);
    model.power_off(3);
    model.restore();
    assert_eq!(model.removed.iter().collect::<Vec<_>>(), [&3]);
    let waits_for =
        |model: &Model| model.bench.control.obstacle_to_founding().map(|gate| gate.reason().cause);
    for _ in 0..2 {
        model.act(1);
        model.report(1, 0);
        model.report(2, 0);
    }
    model.fall_silent(2);
    assert_eq!(waits_for(&model).unwrap(), "waiting for c2 to stop");
    model.act(2);
    model.report(2, 0);
    model.act(1);
    model.act(1);
    model.report(1, 0);
    assert_eq!(waits_for(&model).unwrap(), "the restored cluster's stale Nodes are being deleted");
    assert!(matches!(model.bench.order(2), Order::Wait { .. }));
    model.rounds(5);
    assert!(model.nodes.values().all(|node| node.standing.joined));
}

#[test]
fn a_backup_stays_due_for_a_node_that_goes_offline_before_it() {
    let mut model = Model::running(1, 0, 1);
    model.apply();
    model.power_off(1);
    assert_eq!(told(&mut model), "done");
    model.nodes.get_mut(&1).unwrap().off = false;
    model.rounds(10);
    assert_eq!(told(&mut model), "backup +c1 -c1 done");
}

#[test]
fn a_pause_ends_when_the_spec_no_longer_asks_for_what_failed() {
    let mut model = Model::running(1, 1, 1);
    model.guarded.insert("w11".into());
    model.disabled.insert(11);
    model.rounds(65);
    assert!(matches!(model.delay(), Some(Delay::Paused(_))));
    model.disabled.clear();
    model.change(Change::Reconfigured { controllers: Vec::new(), restarts: false, upgrades: false });
    assert_eq!((model.delay(), model.bench.control.rollout().since), (None, None));
}

#[test]
fn only_force_restarts_a_controller_that_is_down_beside_another() {
    let mut model = Model::running(3, 0, 1);
    model.nodes.range_mut(2..).for_each(|(_, node)| node.standing.serving = false);
    model.apply();
    model.rounds(10);
    assert!(matches!(model.delay(), Some(Delay::Quorum(name, _)) if name.as_str() == "c2"));
    resume(&mut model, true, false);
    assert_eq!(told(&mut model), "backup +c2 -c2 +c3 -c3 +c1 -c1 done");
}
