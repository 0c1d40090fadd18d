//! Fetching a URL directly, where there is no coordinator to do it.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, LOCATION, PROXY_AUTHORIZATION, USER_AGENT};
use hyper::{StatusCode, Uri};
use muster_common::endpoint::Endpoint;
use muster_common::secret::Secret;
use muster_common::wire::{Proxy, Remote};

use super::dial::dial;
use super::proxy::{basic, reach};
use super::{Connection, Partial, Request, trusting};
use crate::system::Root;

const MOST_REDIRECTS: usize = 10;
/// Where Debian and Alpine, Red Hat and SUSE keep the CAs that the machine trusts.
const TRUST_STORES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"];

/// Resumes for as long as each try gets further. Errors name only the host: the rest may be secret.
pub async fn fetch(root: &Root, proxy: &Proxy, remote: &Remote, target: &Path) -> Result<()> {
    let url = Url::parse(remote.url.as_ref().context("the file has no URL")?.expose())?;
    let download = async {
        let mut partial = Partial::open(target).await?;
        loop {
            let had = partial.length;
            let (response, _connection) = get(root, proxy, url.clone(), &partial).await?;
            match partial.append(response).await {
                Ok(()) => return partial.finish(remote.sha256).await,
                Err(error) if partial.length <= had || !partial.is_whole() => return Err(error),
                Err(_) => {}
            }
        }
    };
    download.await.with_context(|| format!("cannot download from {}", url.endpoint))
}

async fn get(
    root: &Root,
    proxy: &Proxy,
    mut url: Url,
    partial: &Partial,
) -> Result<(hyper::Response<Incoming>, Connection)> {
    for _ in 0..=MOST_REDIRECTS {
        let (mut connection, request) = url.open(root, proxy).await?;
        let response = connection.begin(&partial.for_the_rest(request)).await?;
        let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
        match (response.status(), location) {
            (status, Some(location)) if status.is_redirection() => url = url.follow(location)?,
            (StatusCode::OK | StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE, _) => {
                return Ok((response, connection));
            }
            (status, _) => bail!("it answered {status}"),
        }
    }
    bail!("it redirects in a circle")
}

#[derive(Clone)]
struct Url {
    secure: bool,
    credentials: Option<Secret>,
    endpoint: Endpoint,
    /// With the query.
    path: String,
}

impl Url {
    fn parse(text: &str) -> Result<Self> {
        let uri: Uri = text.parse().ok().context("the URL is malformed")?;
        let scheme = uri.scheme_str().unwrap_or_default();
        ensure!(["http", "https"].contains(&scheme), "the URL is neither http nor https");
        let authority = uri.authority().context("the URL has no host")?.as_str();
        let (credentials, address) =
            authority.rsplit_once('@').map_or((None, authority), |(a, b)| (Some(a), b));
        Ok(Self {
            secure: scheme == "https",
            credentials: credentials.map(Secret::new),
            endpoint: address.parse()?,
            path: format!(
                "{}{}",
                uri.path(),
                uri.query().map(|query| format!("?{query}")).unwrap_or_default()
            ),
        })
    }

    /// Credentials stay with the host that they were written for.
    fn follow(self, location: &str) -> Result<Self> {
        let before_query = |text: &str| text.split('?').next().unwrap_or_default().to_owned();
        if location.starts_with("//") {
            Self::parse(&format!("{}:{location}", if self.secure { "https" } else { "http" }))
        } else if location.starts_with('/') {
            Ok(Self { path: location.to_owned(), ..self })
        } else if before_query(location).contains("://") {
            Self::parse(location)
        } else {
            let folder = before_query(&self.path).trim_end_matches(|c| c != '/').to_owned();
            Ok(Self { path: folder + location, ..self })
        }
    }

    async fn open(&self, root: &Root, proxy: &Proxy) -> Result<(Connection, Request)> {
        let (endpoint, proxy) = (&self.endpoint, proxy.server_for(&self.endpoint, self.secure));
        let mut request = Request::get(&self.path);
        let connection = match proxy {
            _ if self.secure => {
                let trusted = TRUST_STORES.map(|path| root.text(path)).join("\n");
                let tls = trusting(&trusted).ok().context("this machine has no CA certificates")?;
                let stream = reach(endpoint, proxy.as_ref()).await?;
                Connection::secure(stream, endpoint, endpoint.host(), tls.with_no_client_auth()).await?
            }
            None => Connection::over(dial(&endpoint.or_port(80)).await?, endpoint).await?,
            // Proxies commonly allow tunnels to port 443 alone.
            Some(proxy) => {
                request = Request::get(format!("http://{endpoint}{}", self.path));
                if let Some(credentials) = &proxy.credentials {
                    request = request.header(PROXY_AUTHORIZATION, basic(credentials));
                }
                let stream = dial(&proxy.endpoint).await;
                Connection::over(stream.with_context(|| format!("the proxy {}", proxy.endpoint))?, endpoint)
                    .await?
            }
        };
        if let Some(credentials) = &self.credentials {
            request = request.header(AUTHORIZATION, basic(credentials));
        }
        Ok((connection, request.header(USER_AGENT, concat!("muster-agent/", env!("CARGO_PKG_VERSION")))))
    }
}

#[cfg(test)]
mod tests;
