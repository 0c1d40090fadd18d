//! The places on a machine's disk that both the agent and `muster bake` must know.

use crate::distro::Distro;

/// The agent's state.
pub const STATE: &str = "/var/lib/muster";
/// Binaries and archives that came with the image, each named by its digest.
pub const BAKED_FILES: &str = "/var/lib/muster/baked/files";

/// In a folder of the distro's: what an earlier life of the node has left.
pub const ASIDE: &str = ".muster-aside";

/// Emptied, so that each clone makes its own.
pub const MACHINE_ID: &str = "/etc/machine-id";
/// Where systemd would find the old id again. A link to [`MACHINE_ID`] is as it should be.
pub const FALLBACK_MACHINE_ID: &str = "/var/lib/dbus/machine-id";

/// The names of documents in [`STATE`].
pub mod document {
    pub const CONFIG: &str = "config.json";
    pub const TOKEN: &str = "token";
    pub const KEY: &str = "node.key";
    pub const HARDWARE: &str = "hardware.json";
    pub const IDENTITY: &str = "identity.json";
}

pub const fn data_folder(distro: Distro) -> &'static str {
    match distro {
        Distro::K0s => "/var/lib/k0s",
        Distro::K3s => "/var/lib/rancher/k3s",
    }
}

/// Relative to the data folder. Each shows that the distro has run here.
pub const fn traces(distro: Distro) -> &'static [&'static str] {
    match distro {
        Distro::K0s => &["etcd/member", "db/state.db", "pki/ca.key", "kubelet.conf"],
        Distro::K3s => &[
            "server/db/etcd",
            "server/db/state.db",
            "server/tls/server-ca.key",
            "server/token",
            "agent/client-kubelet.crt",
        ],
    }
}

/// A disk with any of these holds a cluster's keys or a node's place in it, and must not be cloned.
pub fn cluster_state() -> impl Iterator<Item = (Distro, String)> {
    Distro::ALL.iter().flat_map(|&distro| {
        let names = traces(distro).iter().chain(&[ASIDE]);
        names.map(move |name| (distro, format!("{}/{name}", data_folder(distro))))
    })
}
