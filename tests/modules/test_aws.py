"""The AWS module against moto and a real coordinator. Seats are taken, but no machine boots."""

import base64
import json
from pathlib import Path
from typing import Any
from unittest.mock import ANY

import pytest

from harness.commands import Result
from modules.aws import Aws, tags_of
from modules.island import Island
from modules.tools import Muster, Tofu

# As Windows saves it, and with values that a round trip through YAML 1.1 would change.
SPEC = """\ufeffapiVersion: muster/v1
kind: Cluster
name: demo
distro: k0s
version: v1.34.3+k0s.0
host:
  files: [{path: /etc/motd, source: files/motd, mode: 0644}]
pools:
  control: {role: controller+worker, labels: {release: 1.30, country: no}}
  workers:
    role: worker
    host:
      volumes: [{match: {volumeId: "{{ vars.volume }}"}, mount: /srv/data, format: ext4}]
  spot: {role: worker}
  remote: {role: worker}
""".replace("\n", "\r\n")

CONTROL = {"count": 1}
WORKERS = {"count": 2, "volume": {"size": 10}}


@pytest.fixture
def aws(island: Island, tmp_path: Path) -> Aws:
    return Aws(island, tmp_path)


@pytest.fixture
def spec(tmp_path: Path) -> Path:
    folder = tmp_path / "Ann's $(specs)"
    (folder / "files").mkdir(parents=True)
    (folder / "files/motd").write_text("one\n")
    (folder / "cluster.yaml").write_text(SPEC, newline="")
    return folder / "cluster.yaml"


def machine(name: str) -> str:
    return f'module.machine["{name}"]'


def seated(muster: Muster) -> set[str]:
    return {node["name"] for node in muster.get("nodes") if node["admitted"]}


def enroll(muster: Muster, aws: Aws, *names: str) -> None:
    instances = aws.instances()
    for name in names:
        assert muster.enroll(aws.user_data(instances[f"demo-{name}"]["InstanceId"])) == name


def counts(muster: Muster) -> dict[str, int | None]:
    [cluster] = muster.get("clusters")
    return {pool["name"]: pool["count"] for pool in cluster["pools"]}


def complaint(result: Result) -> str:
    assert result.returncode != 0, result.stdout
    return " ".join(result.stderr.split())


