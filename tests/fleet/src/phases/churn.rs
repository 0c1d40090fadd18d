//! Keeps a fleet changing while another program measures something, such as the dashboard's pages.

use std::time::Duration;

use anyhow::Result;
use muster_common::wire::NodeState;
use serde_json::json;
use tokio::time::{Instant, MissedTickBehavior, interval};

use crate::figures::Figures;
use crate::fleet::Fleet;
use crate::machine::{DEGRADED, READY, enter};

const BETWEEN_CHANGES: Duration = Duration::from_millis(10);

pub async fn churn(fleet: &Fleet, figures: &Figures) -> Result<()> {
    println!("{}", json!({"data_dir": fleet.site.data(), "port": fleet.site.port}));
    // Not one of the runtime's threads, which would be waited for.
    let input = std::thread::spawn(|| std::io::copy(&mut std::io::stdin(), &mut std::io::sink()));
    let (mut ticks, mut changes, began) = (interval(BETWEEN_CHANGES), 0.0, Instant::now());
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for node in fleet.nodes.iter().filter(|node| node.number % 10 == 5).cycle() {
        if input.is_finished() {
            break;
        }
        ticks.tick().await;
        node.report.send_modify(|it| enter(it, if it.state == NodeState::Ready { DEGRADED } else { READY }));
        changes += 1.0;
    }
    figures.set("changes_per_s", (changes / began.elapsed().as_secs_f64()).round());
    fleet.site.check()
}
