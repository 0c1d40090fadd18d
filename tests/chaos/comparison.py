"""Judging a disturbed bootstrap by an undisturbed one."""

import base64
import difflib
import gzip
import hashlib
import json
import re
import stat
from collections.abc import Iterable, Iterator, Mapping

from chaos.files import Entry, Files

# A text for each file, list of units and list of the coordinator's.
State = dict[str, str]

UNFINISHED = re.compile(
    r"\.(muster-new|distro-new|part)\b|/partial-\w{6}$|/\.muster-(probe|staged)|/muster-install\."
)
# SQLite keeps its own files whole, and a log may end anywhere.
WRITTEN_IN_PLACE = re.compile(r"/muster\.db(-\w+)?$|\.log$|/lock$|/distro-journal$")
# useradd writes them, and outlives the agent.
ACCOUNTS = re.compile(r"/etc/(passwd|group|g?shadow|sub[ug]id)\b")
# What tells of the way to the end, and not of the end.
HISTORY = re.compile(r"/timings\.json$|/muster\.db(-\w+)?$|/etc/\w+-$")
DATED_FIELDS = {"generation", "tag", "renewAfter", "revision", "specRevision"}

PEM = r"-----BEGIN [A-Z ]+-----.+?-----END [A-Z ]+-----"
DIGEST = r"(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])"
RANDOM = re.compile(
    "|".join(
        [
            PEM,
            DIGEST,
            r"(?<=K10)[0-9a-f]{64}",
            r'(?<="voucher": ")[^"]+',
            r'(?<="token-id": ")[^"]+',
            r'(?<="token-secret": ")[^"]+',
            r'(?<="certificate-authority-data": ")[^"]+',
            r"msta1\.\w+",
        ]
    ),
    re.DOTALL,
)


def _unpacked(path: str, content: bytes) -> bytes:
    return gzip.decompress(base64.b64decode(content)) if path.endswith("/k0stoken") else content


def _undated(fields: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in fields.items() if name not in DATED_FIELDS}


def _text(path: str, content: bytes) -> str:
    """One line for each field, so that a difference shows which."""
    content = _unpacked(path, content)
    if len(content) > 1 << 16 or b"\0" in content:
        return f"{len(content)} bytes, {hashlib.md5(content).hexdigest()}"
    if not content.startswith(b"{"):
        return content.decode(errors="replace")
    document = json.loads(content, object_hook=_undated)
    if "format" in document:
        document = document["content"]
    return json.dumps(document, indent=1).replace("\\n", "\n")


def describe(machine: str, files: Files) -> State:
    def described(path: str, entry: Entry) -> str:
        head = f"{stat.filemode(entry.mode)} {entry.owner[0]}:{entry.owner[1]}"
        try:
            return f"{head}\n{_text(path, entry.content)}"
        except (ValueError, EOFError, OSError):
            return f"{head}\nunreadable: {entry.content!r}"

    kept = {path: entry for path, entry in files.items() if not HISTORY.search(path)}
    return {f"{machine} {path}": described(path, entry) for path, entry in kept.items()}


def normalize(state: State, names: Mapping[str, str]) -> State:
    """Replaces `names`, and numbers what is random, so that equal values still show."""
    numbers: dict[str, int] = {}
    known = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)")

    def numbered(found: re.Match[str]) -> str:
        return f"<random {numbers.setdefault(found[0], len(numbers))}>"

    def plain(text: str) -> str:
        return known.sub(lambda found: f"<{names[found[0]]}>", RANDOM.sub(numbered, text))

    return {key: plain(state[key]) for key in sorted(state)}


def differences(reference: State, found: State) -> list[str]:
    problems = [f"{key} is missing" for key in reference if key not in found]
    problems += [f"{key} is left over" for key in found if key not in reference]
    for key in sorted(reference.keys() & found.keys()):
        if reference[key] != found[key]:
            lines = difflib.unified_diff(reference[key].split("\n"), found[key].split("\n"), n=1)
            problems.append("\n".join([f"{key} differs:", *list(lines)[2:14]]))
    return problems


def _is_whole(path: str, entry: Entry, final: Entry | None) -> bool:
    """By its own form if it has one, since a file may have other content before its final one."""
    name, content = path.rpartition("/")[2], entry.content
    if final and (entry.mode, entry.owner) != (final.mode, final.owner):
        return False
    if re.fullmatch(DIGEST, name):
        return hashlib.sha256(content).hexdigest() == name
    if name.endswith((".json", ".yaml", ".conf", ".kubeconfig", "k0stoken")):
        try:
            return bool(json.loads(_unpacked(path, content)))
        except (ValueError, EOFError, OSError):
            return False
    if content.startswith(b"-----BEGIN"):
        return bool(re.fullmatch(rf"({PEM}\n)+", content.decode(), re.DOTALL))
    if not final:
        return bool(content)
    if name.endswith(".service"):
        return content.splitlines(True)[-1:] == final.content.splitlines(True)[-1:]
    return len(content) == len(final.content)


def half_written(files: Files, at_the_end: Files) -> list[str]:
    """Of the files as a kill has left them, those that have their real name and are not whole."""

    def problems() -> Iterator[str]:
        for path, entry in files.items():
            excused = any(rule.search(path) for rule in (UNFINISHED, WRITTEN_IN_PLACE, ACCOUNTS))
            if entry.is_file and not excused and not _is_whole(path, entry, at_the_end.get(path)):
                yield f"{path} was half written at the kill: {len(entry.content)} bytes"

    return list(problems())


def written_in_place(changes: Iterable[str]) -> list[str]:
    """Of a tracer's changes, the writes that a kill could leave half done under a real name."""
    paths = {change.removeprefix("write ") for change in changes if change.startswith("write ")}
    in_place = (p for p in paths if not UNFINISHED.search(p) and not WRITTEN_IN_PLACE.search(p))
    return [f"{path} is written in place" for path in sorted(in_place)]


def unfinished(state: State) -> list[str]:
    return [f"{key} is a temporary file" for key in state if UNFINISHED.search(key)]


def lost(acknowledged: Iterable[str], stored: Iterable[str]) -> list[str]:
    return [f"{fact} was acknowledged, and is lost" for fact in set(acknowledged) - set(stored)]
