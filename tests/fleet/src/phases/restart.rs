//! SIGKILL while newcomers enroll, and a new coordinator on the same folder and port.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use crate::Options;
use crate::agent::Node;
use crate::figures::{Figures, in_seconds, rounded};
use crate::fleet::{Fleet, by_connection, last};
use crate::operator::{Operator, Record};

/// As a service manager's pause. It counts towards the time until all are back.
const DOWNTIME: Duration = Duration::from_secs(1);

pub async fn restart(fleet: &mut Fleet, options: &Options, figures: &Figures) -> Result<()> {
    let before = Operator::connect(&fleet.site).await?.records().await?;
    let newcomers = fleet.add((fleet.shape.nodes / 2).clamp(8, 500));
    let enrolled = || newcomers.iter().filter(|node| node.trace().id.is_some()).count();
    fleet.boot(newcomers.clone());
    while enrolled() < newcomers.len() / 4 {
        fleet.site.check()?;
        sleep(Duration::from_millis(1)).await;
    }
    let killed = Instant::now();
    fleet.site.kill().await?;
    sleep_until(killed + DOWNTIME).await;
    // Only now, since the newcomers' connections may have sent some to wait for a turn.
    let (connected, on_turns) = by_connection(&fleet.nodes[..fleet.shape.nodes as usize]);
    // These never ask to enroll again, so a record that is lost stays lost, and the audit finds it.
    let acknowledged = enrolled();
    fleet.nodes.iter().for_each(|node| node.trace().answered = None);
    fleet.site.launch()?;
    let launched = Instant::now();

    fleet.wait("back", &connected, |it| it.answered.is_some()).await?;
    let cpu = fleet.site.process()?.cpu_seconds()?;
    let deadline = Some(launched + options.patience);
    fleet.wait_until(deadline, "back for a turn", &on_turns, |it| it.answered.is_some()).await?;
    fleet.wait("ready", &newcomers, |it| it.settled).await?;
    sleep_until(launched + options.watch).await;

    let rss = fleet.site.process()?.peak_rss_mb()?;
    let after = Operator::connect(&fleet.site).await?.records().await?;
    let differing = differing(before, after, figures);
    let group = |nodes: &[Arc<Node>]| {
        let back = nodes.iter().filter(|node| node.trace().answered.is_some()).count();
        json!({"nodes": nodes.len(), "back": back, "back_s": last(nodes, killed, |it| it.answered).map(in_seconds)})
    };
    let first = fleet.nodes.iter().filter_map(|node| node.trace().answered).min();
    figures.set("restart_s", last(&connected, killed, |it| it.answered).map(in_seconds));
    figures.set(
        "restart",
        json!({
            "first_answer_s": first.map(|at| in_seconds(at - killed)), "watched_s": in_seconds(launched.elapsed()),
            "connected": group(&connected), "on_turns": group(&on_turns),
            "newcomers": newcomers.len(), "acknowledged_before_kill": acknowledged,
            "records_lost_or_changed": differing, "coordinator_cpu_s": rounded(cpu), "peak_rss_mb": rss.round(),
        }),
    );
    Ok(())
}

fn differing(before: Vec<Record>, after: Vec<Record>, figures: &Figures) -> usize {
    let mut after: HashMap<_, _> = after.into_iter().map(|record| (record.id.clone(), record)).collect();
    let mut count = 0;
    for old in before {
        let new = after.remove(&old.id);
        // A report that was held back may have come in since.
        let generation = old.generation.max(new.as_ref().and_then(|new| new.generation));
        let old = Record { generation, ..old };
        if new.as_ref() != Some(&old) {
            count += 1;
            figures.wrong(format!("the restart turned {old:?} into {new:?}"));
        }
    }
    count
}
