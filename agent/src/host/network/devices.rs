//! The kernel's interfaces, as `/sys` shows them.

use muster_common::wire::{InterfaceMatch, is_plain_interface_name};

use crate::halt::Halt;
use crate::system::{Root, fs};

const FOLDER: &str = "/sys/class/net";

pub struct Device<'a> {
    root: &'a Root,
    pub name: String,
}

impl<'a> Device<'a> {
    pub fn named(root: &'a Root, name: &str) -> Option<Self> {
        Some(Self { root, name: name.to_owned() }).filter(|device| device.has("ifindex"))
    }

    pub fn read(&self, attribute: &str) -> String {
        self.root.text(format!("{FOLDER}/{}/{attribute}", self.name)).trim().to_owned()
    }

    fn has(&self, attribute: &str) -> bool {
        self.root.at(format!("{FOLDER}/{}/{attribute}", self.name)).symlink_metadata().is_ok()
    }

    pub fn is_up(&self) -> bool {
        u32::from_str_radix(self.read("flags").trim_start_matches("0x"), 16).is_ok_and(|flags| flags & 1 == 1)
    }

    /// The managers match only the MAC that hardware came with, which no VLAN or bond on top of it has.
    pub fn has_permanent_mac(&self) -> bool {
        self.has("device") && self.read("addr_assign_type") == "0"
    }

    /// Until udev is done with a new interface, its name may change.
    fn has_final_name(&self) -> bool {
        !self.root.at("/run/udev/control").exists()
            || self.root.at(format!("/run/udev/data/n{}", self.read("ifindex"))).exists()
    }

    /// Among interfaces with one MAC, the higher is the one that addresses belong on.
    fn rank(&self) -> (bool, bool, bool) {
        (!self.has("master"), self.has("device"), !self.read("uevent").contains("DEVTYPE=vlan"))
    }
}

/// `None` until it has appeared.
pub fn find<'a>(root: &'a Root, matching: &InterfaceMatch) -> Result<Option<Device<'a>>, Halt> {
    let device = match matching {
        InterfaceMatch::Name(name) => Device::named(root, name),
        InterfaceMatch::Mac(mac) => with_mac(root, mac)?.filter(Device::has_final_name),
    };
    match device {
        Some(device) if !is_plain_interface_name(&device.name) => Err(Halt::failed(
            format!("{matching} has a name that cannot be written into a file"),
            "rename it with letters and digits only",
        )),
        Some(device) if device.has("master") => Err(Halt::failed(
            format!("{matching} is a port of a bond or bridge"),
            "describe the bond or bridge instead",
        )),
        device => Ok(device),
    }
}

fn with_mac<'a>(root: &'a Root, mac: &str) -> Result<Option<Device<'a>>, Halt> {
    let paths = fs::list(&root.at(FOLDER))?;
    let all = paths.iter().filter_map(|path| Device::named(root, path.file_name()?.to_str()?));
    let mut found: Vec<_> = all.filter(|device| device.read("address") == mac).collect();
    let best = found.iter().map(Device::rank).max();
    found.retain(|device| Some(device.rank()) == best);
    if let [one, other, ..] = &found[..] {
        let cause = format!("both {} and {} have the MAC {mac}", one.name, other.name);
        return Err(Halt::failed(cause, "name one of them with `interface`"));
    }
    Ok(found.pop())
}
