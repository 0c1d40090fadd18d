"""Each format of user-data, read by the real cloud-init and Ignition."""

import json
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from pathlib import Path

import pytest

from e2e.checks import assert_works, k0s_only
from harness import paths
from harness.cluster import Cluster, pools
from harness.commands import run
from harness.coordinator import Json
from harness.node import Node, boot
from harness.waiting import wait_for
from qemu.machine import IMAGE, PATIENCE, Drive, Machine

pytestmark = k0s_only

# No controller boots, so no distro starts.
OPEN_POOL: dict[str, Json] = {
    "control": {"role": "controller", "count": 1},
    "workers": {"role": "worker"},
}
SEED = "/var/lib/cloud/seed/nocloud"
IGNITION = "/usr/lib/dracut/modules.d/30ignition/ignition"
TOOLS = ("ignition", "libarchive-tools", "python3-pycdlib", "genisoimage")

# muster's script must come after it, which the file's absence shows.
THEIR_COMMAND = "test -e /var/lib/muster || echo Grüße >/srv/theirs"
THEIR_CLOUD_CONFIG = f"#cloud-config\nruncmd:\n  - {THEIR_COMMAND}\n"
THEIR_IGNITION = {
    "ignition": {"version": "3.2.0"},
    "storage": {"files": [{"path": "/srv/theirs", "contents": {"source": "data:,mine"}}]},
}


def saved(name: str, text: str) -> str:
    (paths.RUN / name).write_text(text)
    return str(paths.RUN / name)


def their_mime() -> str:
    message = MIMEMultipart()
    message.attach(MIMEText(THEIR_CLOUD_CONFIG, "cloud-config", "utf-8"))
    return message.as_string(unixfrom=True)


def seed(cluster: Cluster, name: str, *options: str) -> Path:
    cluster.user_data("workers", "--format=nocloud", f"--out={paths.RUN / name}", *options)
    return paths.RUN / name


def enrolled(cluster: Cluster) -> set[str]:
    return {node["name"] for node in cluster.muster.get("nodes")}


def assert_valid(node: Node) -> None:
    """cloud-init's schema, on the cloud-config that it made of the user-data."""
    assert "Valid schema" in node.run("cloud-init", "schema", "--system").stdout


def test_a_cluster_from_a_merged_cloud_config_and_an_embedded_agent(cluster: Cluster) -> None:
    cluster.apply(pools(1, 1))
    theirs = saved("theirs.yaml", THEIR_CLOUD_CONFIG.replace("\n", "\r\n"))
    control = cluster.machine("control", "control", f"--merge={theirs}")
    worker = cluster.machine("worker", "workers", "--embed-agent")
    worker.disk.delete("/usr/bin/curl")

    boot(control, worker)

    assert_works(cluster, [control], [control, worker])
    assert control.read("/srv/theirs") == "Grüße\n"
    assert_valid(control)


def test_a_script_or_a_mime_file_is_merged_and_one_seed_makes_two_nodes(cluster: Cluster) -> None:
    cluster.apply(OPEN_POOL)
    script = saved("theirs.sh", f"#!/bin/sh\n{THEIR_COMMAND}\n")
    folder = seed(cluster, "seed", f"--merge={saved('theirs.mime', their_mime())}")
    nodes = [cluster.lab.add_node(name) for name in ("first", "second")]
    for node in nodes:
        node.disk.write("/etc/hostname", "same\n")
        for file in folder.iterdir():
            node.disk.write(f"{SEED}/{file.name}", file.read_bytes(), 0o600)
    nodes.append(cluster.machine("scripted", "workers", f"--merge={script}"))

    boot(*nodes)

    wait_for("three nodes", lambda: len(enrolled(cluster)) == 3)
    assert sorted(name[:4] for name in enrolled(cluster)) == ["same", "same", "scri"]
    assert [node.read("/srv/theirs") for node in nodes] == ["Grüße\n"] * 3
    assert_valid(nodes[0])


def test_a_cloud_config_with_the_agent_inside(cluster: Cluster) -> None:
    cluster.apply(OPEN_POOL)
    node = cluster.machine("inside", "workers", "--format=cloud-config", "--embed-agent")
    node.disk.delete("/usr/bin/curl")
    node.boot()
    wait_for("the node to enroll", lambda: enrolled(cluster), timeout=600, interval=1)
    assert "Valid schema" in node.run("cloud-init", "schema", f"-c{SEED}/user-data").stdout


