//! Telling this machine from one that was given a copy of its disk.

use muster_common::wire::Mark;

use super::{Root, fs};

/// Absent until the machine has a network interface. The machine id would not do: images carry it along.
pub fn mark(root: &Root) -> Option<Mark> {
    let interfaces = fs::list(&root.at("/sys/class/net")).ok()?;
    let read = |path: std::path::PathBuf| Some(std::fs::read_to_string(path).ok()?.trim().to_owned());
    let ethernet = interfaces.into_iter().filter_map(|folder| {
        let order = (!folder.join("device").exists(), read(folder.join("ifindex"))?.parse::<u32>().ok()?);
        (read(folder.join("type"))? == "1").then_some((order, read(folder.join("address"))?))
    });
    // A real one if there is any, and the earliest: a CNI's come later, with new addresses at each boot.
    let (_, mac) = ethernet.min()?;
    Some(Mark::of(&(root.text("/sys/class/dmi/id/product_uuid") + &mac)))
}

pub fn boot(root: &Root) -> Mark {
    Mark::of(&root.text("/proc/sys/kernel/random/boot_id"))
}
