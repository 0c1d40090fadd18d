//! When machines are looked at, and what was last seen. Only addresses from the spec, and those that have fetched a
//! config, are ever dialed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::{OptionFuture, join};
use futures_util::{StreamExt, stream};
use muster_common::endpoint::Endpoint;
use muster_common::ids::{ClusterId, NodeId, TokenId};
use muster_common::spec::talos::TalosBlueprint;
use muster_common::timestamp::Timestamp;

use super::probe::{self, ANY_API_SERVER, Answer, ApiProbe};
use super::{TalosCluster, Withheld};
use crate::error::Result;
use crate::fleet::{Coordinator, log_failure};
use crate::store::EventKind;

/// `wait` asks five times a second.
const FRESH_FOR: Duration = Duration::from_millis(500);
/// A bootstrap must be noticed even if nobody asks.
const UNASKED_EVERY: Duration = Duration::from_secs(30);
const REFUSAL_IS_NEWS_AFTER: Duration = Duration::from_secs(600);
const MOST_AT_ONCE: usize = 128;

#[derive(Debug, Clone)]
pub(super) struct Sight {
    pub apid: Answer,
    /// Only of a controller.
    pub api: Option<Answer>,
    /// When it first looked like this.
    pub since: Timestamp,
}

#[derive(Debug, Default)]
pub(super) struct Survey {
    pub machines: HashMap<NodeId, Sight>,
    pub endpoint: Option<(Endpoint, Answer)>,
    pub api_port: u16,
}

/// A survey, with when it ended and the cluster as it was then.
type Latest = Option<(Instant, TalosCluster, Arc<Survey>)>;

#[derive(Default)]
pub struct Lookout {
    surveys: Mutex<HashMap<ClusterId, Arc<tokio::sync::Mutex<Latest>>>>,
    refusals: Mutex<Vec<(TokenId, Withheld, Instant)>>,
}

impl Lookout {
    /// Keeps a machine that asks every second from filling the events.
    pub(super) fn is_news(&self, token: &TokenId, withheld: Withheld) -> bool {
        let mut refusals = self.refusals.lock().expect("no holder panics");
        refusals.retain(|(.., at)| at.elapsed() < REFUSAL_IS_NEWS_AFTER);
        let is_news = !refusals.iter().any(|(id, cause, _)| id == token && *cause == withheld);
        refusals.extend(is_news.then(|| (token.clone(), withheld, Instant::now())));
        is_news
    }
}

impl Coordinator {
    pub(crate) async fn watch_talos(self: Arc<Self>) {
        loop {
            tokio::time::sleep(UNASKED_EVERY).await;
            log_failure("look at the Talos clusters", self.look_for_foundings().await);
        }
    }

    async fn look_for_foundings(&self) -> Result<()> {
        let clusters = self.talos_clusters().await?;
        let exists = |id: &ClusterId| clusters.iter().any(|cluster| cluster.id == *id);
        self.talos.surveys.lock().expect("no holder panics").retain(|id, _| exists(id));
        for mut cluster in clusters.into_iter().filter(|cluster| !cluster.founded) {
            self.survey(&mut cluster).await?;
        }
        Ok(())
    }

    /// Marks the cluster founded if its API answers.
    pub(super) async fn survey(&self, cluster: &mut TalosCluster) -> Result<Arc<Survey>> {
        let slot = self
            .talos
            .surveys
            .lock()
            .expect("no holder panics")
            .entry(cluster.id.clone())
            .or_default()
            .clone();
        let mut latest = slot.lock().await;
        let survey = match &*latest {
            Some((at, then, survey)) if at.elapsed() < FRESH_FOR && then == cluster => survey.clone(),
            earlier => {
                let survey = Arc::new(look(cluster, earlier.as_ref().map(|(.., survey)| &**survey)).await?);
                *latest = Some((Instant::now(), cluster.clone(), survey.clone()));
                survey
            }
        };
        let answers = survey.machines.values().filter_map(|sight| sight.api.as_ref());
        let answered =
            answers.chain(survey.endpoint.iter().map(|(_, it)| it)).any(|it| matches!(it, Answer::Api(_)));
        if answered && !cluster.founded {
            let mut edit = self.edit_talos(&cluster.id).await?;
            if !std::mem::replace(&mut edit.cluster.founded, true) {
                edit.event(EventKind::Founded, None, "its API has answered, so it has been bootstrapped");
                edit.commit().await?;
            }
            cluster.founded = true;
        }
        Ok(survey)
    }
}

async fn look(cluster: &TalosCluster, earlier: Option<&Survey>) -> Result<Survey> {
    let Some((probe, api_port, endpoint)) = cluster.blueprint.control_config().map(|config| {
        let endpoint = cluster.endpoint().map(|endpoint| config.on_its_port(endpoint));
        (ApiProbe::new(&config.kubernetes_ca().unwrap_or_default()), config.api_port(), endpoint)
    }) else {
        return Ok(Survey::default());
    };
    let probe = &probe?;
    let mut looks = Vec::new();
    for machine in cluster.machines.iter().filter(|machine| machine.is_seated()) {
        looks.push(async move {
            let at = machine.address.or_port(api_port);
            let api =
                OptionFuture::from(cluster.is_controller(machine).then(|| probe.ask(&at, ANY_API_SERVER)));
            let (apid, api) = join(probe::port(at.host(), TalosBlueprint::APID_PORT), api).await;
            let same = earlier
                .and_then(|it| it.machines.get(&machine.id))
                .filter(|it| it.apid == apid && it.api == api);
            (machine.id.clone(), Sight { apid, api, since: same.map_or_else(Timestamp::now, |it| it.since) })
        });
    }
    let endpoint = async {
        let endpoint = endpoint?;
        let answer = probe.ask(&endpoint, endpoint.host()).await;
        Some((endpoint, answer))
    };
    let (machines, endpoint) =
        join(stream::iter(looks).buffer_unordered(MOST_AT_ONCE).collect(), endpoint).await;
    Ok(Survey { machines, endpoint, api_port })
}
