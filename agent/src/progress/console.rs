//! Telling a person.

use std::collections::VecDeque;
use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use nix::fcntl::OFlag;

use crate::system::Root;

const REMEMBERED: usize = 64;

/// Says each distinct message once.
#[derive(Default)]
pub struct Console {
    said: VecDeque<String>,
}

impl Console {
    pub fn say(&mut self, root: &Root, message: String, needs_person: bool) {
        if self.said.contains(&message) {
            return;
        }
        let _ = writeln!(std::io::stderr(), "{message}");
        // A stalled serial line must not stall the agent, nor become its terminal.
        let flags = (OFlag::O_NONBLOCK | OFlag::O_NOCTTY).bits();
        if needs_person
            && let Ok(mut console) =
                OpenOptions::new().append(true).custom_flags(flags).open(root.at("/dev/console"))
        {
            let _ = console.write_all(format!("muster-agent: {message}\n").as_bytes());
        }
        self.said.push_front(message);
        self.said.truncate(REMEMBERED);
    }
}
