//! What must hold of each parser, whatever it is given. The tests damage the seeds at random, and `run` does
//! so guided by coverage.

mod imports;
mod messages;
mod specs;
mod words;

#[cfg(test)]
mod seeded;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub struct Target {
    pub name: &'static str,
    /// Inputs that are accepted.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Says whether the input was accepted, and panics at a fault.
    pub check: fn(&[u8]) -> bool,
}

pub static TARGETS: [Target; 4] = [words::TARGET, specs::TARGET, imports::TARGET, messages::TARGET];

/// What is stored or sent must read back as it was.
fn assert_survives_json<T: Serialize + DeserializeOwned>(value: &T) {
    let written = serde_json::to_string(value).expect("it can be written");
    let read: T = serde_json::from_str(&written).unwrap_or_else(|error| panic!("{error}: {written}"));
    assert_eq!(serde_json::to_string(&read).expect("it can be written"), written);
}

/// A message must not let its input steer a terminal.
fn assert_printable(message: &str) {
    assert!(!message.is_empty() && !message.contains(char::is_control), "{message:?}");
}

/// Below tests/.
fn file(path: &str) -> Vec<u8> {
    let path = format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"));
    std::fs::read(&path).unwrap_or_else(|error| panic!("{path}: {error}"))
}
