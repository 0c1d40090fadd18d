//! What the host gives a new account, by the files that `useradd` reads.

use crate::system::Root;

pub struct Policy<'a> {
    root: &'a Root,
    /// Earlier lines win.
    settings: String,
}

impl<'a> Policy<'a> {
    pub fn read(root: &'a Root) -> Self {
        let files =
            ["/etc/login.defs", "/etc/default/useradd", "/usr/etc/login.defs", "/usr/etc/default/useradd"];
        Self { root, settings: files.map(|file| root.text(file)).join("\n") }
    }

    fn text(&self, name: &str) -> Option<&str> {
        let value = self
            .settings
            .lines()
            .find_map(|line| line.trim().strip_prefix(name)?.strip_prefix([' ', '\t', '=']));
        value.map(|value| value.trim().trim_matches('"'))
    }

    pub fn number(&self, name: &str, usual: u32) -> u32 {
        self.text(name).and_then(|text| text.parse().ok()).unwrap_or(usual)
    }

    fn path(&self, name: &str) -> Option<&str> {
        self.text(name).filter(|path| path.starts_with('/') && !path.contains(':'))
    }

    /// `kind` is `UID` or `GID`. A person's number is above all in use, so that it inherits nobody's files.
    pub fn free_id(&self, kind: &str, system: bool, taken: &[u32]) -> Option<u32> {
        let first = self.number(&format!("{kind}_MIN"), 1000);
        let is_free = |id: &u32| !taken.contains(id);
        if system {
            let last = self.number(&format!("SYS_{kind}_MAX"), first.saturating_sub(1));
            return (self.number(&format!("SYS_{kind}_MIN"), 101)..=last).rev().find(is_free);
        }
        let range = first..=self.number(&format!("{kind}_MAX"), 60000);
        let next =
            taken.iter().filter(|id| range.contains(id)).max().map(|highest| highest.saturating_add(1));
        next.filter(|id| range.contains(id)).or_else(|| range.clone().find(is_free))
    }

    pub fn home(&self, user: &str) -> String {
        format!("{}/{user}", self.path("HOME").unwrap_or("/home").trim_end_matches('/'))
    }

    pub fn home_mode(&self) -> u32 {
        let octal = |name| u32::from_str_radix(self.text(name)?, 8).ok();
        octal("HOME_MODE").or(octal("UMASK").map(|mask| !mask)).unwrap_or(0o700) & 0o755
    }

    pub fn skeleton(&self) -> &str {
        self.path("SKEL").unwrap_or("/etc/skel")
    }

    pub fn shell(&self, logs_in: bool) -> &str {
        if logs_in {
            return self.path("SHELL").unwrap_or("/bin/sh");
        }
        let shells = ["/usr/sbin/nologin", "/sbin/nologin"];
        shells.into_iter().find(|shell| self.root.at(shell).exists()).unwrap_or("/bin/false")
    }

    /// The shadow file's three fields on a password's age.
    pub fn aging(&self) -> String {
        let days = |name| self.text(name).filter(|days| days.parse::<u32>().is_ok()).unwrap_or("");
        ["PASS_MIN_DAYS", "PASS_MAX_DAYS", "PASS_WARN_AGE"].map(days).join(":")
    }
}
