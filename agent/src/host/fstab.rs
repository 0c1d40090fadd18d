//! A volume's line in fstab.

use muster_common::wire::Volume;

use crate::system::mounts::{escape, unescape};

/// Stands above each line that muster wrote, and so may change.
const MARK: &str = "# muster volume\n";

/// What muster's own line says of a mount point.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Line {
    pub uuid: String,
    pub filesystem: String,
    pub options: Vec<String>,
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

/// `fstab` with one line for the volume. If another line has its mount point, that line is the error.
pub fn with_volume(
    fstab: &str,
    volume: &Volume,
    uuid: &str,
    filesystem: &str,
    systemd: bool,
) -> Result<String, String> {
    let source = format!("UUID={uuid}");
    let mut options = volume.options.clone();
    // Busybox would hand systemd's option to the kernel.
    for needed in ["nofail"].into_iter().chain(systemd.then_some("x-systemd.device-timeout=30s")) {
        if !options.iter().any(|option| option.split('=').next() == needed.split('=').next()) {
            options.push(needed.to_owned());
        }
    }
    let ours =
        format!("{source} {} {filesystem} {} 0 0\n", escape(&volume.mount), escape(&options.join(",")));
    let mut placed = false;
    let mut text = String::new();
    for line in fstab.split_inclusive('\n') {
        let fields: Vec<&str> = line.split_whitespace().collect();
        match fields[..] {
            [device, point, _, ..] if is_for(device, point, &volume.mount) => {
                if text.ends_with(MARK) {
                    text += &ours;
                } else if device.replace('"', "") == source || device == volume.device {
                    text += line;
                } else {
                    return Err(line.trim().to_owned());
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
    use super::*;

    #[test]
    fn adds_or_updates_one_line_and_touches_no_other() {
        let volume = Volume {
            device: "/dev/b".into(),
            mount: "/a b".into(),
            format: None,
            options: vec!["noatime".into()],
        };
        let ours = "# muster volume\nUUID=1 /a\\040b xfs noatime,nofail,x-systemd.device-timeout=30s 0 0\n";
        let theirs = "/dev/b /a\\040b/ xfs defaults 0 2\n";
        for (before, after) in [
            ("", Ok(ours.to_owned())),
            (ours, Ok(ours.to_owned())),
            ("#x /a\\040b xfs\n/dev/a  /  ext4", Ok(format!("#x /a\\040b xfs\n/dev/a  /  ext4\n{ours}"))),
            ("# muster volume\nUUID=1 /a\\040b xfs nofail 0 0\n# end\n", Ok(format!("{ours}# end\n"))),
            (theirs, Ok(theirs.to_owned())),
            ("/dev/c /a\\040b ext4 rw\n", Err("/dev/c /a\\040b ext4 rw".to_owned())),
        ] {
            assert_eq!(with_volume(before, &volume, "1", "xfs", true), after);
        }
    }
}
