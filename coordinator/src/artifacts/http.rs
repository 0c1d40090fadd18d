//! Getting a URL, and saying exactly why not.

use std::time::{Duration, SystemTime};

use anyhow::{Context, anyhow};
use futures_util::stream;
use muster_common::digest::Sha256;
use muster_common::endpoint::{has_no_route, no_reachable_address};
use reqwest::{Client, Response, StatusCode, Url, header, redirect};

use super::{Incoming, Shelf};

#[derive(Debug)]
pub struct FetchError {
    pub cause: anyhow::Error,
    /// How long a throttling server asked to be left alone.
    pub retry_after: Option<Duration>,
}

impl From<anyhow::Error> for FetchError {
    fn from(cause: anyhow::Error) -> Self {
        Self { cause, retry_after: None }
    }
}

/// Without the password or signature that a URL may hold.
pub fn shown(url: &str) -> String {
    let Ok(mut url) = Url::parse(url) else { return "a malformed URL".to_owned() };
    let _ = (url.set_username(""), url.set_password(None), url.set_query(None));
    url.into()
}

/// Fails unless the file has the digest. A transfer is resumed for as long as each try gets further.
pub async fn download_file(url: &str, expected: Sha256, shelf: &Shelf) -> Result<Incoming, FetchError> {
    let incoming = download(url, shelf).await?;
    match incoming.artifact.sha256 {
        found if found == expected => Ok(incoming),
        found => Err(anyhow!("{} has the digest {found}, not {expected}", shown(url)).into()),
    }
}

pub(super) async fn download(url: &str, shelf: &Shelf) -> Result<Incoming, FetchError> {
    let first = get(url, redirect::Policy::default(), 0).await?;
    let chunks = stream::try_unfold((first, 0, 0), |(mut response, mut began_at, length)| async move {
        loop {
            let broken = match response.chunk().await {
                Ok(None) => return Ok(None),
                Ok(Some(chunk)) => {
                    let length = length + chunk.len() as u64;
                    return Ok(Some((chunk, (response, began_at, length))));
                }
                Err(error) => anyhow!(error.without_url()),
            };
            if length == began_at {
                return Err(broken);
            }
            let rest = get(url, redirect::Policy::default(), length).await.ok();
            response = rest.filter(|rest| rest.status() == StatusCode::PARTIAL_CONTENT).ok_or(broken)?;
            began_at = length;
        }
    });
    Ok(shelf.receive(chunks).await.with_context(|| format!("cannot get {}", shown(url)))?)
}

/// The answer, from byte `from` on if the server can do that.
pub(super) async fn get(url: &str, redirects: redirect::Policy, from: u64) -> Result<Response, FetchError> {
    // Time runs out on lack of progress, never on a slow link's total.
    let client =
        Client::builder().connect_timeout(Duration::from_secs(10)).read_timeout(Duration::from_secs(30));
    let client = client.user_agent(concat!("muster/", env!("CARGO_PKG_VERSION"))).redirect(redirects);
    let mut request = client.build().context("cannot set up HTTPS")?.get(url);
    if from > 0 {
        request = request.header(header::RANGE, format!("bytes={from}-"));
    }
    let response = match request.send().await {
        Ok(response) => response,
        Err(error) => return Err(anyhow!("cannot get {}: {}", shown(url), explain(error).await).into()),
    };
    let status = response.status();
    if status.is_success() || status.is_redirection() {
        return Ok(response);
    }
    let retry_after = retry_hint(&response);
    let cause = if status == StatusCode::TOO_MANY_REQUESTS || retry_after.is_some() {
        anyhow!(
            "{} is throttling this address ({status}), and is left alone for as long as it asks",
            shown(url)
        )
    } else {
        anyhow!("{} answered {status}", shown(url))
    };
    Err(FetchError { cause, retry_after })
}

async fn explain(error: reqwest::Error) -> String {
    let host = error.url().and_then(Url::host_str).unwrap_or_default().trim_matches(['[', ']']).to_owned();
    let error = anyhow!(error.without_url());
    let unrouted = error.chain().filter_map(|cause| cause.downcast_ref()).any(has_no_route);
    let addresses = if unrouted { tokio::net::lookup_host((&*host, 0)).await.ok() } else { None };
    match addresses {
        Some(addresses) => {
            no_reachable_address(&host, &addresses.map(|address| address.ip()).collect::<Vec<_>>())
        }
        None => error.root_cause().to_string(),
    }
}

/// `Retry-After` in either form, or the end of GitHub's rate limit.
fn retry_hint(response: &Response) -> Option<Duration> {
    let header = |name: &str| response.headers().get(name)?.to_str().ok();
    let until = |time: SystemTime| time.duration_since(SystemTime::now()).unwrap_or_default();
    match header("retry-after") {
        Some(hint) => {
            hint.parse().map(Duration::from_secs).ok().or(httpdate::parse_http_date(hint).ok().map(until))
        }
        None if header("x-ratelimit-remaining") == Some("0") => {
            let reset = Duration::from_secs(header("x-ratelimit-reset")?.parse().ok()?);
            SystemTime::UNIX_EPOCH.checked_add(reset).map(until)
        }
        None => None,
    }
}
