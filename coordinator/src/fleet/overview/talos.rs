//! Talos machines are probed, and one that is off takes seconds not to answer. A page does not wait for that.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Context;
use muster_common::ids::ClusterId;

use super::Overview;
use crate::error::Result;
use crate::fleet::Coordinator;
use crate::talos::TalosCluster;

const PATIENCE: Duration = Duration::from_millis(30);
/// How long what was seen may stand in, if the cluster's record is as it was then. It outlasts the pause
/// between two looks for readiness.
const GOOD_FOR: Duration = Duration::from_secs(45);

type Look = (Instant, TalosCluster, Arc<Overview>);

#[derive(Default)]
pub(super) struct Looks(Mutex<HashMap<ClusterId, Look>>);

impl Looks {
    fn latest(&self, cluster: &TalosCluster) -> Option<Arc<Overview>> {
        let mut looks = self.0.lock().expect("no holder panics");
        looks.retain(|_, (at, ..)| at.elapsed() < GOOD_FOR);
        looks.get(&cluster.id).filter(|(_, then, _)| then == cluster).map(|(.., overview)| overview.clone())
    }
}

impl Coordinator {
    pub(super) async fn talos_overview(self: &Arc<Self>, cluster: TalosCluster) -> Result<Arc<Overview>> {
        let latest = self.overviews.talos.latest(&cluster);
        let look = tokio::spawn(self.clone().look_at(cluster));
        let looked = match latest {
            None => look.await,
            Some(latest) => tokio::time::timeout(PATIENCE, look).await.unwrap_or(Ok(Ok(latest))),
        };
        looked.context("cannot look at a Talos cluster")?
    }

    pub(in crate::fleet) async fn look_at(self: Arc<Self>, cluster: TalosCluster) -> Result<Arc<Overview>> {
        let (status, mut nodes) = self.talos_status(cluster.clone()).await?;
        nodes.sort_by(|one, other| (&one.pool, &one.name).cmp(&(&other.pool, &other.name)));
        let overview = Arc::new(Overview { status, nodes: nodes.into_iter().map(Arc::new).collect() });
        let mut looks = self.overviews.talos.0.lock().expect("no holder panics");
        looks.insert(cluster.id.clone(), (Instant::now(), cluster, overview.clone()));
        Ok(overview)
    }
}
