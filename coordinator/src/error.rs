//! Why a request did not succeed.

use std::time::Duration;

use muster_common::wire::{Refusal, RefusalCode};

#[derive(Debug)]
pub enum Error {
    /// The caller can do something about it, and is told what.
    Refused(Refusal),
    /// The caller is known, and may not do this. A browser stays signed in.
    Forbidden(String),
    /// The caller has asked too often, and may again after this long.
    TooOften(Refusal, Duration),
    /// The coordinator's own trouble. It is logged, and the caller learns only that there was some.
    Internal(anyhow::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn refused(code: RefusalCode, message: impl ToString) -> Self {
        Self::Refused(Refusal::new(code, message.to_string()))
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::refused(RefusalCode::BadRequest, message)
    }

    pub fn not_found(message: impl ToString) -> Self {
        Self::refused(RefusalCode::NotFound, message)
    }

    pub fn conflict(message: impl ToString) -> Self {
        Self::refused(RefusalCode::Conflict, message)
    }

    pub fn unavailable(message: impl ToString) -> Self {
        Self::refused(RefusalCode::Unavailable, message)
    }

    pub fn into_anyhow(self) -> anyhow::Error {
        match self {
            Self::Refused(refusal) | Self::TooOften(refusal, _) => refusal.into(),
            Self::Forbidden(message) => anyhow::anyhow!(message),
            Self::Internal(error) => error,
        }
    }
}

pub const DISK_FULL: &str = "the coordinator's disk is full; free some space where its data folder is";

/// What a caller is told of the coordinator's own trouble.
pub fn own_trouble(error: &anyhow::Error) -> Refusal {
    if crate::files::is_disk_full(error) {
        return Refusal::new(RefusalCode::Unavailable, DISK_FULL);
    }
    Refusal::new(RefusalCode::Internal, "the coordinator failed; its log says why")
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::Internal(error)
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn of_its_own_troubles_only_a_full_disk_is_named() {
        let database = rusqlite::Connection::open_in_memory().unwrap();
        let sqlite = database.execute_batch("PRAGMA max_page_count = 1; CREATE TABLE t (n)").unwrap_err();
        let file = std::io::Error::from(nix::errno::Errno::ENOSPC);
        let errors =
            [anyhow!("{sqlite}"), sqlite.into(), anyhow!(file).context("cannot write"), anyhow!("other")];
        let named = errors.map(|error| own_trouble(&error).message.contains("disk is full"));
        assert_eq!(named, [true, true, true, false]);
    }
}
