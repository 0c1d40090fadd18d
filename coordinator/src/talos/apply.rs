//! Creating, changing and forgetting a Talos cluster, and taking it up again after a restore.

use muster_common::ids::PoolName;
use muster_common::spec::Problem;
use muster_common::spec::talos::{self, TalosBlueprint};
use muster_common::timestamp::Timestamp;

use super::TalosCluster;
use super::edit::Edit;
use crate::error::{Error, Result};
use crate::fleet::diff::Authorship;
use crate::fleet::recovery::{AcceptRequest, Acceptance};
use crate::fleet::{Applied, ApplyRequest, Coordinator, Outcome, revisions};
use crate::store::EventKind;

/// The request's spec with its warnings, unless it is for another distro.
pub(super) fn read(request: &ApplyRequest) -> Result<Option<(TalosBlueprint, Vec<Problem>)>> {
    let Some((reading, _)) = talos::read(&request.spec.0, &request.set, &mut |name| request.source(name))
    else {
        return Ok(None);
    };
    request.accepted(reading).map(Some)
}

impl Coordinator {
    /// `None` if the spec is for another distro.
    pub async fn apply_talos(&self, request: &ApplyRequest, operator: &str) -> Result<Option<Applied>> {
        let Some((blueprint, warnings)) = read(request)? else { return Ok(None) };
        let by = revisions::author(operator, request.author.as_deref());
        let authorship =
            |revision, at| Authorship { revision, by: Some(by.clone()), at: Some(at), brought_back: false };
        let (mut edit, outcome, replaced) = match self.talos_cluster_for(&blueprint).await? {
            None => {
                revisions::check_expected(request, None)?;
                let now = Timestamp::now();
                let cluster = TalosCluster::new(blueprint, authorship(1, now), self.epoch(), now);
                let mut session = self.store().write().await?;
                if !session.create_talos_cluster(&cluster).await? {
                    return Err(Error::conflict("someone else has just created this cluster; apply again"));
                }
                (Edit::new(self, session, cluster), Outcome::Created, None)
            }
            Some(existing) => {
                let mut edit = self.edit_talos(&existing.id).await?;
                let present = edit.cluster.authorship.clone();
                revisions::check_expected(request, Some(&present))?;
                if edit.cluster.blueprint == blueprint {
                    (edit, Outcome::Unchanged, None)
                } else {
                    revisions::check_seen(request, existing.name(), existing.created_at, &present)?;
                    edit.redefine(blueprint)?;
                    edit.cluster.authorship = authorship(present.revision + 1, edit.now);
                    (edit, Outcome::Changed, Some(present))
                }
            }
        };
        if outcome != Outcome::Unchanged {
            edit.event(EventKind::ClusterApplied, None, format!("{} by {by}, for Talos", outcome.as_str()));
        }
        edit.session.set_spec_text(&edit.cluster.id, request.text().as_ref()).await?;
        let (cluster, seen) = (edit.cluster.name().clone(), edit.cluster.seen());
        edit.commit().await?;
        Ok(Some(Applied { cluster, version: None, outcome, warnings, seen, replaced }))
    }

    /// The cluster that this spec would change.
    pub(super) async fn talos_cluster_for(&self, blueprint: &TalosBlueprint) -> Result<Option<TalosCluster>> {
        let name = blueprint.spec.name.as_str();
        let other = self.store().read().await?.cluster_named(name).await?;
        match other {
            Some(other) => Err(revisions::other_distro(other.name(), other.spec().distro.into())),
            None => self.talos_cluster(name).await,
        }
    }

    /// Its machines keep running, and its URLs stop working.
    pub async fn delete_talos(&self, cluster: &TalosCluster, operator: &str) -> Result<()> {
        let mut edit = self.edit_talos(&cluster.id).await?;
        edit.session.delete_talos_cluster(&cluster.id).await?;
        edit.event(EventKind::ClusterDeleted, None, format!("deleted by {operator}"));
        edit.commit().await
    }

