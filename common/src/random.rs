//! Randomness for ids and secrets.

use ring::rand::{SecureRandom, SystemRandom};

/// Bytes from the kernel's generator.
pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the kernel supplies random bytes");
    bytes
}

/// `length` uniformly drawn characters of `[a-z0-9]`.
pub fn random_text(length: usize) -> String {
    const ALPHABET: &[u8; 36] = b"abcdefghijklmnopqrstuvwxyz0123456789";
    std::iter::repeat_with(random_bytes::<64>)
        .flatten()
        // 252 is the largest multiple of 36 in a byte; the rest would skew the draw.
        .filter(|byte| *byte < 252)
        .map(|byte| char::from(ALPHABET[usize::from(byte % 36)]))
        .take(length)
        .collect()
}
