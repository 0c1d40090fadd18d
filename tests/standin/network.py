"""The node's own addresses."""

import json
import subprocess
from typing import Any

from standin.runtime import Fatal


def _ip(*query: str) -> Any:
    return json.loads(subprocess.check_output(["ip", "-4", "-json", *query]))


def addresses(interface: str = "") -> list[str]:
    """In interface order, without loopback."""
    links = _ip("address", "show", "scope", "global")
    return [
        entry["local"]
        for link in links
        if interface in ("", link.get("ifname"))
        for entry in link["addr_info"]
        if entry
    ]


def first_address(interface: str = "") -> str:
    if found := addresses(interface):
        return found[0]
    raise Fatal(f"no IPv4 address on {interface or 'any interface'}")


def default_route_interface() -> str:
    if routes := _ip("route", "show", "default"):
        return str(routes[0]["dev"])
    raise Fatal("no default routes found")
