//! Other tools' files.

use std::path::Path;

use muster::import::import;
use muster_common::spec;

use crate::{Target, assert_printable, file};

pub const TARGET: Target = Target { name: "imports", seeds, check };

fn seeds() -> Vec<Vec<u8>> {
    ["k0sctl", "k3s-config", "cloud-config"].map(|name| file(&format!("fuzz/seeds/{name}.yaml"))).into()
}

fn check(input: &[u8]) -> bool {
    // As a pattern of files to upload, it would list this whole machine.
    if input.windows(2).any(|pair| pair == b"**") {
        return false;
    }
    match import(input, Path::new("/nonexistent"), &|name| (name == "SET").then(|| "value".to_owned())) {
        Ok(imported) => {
            let (reading, _) = spec::read(imported.spec.as_bytes(), &mut |_| Err(String::new()));
            assert!(reading.spec.is_some(), "{:?} in:\n{}", reading.problems, imported.spec);
            true
        }
        Err(refusal) => {
            assert_printable(&format!("{refusal:#}"));
            false
        }
    }
}
