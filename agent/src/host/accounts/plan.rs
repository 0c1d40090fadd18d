//! Bringing the account files in line with the spec, in memory.

use std::os::unix::fs::MetadataExt;

use muster_common::wire::User;

use super::database::Database;
use super::policy::Policy;
use super::table::Table;
use super::{Grant, Ledger};
use crate::halt::Halt;
use crate::host::Job;
use crate::system::fs::Owner;

/// A user of the spec, as it will be.
pub struct Account<'a> {
    pub user: &'a User,
    pub owner: Owner,
    pub home: String,
    pub is_new: bool,
}

pub struct Plan<'a> {
    pub job: &'a Job<'a>,
    pub policy: &'a Policy<'a>,
    pub files: Database,
    pub ledger: Ledger<'a>,
    pub accounts: Vec<Account<'a>>,
    /// The numbers that were given out.
    pub new_uids: Vec<String>,
    pub new_gids: Vec<String>,
}

impl<'a> Plan<'a> {
    pub fn make(
        job: &'a Job<'a>,
        policy: &'a Policy<'a>,
        files: Database,
        earlier: &'a [Grant],
    ) -> Result<Self, Halt> {
        let (ledger, accounts) = (Ledger::new(earlier), Vec::new());
        let mut plan =
            Self { job, policy, files, ledger, accounts, new_uids: Vec::new(), new_gids: Vec::new() };
        for group in &job.host.groups {
            plan.group(&group.name, group.gid, None, group.system)?;
        }
        for user in &job.host.users {
            let is_new = plan.files.passwd.get(&user.name).is_none();
            if is_new {
                plan.add_user(user)?
            } else {
                plan.amend_user(user)?
            }
            plan.set_password(user, is_new)?;
            let row = plan.files.passwd.get(&user.name);
            let found = row
                .and_then(|row| Some((Owner { user: row.number(2)?, group: row.number(3)? }, row.text(5))));
            let (owner, home) = found.ok_or_else(|| damaged(&plan.files.passwd, &user.name))?;
            plan.accounts.push(Account { user, owner, home, is_new });
        }
        // Last, since one user may be in another's own group.
        job.host.users.iter().try_for_each(|user| plan.join_groups(user))?;
        plan.take_back();
        Ok(plan)
    }

    /// The number of a group, which is created if it is missing.
    fn group(
        &mut self,
        name: &str,
        wanted: Option<u32>,
        liked: Option<u32>,
        system: bool,
    ) -> Result<u32, Halt> {
        let (host, table) = (self.job.host, &self.files.group);
        if table.get(name).is_some() {
            return unchanged_id(table, "group", name, wanted);
        }
        let spoken_for =
            host.groups.iter().map(|group| group.gid).chain(host.users.iter().map(|user| user.gid));
        let taken: Vec<u32> = table.rows().map(|row| row.number(2)).chain(spoken_for).flatten().collect();
        let chosen = wanted.or(liked.filter(|gid| !taken.contains(gid)));
        let gid =
            unused_id(table, "group", name, chosen.or_else(|| self.policy.free_id("GID", system, &taken)))?;
        self.put_group(name, gid);
        self.new_gids.push(gid.to_string());
        self.ledger.note("group", name, format!("created with gid {gid}"));
        Ok(gid)
    }

    pub fn put_group(&mut self, name: &str, gid: u32) {
        self.files.group.put(format!("{name}:x:{gid}:"));
        if self.files.gshadow.exists() {
            self.files.gshadow.put(format!("{name}:!::"));
        }
    }

    /// `None` in a dry run, for a group that a package may bring.
    pub fn known_group(&self, user: &User, name: &str) -> Result<Option<u32>, Halt> {
        match self.files.group.get(name).and_then(|row| row.number(2)) {
            None if !self.job.dry_run || self.job.host.packages.is_empty() => Err(Halt::failed(
                format!("there is no group `{name}` for the user {}", user.name),
                "correct the name, or list it in `host.groups`",
            )),
            gid => Ok(gid),
        }
    }

    fn home_of(&self, user: &User) -> String {
        user.home.clone().unwrap_or_else(|| self.policy.home(&user.name))
    }

    /// A home that is there before its user, as on a volume from an earlier machine, keeps its numbers.
    fn inherited(&self, user: &User) -> Option<Owner> {
        let home = self.job.root.at(self.home_of(user)).symlink_metadata().ok()?;
        let orphaned = home.is_dir() && home.uid() != 0 && self.files.passwd.holder_of(home.uid()).is_none();
        let spoken_for = self.job.host.users.iter().any(|other| other.uid == Some(home.uid()));
        (orphaned && !spoken_for && user.uid.is_none()).then(|| Owner { user: home.uid(), group: home.gid() })
    }

