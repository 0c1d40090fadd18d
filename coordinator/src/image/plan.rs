//! The changes that make a system's clones into nodes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use muster_common::digest::Sha256;
use muster_common::image::{BAKED_FILES, FALLBACK_MACHINE_ID, MACHINE_ID, STATE, document};
use muster_common::secret::Secret;
use muster_common::text::printable;

use super::system::Init;
use super::tree::{Entry, split};
use super::{Kit, KitFile, System, Tree};

const SCRIPT: &str = include_str!("../../../images/units/first-boot.sh");
const SYSTEMD_UNIT: &str = include_str!("../../../images/units/first-boot.service");
const OPENRC_SERVICE: &str = include_str!("../../../images/units/first-boot.openrc");

/// What `ssh-keygen -A` makes.
const HOST_KEY_TYPES: [&str; 3] = ["rsa", "ecdsa", "ed25519"];

/// To be carried out in this order. Only the last part of a path may be a link, which is not followed.
#[derive(Debug, Default)]
pub struct Plan {
    pub folders: Vec<(String, u32)>,
    pub removals: Vec<Removal>,
    pub files: Vec<NewFile>,
    /// Each with its target.
    pub links: Vec<(String, String)>,
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub struct Removal {
    pub path: String,
    pub size: u64,
    pub secret: bool,
}

#[derive(Debug)]
pub struct NewFile {
    pub path: String,
    pub mode: u32,
    pub size: u64,
    pub sha256: Sha256,
}

impl NewFile {
    /// Where its content waits.
    pub fn source(&self, workshop: &Path) -> PathBuf {
        workshop.join(self.sha256.to_string())
    }
}

impl Plan {
    /// With the content of the small files. That of the others is the kit's to download.
    pub fn make(tree: &dyn Tree, system: System, kit: &Kit) -> Result<(Self, Vec<Secret>)> {
        let mut draft = Draft { tree, plan: Self::default(), texts: Vec::new() };
        draft.forget_the_machine()?;
        draft.forget_an_earlier_token()?;
        draft.add_the_kit(system.init, kit)?;
        Ok((draft.plan, draft.texts))
    }
}

struct Draft<'a> {
    tree: &'a dyn Tree,
    plan: Plan,
    texts: Vec<Secret>,
}

fn baked(name: &str) -> String {
    format!("{}/{name}", split(BAKED_FILES).0)
}

