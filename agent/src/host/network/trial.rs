//! Making a change so that it can be undone, judging it, and undoing it.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use muster_common::digest::Sha256;
use muster_common::span::Span;
use muster_common::wire::{NodeIp, Reason};
use tokio::time::{sleep, timeout};

use super::link::Link;
use super::plan::Plan;
use super::snapshot::Snapshot;
use super::state::{Journal, State, Undone};
use super::{USUAL_TRIAL, resolver};
use crate::halt::Halt;
use crate::host::Job;
use crate::state::{RECORD, Record};
use crate::system::CommandFailed;
use crate::system::network::Network;

/// Managers work in the background, so a single answer may have come over what is about to be taken down.
const PASSES_IN_A_ROW: u32 = 3;
const BETWEEN_PROBES: Duration = Duration::from_secs(1);
/// Too large an MTU lets a connection open, and then hang.
const PROBE_LIMIT: Duration = Duration::from_secs(15);

pub struct Change {
    pub plan: Plan,
    pub links: Vec<Link>,
    pub description: Sha256,
    pub limit: Span,
    /// The coordinator answered just now, and so must answer afterwards.
    pub judged: bool,
}

impl Change {
    /// Returns only with the verdict: between two calls, another step's failure could keep it from coming.
    pub async fn carry_out(self, job: &Job<'_>, mut state: State) -> Result<(), Halt> {
        let snapshot = Snapshot::take(job.root, &self.plan.targets).await;
        state.journal = Some(Journal { way_back: self.plan.reversed(job.root)?, snapshot });
        state.save(job)?;
        let Err(error) = self.attempt(job).await else {
            return Ok(State { links: self.links, ..State::default() }.save(job)?);
        };

        let log = error.downcast_ref::<CommandFailed>().map(|failed| failed.log.clone()).unwrap_or_default();
        let mut reason = Reason::new(format!("the change to the network was undone: {error:#}"))
            .with_fix("correct `network` in the spec, or the fault on the machine");
        if self.judged {
            reason = reason.with_fix(
                "correct `network` in the spec; it is tried again only once it or `timeouts.network` changes",
            );
            state.undone =
                Some(Undone { description: self.description, reason: reason.clone(), log: log.clone() });
            // First, so that a power cut cannot lose the verdict. A full disk must not prevent the undoing.
            let _ = state.save(job);
        }
        undo(job, &mut state, "put back as it was").await?;
        Err(Halt::Failed { reason, log })
    }

    async fn attempt(&self, job: &Job<'_>) -> Result<()> {
        let kept = controller_address(job)?;
        self.plan.execute(job.root, self.limit.0).await?;
        // A DHCP client that was started just now may have written over the name servers.
        let mut again = Plan::default();
        resolver::plan(job.root, &mut again, &self.links)?;
        again.execute(job.root, self.limit.0).await?;
        self.plan.tell(job, &self.links);
        if !self.judged {
            return Ok(());
        }

        let (began, mut passes) = (Instant::now(), 0);
        loop {
            match find_harm(job, kept).await {
                None if passes + 1 == PASSES_IN_A_ROW => return Ok(()),
                None => passes += 1,
                Some(harm) if began.elapsed() >= self.limit.0 => bail!("with it {harm} for {}", self.limit),
                Some(_) => passes = 0,
            }
            sleep(BETWEEN_PROBES.min(self.limit.0 / 10)).await;
        }
    }
}

async fn find_harm(job: &Job<'_>, kept: Option<IpAddr>) -> Option<String> {
    if let Some(ip) = kept.filter(|ip| !has_address(job, *ip)) {
        return Some(format!("this controller lacked {ip}, its address in the cluster,"));
    }
    (probe(job).await != Some(true)).then(|| "the coordinator could not be reached".to_owned())
}

/// What etcd knows a controller by. One spec could take that from all of them, with the coordinator in reach.
fn controller_address(job: &Job<'_>) -> Result<Option<IpAddr>> {
    let life = job.store.load::<Record>(RECORD)?.and_then(|record| record.life);
    let basis = life.filter(|life| life.role.is_controller() && life.joined).and_then(|life| life.basis);
    Ok(basis.map(|basis| basis.address.ip).filter(|ip| has_address(job, *ip)))
}

fn has_address(job: &Job<'_>, ip: IpAddr) -> bool {
    Network::read(job.root).is_ok_and(|network| network.choose(&NodeIp::Address(ip)).is_ok())
}

pub async fn probe(job: &Job<'_>) -> Option<bool> {
    timeout(PROBE_LIMIT, job.surroundings.reaches_coordinator()).await.unwrap_or(Some(false))
}

/// A change that was cut short may be half made, so it is not judged but undone, and made anew later.
pub async fn recover(job: &Job<'_>, state: &mut State) -> Result<(), Halt> {
    undo(job, state, "put back as it was, after a change that was cut short").await
}

async fn undo(job: &Job<'_>, state: &mut State, detail: &str) -> Result<(), Halt> {
    let Some(Journal { way_back, snapshot }) = &state.journal else { return Ok(()) };
    let mut outcome = Ok(());
    if !job.dry_run {
        outcome = way_back.execute(job.root, USUAL_TRIAL.0).await;
        snapshot.restore(job.root).await;
    }
    way_back.targets.iter().for_each(|target| job.changed("interface", &target.name, detail));
    // The old files may have had a fault of their own, which is no reason to restart the link for ever.
    if outcome.is_ok() || (way_back.is_written(job.root) && probe(job).await != Some(false)) {
        state.journal = None;
        state.save(job)?;
    }
    outcome.map_err(|error| {
        let error = error.context("a change to the network could not be fully undone");
        Halt::from_error(&error, "look at the network on the machine's console")
    })
}
