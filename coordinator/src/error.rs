//! Why a request did not succeed.

use muster_common::wire::{Refusal, RefusalCode};

#[derive(Debug)]
pub enum Error {
    /// The caller can do something about it, and is told what.
    Refused(Refusal),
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
            Self::Refused(refusal) => refusal.into(),
            Self::Internal(error) => error,
        }
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::Internal(error)
    }
}
