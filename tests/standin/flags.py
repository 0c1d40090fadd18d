"""Command lines as Go programs parse them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from standin.runtime import Fatal

Kind = Literal["string", "bool", "int", "list"]

BOOLEANS = {
    **dict.fromkeys(["1", "t", "T", "true", "True", "TRUE"], True),
    **dict.fromkeys(["0", "f", "F", "false", "False", "FALSE"], False),
}


def declare(**names_by_kind: str) -> dict[str, Kind]:
    kinds: tuple[Kind, ...] = ("string", "bool", "int", "list")
    return {name: kind for kind in kinds for name in names_by_kind.get(kind, "").split()}


@dataclass
class Flags:
    given: dict[str, list[str]] = field(default_factory=dict)
    positional: list[str] = field(default_factory=list)

    def text(self, name: str, default: str = "") -> str:
        return self.given.get(name, [default])[-1]

    def is_on(self, name: str) -> bool:
        return BOOLEANS[self.text(name, "false")]

    def items(self, name: str) -> list[str]:
        return self.given.get(name, [])

    def comma_items(self, name: str) -> list[str]:
        return [part for item in self.items(name) for part in item.split(",") if part]


def parse(
    argv: list[str], known: Mapping[str, Kind], short: Mapping[str, str], unknown: str
) -> Flags:
    """`unknown` is the program's own complaint about a flag, with {} for its name."""
    flags = Flags()
    words = iter(argv)
    for word in words:
        if not word.startswith("-") or word == "-":
            flags.positional.append(word)
            continue
        name, has_value, value = word.lstrip("-").partition("=")
        if name not in known:
            name = short.get(name, name)
        if name not in known:
            raise Fatal(unknown.format(name))
        kind = known[name]
        if not has_value:
            following = "true" if kind == "bool" else next(words, None)
            if following is None:
                raise Fatal(f"flag needs an argument: --{name}")
            value = following
        if (kind == "bool" and value not in BOOLEANS) or (kind == "int" and not value.isdigit()):
            raise Fatal(f"invalid value {value!r} for flag --{name}")
        flags.given.setdefault(name, []).append(value)
    return flags


def component_args(items: list[str]) -> dict[str, str]:
    """Reads `[--]name[=value]` items meant for the kubelet, etcd and the like."""
    pairs = (item.lstrip("-").partition("=") for item in items)
    return {name: value if has_value else "true" for name, has_value, value in pairs}
