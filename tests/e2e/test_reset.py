"""A cluster is deleted, and its machine is cleaned and used again."""

from e2e.checks import assert_works, runs_distro
from harness.cluster import Cluster


def test_delete_reset_and_enroll_again(cluster: Cluster) -> None:
    distro = cluster.distro
    data = {"k0s": "/var/lib/k0s", "k3s": "/var/lib/rancher/k3s"}[distro.name]
    device = cluster.lab.add_blank_device("data")
    host = {
        "volumes": [{"device": device, "mount": f"{data}/mine", "format": "ext4"}],
        "hooks": {"reset": {"before": ["echo a >>/srv/hooks"], "after": ["echo z >>/srv/hooks"]}},
    }
    cluster.apply({"all": {"role": "single"}}, host=host)
    node = cluster.machine("solo", "all")
    node.attach(device)
    node.boot()
    first = assert_works(cluster, [node], [node]).field("{.metadata.uid}", "namespace/kube-system")
    node.run("sh", "-c", f"echo precious >{data}/mine/file")
    node.run("iptables", "-A", "INPUT", "-s", "10.77.0.200", "-j", "DROP")
    for rule in ("-N KUBE-SERVICES", "-A KUBE-SERVICES -j RETURN", "-A OUTPUT -j KUBE-SERVICES"):
        node.run("iptables", "-t", "nat", *rule.split())

    for _ in range(2):
        cluster.muster.run("delete", "lab", "--yes")
    assert "--yes" in node.run("muster-agent", "reset", check=False).stderr
    assert runs_distro(cluster, node)
    node.run("cp", "/usr/local/bin/muster-agent", "/srv/agent")
    said = node.run("muster-agent", "reset", "--yes")
    again = node.run("/srv/agent", "reset", "--yes")

    print(said.stderr, said.stdout, again.stdout, node.run("find", data).stdout)
    assert f"Left {data}/mine, which is mounted" in said.stdout
    assert node.read("/srv/hooks") == "a\nz\n"
    assert not runs_distro(cluster, node)
    assert not node.succeeds("pgrep", "containerd|muster-agent|sleep")
    assert node.run("ls", "-A", "/usr/local/bin").stdout == ""
    assert not node.succeeds("test", "-e", "/var/lib/muster")
    units = node.run("systemctl", "list-unit-files").stdout
    assert "muster" not in units
    assert distro.name not in units
    files = node.run("find", data, "-type", "f", "-not", "-name", "left-by-reset").stdout.split()
    assert set(files) == {f"{data}/mine/file", f"{distro.image_folder}/lab.tar"}
    assert [line for line in node.read("/proc/mounts").splitlines() if distro.name in line] == [
        line for line in node.read("/proc/mounts").splitlines() if f"{data}/mine" in line
    ]
    rules = node.run("iptables-save").stdout
    assert "10.77.0.200" in rules
    assert "KUBE-" not in rules

    cluster.apply({"all": {"role": "single"}}, host=host)
    node.run("sh", stdin=cluster.user_data("all"))
    second = assert_works(cluster, [node], [node]).field("{.metadata.uid}", "namespace/kube-system")
    assert second != first
    assert node.read(f"{data}/mine/file") == "precious\n"
