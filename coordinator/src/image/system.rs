//! What a root file system holds, told from its files alone.

use anyhow::{Context, Result, bail, ensure};
use muster_common::distro::Arch;
use muster_common::image::{STATE, cluster_state, document};

use super::Tree;
use crate::artifacts::built_for;

const INIT: &str = "/sbin/init";
const SYSTEMD: [&str; 2] = ["/usr/lib/systemd/systemd", "/lib/systemd/systemd"];
const OPENRC_RUN: [&str; 3] = ["/sbin/openrc-run", "/usr/sbin/openrc-run", "/usr/bin/openrc-run"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Init {
    Systemd,
    /// With the interpreter of its services.
    OpenRc(&'static str),
}

#[derive(Debug, Clone, Copy)]
pub struct System {
    pub init: Init,
    pub arch: Arch,
}

impl System {
    /// Refuses a system that must not be cloned.
    pub fn inspect(tree: &dyn Tree, asked: Option<Arch>) -> Result<Self> {
        ensure!(tree.has_folder("/etc")?, "it has no /etc, so it is no root file system");
        let init =
            Init::detect(tree)?.context("it has neither systemd nor OpenRC, and the agent needs one")?;
        ensure!(
            tree.has_folder("/var/lib")?,
            "it has no /var/lib; if its /var is a file system of its own, mount that too"
        );
        refuse_a_node(tree)?;
        let arch = match (detect_arch(tree)?, asked) {
            // Raspberry Pi OS runs its 32-bit programs on a 64-bit kernel.
            (Some(Arch::Arm), Some(Arch::Arm64)) => Arch::Arm64,
            (Some(found), Some(asked)) if found != asked => {
                bail!("its programs are for {found}, and --arch says {asked}")
            }
            (found, asked) => found.or(asked).context(
                "neither its init nor its shell is a program for amd64, arm64 or arm; if it is one of these, give --arch",
            )?,
        };
        Ok(Self { init, arch })
    }
}

impl Init {
    /// Both may be installed, so `/sbin/init` is asked first.
    pub fn detect(tree: &dyn Tree) -> Result<Option<Self>> {
        if tree.resolve(INIT)?.ends_with("/systemd") && tree.has_file(INIT)? {
            return Ok(Some(Self::Systemd));
        }
        let openrc = OPENRC_RUN.map(|program| (program, Self::OpenRc(program)));
        for (program, init) in openrc.into_iter().chain(SYSTEMD.map(|program| (program, Self::Systemd))) {
            if tree.has_file(program)? {
                return Ok(Some(init));
            }
        }
        Ok(None)
    }

    pub fn name(self) -> &'static str {
        if self == Self::Systemd { "systemd" } else { "OpenRC" }
    }
}

fn detect_arch(tree: &dyn Tree) -> Result<Option<Arch>> {
    for program in [INIT, "/bin/sh"] {
        if let Some(arch) = built_for(&tree.head(program)?) {
            return Ok(Some(arch));
        }
    }
    Ok(None)
}

fn refuse_a_node(tree: &dyn Tree) -> Result<()> {
    for (distro, trace) in cluster_state() {
        ensure!(
            tree.find(&trace)?.is_none(),
            "its {trace} is a cluster's {distro} state, which clones must not share; start from an image that has never run {distro}"
        );
    }
    let identity = format!("{STATE}/{}", document::IDENTITY);
    ensure!(
        tree.find(&identity)?.is_none(),
        "it holds an enrolled node ({identity}); start from a fresh image, or run `muster-agent prepare-image` on that machine first"
    );
    Ok(())
}
