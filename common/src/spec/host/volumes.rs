//! `volumes`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Distinct, HostScope, HostSection};
use crate::spec::problem::{Path, Problems};
use crate::spec::template::{Template, Values};
use crate::spec::values;
use crate::text::printable;
use crate::wire::{DiskChoice, DiskMatch, DiskSize, Filesystem, Host, Reason, Volume, WIPE_DIGITS};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VolumeEntry {
    /// A path below `/dev`; a template. Use `/dev/disk/by-id/…`, since kernel names move. A volume has
    /// either this or `match`.
    pub device: Option<Template>,
    /// Chooses the one disk that has all of these properties.
    #[serde(rename = "match")]
    pub matching: Option<DiskMatchEntry>,
    /// Where it is mounted.
    pub mount: String,
    /// What a provably blank device is formatted with, and what any other must hold. Without it nothing is
    /// formatted, and the filesystem that is found is mounted.
    pub format: Option<Filesystem>,
    /// The label for a new filesystem; none by default. An existing filesystem keeps its own.
    pub label: Option<String>,
    /// Mount options, such as `noatime`.
    #[serde(default)]
    pub options: Vec<String>,
    /// Destroys what a refused disk holds, once. The value is the fingerprint that the refusal prints, and
    /// fits no other disk or content. Needs `format`.
    pub wipe: Option<String>,
    /// Also takes a device for blank if it reads as random bytes, as a new encrypted EBS volume may. So does
    /// one that you encrypted without a header, so set this only for a volume that was made for the node.
    #[serde(rename = "noiseIsBlank", default, skip_serializing_if = "std::ops::Not::not")]
    pub noise_is_blank: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DiskMatchEntry {
    /// The label of an existing filesystem, on a disk, a partition or a logical volume; a template.
    pub label: Option<Template>,
    /// The volume's id at AWS (`vol-0abc…`), Hetzner (a number) or OpenStack (a UUID); a template.
    pub volume_id: Option<Template>,
    /// The disk's serial number, in any letter case; a template.
    pub serial: Option<Template>,
    /// The disk's whole model name as the kernel has it, in any letter case; a template.
    pub model: Option<Template>,
    /// The disk's size to within 0.5%, such as `100GiB`. `100G` and `100GB` stand for both 100 GiB and
    /// 100,000,000,000 bytes.
    pub size: Option<DiskSize>,
    /// The least size, read as generously as `size`.
    pub min_size: Option<DiskSize>,
    /// The greatest size, read as generously as `size`.
    pub max_size: Option<DiskSize>,
    /// Whether the kernel takes the disk for a spinning one. Many virtual disks claim to be.
    pub rotational: Option<bool>,
}

const ONE_EACH: &str = "give each a disk of its own, by `device`, `volumeId`, `serial` or `label`";

pub(super) fn check(path: &Path, host: &HostSection, paths: &mut Distinct<'_>, problems: &Problems<'_>) {
    for (index, volume) in host.volumes.iter().enumerate() {
        let path = path.key("volumes").index(index);
        paths.claim(&path.key("mount"), values::absolute_path(&volume.mount));
        match (&volume.device, &volume.matching) {
            (Some(device), None) => device.check(&path.key("device"), problems, values::device),
            (None, Some(disk)) => check_match(&path.key("match"), disk, problems),
            (None, None) => problems.error(&path, "a volume needs `device` or `match`"),
            (Some(_), Some(_)) => problems.error(&path.key("match"), "give `device` or `match`, not both"),
        }
        let twin = |other: &&VolumeEntry| {
            (&other.device, &other.matching) == (&volume.device, &volume.matching)
                && !are_subvolumes(&other.options, &volume.options)
        };
        if let Some(other) = host.volumes[..index].iter().find(twin) {
            let other = printable(&other.mount, 80);
            problems.error(&path, format!("this chooses its disk just as {other} does; {ONE_EACH}"));
        }
        for (index, option) in volume.options.iter().enumerate() {
            if option.is_empty() || !option.chars().all(|c| c.is_ascii_graphic() && !",#\\".contains(c)) {
                problems
                    .error(&path.key("options").index(index), "expected one mount option, such as noatime");
            }
        }
        if let Some(Err(cause)) = volume.label.as_ref().map(|label| check_label(label, volume.format)) {
            problems.error(&path.key("label"), cause);
        }
        if let Some(Err(cause)) = volume.wipe.as_ref().map(|wipe| check_wipe(wipe, volume)) {
            problems.error(&path.key("wipe"), cause);
        }
    }
}

fn check_match(path: &Path, disk: &DiskMatchEntry, problems: &Problems<'_>) {
    if *disk == DiskMatchEntry::default() {
        problems.error(path, "names no property; give one such as `volumeId` or `size`");
    }
    let DiskMatchEntry { label, volume_id, serial, model, size, min_size, max_size, .. } = disk;
    for (key, template) in [("label", label), ("serial", serial), ("model", model)] {
        template.iter().for_each(|template| template.check(&path.key(key), problems, property));
    }
    volume_id.iter().for_each(|id| id.check(&path.key("volumeId"), problems, cloud_id));
    if size.is_some() && (min_size.is_some() || max_size.is_some()) {
        problems.error(&path.key("size"), "give `size` or a range, not both");
    }
    if matches!((min_size, max_size), (Some(min), Some(max)) if min.least() > max.most()) {
        problems.error(&path.key("minSize"), "is above `maxSize`");
    }
}

fn check_label(label: &str, format: Option<Filesystem>) -> Result<(), String> {
    let format =
        format.ok_or("is for a new filesystem and needs `format`; `match.label` finds an old one")?;
    let longest = match format {
        Filesystem::Ext4 => 16,
        Filesystem::Xfs => 12,
        Filesystem::Btrfs => 254,
    };
    let plain = label.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if plain && label.len() <= longest && label.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return Ok(());
    }
    Err(format!("a label for {format} has up to {longest} letters, digits and inner `-_.`"))
}

