//! The code by which a person tells one waiting machine from another.

use crate::Invalid;
use crate::digest::Sha256;
use crate::text::printable;
use crate::text_type::checked_string;

/// Crockford's, which has no letter that could be taken for a digit.
const ALPHABET: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
/// 60 bits. With 40, one graphics card would find a key for a code that its owner has seen within the hour.
const LENGTH: usize = 12;

checked_string!(
    /// Such as `7KQM-2XPD-9RTA`: the start of the digest of a machine's public key.
    ApprovalCode,
    check_code
);

impl ApprovalCode {
    pub fn of(key: Sha256) -> Self {
        let bits = u64::from_str_radix(&key.to_string()[..15], 16).expect("a digest is written in hex");
        let symbols: Vec<u8> =
            (0..LENGTH).rev().map(|at| ALPHABET[(bits >> (5 * at)) as usize % 32]).collect();
        Self(grouped(&symbols))
    }
}

fn grouped(symbols: &[u8]) -> String {
    symbols.chunks(4).map(String::from_utf8_lossy).collect::<Vec<_>>().join("-")
}

/// Takes a code as it is read off a screen or heard over the phone.
fn check_code(text: &str) -> Result<String, Invalid> {
    let typed = text.bytes().filter(|symbol| *symbol != b'-' && !symbol.is_ascii_whitespace());
    let symbols: Vec<u8> = typed
        .map(|symbol| match symbol.to_ascii_uppercase() {
            b'O' => b'0',
            b'I' | b'L' => b'1',
            other => other,
        })
        .collect();
    if symbols.len() == LENGTH && symbols.iter().all(|symbol| ALPHABET.contains(symbol)) {
        return Ok(grouped(&symbols));
    }
    Err(Invalid(format!(
        "`{}` is not a code; one has {LENGTH} letters and digits, such as 7KQM-2XPD-9RTA",
        printable(text, 40)
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_the_first_60_bits_of_the_digest_and_survives_retyping() {
        let code = ApprovalCode::of(format!("{:f<64}", "00443214c74254b").parse().unwrap());
        assert_eq!(code.as_str(), "0123-4567-89AB");
        for typed in ["0123456789ab", " oL23 4567 89Ab\r\n", "OI23-4567-89AB"] {
            assert_eq!(typed.parse(), Ok(code.clone()));
        }
        for typed in ["", "0123-4567", "0123-4567-89AU", "0123-4567-89é", "0123-4567-89ABC"] {
            assert!(typed.parse::<ApprovalCode>().is_err(), "{typed}");
        }
    }
}
