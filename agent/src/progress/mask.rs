//! Keeping secrets out of what the node says.

use muster_common::text::percent_decoded;
use muster_common::text::printable;
use muster_common::wire::{Addons, Assignment, DatastoreUrl, Host, Pending, Reason};
use serde_json::Value;

const MASKED: &str = "[secret]";
/// Masking shorter text would blot out ordinary words.
const SHORTEST_SECRET: usize = 4;
const SHORTEST_PART: usize = 8;
const LONGEST_LINE: usize = 600;
/// How the tokens of muster and k3s begin, and k0s's, which is base64 of gzip.
const TOKEN_STARTS: [&str; 3] = ["mst1.", "K10", "H4sI"];
const SHORTEST_TOKEN: usize = 40;
/// Of OpenSSL, OpenSSH and base64.
const PEM_WIDTHS: [usize; 3] = [64, 70, 76];

#[derive(Default)]
pub struct Mask {
    /// Longest first, so that a part does not break up the whole.
    secrets: Vec<String>,
}

impl Mask {
    pub fn learn_assignment(&mut self, assignment: &Assignment) {
        let credentials = &assignment.credentials;
        self.learn(credentials.worker_token.expose());
        if let Some(controller) = &credentials.controller {
            self.learn(controller.token.expose());
            let keys = controller.pki.iter().filter(|(name, _)| name.ends_with(".key"));
            keys.for_each(|(_, key)| self.learn(key.expose()));
        }
        if let Pending::Ready(setup) = &assignment.setup {
            self.learn_host(&setup.host);
            self.learn_addons(&setup.addons);
            setup.settings.config.iter().for_each(|(key, value)| self.learn_setting(key, value));
            setup.settings.flags.iter().for_each(|flag| self.learn_named("", flag));
            self.learn_setting("", &serde_json::to_value(&setup.settings.registries).unwrap_or_default());
            self.learn_setting("", &serde_json::to_value(&setup.settings.proxy).unwrap_or_default());
        }
    }

    /// Only long values, since a Secret may also hold ordinary words such as `true`.
    fn learn_addons(&mut self, addons: &Addons) {
        let hidden = addons.objects.iter().flat_map(|object| &object.hidden);
        let lines = hidden.flat_map(|secret| secret.expose().lines()).map(str::trim);
        self.secrets.extend(lines.filter(|line| line.len() >= SHORTEST_PART).map(str::to_owned));
        self.put_in_order();
    }

    pub fn learn_host(&mut self, host: &Host) {
        for file in &host.files {
            let text = String::from_utf8_lossy(&file.content.0);
            if file.secret { self.learn(&text) } else { self.learn_urls(&text) }
        }
        host.users
            .iter()
            .filter_map(|user| user.password_hash.as_ref())
            .for_each(|hash| self.learn(hash.expose()));
        let hooks =
            host.hooks.named().into_iter().flat_map(|(_, hook)| hook.before.iter().chain(&hook.after));
        hooks.chain(&host.run).for_each(|script| self.learn_script(script.expose()));
        for unit in &host.units {
            for text in unit.content.iter().chain(&unit.init_script).chain(unit.drop_ins.values()) {
                self.learn_named("", &text.expose().replace("Environment=", " "));
            }
        }
        for (name, value) in &host.environment {
            self.learn_named(name, value.expose());
        }
        for (name, value) in &host.run_environment {
            self.learn_named(name, value);
        }
    }

    /// A script may echo its own text, and any long word with a digit in it could be a key.
    fn learn_script(&mut self, script: &str) {
        self.learn_named("", script);
        let in_word = |c: char| c.is_ascii_alphanumeric() || "-_+".contains(c);
        (script.split(|c| !in_word(c)))
            .filter(|word| word.len() >= 2 * SHORTEST_PART && word.contains(|c: char| c.is_ascii_digit()))
            .for_each(|word| self.learn(word));
    }

    fn learn_setting(&mut self, key: &str, value: &Value) {
        match value {
            Value::String(text) => {
                self.learn_named(key, text);
                if let Some(password) = DatastoreUrl::parse(text).and_then(|url| url.password)
                    && ["datastore-endpoint", "dataSource"].contains(&key)
                {
                    self.learn(password);
                }
            }
            Value::Array(items) => items.iter().for_each(|item| self.learn_setting(key, item)),
            Value::Object(fields) => fields.iter().for_each(|(key, value)| self.learn_setting(key, value)),
            _ => {}
        }
    }