def test_a_cluster_from_apply_to_apply_again(
    tofu: Tofu, muster: Muster, aws: Aws, spec: Path
) -> None:
    def ask_for(days: int = 30, **workers: Any) -> None:
        pools = {"control": CONTROL, "workers": WORKERS | workers}
        tofu.set(spec=str(spec), wait=False, pools=pools, kubeconfig_days=days)

    tofu.init("aws/cluster")
    ask_for()
    tofu.apply()
    first = tofu.outputs()
    assert f"server: https://{first['endpoint']}:6443" in first["kubeconfig"]
    assert first["machines"]["control-1"]["public_address"] == first["endpoint"]
    filled = [f"endpoint={first['endpoint']}", "pools.control.count=1", "pools.workers.count=2"]
    as_filled: list[str | Path] = ["diff", "--exit-code", "-f", spec]
    as_filled += [f"--set={setting}" for setting in filled]
    muster.run(*as_filled)
    assert {tags_of(it)["kubernetes.io/cluster/demo"] for it in aws.instances().values()} == {
        "owned"
    }
    rules = aws.rules()
    assert {rule for rule in rules if rule[2] == "0.0.0.0/0"} == {
        ("demo-controllers", "6443/tcp", "0.0.0.0/0")
    }
    worker_address = first["machines"]["workers-1"]["public_address"]
    assert rules >= {
        ("demo-controllers", "2380/tcp", "demo-controllers"),
        ("demo-workers", "10250/tcp", "demo-nodes"),
        ("demo-controllers", "8132/tcp", f"{worker_address}/32"),
    }

    # Spent tokens change no plan.
    enroll(muster, aws, "control-1", "workers-1", "workers-2")
    tofu.assert_no_changes()

    (spec.parent / "files/motd").write_text("two\n")
    tofu.apply()
    muster.run(*as_filled)
    assert tofu.outputs() == first | {"owner": ANY}

    # Other zones move no machine, and so cost no volume.
    ours = [aws.instances()[f"demo-workers-{n}"]["Placement"]["AvailabilityZone"] for n in (1, 2)]
    ask_for(locations=ours[::-1])
    tofu.assert_no_changes()
    ask_for(locations=ours[:1])
    assert f'workers-2 is in "{ours[1]} ' in complaint(tofu.run("plan", check=False))
    move = tofu.run("plan", '-replace=module.cluster.terraform_data.place["workers-2"]').stdout
    assert f"{machine('workers-2')}.aws_ebs_volume.data[0] must be replaced" in move
    assert machine("workers-1") + ".aws_instance.this must" not in move
    ask_for()

    # One machine is replaced on purpose while another has vanished.
    gone = first["machines"]["workers-2"]["id"]
    aws.call("ec2", "terminate_instances", InstanceIds=[gone])
    tofu.apply(f"-replace={machine('control-1')}.aws_instance.this")
    second = tofu.outputs()
    assert seated(muster) == {"workers-1"}
    assert "revoked" in muster.enroll(aws.user_data(gone))
    enroll(muster, aws, "control-1", "workers-2")
    assert second["endpoint"] == first["endpoint"]
    old, new = (it["machines"]["workers-2"] for it in (first, second))
    assert (new["volume_id"], new["id"] == gone) == (old["volume_id"], False)

    tofu.destroy(f"-target={machine('workers-1')}.aws_instance.this")
    assert seated(muster) == {"control-1", "workers-2"}

    ask_for(count=1, days=10)
    tofu.apply()
    assert "client-key-data" in (renewed := tofu.outputs()["kubeconfig"])
    assert renewed != first["kubeconfig"]
    enroll(muster, aws, "workers-1")
    assert (seated(muster), counts(muster)["workers"]) == ({"control-1", "workers-1"}, 1)
    usable = [token["name"] for token in muster.get("tokens") if token["state"] == "active"]
    assert "workers-2" not in usable
    tofu.assert_no_changes()

    aws.call("ec2", "terminate_instances", InstanceIds=[second["machines"]["control-1"]["id"]])
    tofu.destroy()
    assert muster.get("clusters") == []
    aws.assert_empty()

    tofu.apply()
    enroll(muster, aws, "control-1", "workers-1")


