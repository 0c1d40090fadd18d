//! Replacing the agent with the coordinator's.
//!
//! The file that the service starts is replaced only by an agent that has passed its probation. Until
//! then the new one is a child of the old, so no fault of its own and no power cut can strand the node.

mod journal;
mod program;
mod supervisor;

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use journal::Journal;
use muster_common::digest::Sha256;
use muster_common::wire::{AgentUpdate, Reason, TurnEnd};
use program::Program;
pub use supervisor::{run, run_on_probation};
use tokio::sync::MutexGuard;

use crate::agent::{Agent, Inbox};
use crate::link::Link;

/// Holds the new agent until it has passed, beside the installed one.
pub const FOLDER: &str = ".muster-update";
/// An agent that takes the machine down with it would otherwise do so at every boot.
const MOST_STARTS: u32 = 3;
/// Lets a fault in the first pass show itself.
const SHORTEST_PROBATION: Duration = Duration::from_secs(if cfg!(test) { 0 } else { 3 });

pub async fn keep_current(agent: &Agent, link: &Link) {
    let outcome = match Program::running(&agent.root) {
        Some(program) if program.is_on_probation() => serve_probation(agent, link, &program).await,
        Some(program) => follow_orders(agent, link, &program).await,
        None => Ok(()),
    };
    link.introduced.send_replace(true);
    if let Err(error) = outcome {
        agent.board.alert(&Reason::new(format!("the agent cannot update itself: {error:#}")));
    }
}

async fn follow_orders(agent: &Agent, link: &Link, program: &Program) -> Result<()> {
    let (own, mut journal) = (program.digest().await?, Journal::load(&agent.store));
    // On a full disk, the next start comes to the same conclusion.
    let _ = journal.note_running(&agent.store, own);
    let mut inbox = agent.inbox.subscribe();
    loop {
        post(agent, link, own, &journal);
        // Not while it may hold a download to go on with.
        if journal.begun.is_none() {
            let _ = program.clear_folder();
        }
        let ordered = |inbox: &Inbox| {
            let update = agent.orders(inbox)?.assignment.upkeep.agent?;
            let is_new = update.binary.sha256 != own && !journal.has_failed(&update);
            is_new.then_some(update)
        };
        let Some(update) = ordered(&*inbox.wait_for(|inbox| ordered(inbox).is_some()).await?) else {
            continue;
        };
        let staged = async {
            ensure!(
                journal.starts_of(&update) < MOST_STARTS,
                "its probation was cut off {MOST_STARTS} times"
            );
            stage(link, program, &update).await?;
            Ok(lull(link).await)
        };
        let staged = tokio::select! {
            biased;
            _ = inbox.wait_for(|inbox| ordered(inbox) != Some(update)) => continue,
            staged = staged => staged,
        };
        match staged.and_then(|lull| journal.begin(&agent.store, update, own).map(|()| lull)) {
            Ok(_lull) => {
                agent.board.log(&format!("trying out the agent {}", update.binary.sha256));
                return supervisor::step_aside().await;
            }
            Err(error) => {
                let _ = journal.fail(&agent.store, update, &format!("was not started: {error:#}"));
            }
        }
    }
}

/// Waits for a backup first, since passes must go on meanwhile.
async fn lull(link: &Link) -> [MutexGuard<'_, ()>; 2] {
    [link.backing_up.lock().await, link.at_work.lock().await]
}

async fn stage(link: &Link, program: &Program, update: &AgentUpdate) -> Result<()> {
    let download = program.download(update.binary.sha256);
    let fetched = link.fetch_agent(update.binary.sha256, &download).await;
    fetched.map_err(|reason| anyhow!("it could not be downloaded: {}", reason.cause))?;
    program.make_candidate(&download).await
}

/// Takes the old agent's place once the coordinator has spoken and listened to this one.
async fn serve_probation(agent: &Agent, link: &Link, program: &Program) -> Result<()> {
    let (own, mut journal) = (program.digest().await?, Journal::load(&agent.store));
    // A rollout must not move on from an agent that may yet fall back.
    post(agent, link, journal.begun.map_or(own, |begun| begun.replaces), &journal);
    agent.inbox.subscribe().wait_for(Inbox::is_confirmed).await?;
    link.reported.subscribe().wait_for(|reported| *reported).await?;
    tokio::time::sleep(SHORTEST_PROBATION).await;

    program.promote().await?;
    let _ = journal.note_running(&agent.store, own);
    agent.board.log("this agent has passed its probation, and is installed");
    post(agent, link, own, &journal);
    // So that the old one can leave the service to it.
    let _lull = lull(link).await;
    supervisor::step_aside().await
}

fn post(agent: &Agent, link: &Link, digest: Sha256, journal: &Journal) {
    let ended = journal.ended.as_ref();
    let updated = ended.map(|ended| TurnEnd { turn: ended.update.turn, failure: ended.failure.clone() });
    agent.board.post(|posts| (posts.standing.agent, posts.standing.updated) = (Some(digest), updated));
    link.introduced.send_replace(true);
}
