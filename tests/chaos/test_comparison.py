"""The checks of a kill can fail."""

import hashlib
import json
import random
import stat

import pytest

from chaos import comparison
from chaos.files import Entry, Files
from chaos.sweep import Point, draw

PRIVATE = stat.S_IFREG | 0o600
BINARY = f"/downloads/{hashlib.sha256(b'binary').hexdigest()}"


def pem(body: str) -> bytes:
    return f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n".encode()


def node(secret: str, joined: bool = True) -> Files:
    record = {"format": 1, "content": {"joined": joined, "generation": secret}}
    contents = {
        "/record.json": json.dumps(record).encode(),
        "/ca.crt": pem(secret),
        "/copy-of-ca.crt": pem(secret),
        "/k0s.service": b"[Service]\nExecStart=k0s\n[Install]\n",
        "/notes": b"whole\n",
        BINARY: b"binary",
    }
    return {path: Entry(PRIVATE, content=content) for path, content in contents.items()}


def differences(files: Files) -> list[str]:
    states = (comparison.describe("first", each) for each in (node("one"), files))
    return comparison.differences(*(comparison.normalize(state, {}) for state in states))


def test_other_secrets_are_no_difference() -> None:
    assert differences(node("other")) == []


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (node("other", joined=False), '+ "joined": false'),
        (node("other") | {"/notes": Entry(PRIVATE | 0o044, content=b"whole\n")}, "+-rw-r--r--"),
        (node("other") | {"/notes": Entry(PRIVATE, (7, 7), b"whole\n")}, "7:7"),
        (node("other") | {"/copy-of-ca.crt": node("third")["/ca.crt"]}, "ca.crt differs"),
        (node("other") | {"/.notes.muster-new": Entry(PRIVATE)}, "muster-new is left over"),
        ({path: it for path, it in node("other").items() if path != "/notes"}, "notes is missing"),
    ],
)
def test_a_difference_is_found(files: Files, said: str) -> None:
    [found] = differences(files)
    assert said in found


@pytest.mark.parametrize("path", node("one"))
def test_a_file_that_is_cut_anywhere_is_half_written(path: str) -> None:
    whole = node("one")
    assert comparison.half_written(whole, node("other")) == []
    for length in range(len(whole[path].content)):
        cut = Entry(PRIVATE, content=whole[path].content[:length])
        assert comparison.half_written({path: cut}, whole), length
        assert not comparison.half_written({f"{path}.muster-new": cut}, whole)


def test_a_write_under_a_real_name_is_found() -> None:
    changes = ["write /.a.muster-new", "rename /a", "write /muster.db-wal", "write /b"]
    assert comparison.written_in_place(changes) == ["/b is written in place"]


def test_a_lost_write_is_found() -> None:
    assert comparison.lost(["a", "b"], ["b", "c"]) == ["a was acknowledged, and is lost"]


def test_a_seed_gives_the_same_points_and_one_from_each_stretch() -> None:
    points = [Point("k0s", "coordinator", change) for change in range(100)]
    first, again, other = (draw(points, 10, random.Random(seed)) for seed in (1, 1, 2))
    assert first == again != other
    assert sorted(point.change // 10 for point in first) == list(range(10))
