use std::fs;
use std::os::unix::fs::PermissionsExt;

use muster_common::wire::Order;

use crate::support::*;

#[tokio::test]
async fn the_first_screen_leads_to_a_valid_spec_and_shows_no_secret() {
    let mut coordinator = Coordinator::stopped().await;
    let screen = coordinator.start(&[]).await;
    assert_says(&screen, &format!("muster login {} --ca sha256:{}", coordinator.url(), coordinator.ca()));
    assert_says(&screen, "loopback");
    assert!(!screen.contains(coordinator.data("admin.token").trim()));
    let example: Vec<_> = screen.lines().skip_while(|line| !line.contains("apiVersion")).take(8).collect();
    fs::write(coordinator.path("cluster.yaml"), example.join("\n")).unwrap();
    assert_says(&coordinator.run("validate -f cluster.yaml").await.unwrap(), "valid: cluster demo");
    for entry in fs::read_dir(coordinator.path("data"))
        .unwrap()
        .map(Result::unwrap)
        .filter(|entry| entry.file_name() != "lock")
    {
        assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o077, 0, "{entry:?}");
    }
}

#[tokio::test]
async fn serve_with_a_spec_prints_each_pools_one_liner() {
    let mut coordinator = Coordinator::stopped().await;
    fs::write(coordinator.path("c.yaml"), spec(POOLS)).unwrap();
    let screen = coordinator.start(&["-f", "c.yaml"]).await;
    for pool in ["control", "workers"] {
        assert_says(
            &screen,
            &coordinator.run(&format!("user-data demo/{pool} --format one-liner")).await.unwrap(),
        );
    }
}

#[tokio::test]
async fn a_folder_in_use_or_without_its_key_is_refused() {
    let mut coordinator = Coordinator::with_cluster(POOLS).await;
    assert_says(&coordinator.run("serve").await.unwrap_err(), "another coordinator is running");
    coordinator.kill().await;
    assert_says(&coordinator.run("get nodes").await.unwrap_err(), "cannot reach the coordinator");

    let (path, key) = (coordinator.path("data/master.key"), coordinator.data("master.key"));
    fs::remove_file(&path).unwrap();
    assert_says(&coordinator.run("serve").await.unwrap_err(), "master.key is missing");
    assert!(!path.exists());
    fs::write(&path, "0".repeat(64)).unwrap();
    assert_says(&coordinator.run("serve").await.unwrap_err(), "the master key is not the one");
    fs::write(&path, format!("\u{feff}{}", key.replace('\n', "\r\n"))).unwrap();
    coordinator.start(&[]).await;
    assert_eq!(coordinator.get("clusters").await.len(), 1);
}

#[tokio::test]
async fn a_database_url_is_never_repeated() {
    let mut coordinator = Coordinator::stopped().await;
    for url in [
        "mysql://me:hunter2@127.0.0.1/db",
        &coordinator.mirror.url.replace("http://", "postgres://me:hunter2@"),
    ] {
        coordinator.database = Some(url.to_owned());
        let failure = coordinator.run("serve").await.unwrap_err();
        assert!(failure.to_lowercase().contains("postgres") && !failure.contains("hunter2"), "{failure}");
    }
}

#[tokio::test]
async fn a_folder_without_its_database_does_not_start_afresh() {
    let mut coordinator = Coordinator::with_cluster(POOLS).await;
    let root = coordinator.ca();
    coordinator.kill().await;
    coordinator.database = Some("sqlite:empty.db".to_owned());
    assert_says(&coordinator.run("serve").await.unwrap_err(), "check --database, or put muster.db back");
    assert_eq!(coordinator.ca(), root);
}

#[tokio::test]
async fn an_old_copy_of_the_database_founds_no_second_cluster() {
    let mut coordinator = Coordinator::stopped().await;
    coordinator.database = None;
    coordinator.start(&[]).await;
    coordinator.apply(&spec(POOLS)).await.unwrap();
    let token = coordinator.token("demo/control").await;
    coordinator.kill().await;
    let copy = ["muster.db", "muster.db-wal"]
        .map(|name| coordinator.path("data").join(name))
        .map(|path| (fs::read(&path).unwrap(), path));
    coordinator.start(&[]).await;
    let mut founder = Agent::enrolled(&coordinator, "demo/control", "c1").await;
    founder.prepare(1).await;
    founder.become_ready().await;
    coordinator.kill().await;
    copy.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
    coordinator.start(&[]).await;

    assert_says(&founder.next().await.unwrap_err().message, "its database is an old copy");
    let mut second = Agent::new(&coordinator, "c2");
    second.enroll(&token).await.unwrap();
    second.prepare(2).await;
    assert!(
        matches!(second.current().await.order, Order::Wait { reason } if reason.cause.contains("old copy"))
    );
    assert_eq!(coordinator.events("store-outdated").await.len(), 1);
}

#[tokio::test]
async fn a_spec_that_no_longer_applies_does_not_stop_serve() {
    let mut coordinator = Coordinator::with_cluster(POOLS).await;
    Agent::enrolled(&coordinator, "demo/workers", "w1").await;
    coordinator.kill().await;
    fs::write(coordinator.path("old.yaml"), spec(&POOLS.replace("count: 2", "count: 0"))).unwrap();
    assert_says(
        &coordinator.start(&["-f", "old.yaml"]).await,
        "The spec was not applied: pool workers has 1 nodes",
    );
    assert_eq!(coordinator.get("nodes").await.len(), 1);
}

#[tokio::test]
async fn a_command_for_another_coordinator_never_hits_the_local_one() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let elsewhere = coordinator.mirror.url.replace("http", "https");
    let output =
        coordinator.command(&["delete", "demo", "--yes"]).env("MUSTER_URL", elsewhere).output().await;
    assert_says(&coordinator::outcome(output.unwrap()).unwrap_err(), "MUSTER_URL is not the coordinator in");
    assert_eq!(coordinator.get("clusters").await.len(), 1);
    assert_says(&coordinator.run("get events --cluster dmeo").await.unwrap_err(), "did you mean `demo`?");
}

#[tokio::test]
async fn a_log_on_a_full_disk_fails_no_request() {
    let coordinator = Coordinator::stopped().await;
    let (screen, full) =
        (coordinator.path("screen"), fs::File::options().write(true).open("/dev/full").unwrap());
    let mut serve = coordinator.command(&["serve"]);
    let _server = serve.stdout(fs::File::create(&screen).unwrap()).stderr(full).spawn().unwrap();
    eventually("the first screen", async || fs::read(&screen).ok().filter(|text| !text.is_empty())).await;
    assert_says(&coordinator.apply(&spec(POOLS)).await.unwrap(), "cluster demo created");
}
