//! Data volumes.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::Invalid;
use crate::text::printable;
use crate::text_type::{checked_string, word_enum};

/// How many hex digits name what a disk holds.
pub const WIPE_DIGITS: usize = 16;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    pub disk: DiskChoice,
    pub mount: String,
    /// What a blank device is formatted with, and what any other must hold. Without it nothing is
    /// formatted, and the filesystem that is found is mounted.
    pub format: Option<Filesystem>,
    /// For a new filesystem.
    pub label: Option<String>,
    #[serde(default)]
    pub options: Vec<String>,
    /// The fingerprint of content that may be destroyed.
    pub wipe: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub noise_is_blank: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DiskChoice {
    /// A path below `/dev`.
    Device(String),
    Match(Box<DiskMatch>),
}

/// A disk must have all that is given.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DiskMatch {
    pub label: Option<String>,
    pub volume_id: Option<String>,
    pub serial: Option<String>,
    pub model: Option<String>,
    pub size: Option<DiskSize>,
    pub min_size: Option<DiskSize>,
    pub max_size: Option<DiskSize>,
    pub rotational: Option<bool>,
}

impl DiskChoice {
    /// Whether it means one particular disk, and not any disk of a kind.
    pub fn is_a_name(&self) -> bool {
        match self {
            Self::Device(_) => true,
            Self::Match(disk) => disk.label.is_some() || disk.volume_id.is_some() || disk.serial.is_some(),
        }
    }
}

/// As the spec has it.
impl fmt::Display for DiskMatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = [
            ("label", self.label.as_deref()),
            ("volumeId", self.volume_id.as_deref()),
            ("serial", self.serial.as_deref()),
            ("model", self.model.as_deref()),
            ("size", self.size.as_ref().map(DiskSize::as_str)),
            ("minSize", self.min_size.as_ref().map(DiskSize::as_str)),
            ("maxSize", self.max_size.as_ref().map(DiskSize::as_str)),
            ("rotational", self.rotational.map(|spins| if spins { "true" } else { "false" })),
        ];
        let given: Vec<String> =
            fields.iter().filter_map(|(name, value)| Some(format!("{name}: {}", (*value)?))).collect();
        write!(f, "{{{}}}", given.join(", "))
    }
}

checked_string!(
    /// Such as `100G` or `1.5TiB`.
    DiskSize,
    |text: &str| match readings(text) {
        Some(_) => Ok(text.split_whitespace().collect()),
        None => Err(Invalid(format!(
            "`{}` is not a size; write one such as 100G, 100GiB or 1.92TB",
            printable(text, 20)
        ))),
    }
);

impl DiskSize {
    /// The numbers of bytes that it may mean, the smaller reading first. Drive makers count `G` and `GB`
    /// in thousands, and clouds and `lsblk` in 1024s. No drive has quite the size on its box.
    pub fn meanings(&self) -> [RangeInclusive<u64>; 2] {
        readings(&self.0).unwrap_or_default().map(|bytes| bytes - bytes / 200..=bytes + bytes / 200)
    }

    pub fn least(&self) -> u64 {
        *self.meanings()[0].start()
    }

    pub fn most(&self) -> u64 {
        *self.meanings()[1].end()
    }
}

fn readings(text: &str) -> Option<[u64; 2]> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    // Three places could be a separator of thousands.
    if whole.is_empty() || whole.len() > 6 || fraction.len() > 2 {
        return None;
    }
    let hundredths: u64 = format!("{whole}{fraction:0<2}").parse().ok().filter(|amount| *amount > 0)?;
    let mut unit = unit.trim_start().chars();
    let power = 2 + "mgt".find(unit.next()?)? as u32;
    let bases: [u128; 2] = match unit.as_str() {
        "" | "b" => [1000, 1024],
        "i" | "ib" => [1024, 1024],
        _ => return None,
    };
    Some(bases.map(|base| (u128::from(hundredths) * base.pow(power) / 100) as u64))
}

word_enum!(Filesystem, "filesystem", { Ext4 => "ext4", Xfs => "xfs", Btrfs => "btrfs" });
