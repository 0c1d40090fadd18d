//! What a cloud-config says about the distro that it installs: in the installer's command, and in config.yaml.

use muster_common::distro::{Distro, Role};
use muster_common::spec::VersionChoice;

use crate::import::draft::Draft;
use crate::import::input::Item;
use crate::import::k3s::{self, Settings};
use crate::import::notes::Notes;
use crate::import::scripts::{Hazard, runs};

const VARIABLES: [(&str, &str); 5] = [
    ("K3S_URL", "server"),
    ("K3S_TOKEN", "token"),
    ("K3S_NODE_NAME", "node-name"),
    ("K3S_KUBECONFIG_MODE", "write-kubeconfig-mode"),
    ("K3S_DATASTORE_ENDPOINT", "datastore-endpoint"),
];
/// On a command line these add to the file's list.
const LIST_ENDINGS: [&str; 5] = ["disable", "tls-san", "-arg", "node-label", "node-taint"];

#[derive(Default)]
pub struct Installer {
    /// k3s's.
    pub settings: Settings,
    /// The files of `write_files` that would be a hazard to run.
    pub scripts: Vec<(String, Hazard)>,
    version: Option<Item>,
    agent: Option<bool>,
    k0s_role: Option<Role>,
    is_k0s: bool,
    found: bool,
}

impl Installer {
    pub fn is_found(&self) -> bool {
        self.found
    }

    /// Of the command itself, or of a script that it starts.
    pub fn hazard(&self, command: &str) -> Option<Hazard> {
        let started = || self.scripts.iter().find(|(path, _)| runs(command, path));
        Hazard::of(command).or_else(|| started().map(|(_, hazard)| *hazard))
    }

    /// Leaves the command out, and keeps what it says of the version, the role and k3s's settings.
    pub fn read(&mut self, command: &str, item: &Item, notes: &mut Notes) {
        self.found = true;
        notes.leave_out(&item.part("", ""), Hazard::Installs.advice());
        let command = without_substitutions(&command.replace("\\\n", " "));
        let mut lines: Vec<_> =
            command.lines().filter(|line| Hazard::of(line) == Some(Hazard::Installs)).collect();
        // The script of `sh -c '…'` is one word.
        let inner: Vec<_> = lines.iter().filter_map(|line| shlex::split(line)).flatten().collect();
        lines.extend(inner.iter().filter(|word| word.contains("| ")).map(String::as_str));
        for line in lines {
            let words = shlex::split(line).unwrap_or_default();
            let has = |wanted: &str| words.iter().any(|word| word == wanted);
            self.is_k0s |= line.contains("k0s");
            if line.contains("k0s install") {
                let roles = [
                    ("--single", Role::Single),
                    ("--enable-worker", Role::ControllerWorker),
                    ("worker", Role::Worker),
                ];
                self.k0s_role = Some(
                    roles.iter().find(|(word, _)| has(word)).map_or(Role::Controller, |(_, role)| *role),
                );
            }
            words
                .iter()
                .filter_map(|word| word.split_once('='))
                .for_each(|pair| self.variable(pair, item, notes));
            let takes_flags = |word: &String| matches!(word.rsplit('/').next(), Some("sh" | "bash" | "k3s"));
            if let Some(start) =
                words.iter().position(takes_flags).filter(|_| line.to_lowercase().contains("k3s"))
            {
                self.arguments(&words[start + 1..], item, notes);
            }
        }
    }

    fn variable(&mut self, (name, value): (&str, &str), item: &Item, notes: &mut Notes) {
        match (name, VARIABLES.iter().find(|(variable, _)| *variable == name)) {
            ("INSTALL_K3S_VERSION" | "K0S_VERSION", _) => self.version = Some(item.part(name, value)),
            ("INSTALL_K3S_CHANNEL", _) => drop(self.version.get_or_insert_with(|| item.part(name, value))),
            ("INSTALL_K3S_EXEC", _) => self.arguments(&shlex::split(value).unwrap_or_default(), item, notes),
            (_, Some((_, key))) => {
                if name == "K3S_URL" {
                    self.agent.get_or_insert(true);
                }
                self.set(key, item.part(name, value), notes);
            }
            _ if name.starts_with("K3S_") => {
                notes.leave_out(&item.part(name, ""), "set it in `config`, by its flag's name")
            }
            _ => {}
        }
    }

    fn arguments(&mut self, words: &[String], item: &Item, notes: &mut Notes) {
        let mut words = words.iter().take_while(|word| !word.starts_with([';', '&', '|', '>'])).peekable();
        while let Some(word) = words.next() {
            match word.strip_prefix("--").filter(|flag| !flag.is_empty()) {
                Some(flag) => {
                    let (key, value) = flag.split_once('=').unwrap_or_else(|| {
                        let is_value = |next: &&String| {
                            !next.starts_with('-') && !["server", "agent"].contains(&&***next)
                        };
                        (flag, words.next_if(is_value).map_or("true", |value| value))
                    });
                    let appends =
                        if LIST_ENDINGS.iter().any(|ending| key.ends_with(ending)) { "+" } else { "" };
                    self.set(&format!("{key}{appends}"), item.part(&format!("--{key}"), value), notes);
                }
                // A file that installs either, by the machine's name, has the server's settings.
                None if word == "server" => self.agent = Some(false),
                None if word == "agent" => self.agent = self.agent.or(Some(true)),
                None => {}
            }
        }
    }

    fn set(&mut self, key: &str, value: Item, notes: &mut Notes) {
        let decides_role = ["server", "token"].contains(&key);
        if !decides_role && value.text().is_some_and(|text| text.contains(['$', '`'])) {
            return notes.leave_out(
                &value,
                "a shell worked this out on the machine; set it in the spec, as an address with `nodeIP`",
            );
        }
        self.settings.push((key.to_owned(), value));
    }

    /// Sets the spec's version, if one was named.
    pub fn outcome(&self, spec: &mut Draft, notes: &mut Notes) -> (Distro, Role) {
        let distro = if self.is_k0s && self.settings.is_empty() { Distro::K0s } else { Distro::K3s };
        if let Some(item) = &self.version {
            match item.text().unwrap_or_default().parse() {
                Ok(VersionChoice::Release(release)) if release.distro() == distro => {
                    spec.set("version", Draft::text(release).from(item))
                }
                Ok(VersionChoice::Channel(channel)) if channel.exists_for(distro) => {
                    spec.set("version", Draft::text(channel).from(item))
                }
                _ => {
                    notes.leave_out(item, format!("this is no release or channel of {distro}; set `version`"))
                }
            }
        }
        match distro {
            Distro::K0s => (distro, self.k0s_role.unwrap_or(Role::Single)),
            Distro::K3s => (distro, k3s::role(&self.settings, self.agent)),
        }
    }
}

/// With a bare `$` for each `$(…)`, whose blanks and quotes would split a word.
fn without_substitutions(command: &str) -> String {
    let (mut text, mut depth) = (String::new(), 0);
    for c in command.chars() {
        match c {
            '(' if depth > 0 || text.ends_with('$') => depth += 1,
            ')' if depth > 0 => depth -= 1,
            _ if depth > 0 => {}
            _ => text.push(c),
        }
    }
    text
}
