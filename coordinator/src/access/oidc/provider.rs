//! The coordinator's own requests to the provider.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use muster_common::secret::Secret;
use muster_common::text::printable;
use reqwest::{Client, RequestBuilder, Url, header, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::id_token::Key;
use crate::artifacts::shown;

const LARGEST_ANSWER: usize = 1 << 20;
const METADATA_LIFETIME: Duration = Duration::from_secs(600);

pub struct Provider {
    pub issuer: String,
    pub client_id: String,
    client_secret: Option<Secret>,
    http: Client,
    metadata: Mutex<Option<(Instant, Arc<Metadata>)>>,
}

#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
    #[serde(default)]
    token_endpoint_auth_methods_supported: Vec<String>,
}

impl Provider {
    pub fn new(issuer: String, client_id: String, client_secret: Option<Secret>) -> Result<Self> {
        let url = secure(&issuer).context("--oidc-issuer")?;
        let mut http = Client::builder().redirect(redirect::Policy::none()).timeout(Duration::from_secs(15));
        if is_loopback(&url) {
            http = http.no_proxy();
        }
        let http = http.build().context("cannot set up HTTPS for --oidc-issuer")?;
        Ok(Self { issuer, client_id, client_secret, http, metadata: Mutex::default() })
    }

    pub async fn authorization_endpoint(&self) -> Result<Url> {
        secure(&self.metadata().await?.authorization_endpoint)
    }

    /// Trades a code for an ID token.
    pub async fn redeem(&self, code: &str, callback: &str, verifier: &Secret) -> Result<Secret> {
        #[derive(Deserialize)]
        struct Tokens {
            id_token: Option<Secret>,
        }
        let metadata = self.metadata().await?;
        let mut request = self.http.post(secure(&metadata.token_endpoint)?);
        let mut fields = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", callback),
            ("code_verifier", verifier.expose()),
        ];
        let methods = &metadata.token_endpoint_auth_methods_supported;
        let takes_basic = methods.is_empty() || methods.iter().any(|method| method == "client_secret_basic");
        match self.client_secret.as_ref().map(Secret::expose) {
            Some(secret) if takes_basic => {
                request = request.basic_auth(escaped(&self.client_id), Some(escaped(secret)));
            }
            secret => {
                fields.push(("client_id", self.client_id.as_str()));
                fields.extend(secret.map(|secret| ("client_secret", secret)));
            }
        }
        let form: Vec<_> = fields.iter().map(|(name, value)| format!("{name}={}", escaped(value))).collect();
        let request = request.header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        let tokens: Tokens = fetch(request.body(form.join("&"))).await.context("cannot redeem the code")?;
        tokens.id_token.context("the provider gave no ID token")
    }

    pub async fn keys(&self) -> Result<Vec<Key>> {
        #[derive(Deserialize)]
        struct KeySet {
            keys: Vec<Key>,
        }
        let url = secure(&self.metadata().await?.jwks_uri)?;
        Ok(fetch::<KeySet>(self.http.get(url)).await.context("cannot get the provider's keys")?.keys)
    }

    async fn metadata(&self) -> Result<Arc<Metadata>> {
        let known = self.metadata.lock().expect("no holder panics").clone();
        if let Some((_, metadata)) = known.filter(|(at, _)| at.elapsed() < METADATA_LIFETIME) {
            return Ok(metadata);
        }
        let url = format!("{}/.well-known/openid-configuration", self.issuer.trim_end_matches('/'));
        let metadata = fetch::<Metadata>(self.http.get(&url)).await;
        let metadata = Arc::new(metadata.with_context(|| format!("cannot get {}", shown(&url)))?);
        ensure!(
            metadata.issuer == self.issuer,
            "the provider calls itself `{}`; --oidc-issuer must be exactly that",
            printable(&metadata.issuer, 200)
        );
        *self.metadata.lock().expect("no holder panics") = Some((Instant::now(), metadata.clone()));
        Ok(metadata)
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

fn secure(text: &str) -> Result<Url> {
    let url = Url::parse(text).context("expected a URL, such as https://id.example.com")?;
    ensure!(
        url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url)),
        "{} is not https",
        shown(text)
    );
    Ok(url)
}

fn escaped(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
    text.bytes()
        .map(|byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") })
        .collect()
}

async fn fetch<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    let cause = |error: reqwest::Error| anyhow!("{}", anyhow!(error.without_url()).root_cause());
    let mut response = request.header(header::ACCEPT, "application/json").send().await.map_err(cause)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(cause)? {
        body.extend_from_slice(&chunk);
        ensure!(body.len() <= LARGEST_ANSWER, "the answer is larger than {LARGEST_ANSWER} bytes");
    }
    if !response.status().is_success() {
        let refusal: Value = serde_json::from_slice(&body).unwrap_or_default();
        let said = ["error", "error_description"].map(|field| refusal[field].as_str().unwrap_or_default());
        bail!("the provider answered {} {}", response.status(), printable(said.join(" ").trim(), 300));
    }
    // serde's own message could quote a token.
    serde_json::from_slice(&body).map_err(|_| anyhow!("the answer is not what OpenID Connect prescribes"))
}
