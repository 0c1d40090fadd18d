//! Turning a token and a key into a node, and renewing a node's certificate.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use muster_common::digest::Sha256;
use muster_common::ids::{NodeId, NodeName};
use muster_common::token::EnrollmentToken;
use muster_common::wire::{AwsIdentity, Enroll, Facts, Identity, Reason, Refusal, RefusalCode, Renew};

use super::Coordinator;
use super::admission::{self, Application, Obstacle, TokenState};
use super::edit::Edit;
use super::policy::{spent, turned_away};
use super::recognition::removed;
use super::report::clean_facts;
use crate::error::{Error, Result};
use crate::pki::NodeKey;
use crate::planner::Change;
use crate::store::{Admission, Event, EventKind, Node, Token};

/// Agents keep asking, so the same refusal becomes an event only now and then.
#[derive(Default)]
pub(super) struct RecentRefusals(Mutex<HashMap<Sha256, Instant>>);

impl RecentRefusals {
    const QUIET: Duration = Duration::from_secs(600);
    /// Also bounds how many events strangers can cause in that time.
    const MOST: usize = 500;

    pub(super) fn is_news(&self, message: &str) -> bool {
        let mut recent = self.0.lock().expect("no holder panics");
        recent.retain(|_, at| at.elapsed() < Self::QUIET);
        let key = Sha256::of(message);
        let news = recent.len() < Self::MOST && !recent.contains_key(&key);
        if news {
            recent.insert(key, Instant::now());
        }
        news
    }
}

impl Coordinator {
    pub async fn enroll(self: &Arc<Self>, request: Enroll, source: IpAddr) -> Result<Identity> {
        let facts = clean_facts(request.facts);
        let presented = request.token.expose().parse::<EnrollmentToken>().ok();
        let token = match &presented {
            Some(presented) => self.store().read().await?.token(&presented.id).await?,
            None => None,
        };
        let genuine = token
            .as_ref()
            .filter(|token| presented.is_some_and(|presented| presented.digest() == token.digest));
        let result = match genuine {
            // Only now, so that a stranger costs no check of a signature.
            Some(token) => {
                let key = NodeKey::from_csr(&request.csr).map_err(Error::bad_request)?;
                self.admit(token, &key, facts.clone(), source, request.aws.as_ref()).await
            }
            None => Err(Error::refused(
                RefusalCode::TokenRefused,
                "the enrollment token is wrong, or its cluster was deleted; get new user-data with `muster user-data`",
            )),
        };
        if let Err(Error::Refused(refusal)) = &result
            && refusal.code == RefusalCode::TokenRefused
        {
            // A good token is never held up: none can be guessed, and a whole site may share the address.
            self.limits.refused_enrollments.admit_else(source.into(), refusal)?;
            self.record_refusal(token.as_ref(), format!("refused {} at {source}: {refusal}", facts.hostname))
                .await?;
        }
        result
    }

    async fn record_refusal(&self, token: Option<&Token>, message: String) -> Result<()> {
        if !self.refusals.is_news(&message) {
            return Ok(());
        }
        let cluster = match token {
            Some(token) => self.store().read().await?.cluster(&token.cluster).await?,
            None => None,
        };
        let cluster = cluster.map(|cluster| cluster.name().clone());
        self.record(Event { cluster, ..Event::new(EventKind::EnrollmentRefused, message) }).await
    }

    async fn admit(
        self: &Arc<Self>,
        token: &Token,
        key: &NodeKey,
        facts: Facts,
        source: IpAddr,
        aws: Option<&AwsIdentity>,
    ) -> Result<Identity> {
        let mut edit = self.edit(&token.cluster).await?;
        let mut token =
            edit.session.token(&token.id).await?.ok_or_else(|| Error::not_found("the token is gone"))?;
        let listed = match edit.session.node_with_key(key.digest()).await? {
            Some(node) if node.admission == Admission::Removed => return Err(removed(&node.name)),
            Some(node) if node.admission == Admission::Rejected => {
                return Err(turned_away(format!(
                    "an operator rejected this machine; to let it in after all, run `muster node approve {} --code {}`",
                    node.name,
                    node.code()
                )));
            }
            // Its reply was lost. It has its seat, whatever has become of the token since.
            Some(node)
                if node.is_admitted()
                    && (&node.cluster, &node.pool) == (&token.cluster, &token.terms.pool) =>
            {
                return self.certify(edit, node, key).await;
            }
            Some(node) if node.is_admitted() => {
                return Err(Error::conflict(format!(
                    "this machine is already the node {} of pool {}",
                    node.name, node.pool
                )));
            }
            // It has been given other user-data while it waited.
            Some(node) if node.token != token.id => {
                edit.session.delete_node(&node.id).await.map(|()| None)?
            }
            listed => listed,
        };
        let state = TokenState::of(&token, edit.now);
        if state != TokenState::Active {
            let pool = format!("{}/{}", edit.cluster.name(), token.terms.pool);
            let message = format!(
                "enrollment token {} is {}; get new user-data with `muster user-data {pool}`",
                token.id,
                state.as_str()
            );
            return Err(Error::refused(RefusalCode::TokenRefused, message));
        }
        let mut node = listed.clone().unwrap_or_else(|| newcomer(&edit, &token, key, &facts));
        node.facts = facts;
        edit.screen(&mut node, source, aws).await?;
        if let Some(obstacle) = edit.name_and_judge(&mut node, &token).await? {
            return Err(self.keep_waiting(edit, node, listed, obstacle, source).await?);
        }
        token.uses += 1;
        edit.session.save_token(&token).await?;
        edit.seat(&mut node).await?;
        self.certify(edit, node, key).await
    }

