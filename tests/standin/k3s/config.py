"""config.yaml, its drop-ins and the command line, merged as k3s merges them."""

import os
from collections.abc import Mapping
from pathlib import Path

import yaml

from standin import network
from standin.flags import Flags, Kind, parse
from standin.k3s.known_flags import NOT_MODELED, SHORT
from standin.runtime import Fatal, not_modeled

DEFAULT_PATH = "/etc/rancher/k3s/config.yaml"
UNKNOWN = "flag provided but not defined: -{}"
ENVIRONMENT = {"K3S_URL": "server", "K3S_TOKEN": "token", "K3S_NODE_NAME": "node-name"}


def _as_text(key: str, value: object) -> str:
    if isinstance(value, dict | list):
        raise Fatal(f"{key}: nested values have no meaning")
    return str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)


def _file_arguments(main: Path) -> list[str]:
    drop_ins = sorted(p for p in Path(f"{main}.d").glob("*") if p.suffix in (".yaml", ".yml"))
    merged: dict[str, list[str]] = {}
    for file in filter(Path.is_file, [main, *drop_ins]):
        try:
            document = yaml.safe_load(file.read_text()) or {}
        except yaml.YAMLError as error:
            raise Fatal(f"{file}: {error}") from error
        for key, value in document.items():
            name = key.removesuffix("+")
            items = [_as_text(key, v) for v in (value if isinstance(value, list) else [value])]
            merged[name] = (merged.get(name, []) if key.endswith("+") else []) + items
    return [f"--{name}={item}" for name, items in merged.items() for item in items]


def load(argv: list[str], known: Mapping[str, Kind]) -> Flags:
    """A real server only warns of an unknown key. The stand-in refuses it, as an agent does."""
    path = parse(argv, known, SHORT, UNKNOWN).text("config", DEFAULT_PATH)
    from_files = _file_arguments(Path(os.environ.get("K3S_CONFIG_FILE", path)))
    from_env = [f"--{flag}={os.environ[v]}" for v, flag in ENVIRONMENT.items() if v in os.environ]
    flags = parse(from_env + from_files + argv, known, SHORT, UNKNOWN)
    for name in NOT_MODELED:
        if flags.text(name) not in ("", "false"):
            raise not_modeled(f"--{name}")
    if flags.text("server") and not flags.text("server").startswith("https://"):
        raise Fatal(f"only https:// URLs are supported, invalid scheme: {flags.text('server')}")
    return flags


def data_dir(flags: Flags) -> Path:
    return Path(flags.text("data-dir", "/var/lib/rancher/k3s"))


def port(flags: Flags) -> int:
    return int(flags.text("https-listen-port", "6443"))


def secret(flags: Flags, name: str) -> str:
    """The value of `token` or `agent-token`. Its file takes precedence."""
    file = flags.text(f"{name}-file")
    return Path(file).read_text().strip() if file else flags.text(name)


def node_ips(flags: Flags) -> list[str]:
    if given := flags.comma_items("node-ip"):
        return given
    return [network.first_address(flags.text("flannel-iface") or network.default_route_interface())]


def critical(flags: Flags) -> dict[str, object]:
    """The settings that a joining server must share with its cluster."""
    ranges = {"cluster-cidr": "10.42.0.0/16", "service-cidr": "10.43.0.0/16", "cluster-dns": ""}
    texts = {
        "cluster-domain": "cluster.local",
        "egress-selector-mode": "agent",
        "flannel-backend": "vxlan",
        "secrets-encryption-provider": "aescbc",
    }
    switches = """
        disable-cloud-controller disable-helm-controller disable-network-policy embedded-registry
        flannel-external-ip flannel-ipv6-masq secrets-encryption supervisor-metrics
    """
    return {
        **{name: flags.comma_items(name) or [default] for name, default in ranges.items()},
        **{name: flags.text(name, default) for name, default in texts.items()},
        **{name: flags.is_on(name) for name in switches.split()},
        "disable-servicelb": "servicelb" in flags.comma_items("disable"),
    }
