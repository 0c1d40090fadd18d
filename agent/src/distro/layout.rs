//! Where each distro keeps things.

use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use muster_common::distro::{Distro, Role};
use muster_common::image::{data_folder, traces};

use crate::system::{Root, fs};

pub struct Layout {
    pub data: &'static str,
    /// Further folders that hold a node's state.
    pub other_state: &'static [&'static str],
    /// Holds the runtime's socket and containers' mounts.
    pub run: &'static str,
    /// The rest are relative to `data`. Image bundles may be placed here before the distro is.
    pub images: &'static str,
    /// Each shows that the distro has run here.
    pub traces: &'static [&'static str],
    /// The datastore of the role `single`.
    pub sqlite: &'static str,
    /// What etcd makes, in this order, when it becomes a member.
    etcd: &'static [&'static str],
    /// Left by a member that etcd has removed. At its next start it would join again by itself.
    pub tombstone: Option<&'static str>,
    /// What gets a kubelet into its cluster. Without them it enters anew, with the join token.
    pub ties: &'static [&'static str],
    /// The volumes of the distro's own storage class, which outlive its state.
    pub storage: Option<&'static str>,
    /// A controller's, then a worker's.
    pub services: [&'static str; 2],
}

const K0S: Layout = Layout {
    data: data_folder(Distro::K0s),
    other_state: &[],
    run: "/run/k0s",
    images: "images",
    traces: traces(Distro::K0s),
    sqlite: "db/state.db",
    etcd: &["etcd/member/snap/db", "etcd/member/wal"],
    ties: &["kubelet.conf", "kubelet/pki/kubelet-client-current.pem", "worker-profile.yaml"],
    tombstone: None,
    storage: None,
    services: ["k0scontroller", "k0sworker"],
};

const K3S: Layout = Layout {
    data: data_folder(Distro::K3s),
    other_state: &["/var/lib/kubelet"],
    run: "/run/k3s",
    images: "agent/images",
    traces: traces(Distro::K3s),
    sqlite: "server/db/state.db",
    etcd: &["server/db/etcd/member/wal"],
    ties: &["agent/client-kubelet.crt", "agent/etc/k3s-agent-load-balancer.json"],
    tombstone: Some("server/db/etcd/tombstone"),
    storage: Some("storage"),
    services: ["k3s", "k3s-agent"],
};

impl Layout {
    pub fn of(distro: Distro) -> &'static Self {
        match distro {
            Distro::K0s => &K0S,
            Distro::K3s => &K3S,
        }
    }

    pub fn service(&self, role: Role) -> &'static str {
        self.services[usize::from(!role.is_controller())]
    }

    pub fn in_data(&self, relative: &str) -> String {
        format!("{}/{relative}", self.data)
    }

    pub fn has_etcd_data(&self, root: &Root) -> bool {
        self.etcd.iter().any(|path| root.at(self.in_data(path)).exists())
    }

    /// With the database alone, k0s would skip joining and etcd would begin a cluster of its own.
    pub fn has_whole_etcd_data(&self, root: &Root) -> bool {
        self.etcd.iter().all(|path| root.at(self.in_data(path)).exists())
    }

    /// When etcd or SQLite last wrote, in nanoseconds; 0 if neither has.
    pub fn datastore_written(&self, root: &Root) -> u64 {
        let logs = self.etcd.last().and_then(|wal| fs::list(&root.at(self.in_data(wal))).ok());
        let sqlite = ["", "-wal"].map(|ending| root.at(self.in_data(self.sqlite) + ending));
        let written = |file: PathBuf| file.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok();
        logs.into_iter()
            .flatten()
            .chain(sqlite)
            .filter_map(written)
            .max()
            .map_or(0, |at| at.as_nanos() as u64)
    }

    pub fn state_folders(&self) -> impl Iterator<Item = &'static str> {
        [self.data].into_iter().chain(self.other_state.iter().copied())
    }
}
