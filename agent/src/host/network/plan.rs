//! The files that must change and the interfaces that must take them up.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::devices::Device;
use super::link::Link;
use super::manager::Manager;
use super::{ifupdown, netplan, network_manager, networkd, resolver};
use crate::host::Job;
use crate::system::{Command, Root, fs, programs};

pub const HEADER: &str = "# Written by muster from `host.network`. Changes here are overwritten.\n";

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    files: Vec<File>,
    pub targets: Vec<Target>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct File {
    path: String,
    /// `None` where there is to be no file.
    content: Option<Content>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Content {
    /// One character for each byte, so that another's file comes back whole in any encoding.
    pub text: String,
    pub mode: u32,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub name: String,
    manager: Manager,
    /// To be set by hand.
    mtu: Option<u32>,
}

impl Content {
    pub fn read(root: &Root, path: &str) -> Result<Option<Self>> {
        let Some(bytes) = fs::read(&root.at(path))? else { return Ok(None) };
        let mode = root.at(path).metadata()?.mode() & 0o7777;
        Ok(Some(Self { text: bytes.into_iter().map(char::from).collect(), mode }))
    }
}

impl Plan {
    /// From the files as they are, `earlier` among them, to `links`.
    pub fn new(root: &Root, earlier: &[Link], links: &[Link]) -> Result<Self> {
        let mut plan = Self::default();
        let same = |a: &Link, b: &Link| a.name == b.name && a.manager == b.manager;
        let gone = earlier.iter().filter(|old| !links.iter().any(|link| same(link, old)));
        for (link, wanted) in gone.map(|link| (link, false)).chain(links.iter().map(|link| (link, true))) {
            let files = match link.manager {
                Manager::NetworkManager => network_manager::files(link),
                Manager::Netplan => vec![netplan::file(link)],
                Manager::Networkd => vec![networkd::file(link)],
                Manager::Ifupdown => Vec::new(),
            };
            let mut stale = !wanted;
            for (path, content) in files {
                stale |= plan.want(root, &path, wanted.then_some(content))?;
            }
            if stale {
                plan.touch(link);
            }
        }
        if earlier.iter().chain(links).any(|link| link.manager == Manager::Ifupdown) {
            ifupdown::plan(root, &mut plan, links)?;
        }
        resolver::plan(root, &mut plan, links)?;
        for target in &mut plan.targets {
            let found = |links: &[Link]| links.iter().find(|link| link.name == target.name)?.found_mtu;
            target.mtu = found(earlier).filter(|_| found(links).is_none());
        }
        Ok(plan)
    }

    /// Says whether that is a change.
    pub fn want(&mut self, root: &Root, path: &str, content: Option<Content>) -> Result<bool> {
        let differs = Content::read(root, path)? != content;
        if differs {
            self.files.push(File { path: path.to_owned(), content });
        }
        Ok(differs)
    }

    pub fn touch(&mut self, link: &Link) {
        let target = Target { name: link.name.clone(), manager: link.manager, mtu: None };
        if !self.targets.contains(&target) {
            self.targets.push(target);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.targets.is_empty()
    }

    pub fn is_written(&self, root: &Root) -> bool {
        self.files.iter().all(|file| Content::read(root, &file.path).is_ok_and(|found| found == file.content))
    }

    /// What leads back to how things are now.
    pub fn reversed(&self, root: &Root) -> Result<Self> {
        let mut back = Self { files: Vec::new(), targets: self.targets.clone() };
        for File { path, .. } in self.files.iter().rev() {
            back.files.push(File { path: path.clone(), content: Content::read(root, path)? });
        }
        for target in &mut back.targets {
            target.mtu = Device::named(root, &target.name).and_then(|device| device.read("mtu").parse().ok());
        }
        Ok(back)
    }

    pub fn tell(&self, job: &Job<'_>, links: &[Link]) {
        for File { path, content } in &self.files {
            job.changed("file", path, if content.is_some() { "written" } else { "removed" });
        }
        for Target { name, manager, .. } in &self.targets {
            let described = links.iter().any(|link| link.name == *name && link.manager == *manager);
            let what = if described { "configured through" } else { "handed back to" };
            job.changed("interface", name, format!("{what} {}", manager.title()));
        }
    }

    /// Goes on past a failure, so that no interface is left down for another's sake, and returns the first.
    pub async fn execute(&self, root: &Root, limit: Duration) -> Result<()> {
        let present = || self.targets.iter().filter(|target| Device::named(root, &target.name).is_some());
        let names = |manager: Manager| -> Vec<&str> {
            let own = present().filter(|target| target.manager == manager && manager.runs(root));
            own.map(|target| target.name.as_str()).collect()
        };
        ifupdown::release(root, &names(Manager::Ifupdown)).await;
        let mut outcome = Ok(());
        for file in &self.files {
            outcome = outcome.and(file.write(root).await);
        }
        for Target { name, mtu, .. } in present() {
            if let Some(mtu) = mtu {
                ip(root, &format!("link set dev {name} mtu {mtu}")).await;
            }
        }
        for manager in Manager::ALL {
            // Also for an interface that is gone, so that its file is forgotten before it returns.
            if self.targets.iter().any(|target| target.manager == manager) && manager.runs(root) {
                outcome = outcome.and(manager.activate(root, &names(manager), limit).await);
            }
        }
        outcome
    }
}

impl File {
    async fn write(&self, root: &Root) -> Result<()> {
        let path = root.at(&self.path);
        let Some(Content { text, mode }) = &self.content else { return fs::remove(&path) };
        // A link to the real file stays a link.
        let path = path.canonicalize().unwrap_or(path);
        fs::ensure(&path, &text.chars().map(|c| c as u8).collect::<Vec<_>>(), *mode)?;
        programs::relabel(root, &path).await
    }
}

/// What `ip` prints, or nothing. It only ever helps a manager along, so its failure is none.
pub async fn ip(root: &Root, words: &str) -> String {
    let Ok(command) = Command::find(root, "ip") else { return String::new() };
    command.args(words.split_whitespace()).run().await.unwrap_or_default()
}