    /// Lists the newcomer with its reason, and returns what to tell it.
    async fn keep_waiting(
        &self,
        mut edit: Edit<'_>,
        mut node: Node,
        listed: Option<Node>,
        obstacle: Obstacle,
        source: IpAddr,
    ) -> Result<Error> {
        if listed.is_none() && !edit.has_room_to_list(&node).await? {
            let crowded = format!(
                "more newcomers wait for pool {}/{} than are listed; if they are strangers, revoke token {}",
                edit.cluster.name(),
                node.pool,
                node.token
            );
            if self.refusals.is_news(&crowded) {
                edit.event(EventKind::EnrollmentWaiting, None, crowded);
                edit.commit().await?;
            }
            // A suffix would be another one at each try.
            let reason = obstacle.reason(&NodeName::from_hostname(&node.facts.hostname), &node.code());
            let message =
                format!("{}; too many wait for `muster get nodes` to list this one", in_one_line(&reason));
            return Ok(Error::refused(RefusalCode::NotAdmittedYet, message));
        }
        let reason = obstacle.reason(&node.name, &node.code());
        let refusal = Refusal::new(RefusalCode::NotAdmittedYet, in_one_line(&reason));
        // Asking again costs a write only if the machine has changed, which an honest one seldom does.
        if listed.as_ref().is_some_and(|listed| listed.facts != node.facts) {
            self.limits.refused_enrollments.admit_else(source.into(), &refusal)?;
        }
        let approved = matches!(node.admission, Admission::Waiting { approved: true, .. });
        (node.admission, node.offline) = (Admission::Waiting { reason, approved }, false);
        if listed.as_ref().is_none_or(|listed| listed.admission != node.admission)
            && self.waits.is_news(&format!("{} {refusal}", node.id))
        {
            edit.event(EventKind::EnrollmentWaiting, Some(&node.name), &refusal.message);
        }
        if listed.as_ref() != Some(&node) {
            edit.session.save_node(&node).await?;
            edit.commit().await?;
        }
        self.presence.heard_from(&node.id);
        Ok(Error::Refused(refusal))
    }

    pub async fn renew(self: &Arc<Self>, node: &Node, request: &Renew) -> Result<Identity> {
        let key = NodeKey::from_csr(&request.csr).map_err(Error::bad_request)?;
        if key.digest() != node.key {
            return Err(Error::bad_request("the certificate request is for another key than the node's"));
        }
        let mut edit = self.edit(&node.cluster).await?;
        match edit.reread(node).await? {
            node if node.is_admitted() => self.certify(edit, node, &key).await,
            node => {
                drop(edit);
                Err(self.dismiss(&node).await?)
            }
        }
    }

    async fn certify(&self, mut edit: Edit<'_>, mut node: Node, key: &NodeKey) -> Result<Identity> {
        let certificate = self.authority.certify_node(&node.cluster, &node.id, key, edit.now)?;
        node.admission = Admission::Admitted { certificate_expires: certificate.expires };
        edit.session.save_node(&node).await?;
        edit.note_if_filled(&node.pool).await?;
        let (cluster, voucher) = (edit.cluster.name().clone(), self.voucher_for(&edit, &node)?);
        edit.commit_with_others().await?;
        self.presence.heard_from(&node.id);
        let Node { id, name, pool, .. } = node;
        Ok(Identity {
            id,
            name,
            cluster,
            pool,
            certificate: certificate.chain,
            renew_after: certificate.renew_after,
            voucher,
        })
    }
}

fn in_one_line(reason: &Reason) -> String {
    reason.fix.iter().fold(reason.cause.clone(), |cause, fix| format!("{cause}: {fix}"))
}

