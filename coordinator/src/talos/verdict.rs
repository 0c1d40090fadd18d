//! What may be said of a machine, given what was seen. No I/O.

use muster_common::spec::talos::TalosBlueprint;
use muster_common::timestamp::Timestamp;
use muster_common::wire::{NodeState, Reason};
use serde::{Deserialize, Serialize};

use super::cluster::{Machine, Seat};
use super::probe::Answer;
use super::watch::{Sight, Survey};
use super::{TalosCluster, Withheld};

const APID: u16 = TalosBlueprint::APID_PORT;

/// The strongest sign that a Talos machine works; the weakest comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    Nothing,
    ConfigFetched,
    TalosPortOpen,
    ApiAnswers,
    ReadyzPasses,
}

impl Evidence {
    pub(super) fn of(machine: &Machine, sight: Option<&Sight>) -> Self {
        match sight.map(|sight| (&sight.apid, &sight.api)) {
            Some((_, Some(Answer::Api(Some(200))))) => Self::ReadyzPasses,
            Some((_, Some(Answer::Api(_)))) => Self::ApiAnswers,
            Some((Answer::Open, _)) => Self::TalosPortOpen,
            _ if machine.served_at.is_some() => Self::ConfigFetched,
            _ => Self::Nothing,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Nothing => "nothing",
            Self::ConfigFetched => "config-fetched",
            Self::TalosPortOpen => "talos-port-open",
            Self::ApiAnswers => "api-answers",
            Self::ReadyzPasses => "readyz-passes",
        }
    }
}

impl Answer {
    /// Before Talos 1.14, `/readyz` is refused to anyone without credentials.
    pub(super) fn is_as_good_as_it_gets(&self) -> bool {
        matches!(self, Self::Api(Some(200 | 401 | 403)))
    }

    /// Of the Kubernetes API's port.
    pub(super) fn describe(&self, port: u16) -> String {
        match self {
            Self::Unreachable(why) => format!("the coordinator cannot reach port {port} ({why})"),
            Self::Closed => format!("port {port} is closed"),
            Self::Open => format!("port {port} is open, but does not answer TLS"),
            Self::Stranger(why) => format!("port {port} answers TLS, but not as this cluster ({why})"),
            Self::Api(Some(200)) => "/readyz passes".to_owned(),
            Self::Api(Some(401 | 403)) => {
                format!("the API answers TLS on port {port}; /readyz needs credentials")
            }
            Self::Api(Some(status)) => {
                format!("the API answers TLS on port {port}, but /readyz gives {status}")
            }
            Self::Api(None) => format!("the API answers TLS on port {port}, but /readyz gives no answer"),
        }
    }
}

pub(super) fn of(
    cluster: &TalosCluster,
    machine: &Machine,
    survey: &Survey,
    now: Timestamp,
) -> (NodeState, Reason) {
    let Machine { name, pool, .. } = machine;
    let Some(Sight { apid, api, .. }) = survey.machines.get(&machine.id) else {
        return (NodeState::Pending, why_unserved(cluster, machine, now));
    };
    let fetched = if machine.served_at.is_some() { "it has fetched its config; " } else { "" };
    let about_api = api.as_ref().map(|api| api.describe(survey.api_port));
    match (apid, api) {
        (_, Some(api @ Answer::Api(_))) => {
            let state = if api.is_as_good_as_it_gets() { NodeState::Ready } else { NodeState::Starting };
            (state, Reason::new(api.describe(survey.api_port)))
        }
        _ if machine.is_asking(now) && machine.has_leave(now) => (NodeState::Waiting, until_it_asks()),
        _ if machine.is_asking(now) && machine.served_at.is_some() => (
            NodeState::Waiting,
            Reason::new("it asks for its config again, which is served only once").with_fix(format!(
                "if it lost the reply, or restarted before Talos was on its disk, run `muster node retry {name}`; if \
                 not, someone else has the URL of pool {pool}: see `muster token revoke`"
            )),
        ),
        _ if machine.is_asking(now) => (NodeState::Pending, why_unserved(cluster, machine, now)),
        // Maintenance mode opens the port too.
        (Answer::Open, None) if machine.served_at.is_none() && !cluster.rendered.contains(pool) => {
            (NodeState::Pending, Reason::new(format!("port {APID} is open, but it has fetched no config")))
        }
        (Answer::Open, None) if cluster.founded => {
            (NodeState::Ready, Reason::new(format!("{fetched}port {APID} is open, and no more can be seen of a worker")))
        }
        (Answer::Open, _) => {
            let state = if cluster.founded { NodeState::Starting } else { NodeState::Waiting };
            let rest = about_api.unwrap_or_else(|| "the cluster's API has not answered yet".to_owned());
            (state, Reason::new(format!("{fetched}port {APID} is open; {rest}")))
        }
        (Answer::Unreachable(why), _) => (
            NodeState::Waiting,
            Reason::new(format!("{fetched}the coordinator cannot reach port {APID} ({why}), so it cannot tell more"))
                .with_fix(format!(
                    "if the machine is on, let the coordinator reach {}; or check it with `talosctl health`",
                    machine.address
                )),
        ),
        _ => {
            let state = if machine.served_at.is_some() { NodeState::Preparing } else { NodeState::Pending };
            let fix = "Talos opens it once it has installed itself, and on a worker has reached a controller; the \
                       machine's console says more";
            (state, Reason::new(format!("{fetched}port {APID} is closed")).with_fix(fix))
        }
    }
}

fn why_unserved(cluster: &TalosCluster, machine: &Machine, now: Timestamp) -> Reason {
    let Machine { name, pool, address, .. } = machine;
    let is_kept =
        |other: &&Machine| other.pool == *pool && other.seat == Seat::Listed && other.served_at.is_none();
    let obstacle = cluster.obstacle(machine, now);
    if obstacle == Some(Withheld::NoSeat) {
        let fix = match cluster.machines.iter().find(is_kept) {
            Some(kept) => format!(
                "a seat is kept for {}; if that is this machine, write {address}, which it asks from, in \
                 `pools.{pool}.addresses`. Else raise `count`",
                kept.address
            ),
            None => {
                "run `muster node remove NODE` on the machine that it succeeds, or raise `count`".to_owned()
            }
        };
        Reason::new(format!("pool {pool} is full, so it gets no config")).with_fix(fix)
    } else if let Some(hardware) =
        machine.hardware.as_ref().filter(|_| obstacle == Some(Withheld::Unapproved))
    {
        Reason::new(format!("pool {pool} has been full, so a new controller needs approval"))
            .with_fix(format!("if {address} ({hardware}) is your machine, run `muster node approve {name}`"))
    } else if obstacle == Some(Withheld::NoEndpoint) {
        Reason::new("its config needs the address of the first controller, and none has called yet")
            .with_fix("boot a controller, or set `endpoint`")
    } else {
        until_it_asks()
    }
}

fn until_it_asks() -> Reason {
    Reason::new("it gets its config when it next asks").with_fix(
        "Talos pauses about as long as it has waited so far; restart the machine to have it ask now",
    )
}
