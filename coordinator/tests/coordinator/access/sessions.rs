use std::fs;

use muster_common::timestamp::Timestamp;
use serde_json::json;

use super::browser::{Browser, ask, new_token, status};
use crate::store::sql;
use crate::support::*;

#[tokio::test]
async fn another_site_can_neither_change_anything_nor_sign_a_browser_in_or_out() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let token = coordinator.data("admin.token");
    let (browser, other) =
        (Browser::signed_in(&coordinator, &token).await, Browser::signed_in(&coordinator, &token).await);
    let login = || ask(&coordinator, "POST /api/v1/session");
    let foreign = [
        ("origin", "https://elsewhere.example"),
        ("origin", "https://127.0.0.1:1"),
        ("origin", "null"),
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
    ];
    for (name, value) in foreign {
        assert_eq!(status(login().json(&json!({"token": token})).header(name, value)).await, 403);
    }
    let as_a_form = login().header("content-type", "text/plain").body(json!({"token": token}).to_string());
    assert_eq!(status(as_a_form).await, 415);
    assert_eq!(status(login().json(&json!({"token": "guess"}))).await, 401);

    for line in ["DELETE /api/v1/clusters/demo", "DELETE /api/v1/session"] {
        let bare = || browser.ask(&coordinator, line);
        let marked = || bare().header("x-csrf-token", &browser.csrf);
        assert_eq!(status(bare()).await, 403);
        assert_eq!(status(bare().header("x-csrf-token", &other.csrf)).await, 403);
        for (name, value) in foreign {
            assert_eq!(status(marked().header(name, value)).await, 403, "{line} {value}");
        }
        let own = marked().header("origin", coordinator.url()).header("sec-fetch-site", "same-origin");
        assert_eq!(status(own).await, 204);
    }
    assert!(!browser.is_in(&coordinator).await && other.is_in(&coordinator).await);
}

#[tokio::test]
async fn a_session_survives_a_restart_but_not_its_token_or_its_time() {
    let mut coordinator = Coordinator::started().await;
    let (first_token, mut browsers) = (coordinator.data("admin.token"), Vec::new());
    browsers.push(Browser::signed_in(&coordinator, &first_token).await);
    for name in ["revoked", "kept"] {
        let token = new_token(&coordinator, &format!("{name} --role admin")).await;
        browsers.push(Browser::signed_in(&coordinator, &token).await);
    }
    let [admin, revoked, kept] = &browsers[..] else { unreachable!() };
    coordinator.run("api-token revoke revoked").await.unwrap();
    new_token(&coordinator, "revoked --role admin").await;
    assert!(!revoked.is_in(&coordinator).await && admin.is_in(&coordinator).await);

    for token in ["a-replacement-that-is-long-enough", first_token.as_str()] {
        coordinator.kill().await;
        fs::write(coordinator.path("data/admin.token"), token).unwrap();
        coordinator.start(&[]).await;
        assert!(!admin.is_in(&coordinator).await && kept.is_in(&coordinator).await);
    }

    let sqlite = format!("sqlite://{}", coordinator.path("data/muster.db").display());
    let url = coordinator.database.clone().unwrap_or(sqlite);
    let expires: i64 = sql(&url, "SELECT expires_at_millis FROM sessions").await[0].parse().unwrap();
    assert_eq!((expires - Timestamp::now().millis()) / 3_600_000, 11, "just under twelve hours are left");
    sql(&url, "UPDATE sessions SET expires_at_millis = expires_at_millis - 43200000").await;
    assert!(!kept.is_in(&coordinator).await);
}
