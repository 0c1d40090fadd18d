//! An operator's word that ends the hold on a cluster.

use std::sync::Arc;
use std::time::Duration;

use muster_common::spec::{Blueprint, Spec, VersionChoice};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{Error, Result};
use crate::fleet::apply::revisions::{self, Seen};
use crate::fleet::edit::Edit;
use crate::fleet::{ApplyRequest, Coordinator, Outcome, change_rules};
use crate::planner::Change;
use crate::store::recovery::{Difference, Recovery, Voucher};
use crate::store::{Cluster, EventKind};

/// An agent that is up tries its coordinator at least every 10 s, and shows its voucher at once.
const TIME_TO_CALL_IN: Duration = Duration::from_secs(15);

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct AcceptRequest {
    /// The current spec. Without it, nodes go back to the one in the backup.
    pub apply: Option<ApplyRequest>,
    /// Names or ids of nodes that were removed after the backup.
    pub gone: Vec<String>,
    /// Only say what would follow.
    pub dry_run: bool,
    /// The answer to a dry run. If it no longer holds, nothing is accepted.
    pub expected: Option<Acceptance>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Acceptance {
    /// What the cluster has that the backup lacks.
    pub differences: Vec<String>,
    pub consequences: Vec<String>,
    /// The spec that the cluster has now; absent from a dry run, and if only tokens were confirmed.
    pub seen: Option<Seen>,
}

impl AcceptRequest {
    pub(crate) fn check_expected(&self, acceptance: &Acceptance) -> Result<()> {
        if self.expected.as_ref().is_some_and(|expected| expected != acceptance) {
            return Err(Error::conflict(
                "nodes or tokens have changed meanwhile, and nothing was accepted; look again",
            ));
        }
        Ok(())
    }
}

impl Coordinator {
    pub async fn accept(
        self: &Arc<Self>,
        name: &str,
        request: &AcceptRequest,
        operator: &str,
    ) -> Result<Acceptance> {
        let cluster = self.cluster_named(name).await?;
        let given = match &request.apply {
            Some(apply) => Some(self.blueprint_to_accept(&cluster, apply).await?),
            None => None,
        };
        if cluster.hold().is_some() && may_be_founded(&cluster) {
            let end_of_absences =
                self.recovery.end_of_absences.get().copied().unwrap_or(self.recovery.started);
            let left = end_of_absences.saturating_duration_since(tokio::time::Instant::now());
            if !left.is_zero() {
                return Err(Error::conflict(format!(
                    "{name} may have been founded since the backup, by controllers that check in by turns; accept \
                     again in {} s, when all have had theirs",
                    left.as_secs() + 1
                )));
            }
            tokio::time::sleep_until(end_of_absences + TIME_TO_CALL_IN).await;
        }
        let mut edit = self.edit(cluster.id()).await?;
        let Some(recovery) = edit.cluster.state.recovery.clone().filter(Recovery::holds) else {
            return edit.accept_tokens(request, operator).await;
        };
        if recovery.seen.generation.epoch > self.epoch {
            return Err(outranked(edit, &recovery, request.dry_run).await?);
        }

        // All is tried in the transaction, so that a dry run meets every refusal.
        let mut consequences = vec![spec_consequence(&recovery, given.is_some())];
        let mut returned = edit.session.returned_nodes(cluster.id()).await?;
        edit.count_token_uses(&returned).await?;
        for name in &request.gone {
            consequences.push(edit.strike_named(name, &mut returned).await?);
        }
        let blueprint = edit.fit_to_releases(given.clone(), &returned).await?;
        for voucher in &returned {
            consequences.extend(edit.readmit(voucher, &blueprint, &recovery).await?);
        }
        consequences.extend(edit.open_questions(&recovery, &returned).await?);
        edit.end_hold(&recovery, blueprint).await?;
        consequences.extend(edit.confirm_tokens().await?);

        let acceptance = Acceptance { differences: recovery.findings(), consequences, seen: None };
        if request.dry_run {
            return Ok(acceptance);
        }
        request.check_expected(&acceptance)?;
        let with = if given.is_some() { "the current spec" } else { "the stored spec" };
        edit.event(EventKind::RecoveryAccepted, None, format!("{operator} ended the hold, with {with}"));
        if let Some(apply) = &request.apply {
            edit.session.set_spec_text(cluster.id(), apply.text().as_ref()).await?;
            let version = &edit.cluster.blueprint().version;
            let message = revisions::record(Outcome::Changed, operator, apply.author.as_deref(), version);
            edit.event(EventKind::ClusterApplied, None, message);
        }
        let seen = Some(Seen::of(&edit.cluster));
        edit.commit().await?;
        returned.iter().for_each(|voucher| self.presence.heard_from(&voucher.node.id));
        Ok(Acceptance { seen, ..acceptance })
    }

    async fn blueprint_to_accept(&self, cluster: &Cluster, request: &ApplyRequest) -> Result<Blueprint> {
        let request = &*self.with_kept_sources(request).await?;
        let pin = |spec: &mut Spec| self.pin_images(spec, &request.archives);
        let blueprint = self.propose(request, pin).await?.blueprint;
        if blueprint.spec.name != *cluster.name() {
            let message = format!("the spec is for {}, not {}", blueprint.spec.name, cluster.name());
            return Err(Error::bad_request(message));
        }
        Ok(blueprint)
    }
}

fn may_be_founded(cluster: &Cluster) -> bool {
    !cluster.state.control.is_founded() && !cluster.state.control.is_outdated()
}

/// Agents would ignore this coordinator, whose epoch is fixed while it runs.
async fn outranked(mut edit: Edit<'_>, recovery: &Recovery, dry_run: bool) -> Result<Error> {
    if !dry_run {
        edit.session.start_epoch(recovery.seen.generation.epoch, edit.now).await?;
        edit.commit().await?;
    }
    Ok(Error::conflict(
        "nodes have heard from a coordinator that was restored later than this one. If that one is gone for \
         good, run this command with --yes, restart every coordinator on this database, and accept again",
    ))
}

fn spec_consequence(recovery: &Recovery, given: bool) -> String {
    let newer = [Difference::NewerSpec, Difference::NewerAssignment];
    match (given, newer.iter().any(|difference| recovery.differences.contains_key(difference))) {
        (true, _) => "nodes get the spec that you gave, and never the one in the backup",
        (false, true) => {
            "THE NEWER SPEC IS UNDONE: files, labels, add-ons and the distro's settings go back to the spec that \
             the coordinator has, and nodes restart where that takes it; to keep them, use -f"
        }
        (false, false) => "nodes get the spec that the coordinator has; none that has reported has a newer one",
    }
    .to_owned()
}

impl Edit<'_> {
    /// The spec that the cluster is to have, unless that would take Kubernetes back.
    async fn fit_to_releases(&mut self, given: Option<Blueprint>, returned: &[Voucher]) -> Result<Blueprint> {
        let nodes = self.session.nodes(self.cluster.id()).await?;
        let standings = nodes.iter().filter_map(|node| Some((&node.name, node.standing()?)));
        let standings = standings.chain(returned.iter().map(|back| (&back.node.name, &back.standing)));
        let running =
            standings.filter_map(|(name, standing)| Some((name, &standing.running.as_ref()?.version)));
        let stored = self.cluster.blueprint();
        let latest = running
            .filter(|(_, version)| version.distro() == stored.spec.distro)
            .max_by_key(|(_, version)| version.numbers());
        let mut blueprint = given.clone().unwrap_or_else(|| stored.clone());
        // What the channel came to at the time is known only from what nodes run.
        if given.is_some() && matches!(blueprint.spec.version, VersionChoice::Channel(_)) {
            let later =
                latest.map(|(_, version)| version).filter(|it| it.numbers() > stored.version.numbers());
            blueprint.version = later.unwrap_or(&stored.version).clone();
        }
        match latest.filter(|(_, running)| running.minor() > blueprint.version.minor()) {
            Some((name, running)) => Err(Error::conflict(format!(
                "{name} runs {running}, and Kubernetes cannot go back to {}; give the current spec with -f",
                blueprint.version
            ))),
            None => Ok(blueprint),
        }
    }

    /// What the operator is taking on trust.
    async fn open_questions(&mut self, recovery: &Recovery, returned: &[Voucher]) -> Result<Vec<String>> {
        let mut nodes = self.session.nodes(self.cluster.id()).await?;
        nodes.retain(|node| returned.iter().all(|voucher| voucher.node.id != node.id));
        let silent: Vec<_> =
            nodes.iter().filter(|node| recovery.awaits(node)).map(|node| node.name.as_str()).collect();
        let silent = (!silent.is_empty()).then(|| {
            format!(
                "not heard from, and served again if they return: {}; name with --gone any that were removed",
                silent.join(", ")
            )
        });
        let founding = if may_be_founded(&self.cluster) {
            Some(
                "THE CLUSTER MAY NOW BE FOUNDED: if it has been founded since the backup, bring its controllers \
                 online first, or there will be two",
            )
        } else {
            (!self.cluster.state.control.is_founded())
                .then_some("the cluster is not founded again, and waits for one of its controllers to report")
        };
        Ok(silent.into_iter().chain(founding.map(str::to_owned)).collect())
    }

    async fn end_hold(&mut self, recovery: &Recovery, blueprint: Blueprint) -> Result<()> {
        self.session.forget_returned(self.cluster.id()).await?;
        self.stop_listening().await?;
        self.plan(Change::StoreIsAccepted).await?;
        self.cluster.state.recovery = Some(Recovery {
            listening: false,
            doubts_founding: false,
            known: recovery.seen,
            differences: Default::default(),
            absent: Default::default(),
            ..recovery.clone()
        });
        let used = recovery.seen.generation.number.max(recovery.seen.spec_revision);
        self.session.skip_revisions(&mut self.cluster, used.max(self.now.millis().unsigned_abs())).await?;
        if *self.cluster.blueprint() == blueprint {
            // Under a new revision all the same, so that each node says when it has caught up.
            self.session.redefine_cluster(&mut self.cluster, blueprint).await?;
        } else {
            let nodes = self.session.nodes(self.cluster.id()).await?;
            change_rules::check_members(self.cluster.spec(), &blueprint.spec, &nodes).map_err(|cause| {
                Error::conflict(format!("{cause}; name nodes that were removed after the backup with --gone"))
            })?;
            self.redefine(blueprint).await?;
        }
        // It would take `rollout undo` back to the backup, or further.
        self.session.set_earlier_blueprint(self.cluster.id(), None).await?;
        self.carry_on().await
    }
}
