//! `volumes`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Distinct, HostScope, HostSection};
use crate::spec::problem::{Path, Problems};
use crate::spec::template::Template;
use crate::spec::values;
use crate::wire::{Filesystem, Host, Reason, Volume};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VolumeEntry {
    /// A path below `/dev`. Use `/dev/disk/by-id/…`, since kernel names move.
    pub device: Template,
    /// Where it is mounted.
    pub mount: String,
    /// What a provably blank device is formatted with. Without it nothing is formatted.
    pub format: Option<Filesystem>,
    /// Mount options, such as `noatime`.
    #[serde(default)]
    pub options: Vec<String>,
}

pub(super) fn check(path: &Path, host: &HostSection, paths: &mut Distinct<'_>, problems: &Problems<'_>) {
    for (index, volume) in host.volumes.iter().enumerate() {
        let path = path.key("volumes").index(index);
        paths.claim(&path.key("mount"), values::absolute_path(&volume.mount));
        volume.device.check(&path.key("device"), problems, values::device);
        for (index, option) in volume.options.iter().enumerate() {
            if option.is_empty() || !option.chars().all(|c| c.is_ascii_graphic() && !",#\\".contains(c)) {
                problems
                    .error(&path.key("options").index(index), "expected one mount option, such as noatime");
            }
        }
    }
}

pub(super) fn resolve(scope: &HostScope<'_>, host: &mut Host) -> Result<(), Reason> {
    let mount_of = |volume: &VolumeEntry| values::absolute_path(&volume.mount).unwrap_or_default();
    for volume in scope.merged(|host| &host.volumes, mount_of) {
        let mount = mount_of(volume);
        let device = scope.values.field(&format!("volume {mount}"), &volume.device, values::device)?;
        host.volumes.push(Volume { device, mount, format: volume.format, options: volume.options.clone() });
    }
    host.volumes.sort_by(|a, b| a.mount.cmp(&b.mount));
    Ok(())
}
