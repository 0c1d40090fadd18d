//! A Talos cluster and its machines, in the form that every cluster and node has.

use muster_common::endpoint::Endpoint;
use muster_common::ids::NodeName;
use muster_common::spec::talos::AnyDistro;
use muster_common::timestamp::Timestamp;
use muster_common::wire::{NodeState, Step};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::cluster::Machine;
use super::probe::Answer;
use super::watch::Survey;
use super::{Evidence, TalosCluster, verdict};
use crate::error::Result;
use crate::fleet::{ClusterStatus, Coordinator, NodeStatus, PoolStatus};

/// The one `talosctl bootstrap` of a Talos cluster whose API has never answered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Bootstrap {
    pub node: NodeName,
    pub address: String,
    pub command: String,
    /// The machine's Talos API is open. False also where the coordinator cannot reach it.
    pub due: bool,
    /// A machine that was named before and is gone. If it was bootstrapped, this one must not be.
    pub named_before: Option<NodeName>,
}

impl Bootstrap {
    pub fn advice(&self) -> String {
        let Self { node, command, .. } = self;
        let when = if self.due { format!("{node} is up") } else { format!("once {node} is up") };
        let caveat = self
            .named_before
            .as_ref()
            .map(|name| format!(", or bootstrapped {name}, which was named before"));
        format!("{when}: unless you have done so{}, run this once: {command}", caveat.unwrap_or_default())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TalosNodeStatus {
    /// Where the coordinator looks for it.
    pub address: Endpoint,
    pub evidence: Evidence,
    pub config_fetched_at: Option<Timestamp>,
    pub uuid: Option<String>,
    pub mac: Option<String>,
}

impl Coordinator {
    /// Looks at its machines now.
    pub async fn talos_status(&self, mut cluster: TalosCluster) -> Result<(ClusterStatus, Vec<NodeStatus>)> {
        let (survey, now) = (self.survey(&mut cluster).await?, Timestamp::now());
        let listed = cluster.machines.iter().filter(|machine| machine.is_expected(now));
        let mut nodes: Vec<_> =
            listed.filter_map(|machine| cluster.node_status(machine, &survey, now)).collect();
        nodes.sort_by(|one, other| one.name.cmp(&other.name));
        Ok((cluster.status(&nodes, &survey, cluster.hold(self.epoch())), nodes))
    }
}

impl TalosCluster {
    fn node_status(&self, machine: &Machine, survey: &Survey, now: Timestamp) -> Option<NodeStatus> {
        let (sight, hardware) = (survey.machines.get(&machine.id), machine.hardware.as_ref());
        let ((state, reason), evidence) =
            (verdict::of(self, machine, survey, now), Evidence::of(machine, sight));
        Some(NodeStatus {
            name: machine.name.clone(),
            id: machine.id.clone(),
            cluster: self.name().clone(),
            pool: machine.pool.clone(),
            role: self.spec().pools.get(&machine.pool)?.role,
            state,
            step: Step::named(match evidence {
                Evidence::Nothing => "config",
                Evidence::ConfigFetched => "install",
                _ if self.founded => "join",
                _ => "bootstrap",
            }),
            reason: reason.cause,
            fix: reason.fix,
            since: sight.map_or(machine.known_since, |sight| sight.since),
            admitted: machine.is_seated(),
            approval_code: None,
            source: None,
            aws_instance: None,
            // So that `node remove` warns of a controller only while another could found in its place.
            joined: self.founded && machine.is_seated(),
            disabled: false,
            up_to_date: machine.served_at.is_some_and(|at| self.authorship.at <= Some(at)),
            generation: None,
            version: None,
            node_ip: machine.address.ip(),
            external_ip: None,
            enrolled_at: machine.known_since,
            certificate_expires_at: None,
            distro_certificates_expire_at: None,
            drift: Default::default(),
            facts: None,
            usage: None,
            steps: Vec::new(),
            log: Vec::new(),
            talos: Some(TalosNodeStatus {
                address: machine.address.clone(),
                evidence,
                config_fetched_at: machine.served_at,
                uuid: hardware.and_then(|hardware| hardware.uuid.clone()),
                mac: hardware.and_then(|hardware| hardware.mac.clone()),
            }),
        })
    }

    fn status(&self, nodes: &[NodeStatus], survey: &Survey, hold: Option<String>) -> ClusterStatus {
        let pools = self.spec().pools.iter().map(|(name, pool)| {
            let ready =
                nodes.iter().filter(|node| node.pool == *name && node.state == NodeState::Ready).count();
            let (enrolled, seats) = (self.seated(name), pool.seats());
            // Nothing would ever show that the others are there.
            let expected = if self.never_calls(name) { enrolled } else { seats };
            PoolStatus {
                name: name.clone(),
                role: pool.role,
                count: Some(seats),
                enrolled,
                ready: ready as u32,
                expected,
            }
        });
        let pools: Vec<_> = pools.collect();
        let bootstrap = self.bootstrap(survey).filter(|_| hold.is_none());
        let about_api = match (&bootstrap, &survey.endpoint) {
            (Some(bootstrap), _) => Some(format!("its API has not answered yet; the machine to bootstrap is {}", bootstrap.node)),
            _ if !self.founded && pools.iter().any(|pool| pool.role.is_controller() && pool.expected == 0) => Some(
                "its API has not answered yet; list the controllers' `addresses`, so that one can be named for \
                 `talosctl bootstrap`"
                    .to_owned(),
            ),
            _ if !self.founded => Some("its API has not answered yet".to_owned()),
            (_, Some((at, answer))) => (!answer.is_as_good_as_it_gets())
                .then(|| format!("at the endpoint {}, {}", at.host(), answer.describe(at.port.unwrap_or_default()))),
            (_, None) => (!pools.iter().any(|pool| pool.role.is_controller() && pool.ready > 0))
                .then(|| "no controller answers".to_owned()),
        };
        let reasons: Vec<_> =
            hold.into_iter().chain(pools.iter().flat_map(PoolStatus::shortfalls)).chain(about_api).collect();
        ClusterStatus {
            name: self.name().clone(),
            distro: AnyDistro::Talos,
            version: None,
            endpoint: survey.endpoint.as_ref().map(|(endpoint, _)| endpoint.clone()),
            created_at: self.created_at,
            founded: self.founded,
            spec_revision: self.authorship.revision,
            ready: reasons.is_empty(),
            reason: reasons.join("; "),
            ready_nodes: pools.iter().map(|pool| pool.ready).sum(),
            expected_nodes: pools.iter().fold(0, |sum, pool| pool.expected.saturating_add(sum)),
            pools,
            unfinished_addons: Vec::new(),
            rollout: None,
            clearing: Vec::new(),
            bootstrap,
        }
    }

    fn bootstrap(&self, survey: &Survey) -> Option<Bootstrap> {
        let (id, _) = self.founder.as_ref().filter(|_| !self.founded)?;
        let machine = self.machines.iter().find(|machine| machine.id == *id)?;
        let address = machine.address.host();
        let has_config = machine.served_at.is_some() || self.rendered.contains(&machine.pool);
        let is_open = survey.machines.get(id).is_some_and(|sight| sight.apid == Answer::Open);
        Some(Bootstrap {
            node: machine.name.clone(),
            address: address.to_owned(),
            command: format!("talosctl bootstrap --nodes {address} --endpoints {address}"),
            due: has_config && is_open && !machine.is_asking(Timestamp::now()),
            named_before: self.former_founder.clone().filter(|name| *name != machine.name),
        })
    }
}
