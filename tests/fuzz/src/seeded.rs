//! The same few thousand damaged inputs at every run.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::TARGETS;

const SPLINTERS: &[&str] = &[
    "",
    "\n",
    "\r\n",
    "\t",
    " ",
    ": ",
    "- ",
    "#",
    "'",
    "\"",
    "\\",
    "{",
    "}",
    "[",
    "]",
    ",",
    "&a ",
    "*a",
    "<<: *a",
    "!!binary ",
    "|",
    "---\n",
    "{{",
    "{{ vars.x }}",
    "${A",
    "$(a)",
    "/../",
    "%",
    "@",
    ".",
    "-1",
    "0",
    "18446744073709551615",
    "1e999",
    "null",
    "true",
    "é",
    "\u{feff}",
    "\u{1b}[2J",
    "\\u001b",
    "\0",
];

#[derive(Debug, Clone)]
enum Damage {
    /// So many bytes give way to a splinter.
    Replace(Index, usize, &'static str),
    /// A whole word does, which keeps the structure around it.
    Word(Index, &'static str),
    /// So many bytes from the first place are repeated at the second.
    Copy(Index, usize, Index),
    Byte(Index, u8),
}

impl Damage {
    fn any() -> impl Strategy<Value = Self> {
        let at = any::<Index>;
        prop_oneof![
            (at(), 0..12usize, select(SPLINTERS)).prop_map(|(at, n, text)| Self::Replace(at, n, text)),
            (at(), select(SPLINTERS)).prop_map(|(at, text)| Self::Word(at, text)),
            (at(), 1..80usize, at()).prop_map(|(from, n, to)| Self::Copy(from, n, to)),
            (at(), any::<u8>()).prop_map(|(at, byte)| Self::Byte(at, byte)),
        ]
    }

    fn done_to(&self, input: Vec<u8>) -> Vec<u8> {
        let span = |at: &Index, length: usize| {
            let start = at.index(input.len() + 1);
            start..input.len().min(start + length)
        };
        let (gone, new) = match self {
            Self::Replace(at, length, text) => (span(at, *length), text.as_bytes().to_vec()),
            Self::Word(at, text) => {
                let (before, after) = input.split_at(span(at, 0).start);
                let is_letter = |byte: &&u8| byte.is_ascii_alphanumeric();
                let start = before.len() - before.iter().rev().take_while(is_letter).count();
                (start..before.len() + after.iter().take_while(is_letter).count(), text.as_bytes().to_vec())
            }
            Self::Copy(from, length, to) => (span(to, 0), input[span(from, *length)].to_vec()),
            Self::Byte(at, byte) => (span(at, 1), vec![*byte]),
        };
        [&input[..gone.start], &new, &input[gone.end..]].concat()
    }
}

fn damage(name: &str, cases: u32) {
    let target = TARGETS.iter().find(|target| target.name == name).unwrap();
    let (seeds, accepted) = ((target.seeds)(), Cell::new(0));
    seeds.iter().for_each(|seed| assert!((target.check)(seed), "{}", String::from_utf8_lossy(seed)));
    let config =
        Config { cases, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Config::default() };
    let inputs = (0..seeds.len(), prop::collection::vec(Damage::any(), 1..4));
    let outcome = TestRunner::new(config).run(&inputs, |(seed, damages)| {
        let input = damages.iter().fold(seeds[seed].clone(), |input, damage| damage.done_to(input));
        accepted.set(accepted.get() + u32::from((target.check)(&input)));
        Ok(())
    });
    outcome.unwrap();
    // Else the damage is too light, or so heavy that nothing gets past the first check.
    assert!(
        (cases / 20..cases * 19 / 20).contains(&accepted.get()),
        "{} of {cases} were accepted",
        accepted.get()
    );
}

#[test]
fn words() {
    damage("words", 5000);
}

#[test]
fn specs() {
    damage("specs", 1500);
}

#[test]
fn imports() {
    damage("imports", 600);
}

#[test]
fn messages() {
    damage("messages", 3000);
}
