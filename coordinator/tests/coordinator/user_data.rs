//! The script runs for real, with an agent that only notes how it was called.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Stdio;

use muster_common::digest::Sha256;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::support::*;

const FORMATS: [&str; 3] = ["sh", "one-liner", "cloud-config"];

pub fn agent(release: &str) -> String {
    format!("#!/bin/sh\nread -r token\necho \"{release} $* $token\"\n")
}

async fn serve_release(coordinator: &mut Coordinator, release: &str) {
    fs::create_dir_all(coordinator.path("release")).unwrap();
    for arch in ["amd64", "arm64"] {
        fs::write(
            coordinator.path(&format!("release/muster-agent-{arch}")),
            agent(&format!("{release}-{arch}")),
        )
        .unwrap();
    }
    coordinator.start(&["--agent-dir", "release"]).await;
}

pub async fn coordinator_with_mock_agents() -> Coordinator {
    let mut coordinator = Coordinator::stopped().await;
    serve_release(&mut coordinator, "old").await;
    coordinator.apply(&spec(POOLS)).await.unwrap();
    coordinator
}

fn program(name: &str) -> String {
    let found = ["/usr/bin", "/bin"]
        .map(|dir| format!("{dir}/{name}"))
        .into_iter()
        .find(|path| fs::exists(path).unwrap());
    found.unwrap_or_else(|| panic!("{name} is not installed; tests/run installs it"))
}

