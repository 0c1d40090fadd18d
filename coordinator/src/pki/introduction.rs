//! How someone who has only an operator's token learns which CA is the coordinator's.
//!
//! Both sides know the token's digest, and sign with it. The token itself is sent only afterwards, over a
//! connection that is pinned to that CA.

use muster_common::digest::Sha256;
use ring::hmac;
use serde::{Deserialize, Serialize};

pub const ROUTE: &str = "/login/v1/ca";

/// Names a token to a coordinator that knows it. Strangers so get no answer to try guesses on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    pub token: Sha256,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Answer {
    ca: Sha256,
    proof: Sha256,
}

impl Question {
    pub fn of(token_digest: Sha256) -> Self {
        Self { token: sign(token_digest, "question") }
    }
}

impl Answer {
    pub fn new(token_digest: Sha256, ca: Sha256) -> Self {
        Self { ca, proof: sign(token_digest, &format!("answer {ca}")) }
    }

    /// The CA, if whoever named it knows the token's digest.
    pub fn verified(self, token_digest: Sha256) -> Option<Sha256> {
        (self.proof == Self::new(token_digest, self.ca).proof).then_some(self.ca)
    }
}

fn sign(token_digest: Sha256, message: &str) -> Sha256 {
    let key = hmac::Key::new(hmac::HMAC_SHA256, token_digest.to_string().as_bytes());
    Sha256::of(hmac::sign(&key, message.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_holds_for_one_token_and_one_ca() {
        let [token, ca, other] = ["token", "ca", "other"].map(Sha256::of);
        let answer = Answer::new(token, ca);
        assert_eq!(answer.verified(token), Some(ca));
        assert_eq!(answer.verified(other), None);
        assert_eq!(Answer { ca: other, ..answer }.verified(token), None);
        assert_eq!(Answer { proof: Question::of(token).token, ..answer }.verified(token), None);
    }
}
