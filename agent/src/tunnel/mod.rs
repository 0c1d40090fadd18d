//! A controller's end of `muster kubeconfig --tunnel`.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use muster_common::text::printable;
use muster_common::wire::TUNNEL_CONNECTIONS;
use tokio::io::{AsyncWriteExt, copy_bidirectional};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::agent::Agent;
use crate::kube;
use crate::link::Link;

/// Less than the coordinator's patience, so that the operator is told the reason.
const API_LIMIT: Duration = Duration::from_secs(5);
const PAUSE_AFTER_TROUBLE: Duration = Duration::from_secs(1);

type Streams = RefCell<JoinSet<()>>;

pub async fn serve(agent: &Agent, link: &Link) {
    let streams = Streams::default();
    // Each connection uses up one to the coordinator, and a burst should not wait for those in single file.
    let carrier = || answer_summonses(agent, link, &streams);
    tokio::join!(carrier(), carrier(), carrier());
}

async fn answer_summonses(agent: &Agent, link: &Link, streams: &Streams) {
    let mut summons = link.summons.subscribe();
    while summons.changed().await.is_ok() {
        loop {
            match link.next_caller().await {
                Ok(Some(caller)) => carry(agent, TokioIo::new(caller), streams).await,
                Ok(None) => break,
                Err(reason) => {
                    agent.board.log(&format!("cannot carry the tunnel: {}", reason.cause));
                    sleep(PAUSE_AFTER_TROUBLE).await;
                    break;
                }
            }
            summons.mark_unchanged();
        }
    }
}

async fn carry(agent: &Agent, mut caller: TokioIo<Upgraded>, streams: &Streams) {
    let server = reach_api(agent, streams).await;
    let refusal = server.as_ref().err().map(|error| printable(&format!("{error:#}"), 200));
    let told = caller.write_all((refusal.unwrap_or_default() + "\n").as_bytes()).await;
    if let (Ok(mut server), Ok(())) = (server, told.and(caller.flush().await)) {
        // However it ends, both sides see it closed.
        streams.borrow_mut().spawn(async move { _ = copy_bidirectional(&mut caller, &mut server).await });
    }
}

/// The coordinator has no say in where this leads.
async fn reach_api(agent: &Agent, streams: &Streams) -> Result<TcpStream> {
    while streams.borrow_mut().try_join_next().is_some() {}
    ensure!(
        streams.borrow().len() < TUNNEL_CONNECTIONS,
        "it carries {TUNNEL_CONNECTIONS} connections already"
    );
    let subject = agent.watched.borrow().clone().context("its distro has not been started")?;
    let dialed = timeout(API_LIMIT, kube::dial_own_server(&agent.root, &subject)).await;
    dialed.ok().context("its API server does not answer")?
}
