//! Enrollments alone: a connection, a full handshake, the request and its durable answer for each.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::agent::Node;
use crate::figures::{Figures, in_seconds, rounded};
use crate::fleet::{BOOTING_AT_ONCE, Fleet};

/// Both bound the burst, since a node that enrolls and then stays silent is rightly called offline.
const MOST: usize = 10_000;
const LONGEST: Duration = Duration::from_secs(10);

pub async fn enroll(fleet: &Fleet, figures: &Figures) -> Result<()> {
    let nodes: Arc<[Arc<Node>]> = fleet.nodes.iter().take(MOST).cloned().collect();
    nodes.iter().for_each(|node| node.make_key());
    let coordinator = fleet.site.process()?;
    let (next, cpu_before, began) =
        (Arc::new(AtomicUsize::new(0)), coordinator.cpu_seconds()?, Instant::now());
    let lane = |_| {
        let (nodes, next) = (nodes.clone(), next.clone());
        fleet.agents().spawn(async move {
            let mut ended = began;
            while ended < began + LONGEST
                && let Some(node) = nodes.get(next.fetch_add(1, Ordering::Relaxed))
            {
                node.enroll().await;
                ended = Instant::now();
            }
            ended
        })
    };
    let lanes: Vec<_> = (0..BOOTING_AT_ONCE).map(lane).collect();
    while !lanes.iter().all(|lane| lane.is_finished()) {
        // Only for its checks: an agent that is refused would keep asking.
        fleet
            .wait_until(Some(Instant::now() + LONGEST / 100), "enrolled", &nodes, |it| it.id.is_some())
            .await?;
        sleep(Duration::from_millis(10)).await;
    }
    let (cpu, mut took) = (coordinator.cpu_seconds()? - cpu_before, Duration::ZERO);
    for lane in lanes {
        took = took.max(lane.await? - began);
    }
    let count = nodes.iter().filter(|node| node.trace().id.is_some()).count();
    figures.set("enrollments_per_s", (count as f64 / took.as_secs_f64()).round());
    figures.set(
        "enroll",
        json!({
            "nodes": count, "at_once": BOOTING_AT_ONCE.min(count), "s": in_seconds(took),
            "coordinator_cpu_ms_each": rounded(cpu * 1e3 / count as f64),
        }),
    );
    Ok(())
}
