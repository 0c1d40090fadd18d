use muster_common::distro::Arch;
use muster_common::ids::NodeId;
use muster_common::secret::Content;
use muster_common::spec::{self, Blueprint, NodeView, Resolved, Source};
use muster_common::wire::{Facts, Reason};
use serde_json::Value;

pub const K0S: &str =
    "apiVersion: muster/v1\nkind: Cluster\nname: demo\ndistro: k0s\nversion: v1.34.3+k0s.0\n";
pub const K3S: &str =
    "apiVersion: muster/v1\nkind: Cluster\nname: demo\ndistro: k3s\nversion: v1.34.3+k3s1\n";
pub const POOLS: &str = "pools:\n  control: {role: controller+worker, count: 3}\n  workers: {role: worker}\n";

pub fn source(name: &str) -> Result<Source, String> {
    let file = |bytes: &[u8]| Content(bytes.to_vec());
    match name {
        "script.sh" => Ok(Source::File(file(b"\xef\xbb\xbf#!/bin/sh\r\necho hi\r\n"))),
        "folder" => Ok(Source::Folder([("a/b.bin".to_owned(), file(b"\r\n\xff"))].into())),
        _ => Err(format!("cannot read {name}")),
    }
}

pub fn problems(text: impl AsRef<[u8]>) -> Vec<String> {
    spec::read(text.as_ref(), &mut source).0.problems.iter().map(|problem| problem.describe("f")).collect()
}

pub fn blueprint(text: impl AsRef<[u8]>) -> Blueprint {
    let (reading, sources) = spec::read(text.as_ref(), &mut source);
    let spec = reading.spec.unwrap_or_else(|| panic!("{:#?}", reading.problems));
    Blueprint { spec, version: "v1.34.3+k0s.0".parse().unwrap(), sources }
}

pub fn facts() -> Facts {
    Facts {
        hostname: "host\nevil: {{ vars.x }}".to_owned(),
        arch: Arch::Amd64,
        os: "debian".to_owned(),
        os_version: "13".to_owned(),
        kernel: "6".to_owned(),
        cpus: 2,
        memory_bytes: 1,
        ipv4: None,
        ipv6: None,
        agent_version: "1".to_owned(),
        cloud: None,
    }
}

pub fn resolve(text: &str, pool: &str, vars: &[(&str, &str)]) -> Result<Resolved, Reason> {
    resolve_with(text, pool, vars, &facts())
}

pub fn resolve_with(
    text: &str,
    pool: &str,
    vars: &[(&str, &str)],
    facts: &Facts,
) -> Result<Resolved, Reason> {
    blueprint(text).resolve(NodeView {
        id: &NodeId::random(),
        name: &"n1".parse().unwrap(),
        pool: &pool.parse().unwrap(),
        vars: &vars.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
        facts,
    })
}

pub fn config(text: &str, pool: &str) -> Value {
    resolve(text, pool, &[]).unwrap().setup.settings.config.into()
}
