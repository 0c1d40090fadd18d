use std::fs;

use serde_json::{Value, json};

use super::browser::{Browser, ask, new_token, status};
use crate::support::coordinator::outcome;
use crate::support::*;

#[tokio::test]
async fn read_only_reads_these_routes_and_no_other() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let token = new_token(&coordinator, "viewer --role read-only").await;
    let browser = Browser::signed_in(&coordinator, &token).await;
    let document = serde_json::to_value(muster::api::openapi()).unwrap();
    let mut open = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let line = format!("{} {}", method.to_uppercase(), path.replace("{cluster}", "demo"));
            let by_token = status(ask(&coordinator, &line).bearer_auth(&token)).await;
            let by_cookie = status(browser.ask(&coordinator, &line).header("x-csrf-token", &browser.csrf));
            assert_eq!(by_token, by_cookie.await, "{line}");
            assert_ne!(by_token, 401, "{line}");
            open.extend((by_token != 403).then(|| line.replace("GET /api/v1/", "")));
        }
    }
    open.sort();
    assert_eq!(
        open.join(" "),
        "api-tokens certificates clusters clusters/demo clusters/demo/ports clusters/demo/rollout events \
         metrics nodes nodes/{node} nodes/{node}/logs tokens"
    );
}

#[tokio::test]
async fn a_named_token_logs_in_until_it_is_revoked_or_expires() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let elsewhere = async |line: &str, token: Option<&str>| {
        let mut command = coordinator.command(&line.split(' ').collect::<Vec<_>>());
        command.env_remove("MUSTER_DATA_DIR").envs(token.map(|token| ("MUSTER_TOKEN", token)));
        outcome(command.output().await.unwrap())
    };
    let login = format!("login {}", coordinator.url());
    let brief = new_token(&coordinator, "brief --role admin --expires 1s").await;
    let deploy = new_token(&coordinator, "deploy --role admin --expires 90d").await;
    elsewhere(&login, Some(&deploy)).await.unwrap();
    let viewer = elsewhere("api-token create viewer --role read-only", None).await.unwrap();
    elsewhere(&login, Some(&viewer)).await.unwrap();
    assert_says(&elsewhere("get clusters", None).await.unwrap(), "demo");
    let refusal = elsewhere("user-data demo/workers", None).await.unwrap_err();
    assert_says(&refusal, "this needs the role admin, and viewer is read-only");

    let list = elsewhere("api-token list -o json", None).await.unwrap();
    let listed: Value = serde_json::from_str(&list).unwrap();
    assert_eq!([&listed[2]["role"], &listed[2]["createdBy"]], ["read-only", "deploy"]);
    coordinator.run("api-token revoke viewer").await.unwrap();
    assert_says(&elsewhere("get clusters", None).await.unwrap_err(), "wrong or revoked");
    let expired = eventually("the expiry", async || elsewhere(&login, Some(&brief)).await.err()).await;
    assert_says(&expired, "the API token brief has expired");
    assert_eq!(
        coordinator.events("api-token-created").await[2],
        "deploy made the API token viewer (read-only)"
    );
    assert_eq!(coordinator.events("api-token-revoked").await, ["admin revoked the API token viewer"]);

    let mut said = list + &fs::read_to_string(coordinator.path("log")).unwrap();
    for (line, cause) in [
        ("create deploy --role admin", "already"),
        ("create admin --role read-only", "built in"),
        ("create Me@Home --role admin", "lower-case letters"),
        ("create x --role admin --expires 0s", "at least a second"),
        ("revoke remote-admin", "built in"),
        ("revoke deplyo", "did you mean `deploy`"),
        (&format!("revoke {deploy}"), "lower-case letters"),
    ] {
        let refusal = coordinator.run(&format!("api-token {line}")).await.unwrap_err();
        assert_says(&refusal, cause);
        said += &refusal;
    }
    assert!(!said.contains(&deploy));
    let misspelled = json!({"name": "x", "role": "admin", "expires": 5});
    let request = ask(&coordinator, "POST /api/v1/api-tokens").bearer_auth(&deploy).json(&misspelled);
    assert_eq!(status(request).await, 422);
}

#[tokio::test]
async fn a_restored_coordinator_has_its_tokens_and_no_session() {
    let (mut old, mut new) = (Coordinator::stopped().await, Coordinator::stopped().await);
    old.start_with_tiny_agent().await;
    let token = new_token(&old, "viewer --role read-only").await;
    let browser = Browser::signed_in(&old, &token).await;
    fs::write(new.path("passphrase"), "correct horse battery").unwrap();
    let files = format!("{0}/backup.age --passphrase-file {0}/passphrase", new.home.path().display());
    old.run(&format!("coordinator backup {files}")).await.unwrap();
    let restore = format!("coordinator restore {files}");
    let restored = new.command(&restore.split(' ').collect::<Vec<_>>()).output().await.unwrap();
    assert_says(&String::from_utf8_lossy(&restored.stderr), "viewer (read-only)");
    new.start(&[]).await;
    assert!(browser.is_in(&old).await && !browser.is_in(&new).await);
    assert!(Browser::signed_in(&new, &token).await.is_in(&new).await);
}
