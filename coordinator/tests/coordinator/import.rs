//! `muster import`, on inputs written for these tests and on the shared samples.

mod cloud_config;
mod k0sctl;
mod k3s;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::coordinator::outcome;
use crate::support::*;

/// Stands wherever an input has a secret.
const SECRET: &str = "Hunter2Xq";

struct Imported {
    text: String,
    spec: Value,
    stderr: String,
}

impl Imported {
    /// The arguments of each `muster` command that it prints.
    fn commands(&self) -> Vec<&str> {
        let commands = self.stderr.lines().filter_map(|line| line.strip_prefix("  muster "));
        commands.filter_map(|line| line.split("  #").next()).collect()
    }

    /// The paths that have a note with this verdict.
    fn noted(&self, verdict: &str) -> Vec<&str> {
        let notes = self.stderr.lines().filter_map(|line| line.split_once(&format!(": {verdict}: ")));
        notes.filter_map(|(_, note)| note.split(": ").next()?.split(" (").next()).collect()
    }

    fn seats(&self) -> Value {
        let mut seats = BTreeMap::<&str, u64>::new();
        for pool in self.spec["pools"].as_object().unwrap().values() {
            *seats.entry(pool["role"].as_str().unwrap()).or_default() += pool["count"].as_u64().unwrap();
        }
        json!(seats)
    }
}

/// Checks what holds for every import, and leaves the spec in spec.yaml.
async fn import_file(coordinator: &Coordinator, file: &str) -> Imported {
    let mut command = coordinator.command(&["import", file]);
    let output = command.env("RELEASE", K0S).output().await.unwrap();
    let stderr = String::from_utf8(output.stderr.clone()).unwrap();
    let text = outcome(output).unwrap();
    assert!(!stderr.contains(SECRET), "{stderr}");
    assert_says(&stderr, "This spec makes a new cluster");
    fs::write(coordinator.path("spec.yaml"), &text).unwrap();
    let verdict = coordinator.run("validate -f spec.yaml").await.unwrap();
    assert!(!verdict.contains("refuses"), "{verdict}");
    Imported { spec: muster_common::spec::yaml_as_json(text.as_bytes()).unwrap(), text, stderr }
}

async fn import_at(coordinator: &Coordinator, input: impl AsRef<[u8]>) -> Imported {
    fs::write(coordinator.path("in.yaml"), input).unwrap();
    import_file(coordinator, "in.yaml").await
}

async fn import(input: &str) -> Imported {
    import_at(&Coordinator::stopped().await, input.replace("SECRET", SECRET)).await
}

fn k0sctl(hosts: &str, rest: &str) -> String {
    format!("apiVersion: k0sctl.k0sproject.io/v1beta1\nkind: Cluster\nspec:\n  hosts:\n{hosts}\n{rest}\n")
}

#[tokio::test]
async fn each_printed_command_seats_its_host() {
    let coordinator = Coordinator::started().await;
    let hosts = "
    - {role: worker, ssh: {address: Node_A.example.org}, installFlags: [--labels=disk=ssd]}
    - {role: controller, ssh: {address: 10.0.0.1}}
    - {role: worker, hostname: node-a, ssh: {address: 10.0.0.3}}";
    let imported = import_at(&coordinator, k0sctl(hosts, "  k0s: {version: $RELEASE}")).await;
    let seats = [("workers", "node-a.example.org"), ("control", "control-1"), ("workers", "node-a")];
    let commands = seats.map(|(pool, name)| format!("user-data k0s-cluster/{pool} --name {name}"));
    assert_eq!(imported.commands(), commands);

    coordinator.run("apply -f spec.yaml").await.unwrap();
    for (command, (pool, name)) in commands.iter().zip(seats) {
        Agent::enrolled(&coordinator, command.trim_start_matches("user-data "), "stock").await;
        let nodes = coordinator.get("nodes").await;
        assert!(nodes.iter().any(|node| node["name"] == name && node["pool"] == pool), "{nodes:?}");
    }
}

