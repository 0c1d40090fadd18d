import json
from pathlib import Path

from harness.host import Host
from harness.metadata import Metadata


def writing(content: str) -> str:
    return json.dumps({"files": [{"path": "/etc/where", "content": content, "template": True}]})


def test_apply_asks_the_cloud(host: Host) -> None:
    answers = {
        "/hetzner/v1/metadata/instance-id": "4711",
        "/hetzner/v1/metadata/availability-zone": "hel1-dc2",
        "/hetzner/v1/metadata/network-config": "subnets:\n- address: 2001:db8::1/64\n",
    }
    metadata = Metadata(host.node, {"sys_vendor": "Hetzner"}, answers)
    host.boot()

    host.apply(writing("{{ facts.region }} {{ facts.publicIPv6 }}"))
    assert host.node.read("/etc/where") == "hel1 2001:db8::1"

    metadata.stop()
    refused = host.apply(writing("{{ facts.zone }}"), "--dry-run", check=False)
    assert refused.returncode == 1
    assert (
        "`facts.zone` waits for the metadata service of hetzner: cannot connect" in refused.stderr
    )


def test_config_drive(host: Host, tmp_path: Path) -> None:
    (tmp_path / "openstack/latest").mkdir(parents=True)
    (tmp_path / "openstack/latest/meta_data.json").write_text('{"uuid": "from-the-drive"}')
    drive = host.lab.add_blank_device("config", megabytes=4)
    host.lab.sandbox.run("mkfs.ext4", "-q", "-d", tmp_path, drive)
    host.node.attach(drive)
    Metadata(host.node, {"product_name": "OpenStack Nova"}, {})
    host.boot()
    # The lab has no udev.
    host.node.run("mkdir", "-p", "/dev/disk/by-label")
    host.node.run("ln", "-s", drive, "/dev/disk/by-label/config-2")

    host.apply(writing("{{ facts.instanceId }}"))

    assert host.node.read("/etc/where") == "from-the-drive"
    assert not host.node.succeeds("findmnt", "--source", drive)
