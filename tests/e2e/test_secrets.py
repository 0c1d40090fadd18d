"""Through a cluster's whole life, no secret is where a user of a node or a reader could see it."""

import json
import re

from harness import coordinator
from harness.cluster import Cluster, pools
from harness.coordinator import Json
from harness.node import Node, boot
from harness.sampling import sampled
from harness.waiting import wait_for

MARKER = "zzplanted"


def apply(cluster: Cluster, edition: str) -> None:
    def secret(kind: str) -> str:
        return f"{MARKER}-{kind}-{edition}"

    host: Json = {
        "files": [{"path": "/etc/app/key", "content": secret("file"), "secret": True}],
        "users": [{"name": "ops", "passwordHash": f"$6$salt${MARKER}{edition * 8}"}],
        "environment": {"DB_PASSWORD": secret("environment")},
        "run": [f'PASSWORD={secret("script")}; echo "$PASSWORD $MUSTER_VAR_API_TOKEN"; sleep 1'],
    }
    manifest = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "planted"},
        "stringData": {"key": secret("manifest")},
    }
    login = {"username": "me", "password": secret("registry")}
    cluster.apply(
        pools(controllers=1, workers=2),
        host=host,
        vars={"api_token": secret("variable")},
        manifests=[json.dumps(manifest, indent=1)],
        registries={"registry.example.com": {"auth": login}},
        rollout={"drain": False},
    )


def generated_secrets(cluster: Cluster, controller: Node) -> list[str]:
    stored = json.loads(controller.read("/var/lib/muster/assignment.json"))
    credentials = stored["content"]["assignment"]["credentials"]
    own = credentials["controller"]
    keys = [pem for pem in own["pki"].values() if "PRIVATE KEY" in pem]
    keys.append(controller.read("/var/lib/muster/node.key"))
    tokens = [own["token"], credentials["workerToken"]]
    tokens += [
        re.findall(r"mst1\.[\w.]+", cluster.user_data(it))[0] for it in ("control", "workers")
    ]
    tokens += [(coordinator.DATA / it).read_text().strip() for it in ("master.key", "admin.token")]
    # A key's first line is much the same in all, and a token's id is public.
    return [key.splitlines()[2] for key in keys] + [token.split(".")[-1] for token in tokens]


def readable_files_with(node: Node, secrets: list[str]) -> list[str]:
    search = ("runuser", "-u", "nobody", "--", "grep", "-rlsFf-", "-Dskip", "--exclude-dir=bin")
    places = ("/etc", "/run", "/tmp", "/var/tmp", "/var/log", "/var/lib")
    return node.run(*search, *places, stdin="\n".join(secrets), check=False).stdout.split()


def test_a_whole_life_with_rotated_keys_shows_no_secret(cluster: Cluster) -> None:
    muster = cluster.muster
    # The lab's list holds every node's processes.
    with sampled(lambda: cluster.lab.sandbox.run("ps", "-ewwo", "args").stdout, 0.2) as processes:
        apply(cluster, "old")
        nodes = [cluster.machine("control", "control"), *cluster.machines("workers", 2)]
        boot(*nodes[:2])
        muster.wait_for_state("ready", "control", "workers-1")
        secrets = [MARKER, *generated_secrets(cluster, nodes[0])]
        backup = json.loads(muster.run("backup", "create", "lab", "-ojson").stdout)["id"]

        muster.stop()
        for key in ("master-key", "issuer"):
            muster.run("coordinator", "rotate", key)
        muster.start()
        # With user-data from before.
        nodes[2].boot()
        cluster.wait()
        apply(cluster, "new")
        cluster.wait()
        assert [node.read("/etc/app/key") for node in nodes] == [f"{MARKER}-file-new"] * 3
        muster.run("backup", "verify", backup)

        seen = {"nodes": str(muster.get("nodes"))}
        for node in nodes:
            for source in ("agent", "commands", "distro"):
                log = muster.run("logs", node.name, f"--source={source}", "--lines=5000")
                seen[f"{source} of {node.name}"] = log.stdout
            # The node's own files are found by the same search.
            assert readable_files_with(node, ["ops:x:"])
            assert readable_files_with(node, secrets) == []
        muster.run("node", "remove", "workers-2", "--yes")
        wait_for("its removal", lambda: not muster.node("workers-2"), 120)
        nodes[2].run("muster-agent", "reset", "--yes")
        muster.run("delete", "lab", "--yes")

    for node in nodes:
        seen[f"journal of {node.name}"] = node.run("journalctl", "--all").stdout
        seen[f"console of {node.name}"] = node.console()
    seen["processes"] = "".join(set(processes))
    seen["events"] = str(muster.get("events"))
    seen["coordinator"] = coordinator.LOG.read_text()
    for file in coordinator.DATA.glob("muster.db*"):
        seen[file.name] = file.read_text(errors="replace")
    assert "[secret] [secret]" in seen["commands of control"]
    assert "kubelet" in seen["processes"]
    assert [(place, it) for place, text in seen.items() for it in secrets if it in text] == []