def test_every_option_and_a_module_that_joins(
    tofu: Tofu, muster: Muster, aws: Aws, spec: Path, tmp_path: Path
) -> None:
    (tmp_path / "mine.yaml").write_text("#cloud-config\ntimezone: Europe/Oslo\n")
    zone = aws.call("route53", "create_hosted_zone", Name="example.com", CallerReference="1")
    zone_id = zone["HostedZone"]["Id"].rpartition("/")[2]
    aws.call("ec2", "create_key_pair", KeyName="ann")
    control = {"count": 1, "address": "none", "type": "t4g.medium", "locations": ["eu-central-1b"]}
    workers = WORKERS | {
        "count": 1,
        "address": "floating",
        "image": "ami-000000000000000a3",
        "ssh_key": "ann",
        "instance_profile": "${aws_iam_instance_profile.node.name}",
        "cloud_config": str(tmp_path / "mine.yaml"),
        "ports": [{"port": 22, "cidrs": ["2001:db8::/32"]}],
    }
    owner = {
        "source": "../aws/cluster",
        "spec": "${var.spec}",
        "wait": False,
        "pools": {
            "control": control,
            "workers": workers,
            "spot": {"autoscaling": {"min": 1, "max": 3}},
        },
        "api": {"load_balancer": True, "allowed_cidrs": ["192.0.2.0/24"]},
        "ingress": {
            "pools": ["workers", "spot"],
            "ports": {"443": 30443},
            "dns": {"zone_id": zone_id, "name": "*.example.com"},
        },
        "peer_cidrs": ["${module.guest.machines.far-remote-1.public_address}/32"],
        "tag_subnets": True,
    }
    # Its network and its group are made in the same apply, so their ids are not known to the plan.
    guest = {
        "source": "../aws/cluster",
        "wait": False,
        "join": {"prefix": "far", "owner": "${module.owner.owner}"},
        "pools": {"remote": {"count": 1, "user_data_format": "ignition"}},
        "subnet_ids": ["${aws_subnet.far.id}"],
        "security_group_ids": ["${aws_security_group.far.id}"],
    }
    in_vpc = {"vpc_id": "${aws_vpc.far.id}"}
    root = {
        "variable": {"spec": {}},
        "module": {"owner": owner, "guest": guest},
        "resource": {
            "aws_iam_instance_profile": {"node": {"name": "node"}},
            "aws_vpc": {"far": {"cidr_block": "10.9.0.0/16"}},
            "aws_subnet": {"far": {"cidr_block": "10.9.1.0/24", **in_vpc}},
            "aws_security_group": {"far": {"name": "mine", **in_vpc}},
        },
        "output": {"endpoint": {"value": "${module.owner.endpoint}"}},
    }
    (tofu.modules / "both").mkdir()
    (tofu.modules / "both/main.tf.json").write_text(json.dumps(root))
    tofu.init("both")
    tofu.set(spec=str(spec))

    tofu.apply()

    instances = aws.instances()
    controller, worker, far = (
        instances[f"demo-{name}"] for name in ("control-1", "workers-1", "far-remote-1")
    )
    assert controller["ImageId"] == "ami-000000000000000a2"
    assert controller["Placement"]["AvailabilityZone"] == "eu-central-1b"
    assert (worker["ImageId"], worker["KeyName"]) == ("ami-000000000000000a3", "ann")
    assert worker["IamInstanceProfile"]["Arn"].endswith("/node")
    assert "Europe/Oslo" in aws.user_data(worker["InstanceId"])
    [floating] = aws.call("ec2", "describe_addresses")["Addresses"]
    assert floating["InstanceId"] == worker["InstanceId"]
    assert far["PrivateIpAddress"].startswith("10.9.1.")
    assert "mine" in [group["GroupName"] for group in far["SecurityGroups"]]
    [script] = json.loads(aws.user_data(far["InstanceId"]))["storage"]["files"]

    balancers = aws.call("elbv2", "describe_load_balancers")["LoadBalancers"]
    [ingress] = {it["DNSName"] for it in balancers} - {tofu.outputs()["endpoint"]}
    records = aws.call("route53", "list_resource_record_sets", HostedZoneId=zone_id)
    [alias] = [it["AliasTarget"] for it in records["ResourceRecordSets"] if it["Type"] == "A"]
    assert alias["DNSName"].rstrip(".") == ingress
    targets = {}
    for group in aws.call("elbv2", "describe_target_groups")["TargetGroups"]:
        health = aws.call("elbv2", "describe_target_health", TargetGroupArn=group["TargetGroupArn"])
        targets[group["Port"]] = {it["Target"]["Id"] for it in health["TargetHealthDescriptions"]}
    assert targets == {
        6443: {controller["InstanceId"]},
        8132: {controller["InstanceId"]},
        30443: {worker["InstanceId"], instances["demo-spot"]["InstanceId"]},
    }
    rules = aws.rules()
    assert {rule for rule in rules if rule[2] == "0.0.0.0/0"} == {
        ("demo-ingress", "443/tcp", "0.0.0.0/0")
    }
    assert rules >= {
        ("demo-api", "6443/tcp", "192.0.2.0/24"),
        ("demo-api", "6443/tcp", f"{floating['PublicIp']}/32"),
        ("demo-api", "6443/tcp", f"{far['PublicIpAddress']}/32"),
        ("demo-workers", "10250/tcp", f"{far['PublicIpAddress']}/32"),
        ("demo-pool-control", "8132/tcp", "demo-api"),
        ("demo-pool-spot", "30443/tcp", "demo-ingress"),
        ("demo-pool-workers", "22/tcp", "2001:db8::/32"),
    }

    assert counts(muster) == {"control": 1, "workers": 1, "spot": None, "remote": None}
    unpacked = base64.b64decode(script["contents"]["source"].partition(",")[2]).decode()
    assert muster.enroll(unpacked) == "far-remote-1"
    [template] = aws.call("ec2", "describe_launch_templates")["LaunchTemplates"]
    named = {"LaunchTemplateId": template["LaunchTemplateId"]}
    [version] = aws.call("ec2", "describe_launch_template_versions", **named)[
        "LaunchTemplateVersions"
    ]
    shared = base64.b64decode(version["LaunchTemplateData"]["UserData"]).decode()
    scaled = {muster.enroll(shared), muster.enroll(shared)}
    assert seated(muster) == {"far-remote-1", *scaled}
    tofu.assert_no_changes()

    tofu.destroy()
    assert muster.get("clusters") == []
    aws.assert_empty()