    /// All of `text` if its name says so, and otherwise the passwords in it: of URLs, and after `token=`.
    fn learn_named(&mut self, name: &str, text: &str) {
        if is_secret(name, text) {
            self.learn(text);
        }
        self.learn_urls(text);
        for word in text.split(|c: char| c.is_whitespace() || "&?;".contains(c)) {
            let Some((name, value)) = word.split_once('=') else { continue };
            let value = value.trim_matches(['"', '\'']);
            if is_secret(name, value) && !value.starts_with('$') {
                self.learn(value);
            }
        }
    }

    /// A program may quote the password alone, and decoded.
    fn learn_urls(&mut self, text: &str) {
        for password in url_passwords(text).filter(|password| !password.starts_with('$')) {
            self.learn(password);
            self.learn(&String::from_utf8_lossy(&percent_decoded(password)));
        }
    }

    /// Logs come line by line, and a program may quote only the value of `name=value`.
    pub fn learn(&mut self, secret: &str) {
        for line in secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_SECRET) {
            let value =
                line.split_once(['=', ':']).map(|(_, value)| value.trim().trim_matches(['"', '\'', ',']));
            let parts = line.split(['=', ':', '.', '"', '\'', ' ', '@']).skip(1);
            self.secrets.push(line.to_owned());
            self.secrets.extend(value.filter(|value| value.len() >= SHORTEST_SECRET).map(str::to_owned));
            self.secrets.extend(parts.filter(|part| part.len() >= SHORTEST_PART).map(str::to_owned));
        }
        self.put_in_order();
    }

    fn put_in_order(&mut self) {
        self.secrets.sort_unstable_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        self.secrets.dedup();
    }

    pub fn apply_to(&self, reason: &Reason) -> Reason {
        Reason { cause: self.apply(&reason.cause), fix: reason.fix.as_ref().map(|fix| self.apply(fix)) }
    }

    /// `text` as one bounded line with no secret in it.
    pub fn apply(&self, text: &str) -> String {
        let in_token = |c: char| c.is_ascii_alphanumeric() || "+/.:".contains(c);
        let tokens = text.split(|c| !in_token(c)).filter(|word| {
            word.len() >= SHORTEST_TOKEN && TOKEN_STARTS.iter().any(|start| word.starts_with(start))
        });
        let secrets = tokens.chain(line_of_pem(text)).chain(self.secrets.iter().map(String::as_str));
        let hide =
            |text: String, secret| if text.contains(secret) { text.replace(secret, MASKED) } else { text };
        let text = secrets.fold(text.to_owned(), hide);
        // Also those that no spec has named, and those too short to hide everywhere.
        let hide = |text: String, password| text.replace(&format!(":{password}@"), &format!(":{MASKED}@"));
        printable(&url_passwords(&text).fold(text.clone(), hide), LONGEST_LINE)
    }
}

/// A reading may begin or end within a key, so its lines must be known without its first and last.
fn line_of_pem(text: &str) -> Option<&str> {
    let word = text.split_whitespace().next_back()?;
    let is_base64 = word.bytes().all(|it| it.is_ascii_alphanumeric() || b"+/=".contains(&it));
    let is_no_digest = word.contains(char::is_uppercase) && word.contains(char::is_lowercase);
    (PEM_WIDTHS.contains(&word.len()) && is_base64 && is_no_digest).then_some(word)
}

fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let named = ["secret", "pass", "token", "credential"].iter().any(|word| name.contains(word))
        || ["key", "auth", "_pwd"].iter().any(|word| name.ends_with(word));
    let is_path = ["file", "path", "dir"].iter().any(|word| name.ends_with(word)) && value.starts_with('/');
    named && !is_path && !["true", "false"].contains(&value)
}

/// Of each `scheme://user:password@host`.
fn url_passwords(text: &str) -> impl Iterator<Item = &str> {
    text.split("://").skip(1).filter_map(|rest| {
        let authority = rest.split(|c: char| c == '/' || c.is_whitespace()).next()?;
        Some(authority.rsplit_once('@')?.0.split_once(':')?.1).filter(|password| !password.is_empty())
    })
}

