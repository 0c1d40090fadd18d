//! What a kubelet registers its Node with, of where the machine is.
//!
//! It is no part of the edition, so it never causes a restart, and none of the spec's marks, so a cloud
//! controller may overrule it.

use std::collections::BTreeMap;
use std::time::Duration;

use muster_common::distro::Role;
use muster_common::wire::{CloudFacts, Reason, Settings, Step};
use serde::{Deserialize, Serialize};

use crate::agent::Agent;
use crate::halt::{Halt, SOON};

pub const STEP: Step = Step::named("cloud");

/// How long after the agent's start a first start waits for the metadata service.
const PATIENCE: Duration = Duration::from_secs(if cfg!(test) { 1 } else { 15 });
/// A cloud controller may not find the machine without its provider id.
const PATIENCE_FOR_CONTROLLER: Duration = Duration::from_secs(120);
const LONGEST_LABEL: usize = 63;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Placement {
    pub provider_id: Option<String>,
    pub labels: BTreeMap<String, String>,
}

/// `None` for a node that first started off any cloud, or under an agent that knew of none.
pub fn placement(agent: &Agent, role: Role, settings: &Settings) -> Result<Option<Placement>, Halt> {
    let facts = agent.cloud.facts().filter(|_| role.runs_pods());
    let present = facts.as_ref().map(|facts| Placement::of(facts, settings));
    if let Some(life) = agent.record().life.filter(|life| life.launched.is_some() || life.joined) {
        // A Node's provider id cannot change, but a machine can be resized.
        return Ok(life.placement.map(|earlier| match present {
            Some(present) => Placement { provider_id: earlier.provider_id, ..present },
            None => earlier,
        }));
    }
    let patience = if settings.external_cloud_provider { PATIENCE_FOR_CONTROLLER } else { PATIENCE };
    if let Some(facts) = facts.filter(|_| !agent.cloud.has_answer() && agent.cloud.began.elapsed() < patience)
    {
        let cause = format!(
            "waiting up to {} s for the metadata service of {} to give the Node's provider id{}",
            patience.as_secs(),
            facts.name,
            facts.trouble.map(|trouble| format!(": {trouble}")).unwrap_or_default()
        );
        return Err(Halt::Waiting { reason: Reason::new(cause), recheck: Some(SOON) });
    }
    Ok(present)
}

impl Placement {
    fn of(facts: &CloudFacts, settings: &Settings) -> Self {
        let labels = [
            ("topology.kubernetes.io/region", &facts.region),
            ("topology.kubernetes.io/zone", &facts.zone),
            ("node.kubernetes.io/instance-type", &facts.instance_type),
        ];
        // At each start, a kubelet would put these back over a cloud controller's.
        let labels = labels.into_iter().filter(|_| !settings.external_cloud_provider);
        let labels = labels.filter_map(|(key, value)| Some((key.to_owned(), label_value(value.as_ref()?)?)));
        // k0s splits the kubelet's arguments at spaces, and k3s at commas.
        let is_one_word = |id: &String| id.chars().all(|c| c.is_alphanumeric() || "-_./:()".contains(c));
        Self { provider_id: facts.provider_id.clone().filter(is_one_word), labels: labels.collect() }
    }
}

/// An OpenStack zone or flavor may be called anything, and a kubelet exits on a label that is not valid.
fn label_value(text: &str) -> Option<String> {
    let plain = |c: char| if c.is_ascii_alphanumeric() || "_.".contains(c) { c } else { '-' };
    let value: String = text.chars().map(plain).take(LONGEST_LABEL).collect();
    Some(value.trim_matches(['-', '_', '.']).to_owned()).filter(|value| !value.is_empty())
}
