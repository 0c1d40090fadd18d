"""Where k0s keeps its files."""

from pathlib import Path

from standin.etcd import Etcd
from standin.flags import Flags
from standin.pki import Pair

RUN = Path("/run/k0s")


class Layout:
    def __init__(self, flags: Flags) -> None:
        self.data = Path(flags.text("data-dir", "/var/lib/k0s"))
        self.pki = self.data / "pki"
        self.admin_kubeconfig = self.pki / "admin.conf"
        self.etcd = Etcd(self.pki / "etcd/ca.crt", Pair.at(self.pki / "apiserver-etcd-client"))
        self.etcd_data = self.data / "etcd"
        self.sqlite = self.data / "db/state.db"
        self.own_peer_address = RUN / "peer-address"
        self.kubelet_root = Path(flags.text("kubelet-root-dir") or self.data / "kubelet")
        self.kubelet_kubeconfig = self.data / "kubelet.conf"
        both = self.kubelet_root / "pki/kubelet-client-current.pem"
        self.kubelet_identity = Pair(both, both)
