//! Getting a certificate, and keeping it valid.

use anyhow::Context;
use muster_common::secret::Secret;
use muster_common::wire::{Enroll, Identity, RETURN_ROUTE, Renew, Return, route};

use super::Link;
use super::session::Session;
use super::trouble::Trouble;
use crate::agent::Agent;
use crate::cloud;
use crate::net::Request;
use crate::state;
use crate::system::fs;

pub async fn enroll(agent: &Agent, link: &Link, session: &mut Session<'_>) -> Result<(), Trouble> {
    let token = fs::read(&agent.store.path(state::TOKEN))?
        .context("there is no enrollment token; run `muster-agent install` again")?;
    let token = Secret::new(String::from_utf8_lossy(&token));
    let aws = cloud::aws_identity(agent).await;
    let body = Enroll { token, csr: link.signing_request()?, facts: agent.facts()?, aws };
    adopt(agent, link, session.send(&Request::post(route::ENROLL, &body)).await?.json()?)
}

pub async fn renew(agent: &Agent, link: &Link, session: &mut Session<'_>) -> Result<(), Trouble> {
    let body = Renew { csr: link.signing_request()? };
    adopt(agent, link, session.send(&Request::post(route::RENEW, &body)).await?.json()?)
}

/// Tells a coordinator that does not know this node what it once said of it. False if there is no voucher.
pub async fn show_voucher(agent: &Agent, link: &Link, session: &mut Session<'_>) -> Result<bool, Trouble> {
    let voucher = link.identity.borrow().as_ref().and_then(|identity| identity.voucher.clone());
    let Some((voucher, report)) = voucher.zip(agent.board.report.borrow().clone()) else { return Ok(false) };
    session.send(&Request::post(RETURN_ROUTE, &Return { voucher, report })).await.map(|_| true)
}

fn adopt(agent: &Agent, link: &Link, identity: Identity) -> Result<(), Trouble> {
    agent.store.save(state::IDENTITY, &identity)?;
    link.identity.send_replace(Some(identity));
    Ok(())
}
