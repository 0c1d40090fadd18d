//! Rollouts, removals and restores, through seeded crashes, delays and repeats.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::model::{FIRST_WORKER, Model, name};
use super::*;

const NODES: [u8; 10] = [1, 2, 3, 4, 5, 11, 12, 13, 14, 15];

#[derive(Debug, Clone)]
enum Happening {
    Acts(u8),
    /// Its report arrives, or one that it sent this many reports ago.
    Reports(u8, usize),
    FallsSilent(u8),
    Crashes(u8),
    Boots(u8),
    WillFail(u8),
    GetsBudget(u8),
    TasksRun,
    TasksAreReported {
        again: bool,
    },
    BackupEnds {
        well: bool,
    },
    TimePasses(u64),
    CoordinatorRestarts,
    /// Enough for a rollout to get somewhere.
    Calm(usize),
    Applied,
    Paused,
    Resumed {
        force: bool,
    },
    Disabled(u8, bool),
    Removed(u8),
    Restored,
}

fn happen(model: &mut Model, happening: &Happening) {
    match *happening {
        Happening::Acts(n) => model.act(n),
        Happening::Reports(n, age) => model.report(n, age),
        Happening::FallsSilent(n) => model.fall_silent(n),
        Happening::Crashes(n) => _ = model.nodes.entry(n).and_modify(|node| node.off = true),
        Happening::Boots(n) => _ = model.nodes.entry(n).and_modify(|node| node.off = false),
        Happening::WillFail(n) => _ = model.nodes.entry(n).and_modify(|node| node.doomed = true),
        Happening::GetsBudget(n) => _ = model.guarded.insert(name(n)),
        Happening::TasksRun => model.do_tasks(),
        Happening::TasksAreReported { again } => model.report_tasks(again),
        Happening::BackupEnds { well } => model.end_backup(if well { Ok(()) } else { Err("no room".into()) }),
        Happening::TimePasses(seconds) => model.pass(seconds),
        Happening::CoordinatorRestarts => model.change(Change::CoordinatorStarted),
        Happening::Calm(rounds) => model.rounds(rounds),
        Happening::Applied => model.apply(),
        Happening::Paused => model.change(Change::Paused("someone".into())),
        Happening::Resumed { force } => model.change(Change::Resumed { force, skip_backup: false }),
        Happening::Disabled(n, disabled) => {
            _ = if disabled { model.disabled.insert(n) } else { model.disabled.remove(&n) };
            model.change(Change::Reconsider);
        }
        Happening::Removed(n) => _ = model.remove(n),
        // Some machine must be left to restore on.
        Happening::Restored if !model.nodes.contains_key(&1) => {}
        Happening::Restored => model.restore(),
    }
}

fn happening() -> impl Strategy<Value = Happening> {
    let node = || prop::sample::select(&NODES[..]);
    // The first controller is never lost.
    let other = || prop::sample::select(&NODES[1..]);
    prop_oneof![
        20 => node().prop_map(Happening::Acts),
        20 => node().prop_map(|n| Happening::Reports(n, 0)),
        4 => (node(), 1..4usize).prop_map(|(n, age)| Happening::Reports(n, age)),
        3 => other().prop_map(Happening::FallsSilent),
        2 => node().prop_map(Happening::Crashes),
        8 => node().prop_map(Happening::Boots),
        1 => node().prop_map(Happening::WillFail),
        1 => node().prop_map(Happening::GetsBudget),
        6 => Just(Happening::TasksRun),
        6 => any::<bool>().prop_map(|again| Happening::TasksAreReported { again }),
        2 => any::<bool>().prop_map(|well| Happening::BackupEnds { well }),
        3 => (0..900u64).prop_map(Happening::TimePasses),
        1 => Just(Happening::CoordinatorRestarts),
        10 => (1..4usize).prop_map(Happening::Calm),
        3 => Just(Happening::Applied),
        1 => Just(Happening::Paused),
        4 => any::<bool>().prop_map(|force| Happening::Resumed { force }),
        2 => (other(), any::<bool>()).prop_map(|(n, disabled)| Happening::Disabled(n, disabled)),
        2 => other().prop_map(Happening::Removed),
        1 => prop::bool::weighted(0.3).prop_map(|does| if does { Happening::Restored } else { Happening::TasksRun }),
    ]
}

fn is_settled(model: &Model) -> bool {
    let control = &model.bench.control;
    let is_in = |n: &u8| model.nodes[n].standing.joined && (*n >= FIRST_WORKER || control.is_member(&id(*n)));
    model.nodes.keys().all(|n| is_in(n) && model.is_current(*n))
        && model.cordoned.is_empty()
        && control.rollout().turns.is_empty()
        && control.rollout().since.is_none()
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn stays_safe_and_converges_once_faults_stop(
        largest_set in prop::sample::select(vec![1, 3, 5]),
        allowed in 1..=3u32,
        head_start in prop::sample::select(vec![0, 15, 15]),
        happenings in prop::collection::vec(happening(), 0..150),
    ) {
        let mut model = Model::new(largest_set, allowed);
        NODES.into_iter().for_each(|n| model.act(n));
        model.rounds(head_start);
        for happening in &happenings {
            happen(&mut model, happening);
            model.check_safety();
        }
        let mut foundings = model.story.iter().filter(|decision| matches!(decision, Decision::Founded(_)));
        let restores = happenings.iter().filter(|happening| matches!(happening, Happening::Restored)).count();
        prop_assert!(foundings.nth(1 + restores).is_none());

        (model.guarded, model.disabled) = Default::default();
        model.nodes.values_mut().for_each(|node| (node.off, node.doomed) = (false, false));
        for _ in 0..30 {
            model.change(Change::Resumed { force: false, skip_backup: false });
            NODES.into_iter().for_each(|n| model.change(Change::Retry(id(n))));
            model.rounds(3);
            if is_settled(&model) {
                break;
            }
        }
        prop_assert!(is_settled(&model), "{:?} {:#?}", model.cordoned, model.bench.control);
    }
}
