//! Passwords and memberships: the rights in the account files, which are taken back when they leave the spec.

use muster_common::digest::Sha256;
use muster_common::timestamp::Timestamp;
use muster_common::wire::User;

use super::Grant;
use super::plan::Plan;
use super::table::Table;
use crate::halt::Halt;

/// Matches no password. With `!`, an sshd without PAM would refuse keys as well.
const NO_PASSWORD: &str = "*";
const MEMBERS: usize = 3;

impl Plan<'_> {
    pub fn set_password(&mut self, user: &User, is_new: bool) -> Result<(), Halt> {
        let name = &user.name;
        let shadowed = self.files.passwd.is_local(name)
            && self.files.passwd.get(name).is_some_and(|row| row.text(1) == "x");
        if is_new || (shadowed && !self.files.shadow.is_local(name)) {
            let aging =
                if user.system || user.password_hash.is_none() { "::".into() } else { self.policy.aging() };
            self.files.shadow.put(format!("{name}:{NO_PASSWORD}:{}:{aging}:::", today()));
            if !is_new {
                self.ledger.note("user", name, "added to /etc/shadow");
            }
        }
        let present = self.password(name);
        if let Some(hash) = user.password_hash.as_ref().map(|hash| hash.expose()) {
            // A `!` before it is an administrator's lock.
            let missing = present.trim_start_matches('!') != hash;
            self.ledger.grant(Grant::Password { user: name.clone(), digest: Sha256::of(hash) }, missing);
            if missing {
                self.check_local(name, "password")?;
                let lock = if present.starts_with("!$") { "!" } else { "" };
                self.write_password(name, &format!("{lock}{hash}"));
                self.ledger.note("user", name, "password set");
            }
        } else if !user.ssh_authorized_keys.is_empty() && ["!", "!!"].contains(&&*present) && shadowed {
            // What `useradd` and `adduser -D` leave.
            self.write_password(name, NO_PASSWORD);
            self.ledger.note("user", name, "unlocked for SSH keys");
        }
        Ok(())
    }

    fn password(&self, name: &str) -> String {
        let row = self.files.shadow.get(name).or(self.files.passwd.get(name));
        row.map(|row| row.text(1)).unwrap_or_default()
    }

    fn write_password(&mut self, name: &str, hash: &str) {
        if !self.files.shadow.is_local(name) {
            self.files.shadow.put(format!("{name}::::::::"));
        }
        self.files.shadow.set(name, 1, hash);
        self.files.shadow.set(name, 2, &today());
        self.files.passwd.set(name, 1, "x");
    }

    pub fn join_groups(&mut self, user: &User) -> Result<(), Halt> {
        let name = &user.name;
        for group in &user.groups {
            let gid = self.known_group(user, group)?;
            let missing = !members(&self.files.group, group).contains(name);
            self.ledger.grant(Grant::Member { user: name.clone(), group: group.clone() }, missing);
            if missing {
                // Fedora CoreOS keeps its groups in /usr/lib/group, and only /etc/group can take members.
                if let Some(gid) = gid.filter(|_| !self.files.group.is_local(group)) {
                    self.put_group(group, gid);
                }
                self.set_member(group, name, true);
                self.ledger.note("user", name, format!("added to {group}"));
            }
        }
        Ok(())
    }

    /// Says whether that changed anything.
    fn set_member(&mut self, group: &str, user: &str, is_member: bool) -> bool {
        let mut changed = false;
        for table in [&mut self.files.group, &mut self.files.gshadow] {
            let mut members = members(table, group);
            if table.is_local(group) && members.iter().any(|member| member == user) != is_member {
                members.retain(|member| member != user);
                members.extend(is_member.then(|| user.to_owned()));
                table.set(group, MEMBERS, &members.join(","));
                changed = true;
            }
        }
        changed
    }

    pub fn take_back(&mut self) {
        for grant in self.ledger.earlier {
            match grant {
                _ if self.ledger.lasting.contains(grant) => {}
                Grant::Member { user, group } => {
                    let was_member = self.set_member(group, user, false);
                    if was_member {
                        self.ledger.note("user", user, format!("removed from {group}"));
                    }
                }
                // One that the user has chosen since is the user's own.
                Grant::Password { user, digest } => {
                    let present = self.password(user);
                    let hash = present.trim_start_matches('!');
                    if Sha256::of(hash) == *digest {
                        self.write_password(user, &present.replace(hash, NO_PASSWORD));
                        self.ledger.note("user", user, "password removed");
                    }
                }
                _ => {}
            }
        }
    }
}

fn members(table: &Table, group: &str) -> Vec<String> {
    let list = table.get(group).map(|row| row.text(MEMBERS)).unwrap_or_default();
    list.split(',').filter(|member| !member.is_empty()).map(str::to_owned).collect()
}

/// In days. With a clock in the past it is left out, or the password would expire once that is corrected.
fn today() -> String {
    const EARLIEST_BELIEVED: i64 = 20_454;
    let days = Timestamp::now().to_date_time().unix_timestamp() / 86_400;
    if days < EARLIEST_BELIEVED { String::new() } else { days.to_string() }
}
