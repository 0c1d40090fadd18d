//! A unit's own files, and taking it down before they are removed.

use std::path::Path;

use anyhow::Result;
use muster_common::wire::{Host, Unit};

use super::{definition, openrc};
use crate::host::Job;
use crate::init::Init;
use crate::system::{Command, fs};

const VENDOR_FOLDERS: [&str; 2] = ["/usr/lib/systemd/system", "/lib/systemd/system"];

/// Each path with its text.
pub fn files_of(job: &Job<'_>, unit: &Unit) -> Vec<(String, String)> {
    match Init::detect(job.root) {
        Some(Init::Systemd) => definition::files_of(unit),
        Some(Init::OpenRc) => unit
            .init_script
            .iter()
            .map(|text| (openrc::script(unit.short_name()), text.expose().to_owned()))
            .collect(),
        None => Vec::new(),
    }
}

/// Itself, or an instance of it.
pub fn is_listed(host: &Host, name: &str) -> bool {
    let start = name.split_once("@.").map(|(start, _)| format!("{start}@"));
    host.units
        .iter()
        .any(|unit| unit.name == name || start.as_ref().is_some_and(|it| unit.name.starts_with(it)))
}

/// Stops the unit and takes it out of the boot, if `file` is all that defines it.
pub async fn retire(job: &Job<'_>, name: &str, file: &Path) -> Result<()> {
    let short = name.strip_suffix(".service").unwrap_or(name);
    if file == Path::new(&openrc::script(short)) {
        Command::find(job.root, "rc-service")?.args(["--nodeps", short, "stop"]).output().await?;
        return fs::list(&job.root.at("/etc/runlevels"))?
            .iter()
            .try_for_each(|level| fs::remove(&level.join(short)));
    }
    let is_vendors = VENDOR_FOLDERS.iter().any(|folder| job.root.at(folder).join(name).exists());
    if file != Path::new(definition::FOLDER).join(name) || is_vendors {
        return Ok(());
    }
    let systemctl = || Command::find(job.root, "systemctl");
    // One that systemd never accepted cannot be stopped, and must still go. What is mounted stays so.
    if !name.ends_with(".mount") {
        systemctl()?.args(["stop", &name.replace("@.", "@*.")]).output().await?;
    }
    systemctl()?.args(["disable", "--no-reload", name]).output().await?;
    fs::remove(&job.root.at(format!("{}/multi-user.target.wants/{name}", definition::FOLDER)))
}

pub async fn read_files_again(job: &Job<'_>) -> Result<()> {
    if Init::detect(job.root) == Some(Init::Systemd) {
        Command::find(job.root, "systemctl")?.arg("daemon-reload").run().await?;
    }
    Ok(())
}
