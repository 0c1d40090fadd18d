//! A client for the few Kubernetes calls that the agent makes.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hyper::StatusCode;
use muster_common::endpoint::Endpoint;
use rustls::ClientConfig;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::net::TcpStream;

use super::{Subject, kubeconfig};
use crate::net::{Connection, Request, Response, dial, parse_certificates, parse_key, trusting};
use crate::system::Root;

const LIMIT: Duration = Duration::from_secs(8);

pub struct Api<'a> {
    root: &'a Root,
    subject: &'a Subject,
    open: Option<Connection>,
}

impl<'a> Api<'a> {
    pub fn new(root: &'a Root, subject: &'a Subject) -> Self {
        Self { root, subject, open: None }
    }

    pub async fn send(&mut self, request: Request) -> Result<Response> {
        self.send_within(LIMIT, request).await
    }

    pub async fn send_within(&mut self, limit: Duration, request: Request) -> Result<Response> {
        let request = request.within(limit);
        // The server may have closed a kept connection, or its certificate may have been replaced.
        if let Some(mut connection) = self.open.take()
            && let Ok(response) = connection.send(&request).await
            && response.status != StatusCode::UNAUTHORIZED
        {
            self.open = Some(connection);
            return Ok(response);
        }
        let (server, tls) = client_tls(self.root, self.subject)?;
        let silent = || format!("the API at {server} does not answer");
        let connection = Connection::open(&server, server.host(), tls).await.with_context(silent)?;
        self.open.insert(connection).send(&request).await.with_context(silent)
    }

    /// The answer to a request about one object, or `None` if there is no such object.
    pub async fn call<T: DeserializeOwned>(&mut self, request: Request) -> Result<Option<T>> {
        let response = self.send(request).await?;
        if response.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        succeeded(&response)?;
        response.json().map(Some)
    }

    /// Creates an object unless it exists.
    pub async fn create(&mut self, collection: &str, object: &Value) -> Result<()> {
        let response = self.send(Request::post(collection, object)).await?;
        if response.status == StatusCode::CONFLICT { Ok(()) } else { succeeded(&response) }
    }
}

/// Where the API is, and how this node proves itself there.
pub(super) fn client_tls(root: &Root, subject: &Subject) -> Result<(Endpoint, ClientConfig)> {
    let access = kubeconfig::access(root, subject.distro, subject.role)?;
    let tls = trusting(&subject.credentials.server_ca)?
        .with_client_auth_cert(parse_certificates(&access.certificate)?, parse_key(&access.key)?)?;
    Ok((access.server, tls))
}

/// A bare connection to this controller's API server, once that has answered on another: the kernel
/// accepts connections even for a server that hangs.
pub async fn dial_own_server(root: &Root, subject: &Subject) -> Result<TcpStream> {
    ensure!(subject.role.is_controller(), "it is no controller");
    let (server, tls) = client_tls(root, subject)?;
    let probed = async {
        Connection::open(&server, server.host(), tls).await?;
        dial(&server).await
    };
    probed.await.context("its API server does not answer")
}

pub fn succeeded(response: &Response) -> Result<()> {
    if response.status.is_success() {
        return Ok(());
    }
    let status: Value = response.json().unwrap_or_default();
    bail!("the API answers {}: {}", response.status, status["message"].as_str().unwrap_or("no reason given"))
}
