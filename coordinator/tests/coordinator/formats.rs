//! User-data's formats. `tests/e2e/test_user_data.py` gives them to the real cloud-init and Ignition.

mod stable;

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::write::GzEncoder;
use muster::user_data::{Platform, check_size};
use serde_json::{Value, json};

use crate::support::*;
use crate::user_data::{agent, agent_was_called_with, boot, coordinator_with_mock_agents, first_complaint};

const THEIRS: &str = "#cloud-config\nruncmd:\n  - echo mine\n";

async fn workers(coordinator: &Coordinator, options: &str) -> Result<String, String> {
    coordinator.run(format!("user-data demo/workers {options}").trim_end()).await
}

async fn merged(
    coordinator: &Coordinator,
    theirs: impl AsRef<[u8]>,
    options: &str,
) -> Result<String, String> {
    fs::write(coordinator.path("theirs"), theirs).unwrap();
    workers(coordinator, &format!("--merge theirs {options}")).await
}

fn content(file: &Value) -> String {
    let encoded = file["contents"]["source"].as_str().unwrap().strip_prefix("data:;base64,").unwrap();
    String::from_utf8(STANDARD.decode(encoded).unwrap()).unwrap()
}

fn mode(coordinator: &Coordinator, name: &str) -> u32 {
    fs::metadata(coordinator.path(name)).unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn ignition_adds_a_private_script_and_a_unit_to_their_config() {
    let coordinator = coordinator_with_mock_agents().await;
    let theirs = json!({
        "ignition": { "version": "3.4.0" },
        "storage": { "files": [{ "path": "/etc/motd" }] },
        "systemd": null,
        "passwd": { "users": [{ "name": "core" }] },
    });
    let output = merged(&coordinator, format!("\u{feff}{theirs:#}"), "--format ignition").await.unwrap();
    let config: Value = serde_json::from_str(&output).unwrap();
    assert_eq!((&config["ignition"], &config["passwd"]), (&theirs["ignition"], &theirs["passwd"]));
    let files = &config["storage"]["files"];
    assert_eq!((&files[0]["path"], &files[1]["mode"]), (&json!("/etc/motd"), &json!(0o600)));
    assert_eq!(content(&files[1]), workers(&coordinator, "").await.unwrap());
    assert_eq!(config["systemd"]["units"][0]["enabled"], true);

    for (theirs, cause) in [
        (&*output, "already holds muster's"),
        (THEIRS, "is not JSON"),
        ("variant: fcos\nversion: 1.5.0\n", "is a Butane config"),
        ("[]", "has no `ignition.version`"),
        (r#"{"ignition": {"version": "2.3.0"}}"#, "Ignition spec 2.3.0"),
        (r#"{"ignition": {"version": "3.3.0"}, "storage": []}"#, "`storage.files` of the file to merge"),
        (
            r#"{"ignition": {"version": "3.3.0", "config": {"replace": {"source": "data:,"}}}}"#,
            "would discard",
        ),
    ] {
        assert_says(&merged(&coordinator, theirs, "--format ignition").await.unwrap_err(), cause);
    }
}

#[tokio::test]
async fn a_file_to_merge_means_the_same_however_it_was_saved() {
    let coordinator = coordinator_with_mock_agents().await;
    let clean = merged(&coordinator, THEIRS, "").await.unwrap();
    assert_says(&clean, &format!("Content-Type: text/cloud-config\n\n{THEIRS}"));
    assert_says(&clean, &workers(&coordinator, "").await.unwrap());
    let windows = format!("\u{feff}\r\n{}", THEIRS.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut packed = GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(THEIRS.as_bytes()).unwrap();
    for variant in [windows.into_bytes(), utf16, packed.finish().unwrap()] {
        assert_eq!(merged(&coordinator, variant, "--format cloud-config").await.unwrap(), clean);
    }
    for (theirs, cause) in [
        (clean.as_bytes(), "already holds muster's"),
        (b" \n", "is empty"),
        (b"runcmd:\n  - a\n\npackages: []\n", "must begin with `#cloud-config`"),
        (b"#cloud-config\na: b\n  c: d\n", "line 3 of the file to merge is not valid YAML"),
        (b"#!/bin/sh\n\xff\n", "theirs:2: this line is not UTF-8"),
        (b"{}", "add --format ignition"),
    ] {
        assert_says(&merged(&coordinator, theirs, "").await.unwrap_err(), cause);
    }
}

#[tokio::test]
async fn an_embedded_agent_is_checked_and_installed_with_no_coordinator() {
    let mut coordinator = coordinator_with_mock_agents().await;
    let token = coordinator.token("demo/workers").await;
    let script = workers(&coordinator, "--embed-agent").await.unwrap();
    let for_arm64 = workers(&coordinator, "--embed-agent --arch arm64").await.unwrap();
    let config = workers(&coordinator, "--embed-agent --format ignition").await.unwrap();
    let config: Value = serde_json::from_str(&config).unwrap();
    assert_eq!(content(&config["storage"]["files"][1]), agent("old-amd64"));
    assert_says(&workers(&coordinator, "--embed-agent --arch arm").await.unwrap_err(), "no agent for arm:");
    coordinator.kill().await;

    let call = format!(
        "install --url {} --ca-sha256 {} --token-file - {token}\n",
        coordinator.url(),
        coordinator.ca()
    );
    for (user_data, machine, arch) in [(&script, "x86_64", "amd64"), (&for_arm64, "aarch64", "arm64")] {
        let called = agent_was_called_with(boot(&coordinator, user_data, machine, false)).await;
        assert_eq!(called, format!("old-{arch} {call}"));
    }
    let damaged = script.replace("'END_OF_AGENT'\n", "'END_OF_AGENT'\nAAAA");
    for (user_data, machine, cause) in [(&script, "aarch64", "--arch arm64"), (&damaged, "x86_64", "damaged")]
    {
        let mut machine = boot(&coordinator, user_data, machine, false);
        assert_says(&first_complaint(&mut machine).await, cause);
        assert_eq!(machine.wait().await.unwrap().code(), Some(1));
    }
}

#[tokio::test]
async fn files_are_private_and_a_seed_is_the_same_in_each_form() {
    let coordinator = coordinator_with_mock_agents().await;
    fs::write(coordinator.path("script"), "earlier").unwrap();
    for options in ["--out script", "--format nocloud --out new/seed", "--format nocloud --out seed.ISO"] {
        assert_eq!(workers(&coordinator, &format!("--name no {options}")).await.unwrap(), "");
    }
    let modes = ["script", "new/seed/user-data", "seed.ISO"].map(|name| mode(&coordinator, name));
    assert_eq!(modes, [0o600; 3]);
    let read = |name: &str| fs::read_to_string(coordinator.path(name)).unwrap();
    let id = coordinator.get("tokens").await[0]["id"].as_str().unwrap().to_owned();
    assert_eq!(read("new/seed/meta-data"), format!("instance-id: muster-{id}\nlocal-hostname: \"no\"\n"));
    assert_eq!(read("new/seed/user-data"), read("script"));
    let mut to_stdout = coordinator.command(&["user-data", "demo/workers", "--name=no", "--format=nocloud"]);
    assert!(to_stdout.output().await.unwrap().stdout == fs::read(coordinator.path("seed.ISO")).unwrap());
    let object: Value =
        serde_json::from_str(&workers(&coordinator, "--name no -o json").await.unwrap()).unwrap();
    assert_eq!(object, json!({ "userData": read("script"), "tokenId": id }));
}

#[tokio::test]
async fn a_request_that_is_refused_makes_and_revokes_no_token() {
    let coordinator = coordinator_with_mock_agents().await;
    coordinator.token("demo/workers --name a").await;
    let before = coordinator.get("tokens").await;
    let large = format!("#!/bin/sh\n{}", ": padding\n".repeat(4000));
    fs::write(coordinator.path("large"), &large).unwrap();
    for (options, cause) in [
        ("--merge large --platform AWS", "aws takes at most 16384 bytes"),
        ("--merge large --out ./large", "would be lost"),
        ("--merge absent", "cannot read absent"),
        ("--format one-liner --embed-agent", "no room"),
        ("--format talos", "which demo/workers does not run"),
        ("--format nocloud --platform hetzner", "an ISO is a binary disk image"),
        ("--format nocloud --out large", "large is a file"),
        ("--out seed.iso", "needs --format nocloud"),
        ("--out data", "not a plain file"),
        ("--out absent/file", "there is no folder absent"),
    ] {
        assert_says(
            &workers(&coordinator, &format!("--name a --var k=v {options}")).await.unwrap_err(),
            cause,
        );
    }
    assert_eq!(coordinator.get("tokens").await, before);
    assert_eq!(fs::read_to_string(coordinator.path("large")).unwrap(), large);

    let output = coordinator.command(&["user-data", "demo/workers", "--merge=large"]).output().await.unwrap();
    assert!(output.status.success());
    assert_says(
        &String::from_utf8_lossy(&output.stderr),
        "does not fit aws (at most 16384 bytes), hetzner (at most 32768 bytes)\n",
    );
}

#[tokio::test]
async fn a_name_keeps_its_user_data_until_its_node_is_removed() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let ask = async || workers(&coordinator, "--name a -o json").await.unwrap();
    let first = ask().await;
    Agent::enrolled(&coordinator, "demo/workers --name a", "first").await;
    assert_eq!(ask().await, first);
    coordinator.run("node remove a --yes").await.unwrap();
    assert_ne!(ask().await, first);
    let successor = Agent::enrolled(&coordinator, "demo/workers --name a", "second").await;
    assert_eq!(successor.identity.unwrap().name.as_str(), "a");
}

#[test]
fn each_platform_takes_its_limit_and_no_more() {
    for (platform, limit, takes_binary) in [
        (Platform::Aws, 16_384, true),
        (Platform::Hetzner, 32_768, false),
        (Platform::Openstack, 49_149, true),
        (Platform::Gcp, 262_144, false),
        (Platform::Azure, 65_535, true),
        (Platform::Digitalocean, 65_536, false),
    ] {
        let takes = |bytes: &[u8]| check_size(bytes, Some(platform)).is_ok();
        assert!(takes(&vec![b'a'; limit]) && !takes(&vec![b'a'; limit + 1]), "{platform}");
        assert_eq!(takes(b"\x1f\x8b"), takes_binary, "{platform}");
    }
    assert_eq!(check_size(&[b'a'; 16_384], None).unwrap(), None);
}
