//! One browser's way to the provider and back. All of it is in a cookie, so strangers can fill no memory.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use muster_common::digest::Sha256;
use muster_common::random_text;
use muster_common::secret::Secret;
use muster_common::timestamp::Timestamp;
use ring::digest::{SHA256, digest};

use crate::access::cookie;
use crate::pki::Authority;

pub struct Attempt {
    seed: Secret,
    expires: Timestamp,
}

impl Attempt {
    pub fn begin(now: Timestamp) -> Self {
        Self { seed: Secret::new(random_text(48)), expires: now + cookie::ATTEMPT.lifetime }
    }

    pub fn cookie(&self, authority: &Authority) -> String {
        let text = format!("{}.{}", self.seed.expose(), self.expires.millis());
        format!("{text}.{}", hex::encode(authority.tag(&statement(&text))))
    }

    /// Only in time, and in the browser that was sent off with this `state`.
    pub fn resume(cookie: &str, state: &str, authority: &Authority, now: Timestamp) -> Option<Self> {
        let (text, tag) = cookie.rsplit_once('.')?;
        let (seed, expires) = text.split_once('.')?;
        let this = Self { seed: Secret::new(seed), expires: Timestamp::from_millis(expires.parse().ok()?) };
        let ours = authority.made_tag(&statement(text), &hex::decode(tag).ok()?);
        (ours && now < this.expires && Sha256::of(state) == Sha256::of(this.state())).then_some(this)
    }

    pub(super) fn state(&self) -> String {
        self.derive("state")
    }

    pub(super) fn nonce(&self) -> String {
        self.derive("nonce")
    }

    pub(super) fn verifier(&self) -> Secret {
        Secret::new(self.derive("verifier"))
    }

    pub(super) fn challenge(&self) -> String {
        URL_SAFE_NO_PAD.encode(digest(&SHA256, self.verifier().expose().as_bytes()))
    }

    fn derive(&self, purpose: &str) -> String {
        Sha256::of(format!("{purpose} {}", self.seed.expose())).to_string()
    }
}

fn statement(text: &str) -> String {
    format!("oidc {text}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pki::AuthorityKeys;

    #[test]
    fn an_attempt_ends_in_time_and_cannot_be_prolonged() {
        let authority = Authority::new(AuthorityKeys::generate().unwrap()).unwrap();
        let start = Timestamp::from_millis(0);
        let (attempt, end) = (Attempt::begin(start), start + cookie::ATTEMPT.lifetime);
        let resumes =
            |cookie: &str, now| Attempt::resume(cookie, &attempt.state(), &authority, now).is_some();
        let cookie = attempt.cookie(&authority);
        assert!(resumes(&cookie, start));
        assert!(!resumes(&cookie, end));
        assert!(!resumes(&cookie.replace(".600000.", ".900000."), end));
    }
}
