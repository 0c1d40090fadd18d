//! Sign-in against a provider on loopback.

use std::collections::HashMap;
use std::fs;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use muster_common::timestamp::Timestamp;
use reqwest::{Response, Url};
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};

use super::browser::{Browser, ask, cookie_of, status};
use crate::limits::until_held_up;
use crate::support::*;

type Fields = HashMap<String, String>;

struct Provider {
    url: String,
    key: EcdsaKeyPair,
    /// What the browser came with, and the ID token that the code is good for, once.
    granted: Arc<Mutex<Option<(Fields, String)>>>,
}

fn new_key() -> EcdsaKeyPair {
    let random = SystemRandom::new();
    let document = EcdsaKeyPair::generate_pkcs8(&ES256, &random).unwrap();
    EcdsaKeyPair::from_pkcs8(&ES256, document.as_ref(), &random).unwrap()
}

fn fields(url: &str) -> Fields {
    Url::parse(url).unwrap().query_pairs().into_owned().collect()
}

fn location(response: &Response) -> &str {
    response.headers()["location"].to_str().unwrap()
}

impl Provider {
    async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let this = Self { url: url.clone(), key: new_key(), granted: Arc::default() };
        let metadata = json!({
            "issuer": url,
            "authorization_endpoint": format!("{url}/authorize"),
            "token_endpoint": format!("{url}/token"),
            "jwks_uri": format!("{url}/keys"),
        });
        let (x, y) = this.key.public_key().as_ref()[1..].split_at(32);
        let keys =
            json!({"keys": [{"kty": "EC", "x": URL_SAFE_NO_PAD.encode(x), "y": URL_SAFE_NO_PAD.encode(y)}]});
        let granted = this.granted.clone();
        let redeem = move |headers: HeaderMap, body: String| {
            let form = fields(&format!("http://form/?{body}"));
            let challenge = URL_SAFE_NO_PAD.encode(digest(&SHA256, form["code_verifier"].as_bytes()));
            let grant = granted.lock().unwrap().take().filter(|(asked, _)| {
                headers["authorization"] == format!("Basic {}", STANDARD.encode("muster:s3%2Fcret"))
                    && form["code"] == "a&b"
                    && form["redirect_uri"] == asked["redirect_uri"]
                    && asked["code_challenge"] == challenge
            });
            std::future::ready(match grant {
                Some((_, token)) => (StatusCode::OK, Json(json!({"id_token": token}))),
                None => (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant"}))),
            })
        };
        let router = Router::new()
            .route("/.well-known/openid-configuration", get(Json(metadata)))
            .route("/keys", get(Json(keys)))
            .route("/token", post(redeem));
        tokio::spawn(axum::serve(listener, router).into_future());
        this
    }

    async fn serve(&self, coordinator: &mut Coordinator, grants: &str) {
        let flags =
            format!("--oidc-issuer {} --oidc-client-id muster --oidc-client-secret s3/cret", self.url);
        coordinator.start(&format!("{flags} {grants}").split(' ').collect::<Vec<_>>()).await;
    }

