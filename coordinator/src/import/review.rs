//! A last look at the finished spec, for what is valid and still needs its owner's eye.

use super::draft::{Draft, Shape};
use super::notes::Notes;
use crate::fleet::diff::redact;

const FILE_ENDINGS: [&str; 8] = [".crt", ".pem", ".key", ".yaml", ".yml", ".json", ".conf", ".toml"];

/// Whether text has a private key, a URL with a login, or a value under a name such as `password`.
pub fn holds_secret(text: &str) -> bool {
    let assigns = |line: &&str| line.contains(['=', ':']) && !line.trim_start().starts_with('#');
    let is_rule = |line: &str| line.contains("NOPASSWD");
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
        let is_word = ["", "true", "false", "null", "{}", "[]"].contains(&text);
        if !is_word && (named_so || holds_secret(text)) {
            let advice =
                "this looks like a secret, and the spec holds it too; keep the spec as safe as this file";
            value.from.iter().take(1).for_each(|item| notes.check(item, advice));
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
