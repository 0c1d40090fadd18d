//! What agent and coordinator send each other.

use muster_common::wire::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Target, assert_survives_json, file};

pub const TARGET: Target = Target { name: "messages", seeds, check };

fn released(name: &str) -> Value {
    serde_json::from_slice(&file(&format!("released/0.1.0/{name}.json"))).expect("it is JSON")
}

pub fn facts() -> Facts {
    serde_json::from_value(released("wire")["Enroll"][1]["facts"].take()).expect("they are facts")
}

fn seeds() -> Vec<Vec<u8>> {
    let wire = released("wire");
    let lists = wire.as_object().into_iter().flatten().filter(|(kind, _)| *kind != "Refusal");
    let listed = lists.filter_map(|(_, list)| list.as_array()).flatten().cloned();
    let stored = ["controller/identity", "controller/assignment", "everything/assignment"];
    let stored = stored.map(|name| released(&format!("nodes/{name}"))["content"].take());
    listed.chain(stored).map(|message| message.to_string().into_bytes()).collect()
}

fn check(input: &[u8]) -> bool {
    fn read<T: Serialize + DeserializeOwned>(input: &[u8]) -> bool {
        serde_json::from_slice::<T>(input).inspect(assert_survives_json).is_ok()
    }
    let readers = [
        read::<Clock>,
        read::<Delivery>,
        read::<Enroll>,
        read::<Identity>,
        read::<LogBatch>,
        read::<LogRequest>,
        read::<Order>,
        read::<Refusal>,
        read::<Renew>,
        read::<Report>,
        read::<Return>,
        read::<Upkeep>,
        read::<Usage>,
        read::<Work>,
    ];
    readers.map(|read| read(input)).contains(&true)
}
