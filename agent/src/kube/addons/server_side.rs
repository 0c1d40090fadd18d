//! Server-side apply of any kind of object.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use http_body_util::Full;
use hyper::body::Bytes;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{CONTENT_TYPE, HOST};
use hyper_util::rt::TokioIo;
use muster_common::wire::Object;
use rustls::pki_types::ServerName;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::kube::Subject;
use crate::kube::api::{Api, client_tls, succeeded};
use crate::net::{Request, Response};
use crate::system::Root;

/// Longer than the API server waits for an admission webhook.
const LIMIT: Duration = Duration::from_secs(40);
/// The spec wins over other writers, and a misspelled field is an error.
const OPTIONS: &str = "fieldManager=muster&force=true&fieldValidation=Strict";

/// Made anew for each round of tries, since definitions add kinds.
pub struct Applier<'a> {
    root: &'a Root,
    subject: &'a Subject,
    /// What the API lists for each `apiVersion`.
    resources: BTreeMap<String, Value>,
    open: Option<SendRequest<Full<Bytes>>>,
}

impl<'a> Applier<'a> {
    pub fn new(root: &'a Root, subject: &'a Subject) -> Self {
        Self { root, subject, resources: BTreeMap::new(), open: None }
    }

    /// Returns the object's path, or `None` if the API does not know its kind.
    pub async fn apply(&mut self, api: &mut Api<'_>, object: &Object) -> Result<Option<String>> {
        let Some(path) = self.locate(api, object).await? else { return Ok(None) };
        let sent = tokio::time::timeout(LIMIT, self.patch(&path, object.body.expose())).await;
        succeeded(&sent.ok().context("the API does not answer")??).map(|()| Some(path))
    }

    async fn locate(&mut self, api: &mut Api<'_>, object: &Object) -> Result<Option<String>> {
        let base = match object.api_version.split_once('/') {
            Some((group, version)) => format!("/apis/{}/{}", escaped(group), escaped(version)),
            None => format!("/api/{}", escaped(&object.api_version)),
        };
        if !self.resources.contains_key(&base) {
            let listed: Option<Value> = api.call(Request::get(&base)).await?;
            self.resources.insert(base.clone(), listed.unwrap_or_default());
        }
        let listed = self.resources[&base]["resources"].as_array().into_iter().flatten();
        let mut of_kind = listed.filter(|resource| resource["kind"] == *object.kind);
        Ok(of_kind.find_map(|resource| {
            let plural = resource["name"].as_str().filter(|name| !name.contains('/'))?;
            let namespace = escaped(object.namespace.as_deref().unwrap_or("default"));
            let within = if resource["namespaced"] == true {
                format!("/namespaces/{namespace}")
            } else {
                String::new()
            };
            Some(format!("{base}{within}/{plural}/{}", escaped(&object.name)))
        }))
    }

    async fn patch(&mut self, path: &str, body: &str) -> Result<Response> {
        let mut sender = match self.open.take().filter(|sender| !sender.is_closed()) {
            Some(sender) => sender,
            None => self.connect().await.context("the API does not answer")?,
        };
        let request = hyper::Request::patch(format!("{path}?{OPTIONS}"))
            .header(HOST, "localhost")
            .header(CONTENT_TYPE, "application/apply-patch+yaml")
            .body(Full::new(Bytes::from(body.to_owned())))?;
        sender.ready().await?;
        let response = Response::read(sender.send_request(request).await?, LIMIT).await?;
        self.open = Some(sender);
        Ok(response)
    }

    /// A controller's own kubeconfig names an address or `localhost`.
    async fn connect(&self) -> Result<SendRequest<Full<Bytes>>> {
        let (server, tls) = client_tls(self.root, self.subject)?;
        let address = (server.ip().unwrap_or(Ipv4Addr::LOCALHOST.into()), server.port.unwrap_or(443));
        let stream = TcpStream::connect(std::net::SocketAddr::from(address)).await?;
        stream.set_nodelay(true)?;
        let name = ServerName::try_from(server.host().to_owned())?;
        let stream = TlsConnector::from(Arc::new(tls)).connect(name, stream).await?;
        let (sender, connection) = http1::Builder::new().handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(sender)
    }
}

fn escaped(segment: &str) -> String {
    let escape = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"-._:".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    segment.bytes().map(escape).collect()
}
