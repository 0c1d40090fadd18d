//! Calls the REST API.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use muster_common::endpoint::CoordinatorUrl;
use muster_common::pin::{self, Dates};
use muster_common::wire::{Refusal, RefusalCode};
use reqwest::{Method, RequestBuilder, Response, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::credentials::Credentials;

pub struct Client {
    http: reqwest::Client,
    credentials: Credentials,
}

/// The coordinator did not answer at all, so trying again may help.
#[derive(Debug, thiserror::Error)]
#[error("cannot reach the coordinator at {url}: {cause}")]
pub struct Unreachable {
    url: CoordinatorUrl,
    cause: String,
}

pub fn is_refusal(error: &anyhow::Error, code: RefusalCode) -> bool {
    error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.code == code)
}

impl Client {
    pub fn connect() -> Result<Self> {
        Self::with(Credentials::find()?)
    }

    pub fn with(credentials: Credentials) -> Result<Self> {
        // With ALPN in it, the coordinator would take us for a browser, and might show another certificate.
        let tls = pin::client_config(credentials.ca, Dates::Checked).with_no_client_auth();
        let mut http = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .connect_timeout(Duration::from_secs(10));
        if credentials.url.0.is_loopback() {
            http = http.no_proxy();
        }
        Ok(Self { http: http.build()?, credentials })
    }

    pub fn url(&self) -> &CoordinatorUrl {
        &self.credentials.url
    }

    /// Each of `path` is one segment, whatever characters it holds.
    pub fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        let mut url = Url::parse(&format!("{}/api/v1", self.credentials.url))?;
        url.path_segments_mut()
            .map_err(|()| anyhow!("the coordinator's URL cannot have a path"))?
            .extend(path);
        Ok(self.http.request(method, url).bearer_auth(self.credentials.token.expose()))
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| self.explain(error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let status = response.status();
        Err(response
            .json::<Refusal>()
            .await
            .map_or_else(|_| anyhow!("the coordinator answered {status}"), Into::into))
    }

    pub async fn fetch<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let body = self.send(request).await?.bytes().await.map_err(|error| self.explain(error))?;
        serde_json::from_slice(&body)
            .context("cannot read the coordinator's answer; is it another release of muster?")
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str], cluster: Option<&str>) -> Result<T> {
        self.fetch(self.request(Method::GET, path)?.query(&[("cluster", cluster)]).timeout(Self::PATIENCE))
            .await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &[&str], body: &impl Serialize) -> Result<T> {
        self.fetch(self.request(Method::POST, path)?.json(body).timeout(Self::PATIENCE)).await
    }

    /// For a request with no body either way.
    pub async fn tell(&self, method: Method, path: &[&str], cluster: Option<&str>) -> Result<()> {
        self.send(self.request(method, path)?.query(&[("cluster", cluster)]).timeout(Self::PATIENCE))
            .await
            .map(drop)
    }

    const PATIENCE: Duration = Duration::from_secs(120);

    fn explain(&self, error: reqwest::Error) -> anyhow::Error {
        let (url, cause) =
            (self.credentials.url.clone(), anyhow!(error.without_url()).root_cause().to_string());
        if cause.contains("UnknownIssuer") {
            return anyhow!(
                "{url} does not have the CA sha256:{}; `muster serve` prints its own",
                self.credentials.ca
            );
        }
        Unreachable { url, cause }.into()
    }
}
