//! The first login, with no access to the coordinator's machine.

use muster_common::digest::Sha256;

use crate::support::coordinator::outcome;
use crate::support::*;

const TOKEN: &str = "chosen-before-the-machine-existed";

async fn elsewhere(coordinator: &Coordinator, line: &str, token: Option<&str>) -> Result<String, String> {
    let mut command = coordinator.command(&line.split(' ').collect::<Vec<_>>());
    command.env_remove("MUSTER_DATA_DIR");
    if let Some(token) = token {
        command.env("MUSTER_URL", coordinator.url()).env("MUSTER_TOKEN", token);
    }
    outcome(command.output().await.unwrap())
}

#[tokio::test]
async fn a_token_chosen_beforehand_logs_in_until_the_coordinator_starts_without_it() {
    let mut coordinator = Coordinator::stopped().await;
    let as_sha256sum_prints_it = format!("{}  -\n", Sha256::of(TOKEN));
    coordinator.start(&["--admin-token-sha256", &as_sha256sum_prints_it]).await;
    coordinator.apply(&spec(POOLS)).await.unwrap();

    assert_says(&elsewhere(&coordinator, "get clusters", Some(TOKEN)).await.unwrap(), "demo");
    let wrong = elsewhere(&coordinator, "get clusters", Some("another-token-that-is-long-enough")).await;
    assert_says(&wrong.unwrap_err(), "the token is wrong");
    assert_says(&elsewhere(&coordinator, "get clusters", Some("short")).await.unwrap_err(), "MUSTER_CA");

    elsewhere(&coordinator, &format!("login {}", coordinator.url()), Some(TOKEN)).await.unwrap();
    let saved = std::fs::read_to_string(coordinator.path(".config/muster/login.json")).unwrap();
    assert_says(&saved, &coordinator.ca().to_string());
    assert_says(&elsewhere(&coordinator, "get clusters", None).await.unwrap(), "demo");

    coordinator.kill().await;
    coordinator.start(&[]).await;
    assert_says(&elsewhere(&coordinator, "get clusters", None).await.unwrap_err(), "the token is wrong");
    let own = coordinator.data("admin.token");
    assert_says(&elsewhere(&coordinator, "get clusters", Some(&own)).await.unwrap(), "demo");
}

#[tokio::test]
async fn a_token_given_in_place_of_its_digest_is_refused_and_not_repeated() {
    let coordinator = Coordinator::stopped().await;
    let refusal = coordinator.run(&format!("serve --admin-token-sha256 {TOKEN}")).await.unwrap_err();
    assert_says(&refusal, "sha256sum");
    assert!(!refusal.contains(TOKEN));
    let empty = coordinator.run(&format!("serve --admin-token-sha256 {}", Sha256::of(""))).await;
    assert_says(&empty.unwrap_err(), "an empty token");
}

#[tokio::test]
async fn a_token_and_a_ca_may_be_saved_as_windows_saves_them() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let with_mark = |name: &str| format!("\u{feff}{}\r\n", coordinator.data(name).trim());
    let listed = elsewhere(&coordinator, "get clusters", Some(&with_mark("admin.token"))).await;
    assert_says(&listed.unwrap(), "demo");

    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        for name in ["admin.token", "ca.crt"] {
            let utf16: Vec<u8> = with_mark(name).encode_utf16().flat_map(unit).collect();
            std::fs::write(coordinator.path(name), utf16).unwrap();
        }
        let mut login = coordinator.command(&["login", &coordinator.url(), "--ca", "ca.crt"]);
        login
            .env_remove("MUSTER_DATA_DIR")
            .stdin(std::fs::File::open(coordinator.path("admin.token")).unwrap());
        outcome(login.output().await.unwrap()).unwrap();
        assert_says(&elsewhere(&coordinator, "get clusters", None).await.unwrap(), "demo");
    }
}

#[tokio::test]
async fn an_empty_database_setting_is_named_and_not_taken_for_sqlite() {
    let coordinator = Coordinator::stopped().await;
    let serve = coordinator.command(&["serve"]).env("MUSTER_DATABASE", "").output().await;
    assert_says(&outcome(serve.unwrap()).unwrap_err(), "MUSTER_DATABASE or --database is empty");
}
