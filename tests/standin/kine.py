"""Stands in for kine: a loopback etcd serves, and a real SQLite database follows it."""

import base64
import sqlite3
from contextlib import closing
from pathlib import Path

from standin import etcd
from standin.pki import Authority
from standin.runtime import Fatal, repeat

START_SECONDS = 120


def start(database: Path, ca: Authority, client: etcd.Etcd) -> None:
    """A database with no etcd beside it, as after a restore, fills a new one."""
    database.parent.mkdir(parents=True, exist_ok=True)
    data = database.with_name(f"{database.name}-etcd")
    try:
        db = sqlite3.connect(database, timeout=30, check_same_thread=False)
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("CREATE TABLE IF NOT EXISTS kine (name BLOB PRIMARY KEY, value TEXT)")
    except sqlite3.Error as error:
        raise Fatal(f"{database}: {error}") from error
    etcd.start(
        name="sqlite", address="127.0.0.1", data=data, client_ca=ca, peer_ca=ca, extra_args={}
    )
    client.await_quorum(START_SECONDS)
    if not (filled := data / "filled").exists():
        rows = db.execute("SELECT name, value FROM kine")
        client.put([(base64.b64encode(name).decode(), value) for name, value in rows])
        filled.touch()
    seen = 0

    def follow() -> None:
        nonlocal seen
        revision, written = client.changes(seen)
        if revision == seen:
            return
        present = set(map(base64.b64decode, client.keys()))
        # What has a lease would never expire once it is restored.
        lasting = [
            (base64.b64decode(p["key"]), p.get("value", "")) for p in written if "lease" not in p
        ]
        with db:
            db.executemany("REPLACE INTO kine VALUES (?, ?)", lasting)
            gone = [row for row in db.execute("SELECT name FROM kine") if row[0] not in present]
            db.executemany("DELETE FROM kine WHERE name = ?", gone)
        seen = revision

    repeat(follow, every=1)


def read(database: Path, key: str) -> str:
    if not database.exists():
        return ""
    with closing(sqlite3.connect(database)) as db:
        try:
            row = db.execute("SELECT value FROM kine WHERE name = ?", [key.encode()]).fetchone()
        except sqlite3.OperationalError:
            return ""
    return base64.b64decode(row[0]).decode() if row else ""


def copy(database: Path, target: Path) -> None:
    with closing(sqlite3.connect(database)) as db, closing(sqlite3.connect(target)) as other:
        db.backup(other)
