"""The subcommands and their flags."""

import json
import os
from collections.abc import Callable

from standin import etcd, release
from standin.flags import Flags, Kind, declare, parse
from standin.k0s import backup, config, controller, worker
from standin.k0s.layout import Layout
from standin.runtime import Fatal, not_modeled, run_main

COMMON = declare(string="data-dir status-socket debugListenOn", bool="debug verbose")
WORKER = COMMON | declare(
    string="cidr-range cri-socket iptables-mode kubelet-extra-args kubelet-root-dir profile"
    " token-file",
    bool="enable-cloud-provider ignore-pre-flight-checks",
    list="labels logging taints",
)
CONTROLLER = WORKER | declare(
    string="config feature-gates k0s-cloud-provider-update-frequency"
    " kube-controller-manager-extra-args",
    bool="enable-dynamic-config enable-k0s-cloud-provider enable-metrics-scraper enable-worker"
    " init-only no-taints single",
    int="k0s-cloud-provider-port",
    list="disable-components",
)
SHORT = {"c": "config", "d": "debug", "l": "logging", "v": "verbose"}
NOT_MODELED = ("cri-socket", "init-only")


def version(flags: Flags) -> None:
    print(json.dumps({"k0s": release.version()}) if flags.is_on("json") else release.version())


def validate_config(flags: Flags) -> None:
    if not flags.text("config"):
        raise Fatal('required flag(s) "config" not set')
    config.load(flags)


def list_members(flags: Flags) -> None:
    members = Layout(flags).etcd.members()
    print(json.dumps({"members": {m.get("name", ""): m["peerURLs"][0] for m in members}}))


def leave(flags: Flags) -> None:
    layout = Layout(flags)
    url = etcd.peer_url(flags.text("peer-address") or layout.own_peer_address.read_text())
    for member in layout.etcd.members():
        if url in member["peerURLs"]:
            return layout.etcd.remove(member)
    raise Fatal(f"peer not found: {url}")


COMMANDS: dict[str, tuple[Callable[[Flags], None], dict[str, Kind]]] = {
    "version": (version, declare(bool="json")),
    "controller": (controller.run, CONTROLLER),
    "worker": (worker.run, WORKER),
    "config validate": (validate_config, COMMON | declare(string="config")),
    "backup": (backup.save, COMMON | declare(string="save-path")),
    "restore": (backup.restore, COMMON | declare(string="config-out")),
    "etcd member-list": (list_members, COMMON),
    "etcd leave": (leave, COMMON | declare(string="peer-address")),
}


def dispatch(argv: list[str]) -> None:
    if argv[:1] == ["kubectl"]:
        os.environ.setdefault("KUBECONFIG", str(Layout(Flags()).admin_kubeconfig))
        os.execvp("kubectl", argv)
    for name, (command, known) in COMMANDS.items():
        words = name.split()
        if argv[: len(words)] != words:
            continue
        flags = parse(argv[len(words) :], known, SHORT, "unknown flag: --{}")
        if len(flags.positional) > (name in ("controller", "worker", "restore")):
            raise Fatal(f"unexpected argument {flags.positional[-1]!r} for k0s {name}")
        for flag in flags.given.keys() & NOT_MODELED:
            raise not_modeled(f"--{flag}")
        return command(flags)
    raise not_modeled(f"the command `k0s {' '.join(argv)}`")


def main() -> None:
    run_main(dispatch)
