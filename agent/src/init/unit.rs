//! The text of a service, for either init system.

use super::{ENVIRONMENT_FILE, Init, PROXY_FILE};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Agent,
    Distro,
}

/// Anyone can read a unit, so nothing here may be a secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unit {
    pub kind: Kind,
    pub program: String,
    pub arguments: Vec<String>,
    /// Mount points without which the service must not start.
    pub mounts: Vec<String>,
    pub guard: Option<Guard>,
}

/// A file that decides whether the service may start.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Guard {
    Present(String),
    Absent(String),
}

impl Unit {
    pub fn render(&self, init: Init, name: &str) -> String {
        let template = match (self.kind, init) {
            (Kind::Agent, Init::Systemd) => include_str!("../../../images/units/agent.service"),
            (Kind::Agent, Init::OpenRc) => include_str!("../../../images/units/agent.openrc"),
            (Kind::Distro, Init::Systemd) => include_str!("../../../images/units/distro.service"),
            (Kind::Distro, Init::OpenRc) => include_str!("../../../images/units/distro.openrc"),
        };
        // One pass, so that a value that looks like a placeholder stays as it is.
        let fill = |line: &str| -> String {
            let parts = line.split('@').enumerate();
            parts
                .map(
                    |(index, part)| {
                        if index % 2 == 0 { part.to_owned() } else { self.value(init, name, part) }
                    },
                )
                .collect()
        };
        let lines = template.lines().map(|line| (line, fill(line)));
        lines
            .filter(|(line, filled)| line.is_empty() || !filled.is_empty())
            .map(|(_, filled)| filled + "\n")
            .collect()
    }

    fn value(&self, init: Init, name: &str, placeholder: &str) -> String {
        let (test, complaint, guard): (_, _, &[String]) = match &self.guard {
            Some(Guard::Present(file)) => ("test -e", "is missing", std::slice::from_ref(file)),
            Some(Guard::Absent(file)) => ("test ! -e", "exists", std::slice::from_ref(file)),
            None => ("", "", &[]),
        };
        match (placeholder, init) {
            ("NAME", _) => name.to_owned(),
            ("COMMAND", _) => {
                format!("{} {}", exec_program(&self.program), joined(&self.arguments, " ", exec_word))
            }
            ("PROXY", _) => PROXY_FILE.to_owned(),
            ("ENVIRONMENT", _) => ENVIRONMENT_FILE.to_owned(),
            // OpenRC passes these variables through `eval`, which takes off a second layer of quotes and
            // makes one blank of several.
            ("PROGRAM", _) => shell_word(&shell_word(&self.program).replace(' ', " ''")),
            ("ARGUMENTS", _) => shell_word(&joined(&self.arguments, " ", shell_word)),
            ("MOUNTS", Init::Systemd) => joined(&self.mounts, "\n", |mount| {
                format!("RequiresMountsFor={}\nAssertPathIsMountPoint={}", quoted(mount), one_line(mount))
            }),
            ("MOUNTS", Init::OpenRc) => {
                joined(&self.mounts, "\n", |mount| refusal("mountpoint -q", mount, "is not mounted"))
            }
            // A command and not a condition, so that it also guards automatic restarts.
            ("GUARD", Init::Systemd) => joined(guard, "", |file| {
                format!("ExecStartPre=/bin/sh -c {}", exec_word(&format!("{test} {}", shell_word(file))))
            }),
            ("GUARD", Init::OpenRc) => joined(guard, "", |file| refusal(test, file, complaint)),
            _ => unreachable!("a unit template has the unknown placeholder {placeholder}"),
        }
    }
}

fn joined(items: &[String], separator: &str, each: impl Fn(&str) -> String) -> String {
    items.iter().map(|item| each(item)).collect::<Vec<_>>().join(separator)
}

fn refusal(test: &str, path: &str, complaint: &str) -> String {
    let path = shell_word(path);
    format!("\t{test} {path} || {{ eerror {path} {complaint}; return 1; }}")
}

fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_=/.,:+".contains(c))
}

fn shell_word(text: &str) -> String {
    if is_plain(text) { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// A systemd value, in which `%` starts a specifier and a line break would start another setting.
fn one_line(text: &str) -> String {
    let escape = |c: char| if c.is_ascii_control() { format!("\\x{:02x}", c as u8) } else { c.to_string() };
    text.replace('%', "%%").chars().map(escape).collect()
}

fn quoted(text: &str) -> String {
    if is_plain(text) {
        return text.to_owned();
    }
    format!("\"{}\"", one_line(&text.replace('\\', r"\\").replace('"', "\\\"")))
}

/// systemd refuses some characters in a program's path, and takes them in an argument.
fn exec_program(path: &str) -> String {
    if path.contains(['"', '\'', '\\', '$', '*', '?', '[']) {
        return format!("/bin/sh -c {} {}", exec_word(r#"exec "$0" "$@""#), exec_word(path));
    }
    quoted(path)
}

/// Only in commands does systemd expand `$`.
fn exec_word(text: &str) -> String {
    quoted(&text.replace('$', "$$"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn awkward() -> Unit {
        Unit {
            kind: Kind::Distro,
            program: "/opt/bin/k0s".into(),
            arguments: ["worker", "--a=50% $HOME \"b\" 'c' \\ *", ";", "@NAME@\nUser=x"]
                .map(String::from)
                .into(),
            mounts: vec!["/mnt/my data".into()],
            guard: Some(Guard::Present("/var/lib/k0s/db/state.db".into())),
        }
    }

    #[test]
    fn text_stays_text_under_systemd() {
        let text = awkward().render(Init::Systemd, "k0sworker");
        for line in [
            r#"ExecStart=/opt/bin/k0s worker "--a=50%% $$HOME \"b\" 'c' \\ *" ";" "@NAME@\x0aUser=x""#,
            r#"RequiresMountsFor="/mnt/my data""#,
            "AssertPathIsMountPoint=/mnt/my data",
            r#"ExecStartPre=/bin/sh -c "test -e /var/lib/k0s/db/state.db""#,
        ] {
            assert!(text.lines().any(|found| found == line), "{line} is not in\n{text}");
        }
    }

    #[test]
    fn text_stays_text_through_the_eval_of_openrc() {
        let unit = awkward();
        let script = unit.render(Init::OpenRc, "k0sworker") + r#"eval "printf '%s|' $command_args""#;
        let output = std::process::Command::new("/bin/sh").args(["-ec", &script]).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), unit.arguments.join("|") + "|");
    }
}
