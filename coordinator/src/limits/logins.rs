//! Slows down the guessing of operators' tokens, without locking out those who share the guesser's address.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::{Mutex, MutexGuard};

use muster_common::digest::Sha256;
use muster_common::wire::{Refusal, RefusalCode};

use super::quota::{Tally, too_often};
use super::{MINUTE, MOST_SOURCES, Source};
use crate::error::{Error, Result};

const MOST_FAILURES: usize = 30;
const MOST_PROVEN: usize = 10_000;
const FAILED_LOGINS: &str = "failed logins from this address";

#[derive(Default)]
struct Tries {
    failures: usize,
    /// A script that repeats a revoked token has guessed only once.
    guesses: HashSet<Sha256>,
}

pub struct Logins {
    tries: Tally<Source, Tries>,
    /// Tokens that have worked from a source are no guess there.
    proven: Mutex<HashSet<(Source, Sha256)>>,
}

impl Default for Logins {
    fn default() -> Self {
        Self { tries: Tally::new(MINUTE, MOST_SOURCES), proven: Mutex::default() }
    }
}

impl Logins {
    fn proven(&self) -> MutexGuard<'_, HashSet<(Source, Sha256)>> {
        self.proven.lock().expect("no holder panics")
    }

    /// Runs `check` of the token with this digest, unless its sender has guessed too often.
    pub async fn attempt<T>(
        &self,
        address: IpAddr,
        token: Sha256,
        check: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let source = Source::from(address);
        let is_guess = !self.proven().contains(&(source, token));
        if is_guess {
            // Before the check, so that guesses sent at once count too.
            self.tries.with(source, |tries, left| tries.guess(token).ok_or_else(|| held_up(left)))?;
        }
        match check.await {
            Ok(holder) if is_guess => {
                self.tries.with(source, |tries, _| tries.guesses.remove(&token));
                self.note_proven(source, token);
                Ok(holder)
            }
            Err(Error::Refused(refusal)) => Err(self.tries.with(source, |tries, left| {
                tries.failures += 1;
                if tries.failures <= MOST_FAILURES {
                    return Error::Refused(refusal);
                }
                too_often(FAILED_LOGINS, &refusal, left)
            })),
            other => other,
        }
    }

    fn note_proven(&self, source: Source, token: Sha256) {
        let mut proven = self.proven();
        if proven.len() >= MOST_PROVEN {
            proven.clear();
        }
        proven.insert((source, token));
    }
}

impl Tries {
    fn guess(&mut self, token: Sha256) -> Option<()> {
        let is_allowed = self.guesses.len() < MOST_FAILURES || self.guesses.contains(&token);
        is_allowed.then(|| _ = self.guesses.insert(token))
    }
}

fn held_up(wait: std::time::Duration) -> Error {
    let refusal = Refusal::new(RefusalCode::Unauthorized, format!("try again in {} s", wait.as_secs()));
    too_often(FAILED_LOGINS, &refusal, wait)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    /// As HTTP statuses. Tokens that start with `good` are right.
    fn attempt(logins: &Logins, host: u8, token: &str) -> u16 {
        let wrong = || Error::refused(RefusalCode::Unauthorized, "wrong");
        let check = async { token.starts_with("good").then_some(()).ok_or_else(wrong) };
        match logins.attempt([192, 0, 2, host].into(), Sha256::of(token), check).now_or_never().unwrap() {
            Ok(()) => 200,
            Err(Error::TooOften(..)) => 429,
            Err(_) => 401,
        }
    }

    #[test]
    fn a_guesser_learns_nothing_more_and_locks_out_nobody_who_was_in() {
        let logins = Logins::default();
        assert_eq!(attempt(&logins, 1, "good"), 200);
        assert!((0..MOST_FAILURES).all(|n| attempt(&logins, 1, &format!("guess {n}")) == 401));
        assert_eq!(["guess", "good too", "good"].map(|token| attempt(&logins, 1, token)), [429, 429, 200]);
        assert_eq!(["guess", "good too"].map(|token| attempt(&logins, 2, token)), [401, 200]);
    }

    #[test]
    fn neither_a_stale_token_nor_many_good_ones_lock_out_their_neighbors() {
        let logins = Logins::default();
        let answers: Vec<_> = (0..100).map(|_| attempt(&logins, 1, "stale")).collect();
        assert_eq!(answers[MOST_FAILURES - 1..][..2], [401, 429]);
        assert!((0..100).all(|n| attempt(&logins, 1, &format!("good {n}")) == 200));
    }
}
