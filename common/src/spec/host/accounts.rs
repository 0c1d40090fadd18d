//! `users` and `groups`. What passes here is safe to write into the account files, sudoers and
//! `authorized_keys` as it is.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{Distinct, HostScope, HostSection};
use crate::secret::Secret;
use crate::spec::problem::{Path, Problems};
use crate::spec::values;
use crate::text::printable;
use crate::wire::{Host, Reason, User};

pub(super) fn check(path: &Path, host: &HostSection, problems: &Problems<'_>) {
    let (mut names, mut ids) = (Distinct::new(problems), Distinct::new(problems));
    for (index, group) in host.groups.iter().enumerate() {
        let path = path.key("groups").index(index);
        names.claim(&path.key("name"), group_name(&group.name));
        if let Some(gid) = group.gid {
            ids.claim(&path.key("gid"), id("gid", gid));
        }
    }
    let mut names = Distinct::new(problems);
    for (index, user) in host.users.iter().enumerate() {
        let path = path.key("users").index(index);
        names.claim(&path.key("name"), user_name(&user.name));
        if let Some(uid) = user.uid {
            ids.claim(&path.key("uid"), id("uid", uid));
        }
        check_user(&path, user, problems);
    }
}

fn check_user(path: &Path, user: &User, problems: &Problems<'_>) {
    let report = |path: Path, checked: Option<Result<String, String>>| {
        if let Some(Err(cause)) = checked {
            problems.error(&path, cause);
        }
    };
    report(path.key("gid"), user.gid.map(|gid| id("gid", gid)));
    report(path.key("primaryGroup"), user.primary_group.as_deref().map(group_name));
    report(path.key("home"), user.home.as_deref().map(account_path));
    report(path.key("shell"), user.shell.as_deref().map(account_path));
    report(path.key("comment"), user.comment.as_deref().map(field));
    report(path.key("passwordHash"), user.password_hash.as_ref().map(password_hash));
    for (index, group) in user.groups.iter().enumerate() {
        report(path.key("groups").index(index), Some(group_name(group)));
    }
    for (index, line) in user.ssh_authorized_keys.iter().enumerate() {
        report(path.key("sshAuthorizedKeys").index(index), Some(public_key(line)));
    }
    if user.gid.is_some() && user.primary_group.is_some() {
        problems
            .error(&path.key("gid"), "this numbers the user's own group; set it or `primaryGroup`, not both");
    }
}

fn is_name(name: &str) -> bool {
    name.len() <= 32
        && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// In sudoers, a word in capitals is an alias, and `ALL` is everyone.
fn user_name(name: &str) -> Result<String, String> {
    if is_name(name) && !name.contains(|c: char| c.is_ascii_uppercase()) {
        return Ok(name.to_owned());
    }
    Err("a user's name has up to 32 lower-case letters, digits and `-_.`, and starts with a letter or `_`"
        .into())
}

fn group_name(name: &str) -> Result<String, String> {
    if is_name(name) {
        return Ok(name.to_owned());
    }
    Err("expected one group's name: up to 32 letters, digits and `-_.`, starting with a letter or `_`".into())
}

/// The kernel takes -1, in 16 or 32 bits, for "leave it as it is".
fn id(kind: &str, id: u32) -> Result<String, String> {
    if [u16::MAX.into(), u32::MAX].contains(&id) {
        return Err(format!("{id} is reserved, and cannot be a {kind}"));
    }
    Ok(format!("{kind} {id}"))
}

fn field(text: &str) -> Result<String, String> {
    if text.len() > 512 || text.contains(|c: char| c == ':' || c.is_control()) {
        return Err(format!("`{}` must be one short line with no `:`", printable(text, 40)));
    }
    Ok(text.to_owned())
}

fn account_path(text: &str) -> Result<String, String> {
    field(&values::absolute_path(text)?)
}

fn password_hash(hash: &Secret) -> Result<String, String> {
    let hash = hash.expose().trim();
    let plain = hash.chars().all(|c| c.is_ascii_alphanumeric() || "$./=,+-".contains(c));
    if plain && hash.starts_with('$') && hash.matches('$').count() >= 3 && (26..=512).contains(&hash.len()) {
        return Ok(hash.to_owned());
    }
    Err("expected a hash such as `openssl passwd -6` prints, and not the password itself".into())
}

/// Never quotes the text, which could be a private key.
fn public_key(text: &str) -> Result<String, String> {
    let line = text.trim_start_matches('\u{feff}').trim();
    if line.contains("PRIVATE KEY") {
        return Err("this is a private key; give the line in its `.pub` file".into());
    }
    if line.contains(|c: char| c.is_control() && c != '\t') {
        return Err("a key is one line; list each key by itself".into());
    }
    // Options may come first, and a comment last.
    let words: Vec<&str> = line.split_whitespace().collect();
    if line.starts_with('#') || !words.windows(2).any(|pair| is_key(pair[0], pair[1])) {
        return Err("expected a whole public key, such as `ssh-ed25519 AAAA… comment`".into());
    }
    Ok(line.to_owned())
}

/// A key is a row of strings, each after its length, and the first is its type.
fn is_key(kind: &str, encoded: &str) -> bool {
    let bytes = STANDARD.decode(encoded).unwrap_or_default();
    let (mut rest, mut parts) = (&bytes[..], Vec::new());
    while let Some((part, after)) = (rest.split_first_chunk())
        .and_then(|(length, after)| after.split_at_checked(u32::from_be_bytes(*length) as usize))
    {
        parts.push(part);
        rest = after;
    }
    parts.len() >= 2 && parts[0] == kind.as_bytes() && rest.is_empty()
}

pub(super) fn resolve(scope: &HostScope<'_>, host: &mut Host) -> Result<(), Reason> {
    host.groups =
        scope.merged(|host| &host.groups, |group| group.name.clone()).into_iter().cloned().collect();
    for user in scope.merged(|host| &host.users, |user| user.name.clone()) {
        host.users.push(in_plain_form(user).map_err(Reason::new)?);
    }
    Ok(())
}

fn in_plain_form(user: &User) -> Result<User, String> {
    Ok(User {
        home: user.home.as_deref().map(account_path).transpose()?,
        password_hash: user.password_hash.as_ref().map(password_hash).transpose()?.map(Secret::new),
        ssh_authorized_keys: user
            .ssh_authorized_keys
            .iter()
            .map(|key| public_key(key))
            .collect::<Result<_, _>>()?,
        ..user.clone()
    })
}
