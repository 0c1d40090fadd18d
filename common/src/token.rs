//! Enrollment tokens: `mst1.<id>.<secret>`.

use std::str::FromStr;

use crate::digest::Sha256;
use crate::ids::TokenId;
use crate::secret::Secret;
use crate::{Invalid, random_text};

const PREFIX: &str = "mst1";
const SECRET_LENGTH: usize = 32;

/// The id is public and names the token in lists and events; the secret proves it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct EnrollmentToken {
    pub id: TokenId,
    secret: Secret,
}

impl EnrollmentToken {
    pub fn random() -> Self {
        Self { id: TokenId::random(), secret: Secret::new(random_text(SECRET_LENGTH)) }
    }

    /// What a presented token is compared by, so that timing tells nothing about the secret.
    pub fn digest(&self) -> Sha256 {
        Sha256::of(self.secret.expose())
    }

    pub fn to_secret(&self) -> Secret {
        Secret::new(format!("{PREFIX}.{}.{}", self.id, self.secret.expose()))
    }
}

impl FromStr for EnrollmentToken {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let malformed = || Invalid(format!("an enrollment token has the form {PREFIX}.<id>.<secret>"));
        let text = text.trim_start_matches('\u{feff}').trim();
        match text.split('.').collect::<Vec<_>>()[..] {
            [PREFIX, id, secret]
                if secret.len() == SECRET_LENGTH && secret.chars().all(|c| c.is_ascii_alphanumeric()) =>
            {
                Ok(Self { id: id.parse().map_err(|_| malformed())?, secret: Secret::new(secret) })
            }
            _ => Err(malformed()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn survives_a_windows_text_file_and_hides_from_debug() {
        let token = EnrollmentToken::random();
        let saved = format!("\u{feff}{}\r\n", token.to_secret().expose());
        assert_eq!(saved.parse(), Ok(token.clone()));
        assert!(!format!("{token:?}").contains(token.secret.expose()));
    }

    #[test]
    fn a_cut_token_is_refused_without_being_repeated() {
        let whole = EnrollmentToken::random().to_secret();
        let error = whole.expose()[..40].parse::<EnrollmentToken>().unwrap_err();
        assert_eq!(error.0, "an enrollment token has the form mst1.<id>.<secret>");
    }
}
