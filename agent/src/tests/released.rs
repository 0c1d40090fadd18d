//! What each release's agent has stored still opens. tests/released holds it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use muster_common::wire::{Delivery, Identity, Mark, StepTiming};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::drift;
use crate::host::{Grant, Made, Progress};
use crate::link::Link;
use crate::state::{self, Config, Record, Store};
use crate::system::programs::Folders;
use crate::testing::Machine;

fn within(folder: &Path) -> Vec<PathBuf> {
    std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

/// Everything in `old` is in `new`, which may have more fields.
fn is_kept(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().all(|(name, old)| is_kept(old, &new[name]))
        }
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| is_kept(old, new))
        }
        _ => old == new,
    }
}

fn loaded<T: DeserializeOwned + Serialize>(store: &Store, name: &str) -> Value {
    json!(store.load::<T>(name).unwrap().unwrap())
}

#[test]
fn every_document_opens_whole() {
    let releases = within(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/released"));
    let nodes: Vec<_> = releases.iter().flat_map(|release| within(&release.join("nodes"))).collect();
    assert!(!nodes.is_empty());
    for node in nodes {
        let machine = Machine::bare();
        let store = Store::open(&machine.root).unwrap();
        for file in within(&node) {
            let (name, bytes) = (file.file_name().unwrap().to_str().unwrap(), std::fs::read(&file).unwrap());
            std::fs::write(store.path(name), &bytes).unwrap();
            let now = match name {
                state::KEY => continue,
                state::ASSIGNMENT => loaded::<Delivery>(&store, name),
                state::CONFIG => loaded::<Config>(&store, name),
                state::HARDWARE => loaded::<Option<Mark>>(&store, name),
                state::IDENTITY => loaded::<Identity>(&store, name),
                state::RECORD => loaded::<Record>(&store, name),
                state::TIMINGS => loaded::<Vec<StepTiming>>(&store, name),
                "apply-hooks.json" => loaded::<Progress>(&store, name),
                "drift.json" => loaded::<drift::Memory>(&store, name),
                "folders.json" => loaded::<Folders>(&store, name),
                "grants.json" => loaded::<Vec<Grant>>(&store, name),
                "made.json" => loaded::<BTreeMap<String, Made>>(&store, name),
                other => panic!("nothing here reads {other}"),
            };
            let stored: Value = serde_json::from_slice(&bytes).unwrap();
            assert!(is_kept(&stored["content"], &now), "{}", file.display());
        }
        let record = store.load(state::RECORD).unwrap().unwrap_or_default();
        Link::new(store.load(state::CONFIG).unwrap().unwrap(), &machine.root, &store, &record).unwrap();
        assert_eq!(
            std::fs::read(store.path(state::KEY)).unwrap(),
            std::fs::read(node.join(state::KEY)).unwrap()
        );
    }
}
