//! Keeping what looks like a secret out of text that is otherwise shown.

use serde_json::Value;

const MASK: &str = "[secret]";

fn is_secret_name(name: &str) -> bool {
    let name = name.trim_matches(|c: char| !c.is_ascii_alphanumeric()).to_ascii_lowercase();
    ["secret", "pass", "token", "credential", "authorization", "bearer"]
        .iter()
        .any(|word| name.contains(word))
        || ["key", "keys", "auth", "pwd", "psk", "key-data"].iter().any(|word| name.ends_with(word))
}

/// For a dotted path into a spec. A datastore's URL is hidden whole, since its password may hold anything.
pub fn is_secret_path(path: &str) -> bool {
    path.split(['.', '[']).any(|key| {
        is_secret_name(key)
            || ["dataSource", "datastore-endpoint", "envVars", "values", "headers"].contains(&key)
    })
}

/// Without the login and query of any URL, and cut off after a name that announces a secret.
pub fn line(text: &str) -> String {
    let text: String = text.split_inclusive(char::is_whitespace).map(without_login).collect();
    let mut start = 0;
    for (index, separator) in text.match_indices(['=', ':', ' ', '\t']) {
        let (name, rest) = (&text[start..index], &text[index + 1..]);
        start = index + 1;
        let value = rest.trim_matches(|c: char| c.is_whitespace() || "=:\"',".contains(c));
        let is_switch = ["", "true", "false", "yes", "no"].contains(&value);
        if is_secret_name(name) && !name.contains(MASK) && !is_switch {
            return format!("{}{separator}{MASK}", &text[..index]);
        }
    }
    text
}

/// Whether [`is_secret_path`] or [`line`] would hide any part of it.
pub fn hides_something_in(value: &Value) -> bool {
    match value {
        Value::String(text) => line(text) != *text,
        Value::Array(items) => items.iter().any(hides_something_in),
        Value::Object(map) => map.iter().any(|(key, value)| is_secret_path(key) || hides_something_in(value)),
        _ => false,
    }
}

fn without_login(word: &str) -> String {
    let Some((scheme, rest)) = word.split_once("://") else { return word.to_owned() };
    let (login, rest) =
        rest.rsplit_once('@').map_or((String::new(), rest), |(_, host)| (format!("{MASK}@"), host));
    match rest.split_once('?') {
        Some((place, query)) => {
            format!("{scheme}://{login}{place}?{MASK}{}", &query[query.trim_end().len()..])
        }
        None => format!("{scheme}://{login}{rest}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hides_logins_queries_and_named_secrets() {
        for (text, shown) in [
            ("proxy http://me:p@ss@host:3128/a?sig=1 end", "proxy http://[secret]@host:3128/a?[secret] end"),
            ("  \"password\": \"two words\",", "  \"password\":[secret]"),
            ("--kubelet-extra-args=--v=2 --api-key=abc", "--kubelet-extra-args=--v=2 --api-key=[secret]"),
            ("PasswordAuthentication no", "PasswordAuthentication no"),
            ("server ntp.example.com iburst", "server ntp.example.com iburst"),
        ] {
            assert_eq!(line(text), shown);
        }
    }
}
