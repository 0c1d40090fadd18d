//! As much of PKCS#7 as AWS uses: content inside, signed attributes, RSA with SHA-256. AWS writes BER with
//! indefinite lengths, which the DER-only CMS crates refuse.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA256, digest};
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use x509_parser::asn1_rs::{Any, FromBer};

/// Real ones have about 1,500 characters.
const LONGEST_TEXT: usize = 16 << 10;
const MESSAGE_DIGEST_OID: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x04";

const OCTETS: u8 = 0x04;
const OCTETS_IN_PIECES: u8 = 0x24;
const SET: u8 = 0x31;

pub(super) struct SignedData {
    /// Not to be believed before [`Self::is_signed_by`].
    pub content: Vec<u8>,
    /// What the signature covers. The content's digest is one of them.
    attributes: Vec<u8>,
    content_digest: Vec<u8>,
    signature: Vec<u8>,
}

impl SignedData {
    pub fn from_base64(text: &str) -> Option<Self> {
        let text: String = (text.len() <= LONGEST_TEXT).then(|| text.split_ascii_whitespace().collect())?;
        let bytes = BASE64_STANDARD.decode(text).ok()?;
        let fields = Element::first_of(&bytes)?.child(1)?.child(0)?.children()?;
        let content = fields.get(2)?.child(1)?.child(0)?.octets()?;
        let signer = fields.last()?.child(0)?;
        let attributes = signer.child(3)?;
        let is_digest =
            |attribute: &Element| attribute.child(0).is_some_and(|oid| oid.body == MESSAGE_DIGEST_OID);
        Some(Self {
            content,
            // They are signed as a set, and sent under another tag.
            attributes: [&[SET], &attributes.whole[1..]].concat(),
            content_digest: attributes
                .children()?
                .into_iter()
                .find(is_digest)?
                .child(1)?
                .child(0)?
                .octets()?,
            signature: signer.child(5)?.octets()?,
        })
    }

    /// Whatever algorithms, signer or certificates the message names, only this key with SHA-256 is tried.
    pub fn is_signed_by(&self, rsa_key: &[u8]) -> bool {
        let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, rsa_key);
        digest(&SHA256, &self.content).as_ref() == self.content_digest
            && key.verify(&self.attributes, &self.signature).is_ok()
    }
}

#[derive(Clone, Copy)]
struct Element<'a> {
    /// From its tag to its end.
    whole: &'a [u8],
    body: &'a [u8],
}

impl<'a> Element<'a> {
    fn first_of(bytes: &'a [u8]) -> Option<Self> {
        let (rest, any) = Any::from_ber(bytes).ok()?;
        Some(Self { whole: &bytes[..bytes.len() - rest.len()], body: any.data })
    }

    fn children(self) -> Option<Vec<Self>> {
        let (mut children, mut rest) = (Vec::new(), self.body);
        while !rest.is_empty() {
            let child = Self::first_of(rest)?;
            rest = &rest[child.whole.len()..];
            children.push(child);
        }
        Some(children)
    }

    fn child(self, index: usize) -> Option<Self> {
        self.children()?.get(index).copied()
    }

    fn octets(self) -> Option<Vec<u8>> {
        let pieces = if self.whole[0] == OCTETS_IN_PIECES { self.children()? } else { vec![self] };
        let bodies = pieces.iter().map(|piece| (piece.whole[0] == OCTETS).then_some(piece.body));
        Some(bodies.collect::<Option<Vec<_>>>()?.concat())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn nesting_without_end_is_refused() {
        for opening in [[0x30, 0x80], [OCTETS_IN_PIECES, 0x80]] {
            let nested = [opening.repeat(3000), vec![0; 6000]].concat();
            assert!(SignedData::from_base64(&BASE64_STANDARD.encode(nested)).is_none());
        }
    }

    proptest! {
        #[test]
        fn scraps_of_ber_are_refused(
            bytes in prop::collection::vec(prop::sample::select(&[0, 1, 2, 4, 0x24, 0x30, 0x80, 0x84, 0xa0, 0xff]), 0..40),
        ) {
            prop_assert!(SignedData::from_base64(&BASE64_STANDARD.encode(bytes)).is_none());
        }
    }
}