/// Runs user-data on a machine that has only busybox and perhaps curl, with its paths moved into the test's folder.
pub fn boot(coordinator: &Coordinator, user_data: &str, machine: &str, curl: bool) -> Child {
    let bin = tempfile::tempdir_in(coordinator.home.path()).unwrap().keep();
    for applet in ["wget", "sha256sum", "base64", "cat", "mktemp", "tail", "sleep", "chmod", "rm"] {
        symlink(program("busybox"), bin.join(applet)).unwrap();
    }
    for tool in ["sh"].into_iter().chain(curl.then_some("curl")) {
        symlink(program(tool), bin.join(tool)).unwrap();
    }
    for (tool, answer) in [("uname", machine), ("id", "0")] {
        // Not by this process: another test's child could inherit the open file, which could then not be run.
        let mut write = std::process::Command::new(program("sh"));
        write.args(["-c", r#"printf '#!/bin/sh\necho %s\n' "$0" >"$1""#, answer]).arg(bin.join(tool));
        assert!(write.status().unwrap().success());
        fs::set_permissions(bin.join(tool), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let moved = (user_data.replace(":/usr/sbin:/usr/bin:/sbin:/bin", ""))
        .replace("/var/lib/", &format!("{}/", bin.display()))
        .replace("/dev/console", &format!("{}/console", bin.display()));
    let mut shell = Command::new(program("sh"));
    shell.args(["-c", &moved]).env_clear().env("PATH", bin).kill_on_drop(true);
    shell.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

pub async fn first_complaint(machine: &mut Child) -> String {
    BufReader::new(machine.stderr.as_mut().unwrap()).lines().next_line().await.unwrap().unwrap()
}

pub async fn agent_was_called_with(machine: Child) -> String {
    let finished = tokio::time::timeout(PATIENCE, machine.wait_with_output()).await;
    coordinator::outcome(finished.expect("the script never got its agent").unwrap()).unwrap()
}

#[tokio::test]
async fn it_picks_the_architecture_and_works_with_curl_or_busybox() {
    let coordinator = coordinator_with_mock_agents().await;
    let token = coordinator.token("demo/workers").await;
    let arguments = format!(
        "install --url {} --ca-sha256 {} --token-file - {token}\n",
        coordinator.url(),
        coordinator.ca()
    );
    for (format, machine, curl, arch) in [
        ("sh", "x86_64", true, "amd64"),
        ("sh", "aarch64", false, "arm64"),
        ("one-liner", "x86_64", false, "amd64"),
    ] {
        let user_data = coordinator.run(&format!("user-data demo/workers --format {format}")).await.unwrap();
        assert_eq!(
            agent_was_called_with(boot(&coordinator, &user_data, machine, curl)).await,
            format!("old-{arch} {arguments}")
        );
    }
    let script = coordinator.run("user-data demo/workers").await.unwrap();
    assert_eq!(
        first_complaint(&mut boot(&coordinator, &script, "riscv64", true)).await,
        "muster: this user-data has no agent for riscv64"
    );
}

#[tokio::test]
async fn it_resumes_a_download_and_starts_over_if_the_result_is_wrong() {
    let coordinator = coordinator_with_mock_agents().await;
    let script = coordinator.run("user-data demo/workers").await.unwrap();
    for (begun, curl) in [("#!/bin", true), ("#!/bin", false), ("wrong", true), ("wrong", false)] {
        let cut_off = script.replace("tries=0;", &format!("tries=0; printf '{begun}' >$dir/muster-agent;"));
        // Only a download that builds on the wrong beginning has to throw it away.
        let telling = cut_off.replace(r#"rm "$dir/muster-agent";"#, r#"rm "$dir/muster-agent"; echo again;"#);
        let printed = agent_was_called_with(boot(&coordinator, &telling, "x86_64", curl)).await;
        assert_says(&printed, "old-amd64 install");
        assert_eq!(printed.starts_with("again"), begun == "wrong", "{begun}, curl: {curl}");
    }
}

#[tokio::test]
async fn it_waits_for_the_coordinator_and_outlives_its_upgrade() {
    let mut coordinator = coordinator_with_mock_agents().await;
    let all_formats = async |coordinator: &Coordinator| {
        let mut all = Vec::new();
        for arguments in FORMATS
            .map(|format| format!("--format {format}"))
            .into_iter()
            .chain(["--name a --var k=v".to_owned()])
        {
            all.push(coordinator.run(&format!("user-data demo/workers {arguments}")).await.unwrap());
        }
        all
    };
    let before = all_formats(&coordinator).await;
    assert!(before.iter().all(|user_data| user_data.len() < 4096));
    assert_eq!(before[1].lines().count(), 1);
    coordinator.kill().await;
    let mut machine = boot(&coordinator, &before[0], "x86_64", true);
    assert_says(&first_complaint(&mut machine).await, "waiting for the coordinator at 127.0.0.1");

    serve_release(&mut coordinator, "new").await;
    assert!(agent_was_called_with(machine).await.starts_with("old-amd64 install"));
    assert_eq!(all_formats(&coordinator).await, before);
    assert_says(
        &coordinator.run("user-data demo/control").await.unwrap(),
        &Sha256::of(agent("new-amd64")).to_string(),
    );
}

#[tokio::test]
async fn it_runs_nothing_that_fails_its_hash() {
    let coordinator = coordinator_with_mock_agents().await;
    // The mirror stands for whoever is on the way, since the coordinator would mend a file of its own.
    let (impostor, path) =
        (&coordinator.mirror, format!("/download/agent/{}", Sha256::of(agent("old-amd64"))));
    impostor.put(&path, &agent("forged"));
    let user_data = coordinator.run("user-data demo/workers").await.unwrap();
    let user_data =
        user_data.replace(&coordinator.url()["https://".len()..], &impostor.url["http://".len()..]);
    let mut machine = boot(&coordinator, &user_data, "x86_64", true);
    assert_says(&first_complaint(&mut machine).await, "is not the expected agent");
    impostor.put(&path, &agent("old-amd64"));
    assert!(agent_was_called_with(machine).await.starts_with("old-amd64 install"));
}

#[tokio::test]
async fn a_loopback_url_is_warned_of_and_a_new_url_gives_new_user_data() {
    let mut coordinator = Coordinator::with_cluster(POOLS).await;
    let output = coordinator.command(&["user-data", "demo/workers"]).output().await.unwrap();
    assert_says(&String::from_utf8_lossy(&output.stderr), "is a loopback URL");
    assert_says(
        &coordinator.run("user-data demo/worker").await.unwrap_err(),
        "unknown pool `worker`; did you mean `workers`?",
    );
    coordinator.kill().await;
    coordinator.start(&["--url", "https://muster.example.com", "--url", "https://[2001:db8::1]:7543"]).await;
    let output = coordinator.command(&["user-data", "demo/workers"]).output().await.unwrap();
    let warnings = String::from_utf8_lossy(&output.stderr);
    assert!(warnings.contains("URL has changed") && !warnings.contains("loopback"), "{warnings}");
    assert_says(
        &String::from_utf8_lossy(&output.stdout),
        r#"set -- "muster.example.com:443" "[2001:db8::1]:7543";"#,
    );
}

#[tokio::test]
async fn user_data_warns_of_what_it_revokes_and_of_agents_that_it_lacks() {
    let mut coordinator = Coordinator::with_cluster(POOLS).await;
    coordinator.token("demo/workers --name a --var k=v").await;
    let again = ["user-data", "demo/workers", "--name", "a"];
    assert_says(
        &String::from_utf8_lossy(&coordinator.command(&again).output().await.unwrap().stderr),
        "is now revoked",
    );
    coordinator.kill().await;
    serve_release(&mut coordinator, "new").await;
    assert_says(
        &String::from_utf8_lossy(&coordinator.command(&again).output().await.unwrap().stderr),
        "is older than the agent for",
    );
}
