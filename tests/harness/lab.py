"""A lab: the machines of one distro on one network."""

from types import TracebackType

from harness import paths
from harness.distros import Distro
from harness.node import Node
from harness.sandbox import Sandbox

FIRST_NODE = 11


class Lab:
    def __init__(self, distro: Distro, *, detached: bool = False) -> None:
        self.distro = distro
        self.sandbox = Sandbox.create(detached=detached)
        self.nodes: list[Node] = []

    def __enter__(self) -> "Lab":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.sandbox.destroy()

    def add_node(self, name: str, user_data: str = "") -> Node:
        """Makes a machine, which stays off until it is booted."""
        number = FIRST_NODE + len(self.nodes)
        node = Node(self.sandbox, name, number)
        node.disk.seed(name, user_data)
        node.disk.prepare_offline(self.distro, pod_subnet=f"10.244.{number}.0/24")
        if not self.distro.real_binary:
            node.share(paths.KUBE_BIN, "/usr/libexec/standin/kube")
            node.share(paths.COMPONENTS, "/usr/libexec/standin/debian")
        self.sandbox.add_host_name(name, node.ip)
        self.nodes.append(node)
        return node

    def add_blank_device(self, name: str, megabytes: int = 64, *, partitions: bool = False) -> str:
        """Returns the path of a new loop device, for `Node.attach`."""
        image = paths.RUN / "disks" / name
        image.parent.mkdir(exist_ok=True)
        with image.open("xb") as file:
            file.truncate(megabytes << 20)
        # Without it, partitions that a node adds would outlast the device.
        scan = ["--partscan"] if partitions else []
        return self.sandbox.run("losetup", "--find", "--show", *scan, image).stdout.strip()