    fn add_user(&mut self, user: &User) -> Result<(), Halt> {
        let (name, host, inherited) = (&user.name, self.job.host, self.inherited(user));
        let spoken_for = host.users.iter().map(|other| other.uid.or(self.inherited(other).map(|it| it.user)));
        let taken: Vec<u32> =
            self.files.passwd.rows().map(|row| row.number(2)).chain(spoken_for).flatten().collect();
        let chosen = user.uid.or(inherited.map(|owner| owner.user));
        let chosen = chosen.or_else(|| self.policy.free_id("UID", user.system, &taken));
        let uid = unused_id(&self.files.passwd, "user", name, chosen)?;

        let gid = if let Some(group) = &user.primary_group {
            self.known_group(user, group)?.unwrap_or_default()
        } else if let Some(gid) = user.gid.filter(|gid| self.files.group.holder_of(*gid).is_some()) {
            gid
        } else {
            let own = Grant::OwnGroup { user: name.clone() };
            let meant =
                self.ledger.earlier.contains(&own) || host.groups.iter().any(|group| group.name == *name);
            // A user called `admin` or `docker` would get that group's rights by accident.
            if self.files.group.get(name).is_some() && !meant {
                return Err(Halt::failed(
                    format!(
                        "the user {name} cannot have a group of its own: there is a group `{name}` already"
                    ),
                    "set `primaryGroup`, to that group or another",
                ));
            }
            self.ledger.interim.push(own);
            let liked = inherited.map(|owner| owner.group).filter(|gid| *gid != 0);
            self.group(name, user.gid, liked.or(Some(uid)), user.system)?
        };

        let logs_in = !user.system || !user.ssh_authorized_keys.is_empty();
        let shell = user.shell.as_deref().unwrap_or(self.policy.shell(logs_in));
        let (comment, home) = (user.comment.as_deref().unwrap_or(""), self.home_of(user));
        self.files.passwd.put(format!("{name}:x:{uid}:{gid}:{comment}:{home}:{shell}"));
        if !user.system {
            add_range(&mut self.files.subuid, self.policy, "UID", name);
            add_range(&mut self.files.subgid, self.policy, "GID", name);
        }
        self.new_uids.push(uid.to_string());
        self.ledger.note("user", name, format!("created with uid {uid}"));
        Ok(())
    }

    fn amend_user(&mut self, user: &User) -> Result<(), Halt> {
        let name = &user.name;
        unchanged_id(&self.files.passwd, "user", name, user.uid)?;
        let gid = match (&user.primary_group, user.gid) {
            (Some(group), _) => self.known_group(user, group)?,
            (_, Some(gid)) if self.files.group.holder_of(gid).is_none() => {
                Some(self.group(name, Some(gid), None, false)?)
            }
            (_, gid) => gid,
        };
        let gid = gid.map(|gid| gid.to_string());
        let fields = [
            (3, "gid", &gid),
            (4, "comment", &user.comment),
            (5, "home", &user.home),
            (6, "shell", &user.shell),
        ];
        for (index, field, wanted) in fields {
            let old = self.files.passwd.get(name).map(|row| row.text(index)).unwrap_or_default();
            if let Some(new) = wanted.as_ref().filter(|new| **new != old) {
                self.check_local(name, field)?;
                if field == "shell" {
                    self.check_shell(name, new)?;
                }
                self.files.passwd.set(name, index, new);
                self.ledger.note("user", name, format!("{field} `{old}` to `{new}`"));
            }
        }
        Ok(())
    }

    /// With a shell that is not there, a user who could log in no longer can.
    fn check_shell(&self, name: &str, shell: &str) -> Result<(), Halt> {
        let Job { root, host, dry_run, .. } = self.job;
        let comes = host.files.iter().any(|file| file.path == shell)
            || host.links.iter().any(|link| link.path == shell)
            || (*dry_run && !host.packages.is_empty());
        if comes || root.at(shell).exists() {
            return Ok(());
        }
        Err(Halt::failed(
            format!("there is no {shell}, so as a shell it would lock {name} out"),
            "correct `shell`, or list its package in `host.packages`",
        ))
    }

    pub fn check_local(&self, name: &str, field: &str) -> Result<(), Halt> {
        if self.files.passwd.is_local(name) {
            return Ok(());
        }
        Err(Halt::failed(
            format!("the user {name} is not in /etc/passwd, so its {field} cannot be changed"),
            "leave that field out, or change it where the user is defined",
        ))
    }
}

/// Numbers for the user's own containers, on a host that hands them out.
fn add_range(table: &mut Table, policy: &Policy<'_>, kind: &str, name: &str) {
    let limit = |end, usual| u64::from(policy.number(&format!("SUB_{kind}_{end}"), usual));
    let ends = table.rows().filter_map(|row| Some(u64::from(row.number(1)?) + u64::from(row.number(2)?)));
    let (start, count) = (ends.fold(limit("MIN", 100_000), u64::max), limit("COUNT", 65_536));
    if table.exists() && !table.is_local(name) && count > 0 && start + count <= limit("MAX", 600_100_000) {
        table.put(format!("{name}:{start}:{count}"));
    }
}

/// With another number, it would no longer own its files.
fn unchanged_id(table: &Table, kind: &str, name: &str, wanted: Option<u32>) -> Result<u32, Halt> {
    let id = table.get(name).and_then(|row| row.number(2)).ok_or_else(|| damaged(table, name))?;
    match wanted {
        Some(wanted) if wanted != id => Err(Halt::failed(
            format!("the {kind} {name} has the number {id}, and the spec says {wanted}"),
            "correct the spec, or renumber it and its files on the node",
        )),
        _ => Ok(id),
    }
}

fn unused_id(table: &Table, kind: &str, name: &str, id: Option<u32>) -> Result<u32, Halt> {
    let cause = match id.map(|id| (id, table.holder_of(id))) {
        Some((id, None)) => return Ok(id),
        Some((id, Some(holder))) => {
            format!("the {kind} {name} cannot have the number {id}, which is {holder}'s")
        }
        None => format!("no number is left for the {kind} {name}"),
    };
    Err(Halt::failed(cause, "give it a free number in the spec"))
}

fn damaged(table: &Table, name: &str) -> Halt {
    Halt::failed(
        format!("the line for {name} in {} is damaged", table.path.display()),
        "repair it on the node",
    )
}
