"""What the tests of the AWS module see of moto."""

import base64
import json
from pathlib import Path
from typing import Any

from modules.island import Network
from modules.tools import Moto

Json = dict[str, Any]

DEBIAN = "136693071363"
IMAGES = {
    "ami-000000000000000a1": ("debian-13-amd64-20260101", "x86_64"),
    "ami-000000000000000a2": ("debian-13-arm64-20260101", "arm64"),
    "ami-000000000000000a3": ("golden", "x86_64"),
}


def tags_of(thing: Json) -> dict[str, str]:
    return {tag["Key"]: tag["Value"] for tag in thing.get("Tags", [])}


class Aws(Moto):
    def __init__(self, network: Network, folder: Path) -> None:
        alike = {"owner_id": DEBIAN, "public": True, "root_device_name": "/dev/sda1"}
        images = [
            {"ami_id": ami, "name": name, "architecture": architecture, **alike}
            for ami, (name, architecture) in IMAGES.items()
        ]
        (folder / "amis.json").write_text(json.dumps(images))
        super().__init__(network, folder, MOTO_AMIS_PATH=str(folder / "amis.json"))

    def instances(self) -> dict[str, Json]:
        """Those that run, by their Name tag."""
        running = [{"Name": "instance-state-name", "Values": ["running"]}]
        reservations = self.call("ec2", "describe_instances", Filters=running)["Reservations"]
        found = [instance for each in reservations for instance in each["Instances"]]
        return {tags_of(instance).get("Name", ""): instance for instance in found}

    def user_data(self, instance_id: str) -> str:
        asked = {"InstanceId": instance_id, "Attribute": "userData"}
        answer = self.call("ec2", "describe_instance_attribute", **asked)
        return base64.b64decode(answer["UserData"]["Value"]).decode()

    def rules(self) -> set[tuple[str, str, str]]:
        """Each way in as (group, port/protocol, source), with groups by their Name tag."""
        groups = self.call("ec2", "describe_security_groups")["SecurityGroups"]
        names = {group["GroupId"]: tags_of(group).get("Name", "") for group in groups}
        return {
            (name, f"{rule.get('FromPort', '')}/{rule['IpProtocol']}", source)
            for group in groups
            if (name := names[group["GroupId"]])
            for rule in group["IpPermissions"]
            for source in [
                *(each["CidrIp"] for each in rule["IpRanges"]),
                *(each["CidrIpv6"] for each in rule.get("Ipv6Ranges", [])),
                *(names[each["GroupId"]] for each in rule["UserIdGroupPairs"]),
            ]
        }

    def assert_empty(self) -> None:
        assert self.instances() == {}
        assert self.call("ec2", "describe_addresses")["Addresses"] == []
        assert self.call("elbv2", "describe_load_balancers")["LoadBalancers"] == []
        assert self.rules() == set()
