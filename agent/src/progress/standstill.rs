//! Saying why the agent cannot even begin, when there is no board to post on.

use std::time::Duration;

use muster_common::timestamp::Timestamp;
use muster_common::wire::{NodeState, Reason};

use super::console::Console;
use super::{Status, sentence};
use crate::state;
use crate::system::Root;

const PAUSE: Duration = Duration::from_millis(if cfg!(test) { 20 } else { 1000 });

pub struct Standstill<'a> {
    root: &'a Root,
    console: Console,
    since: Timestamp,
}

impl<'a> Standstill<'a> {
    pub fn new(root: &'a Root) -> Self {
        Self { root, console: Console::default(), since: Timestamp::now() }
    }

    /// Tells the log, the console and `status`, and ends when it is time for another try.
    pub async fn wait(&mut self, reason: Reason) {
        self.console.alert(self.root, sentence(&reason));
        let status = Status {
            name: None,
            state: NodeState::Failed,
            step: state::STEP,
            reason: Some(reason.cause),
            fix: reason.fix,
            since: self.since,
            coordinator: None,
            steps: Vec::new(),
            log: Vec::new(),
            agent_pid: std::process::id(),
        };
        let _ = status.write(self.root);
        tokio::time::sleep(PAUSE).await;
    }
}