#[cfg(test)]
mod tests {
    use muster_common::distro::{Distro, Role};
    use serde_json::json;

    use super::*;
    use crate::testing::{Machine, Rig, assignment};

    #[test]
    fn hides_secrets_their_values_and_whatever_looks_like_a_token() {
        let mut mask = Mask::default();
        mask.learn("abcdef.0123456789abcdef");
        mask.learn("{\nPASSWORD=\"hunter2\"\n}");
        for (text, shown) in [
            ("bad token abcdef.0123456789abcdef!", "bad token [secret]!"),
            ("token-secret: 0123456789abcdef", "token-secret: [secret]"),
            ("sh: hunter2: not found {}", "sh: [secret]: not found {}"),
            ("token=H4sIAAAAAAAC/2xUTY+jOBC98yvyB3rGNmEyibSHDjYQ", "token=[secret]"),
            ("GET http://me:p@w@proxy:3128/a failed", "GET http://me:[secret]@proxy:3128/a failed"),
            ("oci://registry:5000/a@sha256:1", "oci://registry:5000/a@sha256:1"),
            ("sh[7]: MHcCAQEEIBkg4LVWM9nuwNSk3yByxZpYRTBnVJk5GkMnNaWPKrn+oAoGCCqGSM49", "sh[7]: [secret]"),
            (&"0f".repeat(32), &"0f".repeat(32)),
            ("K10 is a \x1b[2Jprefix", "K10 is a  [2Jprefix"),
        ] {
            assert_eq!(mask.apply(text), shown);
        }
    }

    #[test]
    fn learns_a_datastore_password_with_any_character_and_those_in_units() {
        let mut mask = Mask::default();
        mask.learn_setting("datastore-endpoint", &json!("mysql://u:aa/a a@tcp(db)/k"));
        mask.learn_setting("storage", &json!({"kine": {"dataSource": "postgres://u:12/bb@db/k"}}));
        let units =
            r#"units: [{name: a, dropIns: {a.conf: "[Service]\nEnvironment=DB_PASSWORD=cccc MODE=plain"}}]"#;
        mask.learn_host(&Rig::new(Machine::bare()).host(units));
        assert_eq!(mask.apply("aa/a a, 12/bb, cccc, plain"), "[secret], [secret], [secret], plain");
    }

    #[test]
    fn learns_the_secrets_in_every_part_of_an_assignment() {
        let rig = Rig::new(Machine::bare());
        let mut host = serde_json::to_value(rig.host(
            "users: [{name: a, passwordHash: $6$salt$aaaaaaaaaaaaaaaaaaaaaaaa}]\n\
             environment: {AWS_SECRET_ACCESS_KEY: bbbb, API_KEY: cccc, DB: 'mysql://u:dd%40dd@tcp(db)/k', GOGC: plain}\n\
             hooks: {reset: {after: ['PASSWORD=\"eeee\" login --token=ffff --user=plain --token-file=/plain']}}",
        ))
        .unwrap();
        host["runEnvironment"] = json!({"MUSTER_VAR_TOKEN": "hhhh", "MUSTER_NODE": "plain"});
        let settings = json!({
            "config": {"storage": {"kine": {"dataSource": "postgres://u:iiii@db/k?sslpassword=jjjj"}}},
            "proxy": {"https": "http://u:gggg@proxy:3128"},
            "flags": ["--etcd-s3-secret-key=kkkk"],
        });
        let mut assignment = assignment(Distro::K0s, Role::Worker);
        let secret = json!({"title": "", "apiVersion": "v1", "kind": "Secret", "name": "a", "body": "", "hidden": ["llllllll", "plain"]});
        let setup = json!({"host": host, "settings": settings, "addons": {"objects": [secret]}});
        assignment.setup = serde_json::from_value(json!({"ready": setup})).unwrap();
        let mut mask = Mask::default();
        mask.learn_assignment(&assignment);
        let secrets = "$6$salt$aaaaaaaaaaaaaaaaaaaaaaaa bbbb cccc dd%40dd dd@dd eeee ffff gggg hhhh iiii jjjj kkkk llllllll";
        assert_eq!(mask.apply(&format!("{secrets} /plain")), format!("{}/plain", "[secret] ".repeat(13)));
    }
}