#[tokio::test]
async fn a_file_means_the_same_however_it_was_saved() {
    let coordinator = Coordinator::stopped().await;
    for input in [
        &*k0sctl(
            "    - role: single\n      files:\n        - dst: /a\n          data: |\n            é\n",
            "",
        ),
        "disable:\n  - traefik\ntoken: a\n",
        "#cloud-config\nntp: {enabled: true}\nruncmd:\n  - |\n    echo é\n    echo b\n",
    ] {
        let clean = import_at(&coordinator, input).await;
        let windows = format!("\u{feff}{}", input.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [windows.into_bytes(), utf16] {
            let imported = import_at(&coordinator, saved).await;
            assert_eq!((&imported.text, &imported.stderr), (&clean.text, &clean.stderr));
        }
        let mut piped = coordinator.command(&["import", "-"]);
        piped.stdin(fs::File::open(coordinator.path("in.yaml")).unwrap());
        assert_eq!(outcome(piped.output().await.unwrap()).unwrap(), clean.text);
    }
}

#[tokio::test]
async fn what_makes_no_cluster_is_refused_with_the_cause() {
    let coordinator = Coordinator::stopped().await;
    let controllers = "    - role: controller\n".repeat(8);
    for (input, cause) in [
        ("# nothing\n", "it is empty"),
        ("#!/bin/sh\necho\n", "it is a script"),
        ("Content-Type: multipart/mixed; boundary=a\n", "it is MIME"),
        ("- a\n", "expected a map"),
        ("apiVersion: v1\nkind: Pod\n", "it is no k0sctl.yaml"),
        ("apiVersion: k0s.k0sproject.io/v1beta1\nkind: ClusterConfig\n", "names no hosts"),
        (&spec(POOLS), "it is a spec already"),
        ("debug: true\ntoken: *SECRET\n", "line 2: not valid YAML"),
        ("debug: true\ntoken: !SECRET\n", "line 2: this tag is not supported"),
        (&k0sctl("", ""), "has no Linux host"),
        (&k0sctl("    - role: worker", ""), "is a controller"),
        (&k0sctl("    - role: boss", ""), "line 5: spec.hosts[0] needs a `role`"),
        (&k0sctl("    - role: single\n    - role: worker", ""), "must be the only one"),
        (&k0sctl(&controllers, ""), "8 controllers"),
        (&[k0sctl("", ""), k0sctl("", "")].join("---\n"), "2 k0sctl clusters"),
    ] {
        fs::write(coordinator.path("in.yaml"), input.replace("SECRET", SECRET)).unwrap();
        let output = coordinator.command(&["import", "in.yaml"]).output().await.unwrap();
        assert!(output.stdout.is_empty(), "{input}");
        let error = outcome(output).unwrap_err();
        assert_says(&error, cause);
        assert!(!error.contains(SECRET), "{error}");
    }
    assert_says(&coordinator.run("import absent.yaml").await.unwrap_err(), "cannot read absent.yaml");
}

#[tokio::test]
async fn the_shared_samples_keep_their_hosts_and_versions() {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/samples");
    if !samples.is_dir() {
        return eprintln!("skipped: there is no ../shared/samples");
    }
    let k0sctl = BTreeMap::from([
        ("01.yaml", json!(["v1.36.4+k0s.0", {"controller+worker": 3}])),
        ("02.yaml", json!(["v1.31.2+k0s.0", {"controller": 1, "worker": 3}])),
        ("03.yaml", json!(["v1.37.1+k0s.0", {"single": 1}])),
        ("04.yaml", json!(["v1.21.0+k0s.0", {"controller+worker": 2, "worker": 2}])),
        ("05.yaml", json!(["v1.26.2+k0s.0", {"controller+worker": 1, "worker": 3}])),
        ("06.yaml", json!(["stable", {"controller": 3, "worker": 11}])),
        ("07.yaml", json!(["v1.27.2+k0s.0", {"controller+worker": 1, "worker": 3}])),
    ]);
    for (kind, distro) in [("k0sctl", "k0s"), ("k3s-config", "k3s"), ("cloud-config", "k3s")] {
        for file in fs::read_dir(samples.join(kind)).unwrap().map(|entry| entry.unwrap().path()) {
            let coordinator = Coordinator::started().await;
            let imported = import_file(&coordinator, file.to_str().unwrap()).await;
            assert_eq!(imported.spec["distro"], distro, "{file:?}");
            let hosts: u64 = imported.seats().as_object().unwrap().values().filter_map(Value::as_u64).sum();
            assert_eq!(imported.commands().len() as u64, hosts, "{file:?}");
            assert!(!imported.stderr.contains("dummypasswd"), "{}", imported.stderr);
            let name = file.file_name().unwrap().to_str().unwrap();
            if let Some(expected) = k0sctl.get(name).filter(|_| kind == "k0sctl") {
                assert_eq!(&json!([imported.spec["version"], imported.seats()]), expected, "{file:?}");
            }

            // The files that a sample names did not come with it.
            let local = imported.text.replace(samples.join(kind).to_str().unwrap(), ".");
            for source in local.lines().filter_map(|line| line.trim().strip_prefix("source: ")) {
                fs::write(coordinator.path(source), "supplied").unwrap();
            }
            coordinator.mirror.put("/k0s/channels/stable", K0S);
            coordinator.mirror.put("/k3s/channels/stable", "/releases/tag/v1.34.3%2Bk3s1");
            coordinator.apply(&local).await.unwrap();
            for command in imported.commands() {
                assert_says(&coordinator.run(command).await.unwrap(), "mst1.");
            }
        }
    }
}
