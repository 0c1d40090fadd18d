//! Encryption at rest, under a key that is not in the database.

use anyhow::{Context, Result, anyhow};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use muster_common::random_bytes;
use muster_common::secret::Secret;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(super) const FORMAT: &str = "v1:";
const KEY_LENGTH: usize = 32;

/// The lines of `master.key`. The first seals; the others are retired, and open what is older.
pub struct MasterKey {
    keys: Vec<([u8; KEY_LENGTH], LessSafeKey)>,
    text: Secret,
}

impl MasterKey {
    /// A new key, as its file holds it.
    pub fn generate() -> Secret {
        Secret::new(hex::encode(random_bytes::<KEY_LENGTH>()))
    }

    pub fn parse(text: &Secret) -> Result<Self> {
        let key = |word: &str| {
            let bytes: [u8; KEY_LENGTH] = hex::decode(word).ok()?.try_into().ok()?;
            Some((bytes, LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &bytes).ok()?)))
        };
        let keys: Option<Vec<_>> = text.expose().split_whitespace().map(key).collect();
        let keys = keys.filter(|keys| !keys.is_empty()).context("a master key has 64 hex digits")?;
        Ok(Self { keys, text: text.clone() })
    }

    /// A new key, with all of these retired.
    pub fn succeeded(&self) -> Result<Self> {
        Self::parse(&Secret::new(format!("{}\n{}", Self::generate().expose(), self.text.expose())))
    }

    pub fn text(&self) -> &Secret {
        &self.text
    }

    /// For deriving other keys; the one in use comes first.
    pub fn materials(&self) -> impl Iterator<Item = &[u8]> {
        self.keys.iter().map(|(bytes, _)| &bytes[..])
    }

    /// `place` is authenticated, so that a sealed value cannot be moved to another row.
    pub(super) fn seal(&self, place: &str, value: &impl Serialize) -> Result<String> {
        self.seal_bytes(place, serde_json::to_vec(value)?)
    }

    pub(super) fn open<T: DeserializeOwned>(&self, place: &str, sealed: &str) -> Result<T> {
        // serde's own message could quote what was sealed.
        serde_json::from_slice(&self.open_bytes(place, sealed)?)
            .map_err(|_| anyhow!("{place} is in an unknown format"))
    }

    /// The same value, under the key in use.
    pub(super) fn reseal(&self, place: &str, sealed: &str) -> Result<String> {
        self.seal_bytes(place, self.open_bytes(place, sealed)?)
    }

    fn seal_bytes(&self, place: &str, mut bytes: Vec<u8>) -> Result<String> {
        let (nonce, (_, key)) = (random_bytes::<NONCE_LEN>(), &self.keys[0]);
        key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(place), &mut bytes)
            .map_err(|_| anyhow!("cannot encrypt {place}"))?;
        Ok(format!("{FORMAT}{}", STANDARD.encode([&nonce[..], &bytes].concat())))
    }

    fn open_bytes(&self, place: &str, sealed: &str) -> Result<Vec<u8>> {
        let open_with = |key: &LessSafeKey| {
            let mut bytes = STANDARD.decode(sealed.strip_prefix(FORMAT)?).ok()?;
            let nonce = Nonce::assume_unique_for_key(*bytes.first_chunk()?);
            let length = key.open_within(nonce, Aad::from(place), &mut bytes, NONCE_LEN..).ok()?.len();
            bytes.truncate(length);
            Some(bytes)
        };
        self.keys.iter().find_map(|(_, key)| open_with(key)).with_context(|| {
            format!(
                "cannot decrypt {place}: the master key is not the one that this database is encrypted under; \
                 after a rotation, copy master.key from the coordinator where it was done"
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_successor_opens_what_is_older_and_nothing_opens_in_another_place() {
        let old = MasterKey::parse(&MasterKey::generate()).unwrap();
        let new = old.succeeded().unwrap();
        let saved_on_windows =
            MasterKey::parse(&Secret::new(new.text().expose().replace('\n', "\r\n"))).unwrap();
        let sealed = old.seal("here", &7).unwrap();
        let resealed = new.reseal("here", &sealed).unwrap();
        assert_eq!([&sealed, &resealed].map(|it| saved_on_windows.open::<u8>("here", it).unwrap()), [7, 7]);
        assert!(old.open::<u8>("here", &resealed).is_err() && new.open::<u8>("there", &resealed).is_err());
        for damaged in ["", "00", &format!("{} x", old.text().expose())] {
            assert!(MasterKey::parse(&Secret::new(damaged)).is_err());
        }
    }
}
