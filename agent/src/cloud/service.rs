//! Speaking to a metadata service: directly, whatever the proxy, and following no redirect.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use http_body_util::{BodyExt, Limited};
use hyper::header::HeaderName;
use hyper::{Method, StatusCode};
use muster_common::endpoint::Endpoint;
use muster_common::wire::Cloud;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::net::{Connection, Request};
use crate::system::{Root, network};

/// Holds `off`, or an address and port to ask in place of the cloud's own.
const SETTING: &str = "/etc/muster/metadata";
const HTTP: u16 = 80;
const CONNECT_LIMIT: Duration = Duration::from_secs(2);
/// Nova can take seconds to put its first answer together.
const ANSWER_LIMIT: Duration = Duration::from_secs(10);
/// Some documents hold the user-data.
const LARGEST_BODY: usize = 1 << 20;
const LONGEST_VALUE: usize = 512;

fn setting(root: &Root) -> String {
    root.text(SETTING).trim_start_matches('\u{feff}').trim().to_owned()
}

pub fn is_turned_off(root: &Root) -> bool {
    setting(root).eq_ignore_ascii_case("off")
}

fn usual_addresses(root: &Root, cloud: Cloud) -> Vec<SocketAddr> {
    let mut addresses = vec![(Ipv4Addr::new(169, 254, 169, 254), HTTP).into()];
    if cloud == Cloud::Aws {
        addresses.push((Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254), HTTP).into());
    } else if cloud == Cloud::OpenStack
        && let Some((_, uplink)) = network::uplinks(root).first()
        && let Ok(scope) = root.text(format!("/sys/class/net/{uplink}/ifindex")).trim().parse()
    {
        let ip = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0xa9fe, 0xa9fe);
        addresses.push(SocketAddrV6::new(ip, HTTP, 0, scope).into());
    }
    addresses
}

/// No error quotes an answer, which could be the user-data.
pub struct Service {
    /// The one that answered last comes first.
    addresses: Vec<SocketAddr>,
    /// Sent with every request.
    pub header: Option<(&'static str, String)>,
}

impl Service {
    pub fn of(root: &Root, cloud: Cloud) -> Result<Self> {
        let mut addresses = if root.at(SETTING).symlink_metadata().is_ok() {
            let wrong = || format!("{SETTING} holds neither `off` nor an address such as 127.0.0.1:8080");
            vec![setting(root).parse().ok().with_context(wrong)?]
        } else {
            usual_addresses(root, cloud)
        };
        // Tests may well run in a cloud.
        addresses.retain(|address| !cfg!(test) || address.ip().is_loopback());
        Ok(Self { addresses, header: None })
    }

    /// The body as it was served. `None` for each way of saying "no value": 404, 204 and a blank body.
    pub async fn body(&mut self, method: Method, path: &str) -> Result<Option<String>> {
        let mut request = Request::new(method.clone(), path).within(ANSWER_LIMIT);
        if method == Method::PUT {
            // hyper leaves it out for an empty body, and servers may then refuse.
            request = request.header(hyper::header::CONTENT_LENGTH, "0");
        }
        if let Some((name, value)) = &self.header {
            request = request.header(HeaderName::from_static(name), value);
        }
        let mut connection = Box::pin(self.connect()).await?;
        let body = Box::pin(exchange(&mut connection, &request)).await;
        let body = body.with_context(|| format!("{method} {path}"))?;
        Ok(Some(body).filter(|body| !body.trim().is_empty()))
    }

    /// The first line of the body.
    pub async fn value<T: FromStr>(&mut self, path: &str) -> Result<Option<T>> {
        let body = self.body(Method::GET, path).await?.unwrap_or_default();
        parse(body.trim().lines().next().unwrap_or_default(), path)
    }

    pub async fn document(&mut self, path: &str) -> Result<Document> {
        Document::parse(&self.body(Method::GET, path).await?.unwrap_or_default(), path)
    }

    async fn connect(&mut self) -> Result<Connection> {
        let mut failure = None;
        for (index, &address) in self.addresses.iter().enumerate() {
            let why = match timeout(CONNECT_LIMIT, TcpStream::connect(address)).await {
                Ok(Ok(stream)) => {
                    self.addresses.swap(0, index);
                    let host = Endpoint::from(address.ip());
                    let is_bare = address.is_ipv4() && address.port() == HTTP;
                    return Connection::over(
                        stream,
                        &if is_bare { host } else { host.or_port(address.port()) },
                    )
                    .await;
                }
                Ok(Err(error)) => error.to_string(),
                Err(_) => format!("no answer within {} s", CONNECT_LIMIT.as_secs()),
            };
            failure.get_or_insert(anyhow!("cannot connect to {address}: {why}"));
        }
        Err(failure.unwrap_or_else(|| anyhow!("there is no address to ask")))
    }
}

async fn exchange(connection: &mut Connection, request: &Request) -> Result<String> {
    let response = connection.begin(request).await?;
    match response.status() {
        StatusCode::OK => {}
        StatusCode::NO_CONTENT | StatusCode::NOT_FOUND => return Ok(String::new()),
        status => bail!("it answered {status}"),
    }
    let body = Limited::new(response.into_body(), LARGEST_BODY).collect();
    let body = timeout(ANSWER_LIMIT, body).await.ok().context("the answer stalled")?;
    let body = body.map_err(|error| anyhow!("the answer broke off: {error}"))?.to_bytes();
    String::from_utf8(body.into()).ok().context("the answer is not text")
}

/// A page from something that stands in the service's place must not become a zone.
fn parse<T: FromStr>(text: &str, name: &str) -> Result<Option<T>> {
    let text = text.trim();
    if text.is_empty() {
        return Ok(None);
    }
    let is_plain =
        text.len() <= LONGEST_VALUE && !text.contains(|c: char| c.is_control() || "<{".contains(c));
    let value = text.parse().ok().filter(|_| is_plain);
    value.map(Some).with_context(|| format!("the value of {name} makes no sense"))
}

/// JSON, or nothing at all.
pub struct Document(Value);

impl Document {
    pub fn parse(text: &str, name: &str) -> Result<Self> {
        let value = if text.is_empty() { Some(Value::Null) } else { serde_json::from_str(text).ok() };
        value.map(Self).with_context(|| format!("{name} is not JSON"))
    }

    pub fn value<T: FromStr>(&self, pointer: &str) -> Result<Option<T>> {
        match self.0.pointer(pointer) {
            Some(Value::String(text)) => parse(text, pointer),
            Some(Value::Number(number)) => parse(&number.to_string(), pointer),
            _ => Ok(None),
        }
    }
}

/// Every machine has one, so a service that gives none is not ready, or is not this cloud's.
pub fn instance_id(id: Option<String>) -> Result<String> {
    let is_id = |id: &String| id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    id.filter(is_id).context("it gives no instance id")
}