fn newcomer(edit: &Edit<'_>, token: &Token, key: &NodeKey, facts: &Facts) -> Node {
    Node {
        id: NodeId::random(),
        cluster: token.cluster.clone(),
        pool: token.terms.pool.clone(),
        name: NodeName::from_hostname(&facts.hostname),
        key: key.digest(),
        token: token.id.clone(),
        vars: token.terms.vars.clone(),
        admission: Admission::Waiting { reason: Reason::default(), approved: false },
        facts: facts.clone(),
        enrolled_at: edit.now,
        since: edit.now,
        offline: false,
        joined: false,
        labels_requested: false,
        report: None,
        report_digest: None,
        term: Default::default(),
        labeled: None,
        left_behind: false,
        source: None,
        instance: None,
    }
}

impl Edit<'_> {
    /// Gives the newcomer a name that no other node has, and says why it must wait, if it must.
    async fn name_and_judge(&mut self, node: &mut Node, token: &Token) -> Result<Option<Obstacle>> {
        let approved = matches!(node.admission, Admission::Waiting { approved: true, .. });
        // What was approved is a name, so an approved newcomer cannot pick another.
        let approved_as = approved.then(|| node.name.clone());
        node.name = NodeName::from_hostname(&node.facts.hostname);
        let named = token
            .terms
            .name
            .clone()
            .or(approved_as)
            .map_or_else(|| self.cluster.blueprint().name_for(node.view()), Ok);
        let wanted = named.clone().unwrap_or_else(|_| node.name.clone());
        let holder =
            self.session.node_named(&node.cluster, &wanted).await?.filter(|holder| holder.id != node.id);
        // A removed node's name is free once nothing is left to be cleared away under it.
        let being_cleared = !self.session.tasks_about(&node.cluster, &wanted).await?.is_empty();
        // It is likely that node's successor, so it waits for the name if the wait has an end.
        let successor = (being_cleared
            && holder.is_none()
            && self.cluster.state.control.task_runner().is_some())
        .then(|| {
            Reason::new(format!(
                "the removed {wanted} is being cleared away, and this machine gets its name then"
            ))
        });
        let wanted_is_taken = match holder {
            // A stranger who merely waits under a name gives way to whoever has a better claim.
            Some(holder)
                if matches!(holder.admission, Admission::Waiting { approved: false, .. })
                    && (token.terms.name.is_some()
                        || (self.is_controller(node) && !self.is_controller(&holder)))
                    && (approved || holder.token != token.id) =>
            {
                self.session.delete_node(&holder.id).await?;
                being_cleared
            }
            holder => holder.is_some() || being_cleared,
        };
        node.name = if wanted_is_taken { wanted.with_suffix(&node.id) } else { wanted.clone() };
        // Counting takes as long as the pool is large.
        let is_open = self.cluster.spec().pools.get(&node.pool).is_some_and(|pool| pool.seats().is_none());
        let seats_taken =
            if is_open { 0 } else { self.session.seats_taken(&node.cluster, &node.pool).await? };
        let (cluster, listed_as) = (&self.cluster, &node.name);
        let application = Application {
            cluster,
            token,
            seats_taken,
            approved,
            identified: node.instance.is_some(),
            wanted: &wanted,
            wanted_is_taken,
            listed_as,
        };
        let no_name = named.err().map(|reason| {
            Reason::new(format!("`nodeName` cannot be filled in: {}", reason.cause))
                .with_fix("use `muster user-data --var`")
        });
        // Its token may have been revoked, and its seat or name taken, in the history that is lost.
        let held = self.cluster.hold().map(Reason::new).or_else(|| self.cluster.doubt_about(token));
        Ok(held.or(no_name).or(successor).map(Obstacle::Other).or_else(|| admission::obstacle(&application)))
    }

    async fn seat(&mut self, node: &mut Node) -> Result<()> {
        // Another cluster may have taken it since it was screened.
        if let (false, Some(instance)) =
            (self.session.spend_instance(self.cluster.name(), node).await?, &node.instance)
        {
            return Err(spent(instance, "a node of another cluster"));
        }
        (node.enrolled_at, node.since, node.offline) = (self.now, self.now, false);
        let proof = node.instance.as_ref().map(|id| format!(", as instance {id}")).unwrap_or_default();
        self.event(
            EventKind::Enrolled,
            Some(&node.name),
            format!("enrolled in pool {} with token {}{proof}", node.pool, node.token),
        );
        if self.is_controller(node) {
            self.plan(Change::Enrolled(node.id.clone(), node.name.clone())).await?;
        }
        Ok(())
    }
}