fn check_wipe(wipe: &str, volume: &VolumeEntry) -> Result<(), &'static str> {
    if wipe.trim().len() != WIPE_DIGITS || !wipe.trim().chars().all(|c| c.is_ascii_hexdigit()) {
        Err("expected the fingerprint that the node prints when it refuses the disk")
    } else if volume.format.is_none() {
        Err("needs `format`, to say what the disk holds afterwards")
    } else if volume.matching.as_ref().is_some_and(|disk| disk.label.is_some()) {
        Err("would erase the label that `match` finds the disk by; choose the disk in another way")
    } else {
        Ok(())
    }
}

fn property(text: &str) -> Result<String, String> {
    let text = text.trim();
    if (1..=255).contains(&text.len()) && text.chars().all(|c| matches!(c, ' '..='~') && !"\"\\".contains(c))
    {
        return Ok(text.to_owned());
    }
    Err(format!("`{}` is not plain ASCII text without quotes and backslashes", printable(text, 80)))
}

fn cloud_id(text: &str) -> Result<String, String> {
    let id = text.trim().to_ascii_lowercase();
    if (1..=64).contains(&id.len()) && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Ok(id);
    }
    Err(format!("`{}` is not a volume's id, which has letters, digits and `-`", printable(text, 80)))
}

/// Several mounts of one btrfs filesystem are no mistake.
fn are_subvolumes(options: &[String], other: &[String]) -> bool {
    options.iter().chain(other).any(|option| option.starts_with("subvol"))
}

pub(super) fn resolve(scope: &HostScope<'_>, host: &mut Host) -> Result<(), Reason> {
    let mount_of = |volume: &VolumeEntry| values::absolute_path(&volume.mount).unwrap_or_default();
    for volume in scope.merged(|host| &host.volumes, mount_of) {
        let mount = mount_of(volume);
        let disk = choice(scope.values, &format!("volume {mount}"), volume)?;
        if let Some(other) = host.volumes.iter().find(|other| other.disk == disk)
            && !are_subvolumes(&other.options, &volume.options)
        {
            let cause = format!("the volumes {} and {mount} choose the same disk", other.mount);
            return Err(Reason::new(cause).with_fix(ONE_EACH));
        }
        host.volumes.push(Volume {
            disk,
            mount,
            format: volume.format,
            label: volume.label.clone(),
            options: volume.options.clone(),
            wipe: volume.wipe.as_ref().map(|wipe| wipe.trim().to_ascii_lowercase()),
            noise_is_blank: volume.noise_is_blank,
        });
    }
    host.volumes.sort_by(|a, b| a.mount.cmp(&b.mount));
    Ok(())
}

fn choice(values: Values<'_>, name: &str, volume: &VolumeEntry) -> Result<DiskChoice, Reason> {
    let text = |template: &Option<Template>, parse: fn(&str) -> Result<String, String>| {
        template.as_ref().map(|template| values.field(name, template, parse)).transpose()
    };
    if let Some(device) = text(&volume.device, values::device)? {
        return Ok(DiskChoice::Device(device));
    }
    let disk = volume.matching.clone().ok_or_else(|| Reason::new(format!("{name} has no disk")))?;
    Ok(DiskChoice::Match(Box::new(DiskMatch {
        label: text(&disk.label, property)?,
        volume_id: text(&disk.volume_id, cloud_id)?,
        serial: text(&disk.serial, property)?,
        model: text(&disk.model, property)?,
        size: disk.size,
        min_size: disk.min_size,
        max_size: disk.max_size,
        rotational: disk.rotational,
    })))
}
