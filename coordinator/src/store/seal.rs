//! Encryption at rest, under a key that is not in the database.

use anyhow::{Context, Result, anyhow};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use muster_common::random_bytes;
use muster_common::secret::Secret;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::Serialize;
use serde::de::DeserializeOwned;

const FORMAT: &str = "v1:";

pub struct MasterKey {
    key: LessSafeKey,
    text: Secret,
}

impl MasterKey {
    /// A new key, as its file holds it.
    pub fn generate() -> Secret {
        Secret::new(hex::encode(random_bytes::<32>()))
    }

    pub fn parse(text: &Secret) -> Result<Self> {
        let key =
            hex::decode(text.expose()).ok().and_then(|bytes| UnboundKey::new(&AES_256_GCM, &bytes).ok());
        Ok(Self { key: LessSafeKey::new(key.context("a master key has 64 hex digits")?), text: text.clone() })
    }

    pub(super) fn text(&self) -> &Secret {
        &self.text
    }

    /// `place` is authenticated, so that a sealed value cannot be moved to another row.
    pub(super) fn seal(&self, place: &str, value: &impl Serialize) -> Result<String> {
        let (nonce, mut bytes) = (random_bytes::<NONCE_LEN>(), serde_json::to_vec(value)?);
        (self.key.seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::from(place),
            &mut bytes,
        ))
        .map_err(|_| anyhow!("cannot encrypt {place}"))?;
        Ok(format!("{FORMAT}{}", STANDARD.encode([&nonce[..], &bytes].concat())))
    }

    pub(super) fn open<T: DeserializeOwned>(&self, place: &str, sealed: &str) -> Result<T> {
        let wrong = || {
            anyhow!("cannot decrypt {place}: the master key is not the one that this database was made with")
        };
        let mut bytes =
            sealed.strip_prefix(FORMAT).and_then(|text| STANDARD.decode(text).ok()).ok_or_else(wrong)?;
        let (nonce, rest) = bytes.split_first_chunk_mut().ok_or_else(wrong)?;
        let clear = self.key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(place), rest);
        // serde's own message could quote what was sealed.
        serde_json::from_slice(clear.map_err(|_| wrong())?)
            .map_err(|_| anyhow!("{place} is in an unknown format"))
    }
}
