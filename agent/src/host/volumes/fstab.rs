//! A volume's line in fstab.

use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result};
use muster_common::wire::Volume;

use super::device::Device;
use super::probe::Signature;
use crate::halt::Halt;
use crate::init::Init;
use crate::system::mounts::{escape, unescape};
use crate::system::{Root, fs};

pub const PATH: &str = "/etc/fstab";
/// Stands above each line that muster wrote, and so may change.
const MARK: &str = "# muster volume\n";

/// What muster's own line says of a mount point.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Line {
    pub uuid: String,
    pub filesystem: String,
    pub options: Vec<String>,
}

pub fn read(root: &Root) -> Result<String> {
    String::from_utf8(fs::read(&root.at(PATH))?.unwrap_or_default()).context("/etc/fstab is not UTF-8")
}

pub fn write(root: &Root, text: &str) -> Result<()> {
    let path = root.at(PATH).canonicalize().unwrap_or_else(|_| root.at(PATH));
    let mode = path.metadata().map_or(0o644, |metadata| metadata.mode() & 0o777);
    fs::ensure(&path, text.as_bytes(), mode).map(drop)
}

/// The whole file as it must be for this volume, unless it is so already.
pub fn changed_for(
    root: &Root,
    volume: &Volume,
    device: &Device,
    found: &Signature,
) -> Result<Option<String>, Halt> {
    let present = read(root)?;
    let is_device = |source: &str| match source.split_once('=') {
        Some(("UUID", uuid)) => found.uuid.as_deref() == Some(uuid),
        Some(("LABEL", label)) => found.label.as_deref() == Some(label),
        Some(("PARTUUID", id)) => {
            Device::find(root, &format!("/dev/disk/by-partuuid/{id}")).as_ref() == Some(device)
        }
        _ => Device::find(root, source).as_ref() == Some(device),
    };
    match with_volume(&present, volume, found, &is_device, Init::detect(root) == Some(Init::Systemd)) {
        Ok(text) => Ok((text != present).then_some(text)),
        Err(source) => {
            Err(Halt::failed(format!("{PATH} mounts {source} at {}", volume.mount), "remove that line"))
        }
    }
}

pub fn own_line(fstab: &str, mount: &str) -> Option<Line> {
    fstab.split(MARK).skip(1).find_map(|marked| {
        let fields: Vec<&str> = marked.lines().next()?.split_whitespace().collect();
        let [source, point, filesystem, ref rest @ ..] = fields[..] else { return None };
        is_for(source, point, mount).then(|| Line {
            uuid: source.trim_start_matches("UUID=").replace('"', ""),
            filesystem: filesystem.to_owned(),
            options: unescape(rest.first().unwrap_or(&"defaults")).split(',').map(str::to_owned).collect(),
        })
    })
}

fn is_for(source: &str, point: &str, mount: &str) -> bool {
    !source.starts_with('#') && unescape(point).trim_end_matches('/') == mount
}

/// `fstab` with one line for the volume. If another line has its mount point, that line's source is the
/// error, unless it is the volume's device.
fn with_volume(
    fstab: &str,
    volume: &Volume,
    found: &Signature,
    is_device: &dyn Fn(&str) -> bool,
    systemd: bool,
) -> Result<String, String> {
    let (uuid, filesystem) = (found.uuid.as_deref().unwrap_or_default(), found.filesystem());
    let mut options = volume.options.clone();
    // Busybox would hand systemd's option to the kernel.
    for needed in ["nofail"].into_iter().chain(systemd.then_some("x-systemd.device-timeout=30s")) {
        if !options.iter().any(|option| option.split('=').next() == needed.split('=').next()) {
            options.push(needed.to_owned());
        }
    }
    let ours =
        format!("UUID={uuid} {} {filesystem} {} 0 0\n", escape(&volume.mount), escape(&options.join(",")));
    let mut placed = false;
    let mut text = String::new();
    for line in fstab.split_inclusive('\n') {
        let fields: Vec<&str> = line.split_whitespace().collect();
        match fields[..] {
            [device, point, _, ..] if is_for(device, point, &volume.mount) => {
                if text.ends_with(MARK) {
                    text += &ours;
                } else if is_device(&unescape(device).replace('"', "")) {
                    text += line;
                } else {
                    return Err(device.to_owned());
                }
                placed = true;
            }
            _ => text += line,
        }
    }
    if !placed {
        text += if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        text += MARK;
        text += &ours;
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use muster_common::wire::DiskChoice;

    use super::*;

    #[test]
    fn adds_or_updates_one_line_and_touches_no_other() {
        let volume = Volume {
            disk: DiskChoice::Device("/dev/b".into()),
            label: None,
            wipe: None,
            noise_is_blank: false,
            mount: "/a b".into(),
            format: None,
            options: vec!["noatime".into()],
        };
        let ours = "# muster volume\nUUID=1 /a\\040b xfs noatime,nofail,x-systemd.device-timeout=30s 0 0\n";
        let found = Signature { kind: Some("xfs".into()), uuid: Some("1".into()), ..Signature::default() };
        let theirs = "/dev/b /a\\040b/ xfs defaults 0 2\n";
        for (before, after) in [
            ("", Ok(ours.to_owned())),
            (ours, Ok(ours.to_owned())),
            ("#x /a\\040b xfs\n/dev/a  /  ext4", Ok(format!("#x /a\\040b xfs\n/dev/a  /  ext4\n{ours}"))),
            ("# muster volume\nUUID=1 /a\\040b xfs nofail 0 0\n# end\n", Ok(format!("{ours}# end\n"))),
            (theirs, Ok(theirs.to_owned())),
            ("/dev/c /a\\040b ext4 rw\n", Err("/dev/c".to_owned())),
        ] {
            assert_eq!(with_volume(before, &volume, &found, &|source| source == "/dev/b", true), after);
        }
    }
}
