//! libFuzzer on the target that `MUSTER_FUZZ_TARGET` names. `tests/fuzz/run` builds and starts it.
#![no_main]

use std::sync::LazyLock;

use muster_fuzz::{TARGETS, Target};

static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("MUSTER_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("there is such a target")
});

fn plant_seeds() {
    let corpus = std::env::args().next_back().expect("the last argument is the corpus");
    for (number, seed) in (CHOSEN.seeds)().iter().enumerate() {
        std::fs::write(format!("{corpus}/seed-{number}"), seed).expect("the corpus is a folder");
    }
}

libfuzzer_sys::fuzz_target!(init: plant_seeds(), |input: &[u8]| {
    (CHOSEN.check)(input);
});
