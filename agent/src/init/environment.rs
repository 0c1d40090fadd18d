//! The variables of the distro's service, in files that only root can read.

/// The site's proxy.
pub const PROXY_FILE: &str = "/etc/muster/proxy";
/// The spec's `environment`, which is read later and so ranks higher.
pub const ENVIRONMENT_FILE: &str = "/etc/muster/environment";

/// In double quotes, the one form that systemd and a shell read alike.
pub fn environment_text<'a>(variables: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let escaped = |c: char| "\"\\`$".contains(c).then_some('\\').into_iter().chain([c]);
    let line = |(name, value): (&str, &str)| {
        format!("{name}=\"{}\"\n", value.chars().flat_map(escaped).collect::<String>())
    };
    variables.into_iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_back_any_value() {
        let value = "a \"b\" 'c' $HOME `id` \\n %n\nsecond line\\";
        let script = environment_text([("A", value)]) + "printf %s \"$A\"";
        let output = std::process::Command::new("/bin/sh").args(["-ec", &script]).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), value);
    }
}
