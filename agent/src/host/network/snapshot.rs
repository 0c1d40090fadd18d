//! Addresses and routes that no file may account for, such as those from an initramfs or a person.

use serde::{Deserialize, Serialize};

use super::plan::{Target, ip};
use crate::system::Root;

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// They would not have outlived this boot anyway.
    boot: String,
    /// Arguments for `ip`.
    commands: Vec<String>,
}

/// What marks an address of a manager or DHCP client, which must bring it back itself.
const OWNED: [&str; 2] = ["dynamic", "noprefixroute"];

fn boot_id(root: &Root) -> String {
    root.text("/proc/sys/kernel/random/boot_id")
}

impl Snapshot {
    pub async fn take(root: &Root, targets: &[Target]) -> Self {
        let mut commands = Vec::new();
        for Target { name, .. } in targets {
            let addresses = ip(root, &format!("-o address show dev {name}")).await;
            let lasting = addresses.lines().filter(|line| {
                line.contains("scope global") && !OWNED.iter().any(|mark| line.contains(mark))
            });
            let lasting: Vec<_> = lasting.filter_map(|line| line.split_whitespace().nth(3)).collect();
            if lasting.is_empty() {
                continue;
            }
            commands.push(format!("link set dev {name} up"));
            commands.extend(lasting.iter().map(|address| format!("address add {address} dev {name}")));
            for family in ["-4", "-6"] {
                let routes = ip(root, &format!("{family} route show dev {name}")).await;
                // A route that names its protocol has an owner to bring it back. Gateways come last.
                for route in routes.lines().rev().filter(|route| !route.contains("proto ")) {
                    commands.push(format!("{family} route add {} dev {name}", route.replace("linkdown", "")));
                }
            }
        }
        Self { boot: boot_id(root), commands }
    }

    /// What is there already is refused by the kernel, and so stays as it is.
    pub async fn restore(&self, root: &Root) {
        if self.boot == boot_id(root) {
            for command in &self.commands {
                ip(root, command).await;
            }
        }
    }
}
