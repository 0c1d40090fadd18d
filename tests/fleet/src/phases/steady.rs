//! What a fleet costs in which nothing happens.

use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::Options;
use crate::figures::{Figures, in_seconds, rounded};
use crate::fleet::{Fleet, by_connection};
use crate::process::Process;

pub async fn steady(fleet: &Fleet, options: &Options, figures: &Figures) -> Result<()> {
    sleep(options.settle).await;
    let (coordinator, simulator, door) = (fleet.site.process()?, Process::this(), &fleet.door);
    let meters = || {
        let [handshakes, requests] = [&door.handshakes, &door.requests].map(|it| it.load(Ordering::Relaxed));
        anyhow::Ok([coordinator.cpu_seconds()?, simulator.cpu_seconds()?, handshakes as f64, requests as f64])
    };
    let (before, began, mut rss) = (meters()?, Instant::now(), 0f64);
    loop {
        sleep(Duration::from_secs(1)).await;
        fleet.site.check()?;
        rss = rss.max(coordinator.rss_mb()?);
        if began.elapsed() >= options.steady {
            break;
        }
    }
    let (after, took) = (meters()?, began.elapsed());
    let [cpu, own_cpu, handshakes, requests] =
        std::array::from_fn(|meter| (after[meter] - before[meter]) / took.as_secs_f64());
    let ((connected, on_turns), nodes) = (by_connection(&fleet.nodes), fleet.nodes.len() as f64);
    figures.set("rss_mb", rss.round());
    figures.set("cpu_percent", rounded(cpu * 100.0));
    figures.set(
        "steady",
        json!({
            "s": in_seconds(took), "connected": connected.len(), "on_turns": on_turns.len(),
            "descriptors": coordinator.descriptors()?,
            "requests_per_s": rounded(requests), "handshakes_per_s": rounded(handshakes),
            "idle_rss_mb": fleet.idle_rss_mb.round(), "peak_rss_mb": coordinator.peak_rss_mb()?.round(),
            "rss_kb_per_node": rounded((rss - fleet.idle_rss_mb) * 1e3 / nodes),
            "cpu_us_per_node_per_s": rounded(cpu * 1e6 / nodes),
            "simulator_cpu_percent": rounded(own_cpu * 100.0), "simulator_rss_mb": simulator.rss_mb()?.round(),
        }),
    );
    Ok(())
}