    /// Takes a browser as far as the way back. Returns its cookie and its state.
    async fn authorize(&self, coordinator: &Coordinator, changes: &Value, key: &EcdsaKeyPair) -> [String; 2] {
        let start = ask(coordinator, "GET /oidc/start").send().await.unwrap();
        assert!(location(&start).starts_with(&format!("{}/authorize?response_type=code&", self.url)));
        let asked = fields(location(&start));
        assert_eq!(asked["redirect_uri"], coordinator.url() + "/oidc/callback");
        let mut claims = json!({
            "iss": self.url, "aud": asked["client_id"], "sub": "1", "nonce": asked["nonce"],
            "exp": Timestamp::now().millis() / 1000 + 300, "email": "Admin@example.com", "email_verified": true,
        });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let signed =
            [json!({"alg": "ES256"}), claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = URL_SAFE_NO_PAD.encode(key.sign(&SystemRandom::new(), signed.as_bytes()).unwrap());
        let state = asked["state"].clone();
        *self.granted.lock().unwrap() = Some((asked, format!("{signed}.{signature}")));
        [cookie_of(&start), state]
    }

    async fn sign_in(&self, coordinator: &Coordinator, changes: Value, key: &EcdsaKeyPair) -> Response {
        let [cookie, state] = self.authorize(coordinator, &changes, key).await;
        come_back(coordinator, &cookie, &format!("state={state}&code=a%26b")).await
    }
}

async fn come_back(coordinator: &Coordinator, cookie: &str, query: &str) -> Response {
    ask(coordinator, &format!("GET /oidc/callback?{query}")).header("cookie", cookie).send().await.unwrap()
}

#[tokio::test]
async fn roles_follow_the_flags_by_verified_address_or_group() {
    let (provider, mut coordinator) = (Provider::start().await, Coordinator::stopped().await);
    provider.serve(&mut coordinator, "--oidc-admin admin@example.com --oidc-read-only group:ops").await;
    let mut browsers = Vec::new();
    for (changes, for_backups) in
        [(json!({"groups": ["ops"]}), 200), (json!({"groups": ["dev", "ops"], "email_verified": false}), 403)]
    {
        let back = provider.sign_in(&coordinator, changes, &provider.key).await;
        assert_eq!(location(&back), "/");
        let browser = Browser { cookie: cookie_of(&back), csrf: String::new() };
        assert!(browser.is_in(&coordinator).await);
        assert_eq!(status(browser.ask(&coordinator, "GET /api/v1/backups")).await, for_backups);
        browsers.push(browser);
    }
    coordinator.kill().await;
    provider.serve(&mut coordinator, "--oidc-read-only admin@example.com").await;
    assert_eq!(status(browsers[0].ask(&coordinator, "GET /api/v1/backups")).await, 403);
    assert!(!browsers[1].is_in(&coordinator).await);

    coordinator.kill().await;
    let flags = format!("--oidc-issuer {}/ --oidc-client-id c --oidc-admin admin@example.com", provider.url);
    coordinator.start(&flags.split(' ').collect::<Vec<_>>()).await;
    assert!(!browsers[0].is_in(&coordinator).await, "it came from another issuer");
    let start = ask(&coordinator, "GET /oidc/start").send().await.unwrap();
    assert_eq!(location(&start), "/login?problem=provider");
    assert_says(&fs::read_to_string(coordinator.path("log")).unwrap(), "--oidc-issuer must be exactly that");
}

#[tokio::test]
async fn one_address_cannot_come_back_without_end() {
    let (provider, mut coordinator) = (Provider::start().await, Coordinator::stopped().await);
    provider.serve(&mut coordinator, "--oidc-admin admin@example.com").await;
    let request = ask(&coordinator, "GET /oidc/callback?state=a&code=b");
    let refusal = until_held_up(300, |_| request.try_clone().unwrap()).await;
    assert_says(&refusal.message, "too many sign-ins from this address");
}

#[tokio::test]
async fn each_failure_gives_no_session_a_code_for_the_page_and_a_cause_in_the_log() {
    let (provider, mut coordinator) = (Provider::start().await, Coordinator::stopped().await);
    provider.serve(&mut coordinator, "--oidc-admin admin@example.com").await;
    let refused = |back: Response, code: &str, cause: &str| {
        assert_eq!(location(&back), format!("/login?problem={code}"), "{cause}");
        assert!(!back.headers().contains_key("set-cookie"));
        let log = fs::read_to_string(coordinator.path("log")).unwrap();
        assert_says(log.lines().last().unwrap(), cause);
    };
    for (changes, code, cause) in [
        (json!({"email": "stranger@example.com"}), "denied", "stranger@example.com"),
        (json!({"email_verified": null}), "denied", "no verified e-mail address"),
        (json!({"iss": "https://id.example"}), "provider", "another issuer"),
        (json!({"aud": "other"}), "provider", "another client"),
        (json!({"aud": ["muster", "other"], "azp": "other"}), "provider", "another client"),
        (json!({"exp": 1}), "provider", "check both clocks"),
        (json!({"nbf": 9_000_000_000_u64}), "provider", "check both clocks"),
        (json!({"nonce": null}), "provider", "another sign-in"),
    ] {
        refused(provider.sign_in(&coordinator, changes, &provider.key).await, code, cause);
    }
    refused(provider.sign_in(&coordinator, json!({}), &new_key()).await, "provider", "not signed by any");

    let [other_cookie, other_state] = provider.authorize(&coordinator, &json!({}), &provider.key).await;
    let [cookie, state] = provider.authorize(&coordinator, &json!({}), &provider.key).await;
    for (cookie, state, rest, code, cause) in [
        ("", &state, "code=a%26b", "expired", "another browser"),
        (&*other_cookie, &state, "code=a%26b", "expired", "another browser"),
        (&*cookie, &state, "error=access_denied", "denied", "access_denied"),
        (&*cookie, &state, "error=invalid_scope", "provider", "invalid_scope"),
        (&*other_cookie, &other_state, "code=a%26b", "provider", "invalid_grant"),
    ] {
        refused(come_back(&coordinator, cookie, &format!("state={state}&{rest}")).await, code, cause);
    }
}
