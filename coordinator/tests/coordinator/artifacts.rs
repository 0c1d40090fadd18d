use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use muster_common::digest::Sha256;
use muster_common::wire::{Pending, RefusalCode, route};
use reqwest::Method;

use crate::support::agent::send;
use crate::support::*;

const BINARY: &str = "#!/bin/sh\necho k0s\n";
const BINARY_PATH: &str = "/k0s/v1.34.3+k0s.0/k0s-v1.34.3+k0s.0-amd64";

fn publish(mirror: &Mirror, binary: &str) {
    mirror.put("/k0s/v1.34.3+k0s.0/sha256sums.txt", &format!("{} *k0s-{K0S}-amd64\n", Sha256::of(BINARY)));
    mirror.put(BINARY_PATH, binary);
}

#[tokio::test]
async fn a_binary_is_fetched_once_and_served_with_ranges() {
    let coordinator = Coordinator::started().await;
    publish(&coordinator.mirror, BINARY);
    coordinator.apply(&spec(&format!("{POOLS}  many: {{role: worker}}"))).await.unwrap();
    let agents = join_all((0..5).map(async |_| {
        let mut agent = Agent::enrolled(&coordinator, "demo/many", "w").await;
        agent.until(|assignment| matches!(assignment.binary, Pending::Ready(_))).await;
        agent
    }));
    let agent = agents.await.remove(0);
    assert_eq!(coordinator.mirror.times_asked(BINARY_PATH), 1);

    let get = |digest| agent.request(Method::GET, &format!("{}/{digest}", route::ARTIFACTS));
    let rest = send(get(Sha256::of(BINARY)).header("range", "bytes=10-")).await.unwrap();
    assert_eq!((rest.status().as_u16(), &*rest.text().await.unwrap()), (206, "echo k0s\n"));
    assert_eq!(send(get(Sha256::of("other"))).await.unwrap_err().code, RefusalCode::NotFound);
}

#[tokio::test]
async fn a_worker_lets_a_founder_fetch_first_but_not_for_ever() {
    let coordinator = Coordinator::started().await;
    publish(&coordinator.mirror, BINARY);
    coordinator.apply(&spec(POOLS)).await.unwrap();
    let _unprepared = Agent::enrolled(&coordinator, "demo/control", "c1").await;
    let mut worker = Agent::enrolled(&coordinator, "demo/workers", "w1").await;
    worker.until(|assignment| matches!(assignment.binary, Pending::Ready(_))).await;

    let (path, asked) = (format!("{}/{}", route::ARTIFACTS, Sha256::of(BINARY)), Instant::now());
    assert_eq!(send(worker.request(Method::GET, &path)).await.unwrap().text().await.unwrap(), BINARY);
    assert!(asked.elapsed() >= Duration::from_secs(4));
}

#[tokio::test]
async fn a_binary_that_fails_its_checksum_is_never_served() {
    let coordinator = Coordinator::started().await;
    publish(&coordinator.mirror, "#!/bin/sh\necho tampered\n");
    coordinator.apply(&spec(POOLS)).await.unwrap();
    let mut agent = Agent::enrolled(&coordinator, "demo/workers", "w1").await;
    agent
        .until(
            |a| matches!(&a.binary, Pending::Awaited(why) if why.cause.contains("but sha256sums.txt says")),
        )
        .await;

    publish(&coordinator.mirror, BINARY);
    let assignment = agent.until(|assignment| matches!(assignment.binary, Pending::Ready(_))).await;
    assert!(matches!(assignment.binary, Pending::Ready(artifact) if artifact.sha256 == Sha256::of(BINARY)));
    assert_eq!(fs::read_dir(coordinator.path("data/artifacts")).unwrap().count(), 1);
}

#[tokio::test]
async fn artifact_add_serves_a_site_without_internet() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let mut agent = Agent::enrolled(&coordinator, "demo/control", "c1").await;
    agent.until(|a| matches!(&a.binary, Pending::Awaited(why) if why.fix.iter().any(|fix| fix.contains("artifact add")))).await;
    let add = async |content: &[u8]| {
        fs::write(coordinator.path("k0s"), content).unwrap();
        coordinator.run(&format!("artifact add k0s {K0S} k0s")).await
    };
    assert_says(&add(b"<html>Not Found</html>").await.unwrap_err(), "not a Linux program");
    assert_says(
        &add(b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x02\0\xb7\0....").await.unwrap_err(),
        "for arm64, not amd64",
    );
    add(b"#!/bin/sh\necho mistake\n").await.unwrap();
    add(BINARY.as_bytes()).await.unwrap();
    agent
        .until(|a| matches!(a.binary, Pending::Ready(artifact) if artifact.sha256 == Sha256::of(BINARY)))
        .await;

    agent.prepare(1).await;
    agent.become_ready().await;
    assert_says(&add(b"#!/bin/sh\necho other\n").await.unwrap_err(), "cluster demo runs another file");
}

