//! Telling a person.

use std::collections::VecDeque;
use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use nix::fcntl::OFlag;

use crate::system::Root;

const REMEMBERED: usize = 64;

#[derive(Default)]
pub struct Console {
    alerts: VecDeque<String>,
    last_line: String,
}

impl Console {
    /// Writes to the log and to the machine's console, once for each distinct message.
    pub fn alert(&mut self, root: &Root, message: String) {
        if self.has_told(&message) {
            return;
        }
        write(root, &message);
        self.log(message.clone());
        self.alerts.push_front(message);
        self.alerts.truncate(REMEMBERED);
    }

    pub fn has_told(&self, message: &String) -> bool {
        self.alerts.contains(message)
    }

    pub fn log(&mut self, line: String) {
        if line == self.last_line {
            return;
        }
        log_line(&line);
        self.last_line = line;
    }
}

pub fn log_line(line: &str) {
    if cfg!(test) {
        eprintln!("{line}");
    } else {
        // `eprintln!` would end the agent when the log's disk is full.
        let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
    }
}

pub fn write(root: &Root, message: &str) {
    // A stalled serial line must not stall the agent, nor become its terminal.
    let flags = (OFlag::O_NONBLOCK | OFlag::O_NOCTTY).bits();
    if let Ok(mut console) = OpenOptions::new().append(true).custom_flags(flags).open(root.at("/dev/console"))
    {
        let _ = console.write_all(format!("muster-agent: {message}\n").as_bytes());
    }
}
