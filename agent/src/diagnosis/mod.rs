//! From what a failing program says to a cause and a fix.
//!
//! A diagnosis is added to what the agent has seen for itself, and never takes its place.

mod causes;
mod watch;

use std::time::{Duration, Instant};

use causes::{CAUSES, HARMLESS};
use muster_common::wire::{Check, Reason};
pub use watch::LogWatch;

/// A cause that the distro has not named for this long is taken to be gone.
const LASTS: Duration = Duration::from_secs(120);
/// For this long, a cause holds against those that come after it in the table.
const OUTRANKS: Duration = Duration::from_secs(30);
/// A command stops at what it cannot get past. Whatever it said earlier, it survived.
const LAST_WORDS: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Scope {
    Anywhere,
    /// One of the agent's steps, or a command that it runs.
    Step,
    Distro,
    /// A healthy controller also logs these, about its peers.
    ControlPlane,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Cause {
    scope: Scope,
    /// In lower case. A line must hold every part of one of these, in order; `*` divides the parts.
    signs: &'static [&'static str],
    /// Where this pre-flight check fails too, its result is the more exact, and is shown instead.
    check: Option<Check>,
    /// Follows "because".
    cause: &'static str,
    fix: &'static str,
}

impl Cause {
    pub fn explain(&self, symptom: &str) -> Reason {
        Reason::new(format!("{symptom}, because {}", self.cause)).with_fix(self.fix)
    }

    pub fn is_told_by(&self, failed: &[Check]) -> bool {
        self.check.is_some_and(|check| failed.contains(&check))
    }
}

/// The first row that the line is a sign of.
fn row_of(line: &str, scopes: &[Scope]) -> Option<usize> {
    let line = line.to_ascii_lowercase();
    let shows =
        |sign: &&str| sign.split('*').try_fold(&*line, |rest, part| Some(rest.split_once(part)?.1)).is_some();
    if HARMLESS.iter().any(shows) {
        return None;
    }
    CAUSES.iter().position(|cause| scopes.contains(&cause.scope) && cause.signs.iter().any(shows))
}

/// Why a step failed with this error, after its command had printed `log`.
pub fn of_step(error: &str, log: &[String]) -> Option<&'static Cause> {
    let lines = log.iter().rev().take(LAST_WORDS).map(String::as_str).chain([error]);
    lines.filter_map(|line| row_of(line, &[Scope::Anywhere, Scope::Step])).min().map(|row| &CAUSES[row])
}

/// What an unready distro's log points to now. It is given only lines that are new.
#[derive(Default)]
pub struct Evidence(Option<Sighting>);

struct Sighting {
    row: usize,
    line: String,
    at: Instant,
    /// How often the distro has ended since.
    endings: u32,
}

impl Evidence {
    pub fn take_in(&mut self, lines: &[String], now: Instant) {
        for line in lines {
            if let Some(row) = row_of(line, &[Scope::Anywhere, Scope::Distro, Scope::ControlPlane])
                && self
                    .0
                    .as_ref()
                    .is_none_or(|old| row <= old.row || old.endings > 0 || now - old.at > OUTRANKS)
            {
                self.0 = Some(Sighting { row, line: line.clone(), at: now, endings: 0 });
            }
            if let Some(sighting) = &mut self.0 {
                sighting.endings += u32::from(line.starts_with("Error: ") || line.contains("level=fatal"));
            }
            // A whole run has failed without it.
            self.0.take_if(|sighting| sighting.endings > 1);
        }
        self.0.take_if(|sighting| now - sighting.at > LASTS);
    }

    /// With the line that shows it. `serving` says that this node's own API server is ready.
    pub fn verdict(&self, serving: bool) -> Option<(&'static Cause, &str)> {
        let found = self.0.as_ref().map(|sighting| (&CAUSES[sighting.row], sighting.line.as_str()));
        found.filter(|(cause, _)| !(serving && cause.scope == Scope::ControlPlane))
    }
}

#[cfg(test)]
mod tests;
