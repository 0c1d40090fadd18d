//! The form of a stored document: a version, the content, and a digest of both.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use muster_common::digest::Sha256;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::{CONFIG, IDENTITY};

/// Raised when an older agent would misread a document. An agent on probation must write the old one's.
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Document<T> {
    format: u32,
    content: T,
    /// Of the bytes before this field, since damage may leave valid JSON. Earlier agents wrote none.
    #[serde(default, skip_serializing)]
    sha256: Option<Sha256>,
}

#[derive(Debug, thiserror::Error)]
#[error("{} is {how}", path.display())]
pub struct Damaged {
    path: PathBuf,
    how: String,
}

impl Damaged {
    pub fn new(path: &Path, how: impl Into<String>) -> Self {
        Self { path: path.to_owned(), how: how.into() }
    }

    pub fn fix(&self) -> &'static str {
        if [CONFIG, IDENTITY].iter().any(|name| self.path.ends_with(name)) {
            "run user-data of this node's pool again; it stays the same node"
        } else {
            "run `muster node replace` for this node, and rebuild the machine"
        }
    }
}

fn ending(digest: Sha256) -> String {
    format!(r#","sha256":"{digest}"}}"#)
}

pub fn encode<T: Serialize>(content: &T) -> Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(&Document { format: FORMAT, content, sha256: None })?;
    bytes.pop();
    bytes.extend(ending(Sha256::of(&bytes)).bytes());
    Ok(bytes)
}

pub fn decode<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T> {
    // The parser's own message may quote a secret.
    let unreadable =
        |error: serde_json::Error| Damaged::new(path, format!("damaged at byte {}", error.column()));
    let Document::<IgnoredAny> { format, sha256, .. } = serde_json::from_slice(bytes).map_err(unreadable)?;
    ensure!(format <= FORMAT, "{} was written by a newer agent (format {format})", path.display());
    let fits = |digest| {
        let covered = bytes.trim_ascii_end().strip_suffix(ending(digest).as_bytes());
        covered.is_some_and(|covered| Sha256::of(covered) == digest)
    };
    ensure!(sha256.is_none_or(fits), Damaged::new(path, "damaged, for it does not match its `sha256`"));
    Ok(serde_json::from_slice::<Document<T>>(bytes).map_err(unreadable)?.content)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn no_flipped_bit_changes_what_is_read() {
        let (path, content) = (Path::new("record.json"), json!({"life": {"grant": 1}}));
        let whole = encode(&content).unwrap();
        assert_eq!(decode::<Value>(path, &whole).unwrap(), content);
        for bit in 0..whole.len() * 8 {
            let mut bytes = whole.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert!(decode::<Value>(path, &bytes).ok().is_none_or(|read| read == content), "bit {bit}");
        }
    }

    #[test]
    fn a_document_without_a_digest_is_read() {
        assert_eq!(decode::<u8>(Path::new("a"), br#"{"format":1,"content":7}"#).unwrap(), 7);
    }
}
