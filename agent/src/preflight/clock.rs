//! The clock, which dates the certificates that the distro is about to make.

use std::time::Duration;

use anyhow::Result;
use muster_common::digest::Sha256;
use muster_common::endpoint::Endpoint;
use muster_common::pin::{Dates, client_config};
use muster_common::timestamp::Timestamp;
use muster_common::wire::{AGENT_SERVER_NAME, Check, Clock, ProxyServer, route};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::{Candidate, Finding};
use crate::net::{self, Connection, Request};
use crate::state::{self, Config, Store};
use crate::system::clock::skew_in_words;
use crate::system::{Command, Root, fs, programs};

/// The start of 2025, before any release of this program.
const EARLIEST_MILLIS: i64 = 1_735_689_600_000;
/// Kubernetes backdates certificates by five minutes. Beyond that, new ones are not valid elsewhere.
const FATAL_SKEW_SECONDS: i64 = 300;
/// A node's Lease lasts 40 s.
const NOTABLE_SKEW_SECONDS: i64 = 30;
const ASKING_LIMIT: Duration = Duration::from_millis(if cfg!(test) { 20_000 } else { 1500 });
/// As `/proc` shortens their names.
const TIME_DAEMONS: [&str; 7] =
    ["chronyd", "ntpd", "ntp-daemon", "openntpd", "phc2sys", "systemd-timesyn", "timemaster"];

pub async fn check(candidate: &Candidate<'_>) -> Finding {
    let ahead = timeout(ASKING_LIMIT, seconds_ahead(candidate)).await.ok().flatten();
    judge(candidate, Timestamp::now(), ahead).await
}

/// `ahead` is of the coordinator's clock, in seconds.
pub async fn judge(candidate: &Candidate<'_>, now: Timestamp, ahead: Option<i64>) -> Finding {
    let root = candidate.root;
    let fix = if candidate.is_container() {
        "synchronize the clock of the machine that runs this container"
    } else if programs::find(root, "timedatectl").is_some() {
        "install chrony or systemd-timesyncd and run `timedatectl set-ntp true`, or set the clock with `date -s`"
    } else {
        "install and start chrony, or set the clock with `date -s`"
    };
    if now.millis() < EARLIEST_MILLIS {
        let message =
            format!("this machine's clock is wrong: it says that the year is {}", now.to_date_time().year());
        return Finding::failure(Check::Clock, message, fix);
    }
    if let Some(ahead) = ahead.filter(|ahead| ahead.abs() > NOTABLE_SKEW_SECONDS) {
        let skew = format!("about {}", skew_in_words(ahead * 1000));
        if is_synchronized(root).await {
            let message = format!("this machine's clock is synchronized, and yet {skew}");
            return Finding::warning(Check::Clock, message, "correct the clock of the coordinator's machine");
        }
        let message = format!("this machine's clock is wrong: it is {skew}");
        return Finding::warning(Check::Clock, message, fix).fatal_if(ahead.abs() > FATAL_SKEW_SECONDS);
    }
    let state = if ahead.is_some() { "agrees with the coordinator's" } else { "is plausible" };
    if candidate.is_container() || runs_time_daemon(root) {
        return Finding::pass(Check::Clock, format!("it {state}"));
    }
    Finding::warning(Check::Clock, format!("the clock {state}, but nothing keeps it synchronized"), fix)
}

/// `None` without a coordinator that answers.
async fn seconds_ahead(candidate: &Candidate<'_>) -> Option<i64> {
    let config: Config = Store::at(candidate.root).load(state::CONFIG).ok()??;
    let mut questions = JoinSet::new();
    let installed = config.proxy.and_then(|url| url.expose().parse::<ProxyServer>().ok());
    for url in config.urls {
        let assigned =
            candidate.setup.settings.proxy.as_ref().and_then(|proxy| proxy.server_for(&url.0, true));
        // Every way at once, so that a dead one costs nothing.
        for proxy in assigned.or(installed.clone()).map(Some).into_iter().chain([None]) {
            questions.spawn(ask(url.0.clone(), proxy, config.ca_sha256));
        }
    }
    loop {
        if let Ok(Ok(Clock { now })) = questions.join_next().await? {
            return Some((Timestamp::now().millis() - now.millis()) / 1000);
        }
    }
}

async fn ask(server: Endpoint, proxy: Option<ProxyServer>, ca: Sha256) -> Result<Clock> {
    let stream = net::reach(&server, proxy.as_ref()).await?;
    let tls = client_config(ca, Dates::Ignored).with_no_client_auth();
    let mut connection = Connection::secure(stream, &server, AGENT_SERVER_NAME, tls).await?;
    connection.send(&Request::get(route::TIME)).await?.json()
}

/// It starts a service, so it is asked only when the clocks differ.
async fn is_synchronized(root: &Root) -> bool {
    let Ok(command) = Command::find(root, "timedatectl") else { return false };
    let answer = command.args(["show", "--property=NTPSynchronized", "--value"]).run().await;
    answer.is_ok_and(|answer| answer.trim() == "yes")
}

fn runs_time_daemon(root: &Root) -> bool {
    let is_daemon = |name: String| TIME_DAEMONS.contains(&name.trim());
    let processes = fs::list(&root.at("/proc")).unwrap_or_default();
    processes.iter().rev().any(|process| std::fs::read_to_string(process.join("comm")).is_ok_and(is_daemon))
}