def ignite(cluster: Cluster, name: str, *options: str) -> Node:
    """Ignition's own files stage, from a file, and then what systemd does at a first boot."""
    node = cluster.lab.add_node(name)
    node.disk.add_packages(*TOOLS)
    config = cluster.user_data("workers", "--format=ignition", *options)
    node.disk.write("/root/config.ign", config, 0o600)
    # Debian's build relabels what it writes, even on a system without SELinux.
    node.disk.write("/etc/selinux/config", "SELINUX=disabled\nSELINUXTYPE=none\n")
    node.disk.link("/usr/local/sbin/setfiles", "/bin/true")
    node.boot()
    node.wait_for_user_data()
    checked = node.run("ignition-validate", "/root/config.ign")
    assert checked.stdout + checked.stderr == ""
    for stage in ("fetch-offline", "files"):
        arguments = ["--platform=file", f"--stage={stage}", "--root=/", "--log-to-stdout"]
        node.run("env", "IGNITION_CONFIG_FILE=/root/config.ign", IGNITION, *arguments)
    node.run("systemctl", "preset", "muster-install.service")
    node.power_off()
    return node


def test_ignition_outlasts_a_reboot_and_leaves_no_token(cluster: Cluster) -> None:
    cluster.apply(OPEN_POOL)
    plain = ignite(cluster, "plain", f"--merge={saved('theirs.ign', json.dumps(THEIR_IGNITION))}")
    embedded = ignite(cluster, "embedded", "--embed-agent")
    embedded.disk.delete("/usr/bin/curl")
    cluster.muster.stop()

    boot(plain, embedded)
    wait_for("it to say why it waits", lambda: "waiting for the coordinator" in plain.console())
    assert plain.run("stat", "-c%a", "/var/lib/muster-install/install.sh").stdout == "600\n"
    wait_for("the boot to end", lambda: plain.succeeds("systemctl", "is-active", "default.target"))
    plain.power_off()
    cluster.muster.start()
    plain.boot()

    wait_for("both to enroll", lambda: enrolled(cluster) == {"plain", "embedded"})
    leftovers = ["find", "/var/lib", "-maxdepth", "1", "-name", "muster-install*"]
    wait_for("no leftovers", lambda: not any(it.run(*leftovers).stdout for it in (plain, embedded)))
    assert plain.read("/srv/theirs") == "mine"
    assert "mst1." not in plain.run("journalctl", "--no-pager").stdout + plain.console()


def test_other_tools_read_the_iso(cluster: Cluster) -> None:
    cluster.apply(OPEN_POOL)
    node = cluster.lab.add_node("reader")
    node.disk.add_packages(*TOOLS)
    node.share(seed(cluster, "seed.iso", "--name=a"), "/seed.iso")
    node.boot()
    node.wait_for_user_data()

    assert node.run("blkid", "-p", "-sLABEL", "-ovalue", "/seed.iso").stdout == "CIDATA\n"
    assert "No errors found" in node.run("isovfy", "/seed.iso").stdout
    node.run("python3", "-c", "import pycdlib; pycdlib.PyCdlib().open('/seed.iso')")
    for file in seed(cluster, "seed", "--name=a").iterdir():
        assert node.run("bsdtar", "-xOf", "/seed.iso", file.name).stdout == file.read_text()
        for names in ("-R", "-J"):
            read = node.run("isoinfo", names, "-i", "/seed.iso", "-x", f"/{file.name}")
            assert read.stdout == file.read_text()


@pytest.mark.skipif(not IMAGE.exists(), reason="needs `tests/setup vm`")
def test_cloud_init_finds_the_iso_in_a_virtual_machine(cluster: Cluster) -> None:
    cluster.apply(OPEN_POOL)
    machine, disc = Machine(cluster.lab.sandbox), Drive("seed", {"driver": "scsi-cd"})
    iso = seed(cluster, "seed.iso", "--name=from-iso")
    run(["qemu-img", "convert", "-fraw", "-Oqcow2", iso, disc.image])
    machine.boot(disc)
    wait_for("the disc", lambda: machine.succeeds("blkid -L CIDATA"), PATIENCE, interval=1)

    # This image does not start cloud-init by itself.
    settings = paths.TESTS / "harness/guest/common/etc/cloud/cloud.cfg.d/90-lab.cfg"
    machine.run(f"cat >/etc/cloud/cloud.cfg.d/90-lab.cfg <<'END'\n{settings.read_text()}END")
    for stage in ("init --local", "init", "modules --mode=config", "modules --mode=final"):
        command = f"systemd-run --wait --quiet --unit=stage cloud-init {stage} && touch /run/done"
        machine.run(f"rm -f /run/done; ({command}) >/dev/null 2>&1 &")
        wait_for(stage, lambda: machine.succeeds("test -e /run/done"), PATIENCE, interval=2)

    wait_for("the node to enroll", lambda: enrolled(cluster) == {"from-iso"}, PATIENCE)
    assert machine.run("mount -r LABEL=CIDATA /mnt; stat -c%a /mnt/user-data").stdout == "400\n"