def test_what_is_refused_loses_nothing(tofu: Tofu, muster: Muster, aws: Aws, spec: Path) -> None:
    def ask_for(pools: dict[str, Any], **more: Any) -> None:
        tofu.set(**{"spec": str(spec), "wait": False, "pools": pools, **more})

    tofu.init("aws/cluster")
    mistakes: list[tuple[dict[str, Any], str]] = [
        ({"wrkers": {"count": 1}}, "unknown pool `wrkers`"),
        ({"workers": {}}, "needs a `count`"),
        ({"spot": {"count": 1, "volume": {"size": 1}}}, "does not mount the `volume` of spot"),
        ({"control": {"count": 1, "address": "none"}}, "The API needs an address"),
        ({"control": {"count": 1, "locations": ["mars-1a"]}}, "must be zones that have a subnet"),
    ]
    for pools, expected in mistakes:
        ask_for({"control": CONTROL} | pools)
        assert expected in complaint(tofu.run("plan", check=False))

    # Someone else's cluster is neither taken over nor deleted, but can be joined.
    join = {"cluster": "demo", "prefix": "far"}
    ask_for({"remote": {"count": 1}}, spec=None, join=join)
    assert "This coordinator has no cluster demo" in complaint(tofu.run("plan", check=False))
    muster.run("apply", "-f", spec, "--set=pools.control.count=1")
    ask_for({"control": CONTROL})
    assert "already has a cluster demo" in complaint(tofu.apply(check=False))
    tofu.destroy()
    ask_for({"remote": {"count": 1}}, spec=None, join=join, wait=True, timeout_minutes=1)
    muster.run("apply", "-f", spec, "--set=pools.control.count=1", "--set=endpoint=api.test")
    assert "far-remote-1 has not enrolled" in complaint(tofu.apply(check=False))
    enroll(muster, aws, "far-remote-1")
    tofu.destroy()
    assert (seated(muster), counts(muster)["control"]) == (set(), 1)
    muster.run("delete", "demo", "--yes")

    ask_for({"control": CONTROL | {"delete_protection": True}})
    tofu.apply()
    enroll(muster, aws, "control-1")
    rules = aws.rules()
    replace = f"-replace={machine('control-1')}.aws_instance.this"
    for attempt in (tofu.destroy(check=False), tofu.apply(replace, check=False)):
        assert "delete_protection is on for control" in complaint(attempt)
    assert (seated(muster), aws.rules()) == ({"control-1"}, rules)
    ask_for({"control": CONTROL})
    tofu.apply()

    # The name has come to mean another cluster.
    muster.run("delete", "demo", "--yes")
    muster.run("apply", "-f", spec, "--set=pools.control.count=3")
    assert "is not the one that these machines" in complaint(tofu.apply(check=False))
    tofu.destroy()
    assert counts(muster)["control"] == 3
    aws.assert_empty()


@pytest.mark.parametrize("joins", [False, True], ids=["owner", "guest"])
def test_machines_can_be_destroyed_after_their_coordinator(
    tofu: Tofu, muster: Muster, aws: Aws, spec: Path, joins: bool
) -> None:
    tofu.init("aws/cluster")
    if joins:
        muster.run("apply", "-f", spec, "--set=pools.control.count=1", "--set=endpoint=api.test")
        join = {"cluster": "demo", "prefix": "far"}
        tofu.set(join=join, wait=False, pools={"remote": {"count": 1}})
    else:
        tofu.set(spec=str(spec), wait=False, pools={"control": CONTROL})
    tofu.apply()

    # Nothing listens there.
    tofu.variables |= {"MUSTER_URL": "https://127.0.0.1:7544", "MUSTER_TOKEN": "x" * 32}
    assert "set MUSTER_COORDINATOR_IS_GONE=1" in complaint(tofu.destroy(check=False))
    assert len(aws.instances()) == 1
    tofu.variables["MUSTER_COORDINATOR_IS_GONE"] = "1"
    tofu.destroy()
    aws.assert_empty()
