//! The spec's `users` and `groups`, with their sudo rights and SSH keys.
//!
//! The account files are edited directly, as `systemd-sysusers` does. That works alike with the shadow
//! tools, with busybox, which cannot change a user, and with neither; and all changes are one batch.

mod database;
mod home;
mod plan;
mod policy;
mod rights;
mod sudo;
mod table;
#[cfg(test)]
mod tests;

use database::Database;
use home::{Home, Keys};
use muster_common::digest::Sha256;
use plan::Plan;
use policy::Policy;
use serde::{Deserialize, Serialize};

use super::files::batch::Batch;
use super::files::tree::Tree;
use super::{Change, Job, Stage};
use crate::halt::Halt;

/// Holds every [`Grant`], from before it is made until it has been taken back.
const GRANTS: &str = "grants.json";

/// Something that muster, and not someone else, has put on the machine.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Grant {
    /// The group of a user that may not have reached /etc/passwd.
    OwnGroup {
        user: String,
    },
    Member {
        user: String,
        group: String,
    },
    Password {
        user: String,
        digest: Sha256,
    },
    Key {
        home: String,
        line: String,
    },
    Sudo,
}

/// What a run grants, and what it changes.
struct Ledger<'a> {
    earlier: &'a [Grant],
    lasting: Vec<Grant>,
    /// On record only while the run is under way.
    interim: Vec<Grant>,
    changes: Vec<Change>,
}

impl<'a> Ledger<'a> {
    fn new(earlier: &'a [Grant]) -> Self {
        Self { earlier, lasting: Vec::new(), interim: Vec::new(), changes: Vec::new() }
    }

    /// What the spec asks for and was there without muster does not become muster's.
    fn grant(&mut self, grant: Grant, missing: bool) {
        if (missing || self.earlier.contains(&grant)) && !self.lasting.contains(&grant) {
            self.lasting.push(grant);
        }
    }

    fn note(&mut self, kind: &'static str, name: &str, detail: impl Into<String>) {
        self.changes.push(Change { kind, name: name.to_owned(), detail: detail.into() });
    }
}

pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    if Stage::Users.is_empty(job.host) && !job.store.path(GRANTS).exists() {
        return Ok(());
    }
    let earlier: Vec<Grant> = job.store.load(GRANTS)?.unwrap_or_default();
    let policy = Policy::read(job.root);
    let Plan { files, mut ledger, accounts, .. } = plan_accounts(job, &policy, &earlier).await?;
    let mut tree = Tree::new(job.root);
    let rules = sudo::plan(job, &mut tree, &mut ledger)?;

    // A user can break their own home. That is reported last, so that it cannot save anyone's rights.
    let mut troubles = Vec::new();
    let mut homes = Vec::new();
    for account in &accounts {
        homes.extend(or_put_off(Home::plan(&mut tree, &policy, account, &mut ledger), &mut troubles));
    }
    let with_keys = accounts.iter().filter(|account| !account.user.ssh_authorized_keys.is_empty());
    let had_keys = earlier
        .iter()
        .filter_map(|grant| if let Grant::Key { home, .. } = grant { Some(home) } else { None });
    let (mut keys, mut seen) = (Vec::new(), Vec::new());
    for home in with_keys.map(|account| &account.home).chain(had_keys) {
        if home.starts_with('/') && !seen.contains(&home) {
            seen.push(home);
            keys.extend(or_put_off(Keys::plan(&mut tree, home, &accounts, &mut ledger), &mut troubles));
        }
    }

    if !job.dry_run {
        let mut recorded = earlier.clone();
        recorded
            .extend(ledger.lasting.iter().chain(&ledger.interim).filter(|it| !earlier.contains(it)).cloned());
        if recorded != earlier {
            job.store.save(GRANTS, &recorded)?;
        }
        // Before any home is made, or it could end up with a number that another program gives away.
        let _lock = files.hold(job)?;
        let mut batch = Batch::new(job);
        rules.iter().try_for_each(|rules| rules.write(&mut batch))?;
        troubles.extend(homes.iter().filter_map(|home| home.write(job.root, &mut batch).err()));
        troubles.extend(keys.iter().filter_map(|keys| keys.write(&mut batch).err()));
        files.commit(job, batch).await?;
        if troubles.is_empty() && ledger.lasting.is_empty() {
            job.store.remove(GRANTS)?;
        } else if troubles.is_empty() && recorded.len() > ledger.lasting.len() {
            job.store.save(GRANTS, &ledger.lasting)?;
        }
    }
    ledger.changes.into_iter().for_each(|change| job.surroundings.changed(change));
    troubles.into_iter().next().map_or(Ok(()), Err)
}

fn or_put_off<T>(planned: Result<Option<T>, Halt>, troubles: &mut Vec<Halt>) -> Option<T> {
    planned.map_err(|trouble| troubles.push(trouble)).unwrap_or_default()
}

/// Other sources of accounts are asked only about what the files do not have.
async fn plan_accounts<'a>(
    job: &'a Job<'a>,
    policy: &'a Policy<'a>,
    earlier: &'a [Grant],
) -> Result<Plan<'a>, Halt> {
    let (root, host) = (job.root, job.host);
    let mut files = Database::read(root)?;
    let mut users: Vec<String> = host.users.iter().map(|user| user.name.clone()).collect();
    users.retain(|name| !files.passwd.is_local(name));
    let mut groups: Vec<String> =
        host.groups.iter().map(|group| &group.name).chain(&users).cloned().collect();
    for user in &host.users {
        groups.extend(user.groups.iter().chain(&user.primary_group).cloned());
        groups
            .extend(user.gid.filter(|gid| files.group.holder_of(*gid).is_none()).map(|gid| gid.to_string()));
    }
    groups.retain(|name| !files.group.is_local(name));
    files.passwd.ask_elsewhere(root, users).await?;
    files.group.ask_elsewhere(root, groups).await?;
    loop {
        let plan = Plan::make(job, policy, files.clone(), earlier)?;
        let uid_is_taken = files.passwd.ask_elsewhere(root, plan.new_uids.clone()).await?;
        let gid_is_taken = files.group.ask_elsewhere(root, plan.new_gids.clone()).await?;
        if !uid_is_taken && !gid_is_taken {
            return Ok(plan);
        }
    }
}
