//! A systemd unit's own file and its drop-ins.

use muster_common::wire::Unit;

use super::{KIND, Mark, wrong_init};
use crate::halt::Halt;
use crate::host::Job;
use crate::host::setting_file::HEADER;
use crate::system::fs;

pub const FOLDER: &str = "/etc/systemd/system";

pub fn has_mask(job: &Job<'_>, name: &str) -> bool {
    std::fs::read_link(job.root.at(FOLDER).join(name)).is_ok_and(|target| target.as_os_str() == "/dev/null")
}

pub fn masked(unit: &Unit) -> Halt {
    Halt::failed(
        format!("{} is masked", unit.name),
        "lift that with `masked: false`, or take it out of `units`",
    )
}

/// Each path with its text.
pub fn files_of(unit: &Unit) -> Vec<(String, String)> {
    let path = format!("{FOLDER}/{}", unit.name);
    let own = unit.content.iter().map(|text| (path.clone(), text.expose().to_owned()));
    let drop_ins = unit.drop_ins.iter();
    own.chain(drop_ins.map(|(name, text)| (format!("{path}.d/{name}"), format!("{HEADER}{}", text.expose()))))
        .collect()
}

/// Says whether any file differed.
pub async fn write(job: &Job<'_>, unit: &Unit) -> Result<bool, Halt> {
    let path = format!("{FOLDER}/{}", unit.name);
    match &unit.content {
        Some(_) if unit.masked.is_none() && has_mask(job, &unit.name) => return Err(masked(unit)),
        None if unit.init_script.is_some() => wrong_init(unit, "systemd", "give it a unit as `content`")?,
        _ => {}
    }
    let mut files = files_of(unit);
    let mut left_over = Vec::new();
    for found in fs::list(&job.root.at(format!("{path}.d")))? {
        let found = format!("{path}.d/{}", found.file_name().unwrap_or_default().display());
        if job.is_own(&found) && !files.iter().any(|(path, _)| *path == found) {
            left_over.push(found);
        }
    }
    files.retain(|(path, text)| !job.holds(path, text, 0o644));
    if files.is_empty() && left_over.is_empty() {
        return Ok(false);
    }

    // First, so that an agent that dies in between still reloads and restarts.
    Mark::Unread.set(job, unit, true)?;
    for affected in job.host.units.iter().filter(|other| is_made_from(other, unit)) {
        Mark::Outdated.set(job, affected, true)?;
    }
    for (path, text) in files {
        job.keep(KIND, &path, &text, 0o644).await?;
    }
    for path in left_over {
        job.take_back(KIND, &path)?;
    }
    Ok(true)
}

/// Whether `unit` is `source`, or an instance of it.
pub fn is_made_from(unit: &Unit, source: &Unit) -> bool {
    let is_instance = |(start, kind): (&str, &str)| {
        unit.name.starts_with(&format!("{start}@")) && unit.name.ends_with(&format!(".{kind}"))
    };
    unit.name == source.name || source.name.split_once("@.").is_some_and(is_instance)
}
