//! Keeping secrets out of what the node says.

use muster_common::text::printable;
use muster_common::wire::{Assignment, Host, Pending, Reason};
use serde_json::Value;

const MASKED: &str = "[secret]";
/// Masking shorter text would blot out ordinary words.
const SHORTEST_SECRET: usize = 4;
const SHORTEST_PART: usize = 8;
const LONGEST_LINE: usize = 600;
/// How the tokens of muster and k3s begin, and k0s's, which is base64 of gzip.
const TOKEN_STARTS: [&str; 3] = ["mst1.", "K10", "H4sI"];
const SHORTEST_TOKEN: usize = 40;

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
            setup.settings.config.iter().for_each(|(key, value)| self.learn_setting(key, value));
        }
    }

    pub fn learn_host(&mut self, host: &Host) {
        for file in host.files.iter().filter(|file| file.secret) {
            self.learn(&String::from_utf8_lossy(&file.content.0));
        }
        // A script may echo its own text, and any long word with a digit in it could be a key.
        let in_word = |c: char| c.is_ascii_alphanumeric() || "-_+".contains(c);
        (host.run.iter().flat_map(|script| script.expose().split(|c| !in_word(c))))
            .filter(|word| word.len() >= 2 * SHORTEST_PART && word.contains(|c: char| c.is_ascii_digit()))
            .for_each(|word| self.learn(word));
    }

    fn learn_setting(&mut self, key: &str, value: &Value) {
        let names_secret =
            || ["secret", "pass", "token"].iter().any(|word| key.to_lowercase().contains(word));
        match value {
            Value::String(text) if names_secret() => self.learn(text),
            Value::Array(items) => items.iter().for_each(|item| self.learn_setting(key, item)),
            Value::Object(fields) => fields.iter().for_each(|(key, value)| self.learn_setting(key, value)),
            _ => {}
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
        let secrets = tokens.chain(self.secrets.iter().map(String::as_str));
        let hide =
            |text: String, secret| if text.contains(secret) { text.replace(secret, MASKED) } else { text };
        printable(&secrets.fold(text.to_owned(), hide), LONGEST_LINE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
            ("K10 is a \x1b[2Jprefix", "K10 is a  [2Jprefix"),
        ] {
            assert_eq!(mask.apply(text), shown);
        }
    }
}