impl Draft<'_> {
    fn forget_the_machine(&mut self) -> Result<()> {
        // An absent or `uninitialized` one also starts the image's own first-boot services, so it stays so.
        if !matches!(self.tree.text(MACHINE_ID)?.trim(), "" | "uninitialized") {
            self.write(MACHINE_ID, "", 0o444)?;
        }
        if let Some(Entry::File { .. }) = self.tree.entry(&self.tree.place(FALLBACK_MACHINE_ID)?)? {
            self.remove(FALLBACK_MACHINE_ID, false)?;
        }
        self.remove("/var/lib/systemd/random-seed", true)?;

        let remade =
            self.tree.has_file("/usr/bin/ssh-keygen")? && self.tree.has_file("/etc/ssh/sshd_config")?;
        let is_remade =
            |name: &str| remade && HOST_KEY_TYPES.iter().any(|kind| name == format!("ssh_host_{kind}_key"));
        for folder in ["/etc/ssh", "/etc/dropbear"] {
            for name in self
                .tree
                .list(folder)?
                .iter()
                .filter(|name| name.contains("_host_") && name.ends_with("_key"))
            {
                let key = format!("{folder}/{name}");
                if is_remade(name) {
                    self.remove(&key, true)?;
                    self.remove(&format!("{key}.pub"), false)?;
                } else {
                    let key = printable(&key, 200);
                    self.plan
                        .warnings
                        .push(format!("all clones will share {key}, since nothing would make it again"));
                }
            }
        }
        Ok(())
    }

    /// An agent that was installed in the image would otherwise enroll with what it has.
    fn forget_an_earlier_token(&mut self) -> Result<()> {
        for name in [document::TOKEN, document::CONFIG, document::KEY, document::HARDWARE] {
            self.remove(&format!("{STATE}/{name}"), true)?;
        }
        self.remove("/etc/systemd/system/multi-user.target.wants/muster-agent.service", false)?;
        self.remove("/etc/runlevels/default/muster-agent", false)?;
        self.remove(&baked("token"), true)?;
        self.remove(&baked("proxy"), true)?;
        for name in self.tree.list(BAKED_FILES)?.iter().filter(|name| name.parse::<Sha256>().is_ok()) {
            self.remove(&format!("{BAKED_FILES}/{name}"), false)?;
        }
        Ok(())
    }

    fn add_the_kit(&mut self, init: Init, kit: &Kit) -> Result<()> {
        self.add_folder(STATE, 0o700)?;
        self.add_folder(split(BAKED_FILES).0, 0o700)?;
        self.add(&baked("muster-agent"), &kit.agent, 0o700)?;
        for file in &kit.files {
            self.add(&format!("{BAKED_FILES}/{}", file.sha256), file, 0o600)?;
        }
        self.write(&baked("token"), kit.token.expose(), 0o600)?;
        self.write(&baked("proxy"), kit.proxy.as_ref().map_or("", Secret::expose), 0o600)?;

        let script = baked("first-boot");
        let hooks = self.start_at_boot(init, &script)?;
        // A URL's type admits no quote.
        let urls: Vec<_> = kit.urls.iter().map(|url| format!("--url '{url}'")).collect();
        let text = SCRIPT.replace("@HOOKS@", &hooks).replace("@CA@", &kit.ca_sha256.to_string());
        self.write(&script, &text.replace("@URLS@", &urls.join(" ")), 0o700)?;

        let selinux = self.tree.text("/etc/selinux/config")?;
        if selinux.lines().any(|line| line.trim().eq_ignore_ascii_case("SELINUX=enforcing")) {
            self.write("/.autorelabel", "", 0o644)?;
            let warning =
                "the new files have no SELinux labels, so each clone relabels its disk and reboots once";
            self.plan.warnings.push(warning.to_owned());
        }
        Ok(())
    }

    /// Returns the paths that the script removes once it has run.
    fn start_at_boot(&mut self, init: Init, script: &str) -> Result<String> {
        match init {
            Init::Systemd => {
                let unit = "/etc/systemd/system/muster-first-boot.service";
                // Not a link, which a distribution's presets may remove at first boot.
                let wish = "/etc/systemd/system/multi-user.target.d/muster-first-boot.conf";
                self.write(unit, &SYSTEMD_UNIT.replace("@SCRIPT@", script), 0o644)?;
                self.write(wish, "[Unit]\nWants=muster-first-boot.service\n", 0o644)?;
                Ok(format!("{wish} {unit}"))
            }
            Init::OpenRc(interpreter) => {
                let (service, link) =
                    ("/etc/init.d/muster-first-boot", "/etc/runlevels/default/muster-first-boot");
                let text = OPENRC_SERVICE.replace("@OPENRC_RUN@", interpreter).replace("@SCRIPT@", script);
                self.write(service, &text, 0o755)?;
                let place = self.clear(link)?;
                self.plan.links.push((place, service.to_owned()));
                // The service stays, since OpenRC is still running it then.
                Ok(link.to_owned())
            }
        }
    }

    fn write(&mut self, path: &str, text: &str, mode: u32) -> Result<()> {
        let path = self.clear(path)?;
        self.plan.files.push(NewFile { path, mode, size: text.len() as u64, sha256: Sha256::of(text) });
        self.texts.push(Secret::new(text));
        Ok(())
    }

    fn add(&mut self, path: &str, file: &KitFile, mode: u32) -> Result<()> {
        let path = self.clear(path)?;
        self.plan.files.push(NewFile { path, mode, size: file.size, sha256: file.sha256 });
        Ok(())
    }

    /// Makes way for something new, and returns its place.
    fn clear(&mut self, path: &str) -> Result<String> {
        self.add_folder(split(path).0, 0o755)?;
        self.remove(path, false)?;
        self.tree.place(path)
    }

    /// The folders above it are open to all.
    fn add_folder(&mut self, path: &str, mode: u32) -> Result<()> {
        let resolved = self.tree.resolve(path)?;
        for folder in self.tree.missing_folders(&resolved).with_context(|| format!("cannot make {path}"))? {
            if self.plan.folders.iter().all(|(planned, _)| *planned != folder) {
                let mode = if folder == resolved { mode } else { 0o755 };
                self.plan.folders.push((folder, mode));
            }
        }
        Ok(())
    }

    fn remove(&mut self, path: &str, secret: bool) -> Result<()> {
        let place = self.tree.place(path)?;
        let size = match self.tree.entry(&place)? {
            None => return Ok(()),
            Some(Entry::Folder) => bail!("its {path} is a folder, where a file belongs"),
            Some(Entry::File { size }) => size,
            Some(Entry::Link(_) | Entry::Other) => 0,
        };
        if self.plan.removals.iter().all(|planned| planned.path != place) {
            self.plan.removals.push(Removal { path: place, size, secret });
        }
        Ok(())
    }
}
