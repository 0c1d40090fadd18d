//! Posts a webhook's messages one at a time, so that they arrive in order.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use reqwest::{Client, StatusCode, Url, header, redirect};
use ring::hmac;
use tokio::sync::mpsc;

use super::webhook::Tally;

const TIME_LIMIT: Duration = Duration::from_secs(10);
/// In seconds, after each try but the last.
const PAUSES: [u64; 8] = [1, 2, 4, 8, 15, 30, 60, 120];

pub struct Receiver {
    client: Client,
    url: Url,
    key: Option<hmac::Key>,
    tally: Arc<Tally>,
}

struct Failure {
    cause: String,
    may_pass: bool,
}

impl Receiver {
    pub fn new(url: &str, secret: Option<&str>, tally: Arc<Tally>) -> Result<Self> {
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.context("--webhook-url takes a URL that starts with https:// or http://")?;
        let client = Client::builder().timeout(TIME_LIMIT).redirect(redirect::Policy::none());
        let client = client.user_agent(concat!("muster/", env!("CARGO_PKG_VERSION"))).build();
        let key = secret.map(|secret| hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()));
        Ok(Self { client: client.context("cannot set up HTTPS for --webhook-url")?, url, key, tally })
    }

    pub async fn deliver_all(self, mut bodies: mpsc::Receiver<String>) {
        while let Some(body) = bodies.recv().await {
            let count = if self.deliver(&body).await { &self.tally.delivered } else { &self.tally.lost };
            count.fetch_add(1, Ordering::Relaxed);
        }
    }

    async fn deliver(&self, body: &str) -> bool {
        // With most services, the path is the password.
        let (origin, mut pauses) = (self.url.origin().ascii_serialization(), PAUSES.into_iter());
        while let Err(Failure { cause, may_pass }) = self.post(body).await {
            self.tally.failed_tries.fetch_add(1, Ordering::Relaxed);
            let Some(pause) = pauses.next().filter(|_| may_pass) else {
                tracing::error!("the webhook at {origin} failed, and the message is lost: {cause}");
                return false;
            };
            tracing::warn!("the webhook at {origin} failed, and is tried again in {pause} s: {cause}");
            tokio::time::sleep(Duration::from_secs(pause)).await;
        }
        true
    }

    async fn post(&self, body: &str) -> Result<(), Failure> {
        let mut request = self.client.post(self.url.clone()).header(header::CONTENT_TYPE, "application/json");
        if let Some(key) = &self.key {
            let signature = hex::encode(hmac::sign(key, body.as_bytes()));
            request = request.header("muster-signature", format!("sha256={signature}"));
        }
        match request.body(body.to_owned()).send().await.map(|response| response.status()) {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) => {
                let is_busy = matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
                Err(Failure {
                    cause: format!("it answered {status}"),
                    may_pass: is_busy || status.is_server_error(),
                })
            }
            Err(error) => {
                Err(Failure { cause: anyhow!(error.without_url()).root_cause().to_string(), may_pass: true })
            }
        }
    }
}
