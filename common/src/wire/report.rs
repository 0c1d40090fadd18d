//! What a node says of its progress. Every report is complete, so a lost one costs nothing.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::{AddonReport, Certificates, Drift, Edition, Facts, Generation, Reason, Running, TurnEnd};
use crate::digest::Sha256;
use crate::ids::{GrantId, TaskId, Term, TurnId};
use crate::text_type::word_enum;
use crate::timestamp::Timestamp;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The latest generation that the agent has carried out, or is held up at.
    pub generation: Generation,
    pub state: NodeState,
    pub step: Step,
    /// Present in every state but `ready`.
    pub reason: Option<Reason>,
    /// In the order they began, each step once.
    pub steps: Vec<StepTiming>,
    /// The last lines of whatever failed or is slow, with secrets masked.
    #[serde(default)]
    pub log: Vec<String>,
    pub facts: Facts,
    pub standing: Standing,
    /// How the tasks of the current assignment ended; one still under way is not listed.
    #[serde(default)]
    pub tasks: BTreeMap<TaskId, TaskOutcome>,
    /// From a controller that has been given the add-ons.
    #[serde(default)]
    pub addons: Option<AddonReport>,
    /// That of the latest assignment that the agent holds.
    #[serde(default)]
    pub spec_revision: u64,
    #[serde(default)]
    pub drift: Drift,
}

/// The part of a report that decisions rest on.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Standing {
    /// The address that `nodeIP` came to.
    pub address: Option<IpAddr>,
    pub external_address: Option<IpAddr>,
    /// The host is set up, the binary installed and the address known: only the order is missing.
    pub prepared: bool,
    /// The grant that the distro's present state was founded under; absent for a node that joined.
    pub grant: Option<GrantId>,
    /// For a controller: its own API passes `/readyz` now, and would admit a joiner's token.
    pub serving: bool,
    /// Stays true once a worker has seen its Node, or a controller has been told to `Serve`.
    pub joined: bool,
    /// The latest grant for which the distro is confirmed stopped and its state set aside.
    pub stood_down: Option<GrantId>,
    /// Nothing from before this term runs here. Absent from an agent that knows no terms or turns.
    pub term: Option<Term>,
    pub running: Option<Running>,
    /// The edition that a turn would start at once: its binary is here, and the host is set up.
    pub staged: Option<Edition>,
    /// The turn whose restart is under way.
    pub restarting: Option<TurnId>,
    /// The latest restart by a turn that has ended.
    pub restarted: Option<TurnEnd>,
    /// The digest of the agent that is running. Absent from one that cannot update itself.
    pub agent: Option<Sha256>,
    /// The latest update of the agent that has ended.
    pub updated: Option<TurnEnd>,
    pub certificates: Option<Certificates>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TaskOutcome {
    Done,
    /// The agent keeps trying.
    Failed(String),
}

word_enum!(NodeState, "node state", {
    /// Not admitted, or not heard from since it enrolled.
    Pending => "pending",
    Preparing => "preparing",
    /// Held up by something outside the node's own work: a gate, a device, an address.
    Waiting => "waiting",
    Starting => "starting",
    /// Kubernetes says so now.
    Ready => "ready",
    /// It has been ready and is not now.
    Degraded => "degraded",
    /// A step failed. The agent keeps trying.
    Failed => "failed",
    Offline => "offline",
    Removing => "removing",
});

/// A step's name. It is open text, so that agents can add steps.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String))]
#[serde(transparent)]
pub struct Step(pub std::borrow::Cow<'static, str>);

impl Step {
    pub const ENROLL: Self = Self::named("enroll");
    pub const PREFLIGHT: Self = Self::named("preflight");
    pub const VOLUMES: Self = Self::named("volumes");
    pub const FILES: Self = Self::named("files");
    pub const RUN: Self = Self::named("run");
    /// The accounts that k0s runs its programs as.
    pub const SYSTEM_USERS: Self = Self::named("system-users");
    pub const DOWNLOAD: Self = Self::named("download");
    pub const INSTALL: Self = Self::named("install");
    pub const ADDRESS: Self = Self::named("address");
    /// At the gate, for an order to start.
    pub const WAITING: Self = Self::named("waiting");
    /// Looking for a controller that admits the node.
    pub const CONNECT: Self = Self::named("connect");
    pub const CONFIGURE: Self = Self::named("configure");
    /// Asking the init system to start the distro.
    pub const START: Self = Self::named("start");
    /// The distro at work, until Kubernetes says that the node is ready.
    pub const READY: Self = Self::named("ready");

    pub const fn named(name: &'static str) -> Self {
        Self(std::borrow::Cow::Borrowed(name))
    }
}

impl std::fmt::Display for Step {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct StepTiming {
    pub name: Step,
    pub state: StepState,
    /// By the node's clock.
    pub started_at: Timestamp,
    /// By a monotonic clock; absent while the step runs, so that an unchanged node repeats itself.
    pub duration_ms: Option<u64>,
}

word_enum!(StepState, "step state", { Running => "running", Done => "done", Failed => "failed" });
