//! Noticing that the machine no longer is as its assignment says.
//!
//! Now and then the host's steps and the distro's configuration are run again. Whatever they change,
//! while the `host` section is the one that a pass has finished with, had drifted.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use muster_common::digest::Sha256;
use muster_common::wire::{Deviation, Drift, Marks};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::agent::{Agent, Inbox};
use crate::host::Change;
use crate::progress::Mask;
use crate::state;

const MEMORY: &str = "drift.json";
const USUAL_INTERVAL: Duration = Duration::from_secs(300);
/// What a boot may not have set up yet when the agent first looks.
const SET_AT_BOOT: [&str; 6] = ["unit", "module", "sysctl", "volume", "interface", "hostname"];

#[derive(Default)]
pub struct Watch {
    due: watch::Sender<bool>,
    idle: Cell<bool>,
    has_finished: Cell<bool>,
    /// The `host` section of the present pass.
    section: Cell<Option<Sha256>>,
    /// What the present pass has repaired.
    found: RefCell<Vec<String>>,
    memory: RefCell<Option<Memory>>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// The section that the machine was last wholly as.
    settled: Option<Sha256>,
    repaired: Vec<Deviation>,
    /// The record on the Node as last seen, for one that is deleted and registers anew without it.
    marks: Option<Marks>,
    /// The distro's files are yet to be written from a new basis.
    reconfiguring: bool,
}

/// Reads or changes the memory. Losing it costs only a report.
fn remember<T>(agent: &Agent, work: impl FnOnce(&mut Memory) -> T) -> T {
    let mut held = agent.drift.memory.borrow_mut();
    let memory = held.get_or_insert_with(|| agent.store.load(MEMORY).ok().flatten().unwrap_or_default());
    let before = memory.clone();
    let result = work(memory);
    if *memory != before {
        agent.store.note(MEMORY, memory);
    }
    result
}

pub async fn watch(agent: &Agent) {
    if !agent.store.path(state::IDENTITY).exists() {
        // It is about the node that this machine was before.
        remember(agent, |memory| *memory = Memory::default());
    }
    let earlier = remember(agent, |memory| memory.repaired.clone());
    agent.board.post(|posts| posts.drift.repaired = earlier);
    loop {
        next_look(agent).await;
        if agent.drift.idle.get() && agent.watched.borrow().is_some() {
            agent.drift.due.send_replace(true);
        }
    }
}

/// Ends after the spec's interval, which counts anew whenever it changes.
pub async fn next_look(agent: &Agent) {
    let interval_of = |inbox: &Inbox| {
        let set = inbox.setup().and_then(|setup| setup.host.drift_interval);
        Some(set.map_or(USUAL_INTERVAL, |span| span.0))
            .filter(|interval| !interval.is_zero() && !inbox.disowned)
    };
    let mut inbox = agent.inbox.subscribe();
    loop {
        let interval = interval_of(&inbox.borrow());
        let changed = inbox.wait_for(|newer| interval_of(newer) != interval);
        if tokio::time::timeout(interval.unwrap_or(Duration::MAX), changed).await.is_err() {
            return;
        }
    }
}

/// Ends when a pass is to look for drift, which is never while one is under way.
pub async fn look_is_due(agent: &Agent) {
    let _ = agent.drift.due.subscribe().wait_for(|due| *due).await;
}

/// Says whether this pass is to look for drift.
pub fn begin_pass(agent: &Agent, inbox: &Inbox) -> bool {
    let section = inbox.setup().and_then(|setup| serde_json::to_vec(&setup.host).ok());
    agent.drift.section.set(section.map(Sha256::of));
    agent.drift.idle.set(false);
    agent.drift.due.send_replace(false)
}

/// A host's step has changed something.
pub fn changed(agent: &Agent, change: &Change) {
    let (watch, kind) = (&agent.drift, change.kind);
    let is_settled = remember(agent, |memory| {
        memory.settled.take_if(|settled| Some(*settled) != watch.section.get());
        memory.settled.is_some()
    });
    if is_settled
        && !["script", "hook"].contains(&kind)
        && (watch.has_finished.get() || !SET_AT_BOOT.contains(&kind))
    {
        watch.found.borrow_mut().push(change.to_string());
    }
}

/// What the next passes put back was taken away, or held back, on purpose.
pub fn expect_changes(agent: &Agent) {
    remember(agent, |memory| memory.settled = None);
}

/// The next change to the distro's own files is no repair, even if it falls to another run of the agent.
pub fn expect_new_config(agent: &Agent) {
    remember(agent, |memory| memory.reconfiguring = true);
}

/// The distro's own files are in place, and these had to be written.
pub fn configured(agent: &Agent, paths: Vec<String>) {
    if remember(agent, |memory| std::mem::take(&mut memory.reconfiguring)) {
        return;
    }
    agent
        .drift
        .found
        .borrow_mut()
        .extend(paths.iter().map(|path| format!("the distro's {path}: written again")));
}

/// A pass has ended, having done all that it could if `finished`.
pub fn end_of_pass(agent: &Agent, finished: bool) {
    let watch = &agent.drift;
    watch.idle.set(true);
    if finished {
        watch.has_finished.set(true);
        remember(agent, |memory| memory.settled = watch.section.get());
    }
    repaired(agent, watch.found.take());
}

/// Takes in the record that the Node has now, and returns the latest that it has had.
pub fn last_marks(agent: &Agent, record: Option<Marks>) -> Option<Marks> {
    remember(agent, |memory| {
        memory.marks = record.or(memory.marks.take());
        memory.marks.clone()
    })
}

/// Tells the coordinator of these repairs, if there are any.
pub fn repaired(agent: &Agent, what: Vec<String>) {
    if what.is_empty() {
        return;
    }
    let mut mask = Mask::default();
    agent.inbox.borrow().delivery.iter().for_each(|delivery| mask.learn_assignment(&delivery.assignment));
    let repair = Deviation::now(what.iter().map(|line| mask.apply(line)).collect());
    agent.board.log(&format!("repaired drift: {}", repair.what.join("; ")));
    let latest = remember(agent, |memory| {
        memory.repaired.push(repair);
        memory.repaired.drain(..memory.repaired.len().saturating_sub(Drift::MOST_REPAIRS));
        memory.repaired.clone()
    });
    agent.board.post(|posts| posts.drift.repaired = latest);
}
