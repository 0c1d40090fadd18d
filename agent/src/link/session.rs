//! One loop's connection to the coordinator, opened when it is needed.

use std::time::Duration;

use anyhow::Result;
use hyper::StatusCode;
use hyper::body::Incoming;
use hyper::header::HeaderName;
use muster_common::pin::{Dates, client_config};
use muster_common::timestamp::Timestamp;
use muster_common::wire::{
    AGENT_SERVER_NAME, Clock, INSTANCE_HEADER, LOGS_HEADER, Reason, TUNNEL_HEADER, route,
};
use rustls::ClientConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio::time::Instant;

use super::Link;
use super::pulse::paced;
use super::trouble::Trouble;
use crate::net::{Connection, Request, Response, parse_certificates, reach};
use crate::system::clock::skew_in_words;

const BODY_LIMIT: Duration = Duration::from_secs(120);
/// A route that took this long to fail is tried last from then on.
const COSTLY: Duration = Duration::from_secs(3);

pub struct Session<'a> {
    link: &'a Link,
    dates: Dates,
    /// With the certificate that it presented, which a renewal outdates.
    open: Option<(Connection, Option<String>)>,
    /// The route that `open` took.
    route: usize,
}

impl<'a> Session<'a> {
    pub fn new(link: &'a Link) -> Self {
        Self { link, dates: Dates::Checked, open: None, route: 0 }
    }

    /// Solely to learn the time and to report: no token goes out this way, and no order comes in.
    pub fn ignoring_dates(link: &'a Link) -> Self {
        Self { dates: Dates::Ignored, ..Self::new(link) }
    }

    pub fn close(&mut self) {
        self.open = None;
    }

    pub async fn send(&mut self, request: &Request) -> Result<Response, Trouble> {
        Ok(Response::read(self.begin(request).await?, BODY_LIMIT).await?)
    }

    /// Gets the start of a successful answer, from whichever URL gives one.
    pub async fn begin(&mut self, request: &Request) -> Result<hyper::Response<Incoming>, Trouble> {
        let request = request
            .clone()
            .header(HeaderName::from_static(INSTANCE_HEADER), self.link.instance().to_string())
            .header(HeaderName::from_static(TUNNEL_HEADER), "1")
            .header(HeaderName::from_static(LOGS_HEADER), "1");
        let response = self.exchange(&request).await?;
        if response.headers().contains_key(TUNNEL_HEADER) {
            self.link.summons.send_replace(());
        }
        if let Some(Ok(requests)) =
            response.headers().get(LOGS_HEADER).map(|list| serde_json::from_slice(list.as_bytes()))
        {
            self.link.log_requests.send_replace(requests);
        }
        let status = response.status();
        if status.is_success()
            || matches!(status, StatusCode::RANGE_NOT_SATISFIABLE | StatusCode::SWITCHING_PROTOCOLS)
        {
            return Ok(response);
        }
        let refusal = Response::read(response, BODY_LIMIT).await?;
        // Another handshake would only add to the load of the one coordinator that there is.
        let must_wait = refusal.retry_after.is_some() && self.link.config.urls.len() == 1;
        if refusal.status.is_server_error() && !must_wait {
            self.close();
            self.link.pass_over(self.route);
        }
        Err(Trouble::of_answer(&refusal))
    }

    async fn exchange(&mut self, request: &Request) -> Result<hyper::Response<Incoming>, Trouble> {
        let certificate = self.link.identity.borrow().as_ref().map(|identity| identity.certificate.clone());
        // A kept connection may have been closed meanwhile, and every request is safe to repeat.
        if let Some((mut connection, presented)) = self.open.take()
            && presented == certificate
        {
            let began = Instant::now();
            if let Ok(response) = connection.begin(request).await {
                self.open = Some((connection, presented));
                return Ok(response);
            }
            self.note_failure(self.route, began);
        }
        let routes = self.link.routes();
        let first = self.link.preferred.get();
        let mut troubles = Vec::new();
        for index in (first..first + routes.len()).map(|turn| turn % routes.len()) {
            let (url, proxy) = &routes[index];
            let tls = self.tls(certificate.as_deref())?;
            let began = Instant::now();
            let attempt = async {
                let stream = reach(&url.0, proxy.as_ref()).await?;
                let mut connection = Connection::secure(stream, &url.0, AGENT_SERVER_NAME, tls).await?;
                anyhow::Ok((connection.begin(request).await?, connection))
            };
            match attempt.await {
                Ok((response, connection)) => {
                    self.link.preferred.set(index);
                    (self.open, self.route) = (Some((connection, certificate)), index);
                    return Ok(response);
                }
                Err(error) => {
                    self.note_failure(index, began);
                    troubles.push(Trouble::of_connecting(url, &error));
                }
            }
        }
        Err(most_telling(troubles))
    }

    fn note_failure(&self, route: usize, began: Instant) {
        if began.elapsed() >= paced(COSTLY) {
            self.link.pass_over(route);
        }
    }

    fn tls(&self, certificate: Option<&str>) -> Result<ClientConfig> {
        let builder = client_config(self.link.config.ca_sha256, self.dates);
        let Some(certificate) = certificate else { return Ok(builder.with_no_client_auth()) };
        let key = PrivateKeyDer::Pkcs8(self.link.key.serialize_der().into());
        Ok(builder.with_client_auth_cert(parse_certificates(certificate.as_bytes())?, key)?)
    }
}

/// A server that answered says more than those that did not.
fn most_telling(troubles: Vec<Trouble>) -> Trouble {
    let mut silent = Vec::new();
    let mut answered = None;
    for trouble in troubles {
        match trouble {
            Trouble::Dates => return trouble,
            Trouble::Unreachable(why) => silent.push(why),
            other => answered = Some(other),
        }
    }
    answered.unwrap_or_else(|| Trouble::Unreachable(silent.join("; ")))
}

/// Says how wrong this machine's clock is, after a certificate's dates did not fit it.
pub async fn explain_dates(link: &Link) -> Reason {
    let answer = Session::ignoring_dates(link).send(&Request::get(route::TIME)).await;
    let Some(Clock { now }) = answer.ok().and_then(|answer| answer.json().ok()) else {
        return Trouble::Dates.reason();
    };
    let ahead = Timestamp::now().millis() - now.millis();
    if ahead.abs() < 30_000 {
        return match Session::new(link).send(&Request::get(route::TIME)).await {
            Ok(_) => Reason::new("this machine's clock was wrong, and has just been set"),
            Err(_) => Reason::new("the coordinator's certificate is out of date")
                .with_fix("restart the coordinator"),
        };
    }
    Reason::new(format!("this machine's clock is wrong: it is {}", skew_in_words(ahead)))
        .with_fix("set the clock or turn on time synchronization; the agent then carries on")
}
