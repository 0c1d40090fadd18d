//! age, under a key that follows from the master key.

use std::io::{Read, Write};

use age::pq::Identity;
use anyhow::{Result, anyhow};
use bech32::{Bech32, Hrp};
use muster_common::digest::Sha256;
use muster_common::wire::Artifact;
use ring::hmac;

use crate::files::copy_hashed;

const PURPOSE: &[u8] = b"muster cluster backups 1";

/// Its public half is kept secret too, so that whoever can write to the store cannot forge a backup.
#[derive(Clone)]
pub(super) struct Cipher(Identity);

impl Cipher {
    pub fn derive(master_key: &[u8]) -> Result<Self> {
        let derived = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, master_key), PURPOSE);
        let text = bech32::encode_upper::<Bech32>(Hrp::parse("AGE-SECRET-KEY-PQ-")?, derived.as_ref())?;
        text.parse().map(Self).map_err(|error| anyhow!("cannot derive the backups' key: {error}"))
    }

    pub fn digest(&self) -> Sha256 {
        Sha256::of(self.0.to_public().to_string())
    }

    pub fn encrypt<W: Write>(&self, clear: impl Read, sealed: W) -> Result<(Artifact, W)> {
        let recipient = self.0.to_public();
        let encryptor = age::Encryptor::with_recipients([&recipient as &dyn age::Recipient].into_iter())?;
        let mut writer = encryptor.wrap_output(sealed)?;
        Ok((copy_hashed(clear, &mut writer)?, writer.finish()?))
    }

    pub fn decrypt<W: Write>(&self, sealed: impl Read, mut clear: W) -> Result<(Artifact, W)> {
        let reader = age::Decryptor::new(sealed)?.decrypt([&self.0 as &dyn age::Identity].into_iter())?;
        Ok((copy_hashed(reader, &mut clear)?, clear))
    }
}
