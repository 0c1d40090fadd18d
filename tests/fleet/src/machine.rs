//! What a simulated machine says of itself. Its distro is ready as soon as it is ordered to start.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use muster_common::distro::Arch;
use muster_common::timestamp::Timestamp;
use muster_common::wire::{
    AddonReport, Certificates, Delivery, Facts, NodeState, Order, Pending, Reason, Report, Running, Standing,
    Step, StepState, StepTiming, TaskOutcome, Usage,
};

use crate::backoff::part_of;

const STEPS: [Step; 11] = [
    Step::ENROLL,
    Step::PREFLIGHT,
    Step::VOLUMES,
    Step::FILES,
    Step::DOWNLOAD,
    Step::INSTALL,
    Step::ADDRESS,
    Step::WAITING,
    Step::CONNECT,
    Step::START,
    Step::READY,
];
const MEMORY: u64 = 32 << 30;
const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// A state, its step and its cause.
pub type Condition = (NodeState, Step, &'static str);

pub const READY: Condition = (NodeState::Ready, Step::READY, "");
pub const DEGRADED: Condition =
    (NodeState::Degraded, Step::READY, "the kubelet has stopped renewing its Lease");
const WAITING: Condition = (NodeState::Waiting, Step::WAITING, "it waits for its order");
const DOWNLOADING: Condition = (NodeState::Preparing, Step::DOWNLOAD, "downloading the distro");

/// Four of every hundred nodes.
pub fn trouble(number: u32) -> Option<Condition> {
    match number % 100 {
        13 => Some(DOWNLOADING),
        27 => Some((NodeState::Starting, Step::READY, "its Node is not Ready yet")),
        49 => Some((NodeState::Failed, Step::VOLUMES, "no disk matches /dev/disk/by-id/nvme-data")),
        99 => Some((NodeState::Failed, Step::START, "the service stopped three times in a minute")),
        _ => None,
    }
}

/// The addresses are from the ranges for benchmarks and documents, and nothing dials them.
pub fn facts(number: u32) -> Facts {
    let ipv4 = Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 1).to_bits() + number % 131_070);
    Facts {
        hostname: format!("node-{number}"),
        arch: Arch::Amd64,
        os: "debian".into(),
        os_version: "13".into(),
        kernel: "6.12.57+deb13-cloud-amd64".into(),
        cpus: 8,
        memory_bytes: MEMORY,
        ipv4: Some(ipv4.into()),
        ipv6: Some(IpAddr::V6(Ipv6Addr::from_bits((0x2001_0db8 << 96) | u128::from(number + 1)))),
        agent_version: env!("CARGO_PKG_VERSION").into(),
        cloud: None,
    }
}

/// Another at each reading, as on a real machine.
pub fn usage() -> Usage {
    let share = (Timestamp::now().millis() % 80) as u8 + 5;
    Usage {
        cpu_percent: share,
        memory_used_bytes: MEMORY / 100 * u64::from(share),
        memory_bytes: MEMORY,
        disk_used_bytes: 40 << 30,
        disk_bytes: 200 << 30,
    }
}

pub fn first_report(number: u32) -> Report {
    let facts = facts(number);
    Report {
        generation: Default::default(),
        state: NodeState::Pending,
        step: Step::ENROLL,
        reason: None,
        steps: Vec::new(),
        log: Vec::new(),
        standing: Standing { address: facts.ipv4, ..Standing::default() },
        facts,
        tasks: Default::default(),
        addons: None,
        spec_revision: 0,
        drift: Default::default(),
    }
}

/// Carries out an assignment, unless the machine is `stuck` in some condition.
pub fn obey(report: &mut Report, delivery: &Delivery, stuck: Option<Condition>) {
    let (assignment, standing) = (&delivery.assignment, &mut report.standing);
    let upkeep = &assignment.upkeep;
    (report.generation, report.spec_revision) = (delivery.generation, upkeep.spec_revision);
    standing.term = Some(upkeep.term);
    let (Pending::Ready(_), Pending::Ready(setup)) = (&assignment.binary, &assignment.setup) else {
        return enter(report, DOWNLOADING);
    };
    (standing.prepared, standing.staged) = (true, upkeep.edition);
    if let Some(condition) = stuck {
        return enter(report, condition);
    }
    match assignment.order {
        Order::Wait { .. } | Order::StandDown { .. } => return enter(report, WAITING),
        Order::Found { grant, .. } => (standing.grant, standing.serving) = (Some(grant), true),
        Order::Join { .. } | Order::Serve { .. } => standing.joined = true,
    }
    report.tasks = assignment.tasks.iter().map(|task| (task.id.clone(), TaskOutcome::Done)).collect();
    let revision = setup.addons.revision;
    report.addons = (revision > 0).then(|| AddonReport { revision, ..AddonReport::default() });
    if standing.running.is_none() {
        standing.running =
            upkeep.edition.map(|edition| Running { edition, version: assignment.version.clone() });
        standing.certificates = Some(Certificates { expire: Timestamp::now() + YEAR, renewal_due: false });
        enter(report, READY);
    }
}

pub fn enter(report: &mut Report, (state, step, cause): Condition) {
    if (report.state, &report.step) == (state, &step) {
        return;
    }
    let has_log = matches!(state, NodeState::Failed | NodeState::Degraded);
    report.log = if has_log { vec![format!("level=error msg={cause:?}"); 20] } else { Vec::new() };
    report.reason = (!cause.is_empty()).then(|| Reason::new(cause));
    report.steps = timings(state, &step);
    (report.state, report.step) = (state, step);
}

fn timings(state: NodeState, last: &Step) -> Vec<StepTiming> {
    let mut started_at = Timestamp::from_millis(Timestamp::now().millis() - 70_000);
    let mut steps = Vec::new();
    for name in STEPS {
        let is_long = [Step::DOWNLOAD, Step::WAITING, Step::READY].contains(&name);
        let took = part_of(Duration::from_millis(if is_long { 20_000 } else { 900 }));
        let is_last = name == *last;
        let state = match state {
            NodeState::Failed if is_last => StepState::Failed,
            NodeState::Preparing | NodeState::Waiting | NodeState::Starting if is_last => StepState::Running,
            _ => StepState::Done,
        };
        let duration_ms = (state != StepState::Running).then_some(took.as_millis() as u64);
        steps.push(StepTiming { name, state, started_at, duration_ms });
        started_at = started_at + took;
        if is_last {
            break;
        }
    }
    steps
}
