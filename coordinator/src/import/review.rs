//! A last look at the finished spec, for what is valid and still needs its owner's eye.

use super::draft::{Draft, Shape};
use super::notes::Notes;
use crate::fleet::diff::redact;

const FILE_ENDINGS: [&str; 8] = [".crt", ".pem", ".key", ".yaml", ".yml", ".json", ".conf", ".toml"];
/// Settings by which the new cluster would get in the old one's way, or the old machine's.
const STILL_IN_USE: [(&[&str], &str); 7] = [
    (&["endpoint"], "this is now `endpoint`; it must lead to the new controllers"),
    (&["kine", "dataSource"], OLD_DATABASE),
    (&["config", "datastore-endpoint"], OLD_DATABASE),
    (
        &["config", "etcd-s3"],
        "the new cluster would prune the old one's snapshots; give it another `etcd-s3-folder`",
    ),
    (
        &["virtualIPs"],
        "the old cluster holds this address while it runs; choose another, and another `virtualRouterID`",
    ),
    (&["nodeIP", "address"], OLD_ADDRESS),
    (&["externalIP"], OLD_ADDRESS),
];
const OLD_DATABASE: &str = "this is the old cluster's database, which the new one would write to; \
    name an empty one before `apply`";
const OLD_ADDRESS: &str = "the new machine must have this address too; else change it under `nodes`";

/// Whether text has a private key, a URL with a login, or a value under a name such as `password`.
pub fn holds_secret(text: &str) -> bool {
    let assigns = |line: &&str| line.contains(['=', ':']) && !line.trim_start().starts_with('#');
    let is_rule = |line: &str| line.contains("NOPASSWD") || line.contains("apt-key ");
    text.contains("PRIVATE KEY")
        || text.lines().filter(assigns).any(|line| !is_rule(line) && redact::line(line) != line)
}

pub fn review(spec: &Draft, notes: &mut Notes) {
    let mut scalars = Vec::new();
    collect(spec, &mut Vec::new(), &mut scalars);
    let written: Vec<_> = scalars.iter().filter(|(keys, _)| keys.ends_with(&["files", "path"])).collect();
    for (keys, value) in &scalars {
        let (key, text) = (keys.last().copied().unwrap_or_default(), value.scalar().unwrap_or_default());
        let named_so = redact::is_secret_path(key) && !["sshAuthorizedKeys", "values"].contains(&key);
        // A chart's `values` can have keys of any name.
        let may_clash = text != "false" && !keys.contains(&"values");
        let is_word = ["", "true", "false", "null", "{}", "[]"].contains(&text);
        if !is_word && (named_so || holds_secret(text)) {
            let advice =
                "this looks like a secret, and the spec holds it too; keep the spec as safe as this file";
            // A script comes from many items.
            let holder = value.from.iter().find(|item| item.text().is_some_and(holds_secret));
            holder.or(value.from.first()).inspect(|item| notes.check(item, advice));
        }
        for (_, advice) in STILL_IN_USE.iter().filter(|(ending, _)| may_clash && keys.ends_with(ending)) {
            value.from.iter().for_each(|item| notes.check(item, advice));
        }
        let path = text.rsplit('=').next().unwrap_or_default();
        if keys.iter().any(|key| ["config", "flags"].contains(key))
            && key != "write-kubeconfig"
            && path.starts_with('/')
            && FILE_ENDINGS.iter().any(|ending| path.ends_with(ending))
            && !written.iter().any(|(_, file)| file.scalar() == Some(path))
        {
            let advice = "this names a file on the machine; add that file to `host.files`";
            value.from.iter().for_each(|item| notes.check(item, advice));
        }
    }
}

fn collect<'a>(draft: &'a Draft, keys: &mut Vec<&'a str>, found: &mut Vec<(Vec<&'a str>, &'a Draft)>) {
    match &draft.shape {
        Shape::List(items) => items.iter().for_each(|item| collect(item, keys, found)),
        Shape::Map(entries) => {
            for (key, value) in entries {
                keys.push(key);
                collect(value, keys, found);
                keys.pop();
            }
        }
        _ => found.push((keys.clone(), draft)),
    }
}
