"""The `coordinator` modules, and the user-data that they share."""

import hashlib
import json
from pathlib import Path

from harness.commands import Arg, Result, run
from harness.coordinator import find_binary
from harness.distros import K0S
from harness.lab import FIRST_NODE, Lab
from harness.node import Node
from harness.origin import Origin
from harness.sandbox import address
from harness.waiting import wait_for
from modules.tools import Moto, Tofu

TOKEN = "a-token-that-was-chosen-beforehand"
BINARY = {"url": "https://files.lab.test/muster", "sha256": "a" * 64}
AWKWARD = 'a "quoted" $HOME \\ `x` %h\nsecond line'


def test_aws_keeps_its_address_and_volume_when_the_machine_is_replaced(
    tofu: Tofu, moto: Moto
) -> None:
    ami = moto.call("ec2", "describe_images")["Images"][0]["ImageId"]
    inputs = {"admin_token": TOKEN, "binary": BINARY, "ami": ami, "wait_seconds": 0}
    tofu.init("aws/coordinator")
    tofu.set(**inputs | {"admin_token": "short"})
    assert "at least 32 random characters" in tofu.apply(check=False).stderr

    tofu.set(**inputs)
    tofu.apply()
    tofu.assert_no_changes()
    first = tofu.outputs()
    assert first["url"] == f"https://{first['address']}:7543"
    rules = moto.call("ec2", "describe_security_group_rules")["SecurityGroupRules"]
    assert {rule["FromPort"] for rule in rules if rule["IpProtocol"] == "tcp"} == {7543}

    tofu.set(**inputs | {"binary": BINARY | {"sha256": "b" * 64}})
    tofu.apply()
    second = tofu.outputs()
    assert second["machine_id"] != first["machine_id"]
    assert second | {"machine_id": ""} == first | {"machine_id": ""}

    assert "apply delete_protection = false first" in tofu.destroy(check=False).stderr
    tofu.set(**inputs | {"binary": BINARY | {"sha256": "b" * 64}, "delete_protection": False})
    assert "0 added, 1 changed, 0 destroyed" in tofu.apply().stdout
    tofu.destroy()
    snapshots = moto.call("ec2", "describe_snapshots")["Snapshots"]
    assert first["volume_id"] in {snapshot["VolumeId"] for snapshot in snapshots}


def test_the_user_data_makes_a_coordinator_that_outlives_its_machine(tmp_path: Path) -> None:
    muster = find_binary()
    with Lab(K0S) as lab:
        origin, url = Origin(lab.sandbox, 8080), f"https://{address(FIRST_NODE)}:7543"
        origin.put("muster", program := muster.read_bytes())
        device = lab.add_blank_device("data", 256)
        tofu = Tofu(lab.sandbox, tmp_path, {})
        tofu.init("coordinator")
        tofu.set(
            address=address(FIRST_NODE),
            devices=["/dev/missing", device],
            admin_token=f"{TOKEN}\r\n",
            binary={"url": f"{origin.url}/muster", "sha256": hashlib.sha256(program).hexdigest()},
            environment={"AWKWARD": AWKWARD},
        )
        tofu.apply()
        user_data = tofu.outputs()["user_data"]
        assert TOKEN not in user_data
        assert len(user_data) < 16384

        def cli(*argv: Arg, stdin: str = "") -> Result:
            command = lab.sandbox.command([f"XDG_CONFIG_HOME={tmp_path}", f"HOME={tmp_path}"])
            return run([*command, muster, *argv], stdin=stdin, check=False)

        def replacement(old: Node | None) -> Node:
            if old:
                old.power_off()
            node = lab.add_node(f"machine-{len(lab.nodes)}", user_data)
            node.ip = address(FIRST_NODE)
            node.attach(device)
            lab.sandbox.run("ip", "neighbour", "flush", "to", node.ip)
            return node

        machine = lab.add_node("no-volume", user_data)
        machine.boot()
        wait_for("a reason", lambda: "waiting for the data volume" in machine.console())
        assert not machine.succeeds("test", "-e", "/srv/muster/data")

        machine = replacement(machine)
        machine.boot()
        wait_for("a login", lambda: cli("login", url, stdin=TOKEN).returncode == 0)
        assert machine.succeeds("cloud-init", "schema", "--system")
        spec = {"apiVersion": "muster/v1", "kind": "Cluster", "name": "kept", "distro": "k0s"}
        spec_text = json.dumps(spec | {"version": K0S.version, "pools": {"a": {"role": "single"}}})
        assert cli("apply", "-f", "-", stdin=spec_text).returncode == 0
        assert url in cli("user-data", "kept/a").stdout
        pid = machine.run("systemctl", "show", "-p", "MainPID", "--value", "muster").stdout.strip()
        assert f"AWKWARD={AWKWARD}" in machine.read(f"/proc/{pid}/environ").split("\0")
        assert machine.run("stat", "--format=%U", f"/proc/{pid}").stdout == "muster\n"

        machine = replacement(machine)
        machine.boot()
        wait_for("the same cluster", lambda: "kept" in cli("get", "clusters").stdout)

        machine = replacement(machine)
        lab.sandbox.run("dd", "if=/dev/zero", f"of={device}", "bs=4096", "count=1", "conv=fsync")
        machine.boot()
        wait_for("a refusal", lambda: "is damaged, and was not formatted" in machine.console())
