//! `mounts` and `fs_setup`, as `volumes`. Only `fs_setup` lets muster format a disk, and then only a blank one.

use crate::import::draft::Draft;
use crate::import::input::Item;
use crate::import::machine::comma_separated;
use crate::import::notes::Notes;

const NO_DISK: [&str; 8] = ["nfs", "nfs4", "cifs", "tmpfs", "swap", "9p", "virtiofs", "none"];
const BY_ID: [(&str, &str); 3] =
    [("UUID=", "by-uuid"), ("PARTUUID=", "by-partuuid"), ("PARTLABEL=", "by-partlabel")];

pub fn convert(config: &Item, host: &mut Draft, notes: &mut Notes) {
    let (filesystems, mut used) = (config.items_at("fs_setup"), Vec::new());
    for mount in config.items_at("mounts") {
        // By position, so blanks count.
        let fields = mount.children();
        let text = |index: usize| fields.get(index).and_then(Item::text).unwrap_or_default();
        let is_bind = text(3).split(',').any(|option| option == "bind");
        let device = device(text(0));
        if !text(1).starts_with('/') || NO_DISK.contains(&text(2)) || is_bind || device.is_none() {
            notes.leave_out(&mount, "`host.volumes` mounts only disks, by device or label; for this, put a mount unit in `host.units`");
            continue;
        }
        let (device, label) = (device.unwrap_or_default(), text(0).strip_prefix("LABEL="));
        let made = filesystems.iter().find(|made| {
            let is_whole = made
                .get("partition")
                .is_none_or(|partition| ["none", "auto", "any"].iter().any(|word| partition.says(word)));
            let named = made.text_at("device").and_then(|name| self::device(&name));
            is_whole
                && named.is_some_and(|named| {
                    named == device || (label.is_some() && made.text_at("label").as_deref() == label)
                })
        });
        let mut volume = Draft::default().from(&mount);
        match (made, label) {
            (Some(made), _) => {
                let whole = made.text_at("device").and_then(|name| self::device(&name)).unwrap_or_default();
                let from =
                    ["device", "partition"].iter().filter_map(|key| made.get(key)).chain([fields[0].clone()]);
                volume.set("device", Draft { from: from.collect(), ..Draft::text(whole) });
                volume.set_from("format", made, "filesystem");
                volume.set_from("label", made, "label");
                made.usual("overwrite", &["false"]);
                notes.leave_out_keys(
                    made,
                    &[(
                        "overwrite",
                        "muster formats only a blank disk; a refusal says how to `wipe` another",
                    )],
                );
                used.push(made);
            }
            (None, Some(label)) => volume.at("match").set("label", Draft::text(label).from(&fields[0])),
            (None, None) => volume.set("device", Draft::text(device).from(&fields[0])),
        }
        volume.set("mount", Draft::carry(&fields[1]));
        for (option, text) in fields.get(3).map(comma_separated).unwrap_or_default() {
            match &*text {
                "defaults" => option.account(),
                "nofail" => notes.leave_out(
                    &option,
                    "there is no `nofail`: the agent waits for a volume, and the node does not start without it",
                ),
                _ => volume.at("options").add(Draft::carry(&option)),
            }
        }
        // The agent finds the filesystem's type, and chooses the last two fields of fstab.
        let usual = ["", "auto", "ext2", "ext3", "ext4", "xfs", "btrfs", "vfat", "0", "1", "2"];
        [2, 4, 5]
            .into_iter()
            .filter(|index| usual.contains(&text(*index)))
            .filter_map(|index| fields.get(index))
            .for_each(Item::account);
        host.at("volumes").push(volume);
    }
    for unused in filesystems.iter().filter(|made| !used.iter().any(|other| other.is(made))) {
        notes.leave_out(
            unused,
            "muster formats only a whole disk that it mounts; add one to `host.volumes`, with `format`",
        );
    }
}

/// Nothing for a name such as `ephemeral0`, which only the cloud's metadata explains.
fn device(name: &str) -> Option<String> {
    let by_id = BY_ID
        .iter()
        .find_map(|(prefix, folder)| Some(format!("/dev/disk/{folder}/{}", name.strip_prefix(prefix)?)));
    match name {
        _ if name.starts_with("/dev/") || name.starts_with("LABEL=") => Some(name.to_owned()),
        _ if ["sd", "vd", "xvd", "nvme"].iter().any(|start| name.starts_with(start)) => {
            Some(format!("/dev/{name}"))
        }
        _ => by_id,
    }
}