    pub async fn accept_talos(
        &self,
        cluster: &TalosCluster,
        request: &AcceptRequest,
        operator: &str,
    ) -> Result<Acceptance> {
        let (mut edit, name) = (self.edit_talos(&cluster.id).await?, cluster.name());
        if edit.cluster.hold(self.epoch()).is_none() {
            return Err(Error::conflict(format!("{name} is not held, so there is nothing to accept")));
        } else if request.apply.is_some() || !request.gone.is_empty() {
            return Err(Error::conflict(format!(
                "{name} is a Talos cluster: run `muster apply` and `muster node remove` first, and then accept \
                 without -f and --gone"
            )));
        }
        let mut consequences = vec![
            "a seat that was taken since the backup is free again, unless its machine is in the pool's `addresses`"
                .to_owned(),
        ];
        consequences.extend(edit.cluster.live_tokens().map(|token| {
            format!("token {token} serves configs again; first run `muster token revoke ID` if it was revoked since")
        }));
        consequences.extend((!edit.cluster.founded).then(|| {
            "`muster wait` names a bootstrap until the API answers; do not run it if one was run since the backup"
                .to_owned()
        }));
        let acceptance = Acceptance { consequences, ..Acceptance::default() };
        if request.dry_run {
            return Ok(acceptance);
        }
        request.check_expected(&acceptance)?;
        edit.cluster.epoch = self.epoch();
        // It may have been used since.
        edit.cluster.machines.iter_mut().for_each(|machine| machine.leave_until = None);
        edit.event(EventKind::RecoveryAccepted, None, format!("{operator} ended the hold"));
        let seen = Some(edit.cluster.seen());
        edit.commit().await?;
        Ok(Acceptance { seen, ..acceptance })
    }
}

impl Edit<'_> {
    fn redefine(&mut self, new: TalosBlueprint) -> Result<()> {
        self.cluster.check_change(&new).map_err(Error::conflict)?;
        // A URL must never come to give a config that it was not handed out for.
        let ended = self.cluster.ended_pools(&new);
        self.revoke_tokens(|token| ended.contains(&token.pool), "its pool was removed or given another role");
        self.cluster.machines.retain(|machine| !ended.contains(&machine.pool));
        self.cluster.rendered.retain(|pool| !ended.contains(pool));
        self.cluster.filled.retain(|pool| !ended.contains(pool));
        self.cluster.blueprint = new;
        Ok(())
    }
}

impl TalosCluster {
    fn ended_pools(&self, new: &TalosBlueprint) -> Vec<PoolName> {
        let ended = self.spec().pools.iter().filter(|(name, old)| {
            new.spec.pools.get(*name).is_none_or(|pool| pool.role.is_controller() != old.role.is_controller())
        });
        ended.map(|(name, _)| name.clone()).collect()
    }

    pub(super) fn check_change(&self, new: &TalosBlueprint) -> Result<(), String> {
        let same_secrets = (self.blueprint.control_config().zip(new.control_config()))
            .is_some_and(|(old, new)| old.identity().matches(&new.identity()));
        if !same_secrets && (self.founded || self.has_served()) {
            return Err(format!(
                "the machine configs have other secrets than those that {0}'s machines run with, so they are for \
                 another cluster; make them with `talosctl gen config --with-secrets`, or run `muster delete {0}`",
                self.name()
            ));
        }
        let ended = self.ended_pools(new);
        if let Some(machine) =
            self.machines.iter().find(|it| it.served_at.is_some() && ended.contains(&it.pool))
        {
            return Err(format!(
                "pool {} cannot be removed or given another role while it has machines; first run `muster node \
                 remove {}`",
                machine.pool, machine.name
            ));
        }
        let mut after = Self { blueprint: new.clone(), ..self.clone() };
        after.settle(self.created_at);
        match new.spec.pools.iter().find(|(name, pool)| after.seated(name) > pool.seats()) {
            Some((name, pool)) => Err(format!(
                "pool {name} would have {} machines, but `count` is {}; first run `muster node remove` on those that go",
                after.seated(name),
                pool.seats()
            )),
            None => Ok(()),
        }
    }
}
