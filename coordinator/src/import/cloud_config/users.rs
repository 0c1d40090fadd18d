//! `users`, `user` and `groups`.

use crate::import::draft::Draft;
use crate::import::input::{Item, Value};
use crate::import::machine::comma_separated;
use crate::import::notes::Notes;

const DEFAULT_USER: &str = "only the image knows its default user; list that user by name in `host.users`";
const FULL_SUDO: [&str; 2] = ["ALL=(ALL)NOPASSWD:ALL", "ALL=(ALL:ALL)NOPASSWD:ALL"];

const LEFT_OUT: &[(&str, &str)] = &[
    ("plain_text_passwd", "the spec takes only a `passwordHash`, from `openssl passwd -6`"),
    (
        "passwd hashed_passwd",
        "without `lock_passwd: false` this password was locked; to use it, set `passwordHash`",
    ),
    ("ssh_import_id", "list the keys themselves in `sshAuthorizedKeys`"),
    ("doas", "`sudo: true` covers doas; put other rules in `host.files`"),
];

pub fn convert(config: &Item, host: &mut Draft, notes: &mut Notes) {
    let mut memberships = Vec::new();
    for entry in config.items_at("groups") {
        group_names(&entry).into_iter().for_each(|name| host.at("groups").add(name));
        for (group, members) in entry.entries() {
            memberships
                .extend(comma_separated(members).into_iter().map(|(item, user)| (user, group.clone(), item)));
        }
    }
    let default = config.get("user").or_else(|| config.get("system_info.default_user"));
    let listed = config.items_at("users").into_iter().flat_map(|entry| match entry.text() {
        Some(_) => comma_separated(&entry).into_iter().map(|(name, _)| name).collect(),
        None => vec![entry],
    });
    let has_default = default.is_some();
    for (index, entry) in default.into_iter().chain(listed).enumerate() {
        if entry.says("default") || entry.get("name").is_some_and(|name| name.says("default")) {
            if has_default {
                entry.account()
            } else {
                notes.leave_out(&entry, DEFAULT_USER)
            }
            continue;
        }
        let Some(mut user) = user(&entry, host, notes) else { continue };
        if has_default && index == 0 {
            notes.check(
                &entry,
                "the image gave its default user sudo and groups; set `sudo` and `groups` if it needs them",
            );
            add_keys(config, &mut user);
        }
        for (_, group, item) in
            memberships.iter().filter(|(name, ..)| user.text_at("name") == Some(name)).collect::<Vec<_>>()
        {
            user.at("groups").add(Draft::text(group).from(item));
        }
        host.at("users").push(user);
    }
    let users = host.find("users").map(Draft::children).unwrap_or_default();
    for (name, _, item) in &memberships {
        if users.iter().all(|user| user.text_at("name") != Some(name)) {
            notes.leave_out(
                item,
                "this member is not among `users`; list it in `host.users`, with its `groups`",
            );
        }
    }
    if !has_default {
        notes.leave_out_keys(config, &[("ssh_authorized_keys", DEFAULT_USER)]);
    }
}

/// From text with commas, a list, or a map's keys.
fn group_names(groups: &Item) -> Vec<Draft> {
    let from_key = |(name, members): &(String, Item)| Draft {
        from: Vec::from_iter(members.is_blank().then(|| members.clone())),
        ..Draft::text(name)
    };
    match groups.value() {
        Value::Map(entries) => entries.iter().map(from_key).collect(),
        _ => comma_separated(groups).iter().map(|(part, _)| Draft::carry(part)).collect(),
    }
}

fn user(entry: &Item, host: &mut Draft, notes: &mut Notes) -> Option<Draft> {
    let mut user = Draft::default().from(entry);
    let name = entry.get("name").unwrap_or(entry.clone());
    let Some(login) = name.text() else {
        notes.leave_out(entry, "it has no `name`");
        return None;
    };
    user.set("name", Draft::carry(&name));
    for (key, name) in
        [("comment", "gecos"), ("home", "homedir"), ("shell", "shell"), ("primaryGroup", "primary_group")]
    {
        user.set_from(key, entry, name);
    }
    if let Some((uid, number)) =
        entry.get("uid").zip(entry.text_at("uid").and_then(|uid| uid.parse::<u32>().ok()))
    {
        user.set("uid", Draft::plain(number).from(&uid));
    }
    if entry.switch("system") == Some(true) {
        user.set("system", Draft::plain(true));
    }
    entry.get("groups").iter().flat_map(group_names).for_each(|group| user.at("groups").add(group));
    // cloud-init makes the groups that a user names, and muster only those that are listed.
    if entry.switch("create_groups") != Some(false) {
        let further = user.find("groups").map(Draft::children).unwrap_or_default();
        for group in further.into_iter().chain(user.find("primaryGroup")).filter_map(Draft::scalar) {
            host.at("groups").add(Draft::text(group));
        }
    }
    if entry.switch("lock_passwd") == Some(false)
        && let Some(hash) = entry.get("hashed_passwd").or_else(|| entry.get("passwd"))
    {
        user.set("passwordHash", Draft::carry(&hash.retold(hash.text().unwrap_or("?"))));
    }
    sudo(entry, login, &mut user, host);
    add_keys(entry, &mut user);
    entry.usual("ssh_import_id", &["none"]);
    notes.leave_out_keys(entry, LEFT_OUT);
    Some(user)
}

fn add_keys(owner: &Item, user: &mut Draft) {
    for item in owner.items_at("ssh_authorized_keys") {
        for line in item.text().unwrap_or_default().lines().map(str::trim).filter(|line| !line.is_empty()) {
            user.at("sshAuthorizedKeys").add(Draft::carry(&item.part("", line)));
        }
    }
}

fn sudo(entry: &Item, login: &str, user: &mut Draft, host: &mut Draft) {
    entry.usual("sudo", &["false", "no", "off"]);
    let is_rule = |rule: &Item| rule.text().is_some_and(|text| text.contains('='));
    let rules: Vec<_> = entry.items_at("sudo").into_iter().filter(is_rule).collect();
    let texts = || rules.iter().filter_map(Item::text).map(str::trim);
    if rules.is_empty() {
        return;
    }
    if texts().all(|rule| FULL_SUDO.contains(&&*rule.replace(' ', ""))) {
        return user.set("sudo", Draft { from: rules, ..Draft::plain(true) });
    }
    let content: String = texts().map(|rule| format!("{login} {rule}\n")).collect();
    // sudo passes over a file with a dot in its name.
    let name = login.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let mut file = Draft::default();
    file.set("path", Draft::text(format!("/etc/sudoers.d/80-{name}")));
    file.set("content", Draft { from: rules, ..Draft::text(content) });
    file.set("mode", Draft::text("0440"));
    host.at("files").push(file);
}
