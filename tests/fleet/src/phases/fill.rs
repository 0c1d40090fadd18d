//! Every node boots, and every cluster is founded.

use anyhow::Result;
use serde_json::json;
use tokio::time::Instant;

use crate::figures::{Figures, in_seconds, rounded};
use crate::fleet::Fleet;

pub async fn fill(fleet: &Fleet, figures: &Figures) -> Result<()> {
    figures.set("nodes", fleet.shape.nodes);
    figures.set("clusters", fleet.shape.clusters);
    let coordinator = fleet.site.process()?;
    let (began, cpu_before) = (Instant::now(), coordinator.cpu_seconds()?);
    fleet.boot(fleet.nodes.clone());
    fleet.wait("ready", &fleet.nodes, |trace| trace.settled).await?;
    figures.set(
        "fill",
        json!({
            "create_clusters_s": in_seconds(fleet.setup), "s": in_seconds(began.elapsed()),
            "coordinator_cpu_s": rounded(coordinator.cpu_seconds()? - cpu_before),
        }),
    );
    Ok(())
}