#[tokio::test]
async fn a_channel_is_resolved_once() {
    let coordinator = Coordinator::started().await;
    let on_channel = spec(POOLS).replace(K0S, "stable");
    let refusal = coordinator.apply(&on_channel).await.unwrap_err();
    assert_says(&refusal, "cannot resolve the channel `stable`");
    assert_says(&refusal, "or add the channel to the mirror");
    assert!(coordinator.get("clusters").await.is_empty());

    coordinator.mirror.put("/k0s/channels/stable", "v1.35.1+k0s.1\r\n");
    assert_eq!(coordinator.apply(&on_channel).await.unwrap(), "cluster demo created (k0s v1.35.1+k0s.1)\n");
    coordinator.mirror.put("/k0s/channels/stable", "v1.36.0+k0s.0\n");
    assert_eq!(coordinator.apply(&on_channel).await.unwrap(), "cluster demo unchanged (k0s v1.35.1+k0s.1)\n");

    coordinator.mirror.put("/k3s/channels/v1.30", "/releases/tag/v1.30.14%2Bk3s2");
    let k3s = spec(POOLS).replace("demo", "other").replace(K0S, "1.30").replace("k0s", "k3s");
    assert_eq!(coordinator.apply(&k3s).await.unwrap(), "cluster other created (k3s v1.30.14+k3s2)\n");
}

/// Changes a byte, and not the size.
fn damage(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(path, bytes).unwrap();
}

fn cached_binary(coordinator: &Coordinator) -> PathBuf {
    coordinator.path(&format!("data/artifacts/{}", Sha256::of(BINARY)))
}

async fn with_added_binary() -> Coordinator {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    fs::write(coordinator.path("k0s"), BINARY).unwrap();
    coordinator.run(&format!("artifact add k0s {K0S} k0s")).await.unwrap();
    coordinator
}

#[tokio::test]
async fn a_damaged_binary_is_named_and_fetched_again() {
    let coordinator = with_added_binary().await;
    let mut agent = Agent::enrolled(&coordinator, "demo/control", "c1").await;
    damage(&cached_binary(&coordinator));

    let path = format!("{}/{}", route::ARTIFACTS, Sha256::of(BINARY));
    let _ = send(agent.request(Method::GET, &path)).await;
    agent.until(|a| matches!(&a.binary, Pending::Awaited(why) if why.cause.contains("was damaged"))).await;

    publish(&coordinator.mirror, BINARY);
    agent.until(|assignment| matches!(assignment.binary, Pending::Ready(_))).await;
    assert_eq!(send(agent.request(Method::GET, &path)).await.unwrap().text().await.unwrap(), BINARY);
    assert_says(&coordinator.events("artifact-failed").await.concat(), "was damaged, and has been removed");
}

#[tokio::test]
async fn a_damaged_agent_is_replaced_by_the_coordinators_own() {
    let coordinator = Coordinator::started().await;
    let agent = fs::read_dir(coordinator.path("data/agents")).unwrap().next().unwrap().unwrap();
    let whole = fs::read(agent.path()).unwrap();
    damage(&agent.path());

    let path = format!("/download/agent/{}", agent.file_name().display());
    let _ = send(Agent::new(&coordinator, "w1").request(Method::GET, &path)).await;
    eventually("the whole agent", async || fs::read(agent.path()).ok().filter(|now| *now == whole)).await;
}

#[tokio::test]
async fn a_backup_leaves_a_damaged_file_out() {
    let coordinator = with_added_binary().await;
    damage(&cached_binary(&coordinator));
    fs::write(coordinator.path("passphrase"), "correct horse battery").unwrap();
    let mut backup = coordinator.command(&["coordinator", "backup", "copy.age", "--with-cache"]);
    let output = backup.env("MUSTER_PASSPHRASE_FILE", "passphrase").output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_says(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()), "which was damaged");
}

#[tokio::test]
async fn a_start_clears_away_unfinished_files_and_rewrites_no_whole_one() {
    let mut coordinator = Coordinator::started().await;
    coordinator.kill().await;
    let left = ["partial-Ab12Cd", "artifacts/partial-Ab12Cd", "partial-notes.txt"];
    let left = left.map(|name| coordinator.path("data").join(name));
    left.iter().for_each(|path| fs::write(path, "").unwrap());
    let agent = fs::read_dir(coordinator.path("data/agents")).unwrap().next().unwrap().unwrap();
    let kept = [agent.path(), coordinator.path("data/ca.crt")];
    let inodes = || kept.each_ref().map(|path| path.metadata().unwrap().ino());
    let before = inodes();

    coordinator.start(&[]).await;
    assert_eq!((left.map(|path| path.exists()), inodes()), ([false, false, true], before));
}
