//! The spec's `network`: written for the manager that runs each interface, and undone if it cuts the
//! agent off.

mod devices;
mod ifupdown;
mod link;
mod manager;
mod marks;
mod netplan;
mod network_manager;
mod networkd;
mod plan;
mod resolver;
mod snapshot;
mod state;
mod trial;

#[cfg(test)]
mod tests;

use std::time::Duration;

use link::Link;
use muster_common::digest::Sha256;
use muster_common::span::Span;
use muster_common::wire::{Reason, Timeouts};
use plan::Plan;
use state::State;

use super::Job;
use crate::halt::{Halt, SOON};

/// Longer than a DHCP client's first round of tries.
const USUAL_TRIAL: Span = Span(Duration::from_secs(90));

/// Undoes a change that was cut short. The agent calls it before any step that may need the network.
pub async fn recover(job: &Job<'_>) -> Result<(), Halt> {
    trial::recover(job, &mut State::load(job.store)?).await
}

pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    let mut state = State::load(job.store)?;
    trial::recover(job, &mut state).await?;
    if job.host.network.is_empty() && state == State::default() {
        return Ok(());
    }
    let limit = job.host.timeouts.network.unwrap_or(USUAL_TRIAL);
    // It is stored, so a new field of an interface has an undone change tried once more.
    let description = Sha256::of(format!("{:?} {limit}", job.host.network));
    if let Some(undone) = state.undone.take() {
        if undone.description == description {
            return Err(Halt::Failed { reason: undone.reason, log: undone.log });
        }
        state.save(job)?;
    }

    let links = find_links(job, &state.links)?;
    let plan = Plan::new(job.root, &state.links, &links)?;
    if plan.is_empty() || job.dry_run {
        plan.tell(job, &links);
        return Ok(State { links, ..state }.save(job)?);
    }
    let judged = match trial::probe(job).await {
        Some(true) => true,
        // Putting back what has passed before may be the very thing that brings the coordinator in reach.
        Some(false)
            if !state.links.iter().map(|link| &link.wanted).eq(links.iter().map(|link| &link.wanted)) =>
        {
            return Err(Halt::waiting(
                Duration::from_secs(2),
                "the network is not changed while the coordinator is out of reach, since harm would go unnoticed",
                "bring the coordinator back; the change then goes ahead",
            ));
        }
        _ => false,
    };
    trial::Change { plan, links, description, limit, judged }.carry_out(job, state).await
}

/// All interfaces or none, since one entry may rest on another.
fn find_links(job: &Job<'_>, earlier: &[Link]) -> Result<Vec<Link>, Halt> {
    let mut links: Vec<Link> = Vec::new();
    for wanted in &job.host.network {
        match devices::find(job.root, &wanted.matching)? {
            Some(device) => {
                // One entry may name an interface that another has by its MAC.
                links.retain(|link| link.name != device.name);
                links.push(Link::new(job.root, &device, wanted, earlier, &links)?);
            }
            None if job.dry_run => {
                job.changed("network", &wanted.matching, "awaited, since it has not appeared");
                links.extend(earlier.iter().find(|link| link.wanted.matching == wanted.matching).cloned());
            }
            None => {
                let cause = format!("{} has not appeared", wanted.matching);
                let reason = Reason::new(&cause).with_fix("attach it, or correct `network` in the spec");
                return Err(job.wait(
                    &cause,
                    job.host.timeouts.interface.unwrap_or(Timeouts::USUAL),
                    SOON,
                    reason,
                ));
            }
        }
    }
    Ok(links)
}
