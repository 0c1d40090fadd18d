"""`k0s backup` and `k0s restore`."""

import json
import os
import shutil
import socket
import sys
import tarfile
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from standin import etcd, kine, network
from standin.flags import Flags
from standin.k0s.config import Config
from standin.k0s.layout import RUN, Layout
from standin.runtime import Fatal, not_modeled, write

STATUS = RUN / "controller.json"
ETCD_FILE = "etcd-snapshot.db"
SQLITE_FILE = "kine-state-backup.db"
FOLDERS = ("pki", "manifests", "images")


def announce(config_path: str, spec: Config) -> None:
    """In place of the status socket."""
    write(STATUS, json.dumps({"pid": os.getpid(), "config": config_path, "storage": spec.storage}))


def running() -> dict[str, Any] | None:
    status = json.loads(STATUS.read_text()) if STATUS.exists() else None
    return status if status and Path(f"/proc/{status['pid']}").exists() else None


def save(flags: Flags) -> None:
    layout, target = Layout(flags), flags.text("save-path")
    if target != "-" and not (target and Path(target).is_dir()):
        raise Fatal(f"the save-path directory ({target}) does not exist")
    if not layout.data.is_dir():
        raise Fatal(f"cannot find data-dir ({layout.data})")
    if not (status := running()):
        raise Fatal("unable to detect cluster status")
    with TemporaryDirectory() as folder:
        snapshot = Path(folder, ETCD_FILE if status["storage"] == "etcd" else SQLITE_FILE)
        if status["storage"] == "etcd":
            layout.etcd.save_snapshot(snapshot)
        else:
            kine.copy(layout.sqlite, snapshot)
        name = f"k0s_backup_{time.strftime('%Y-%m-%dT%H_%M_%S')}_000Z.tar.gz"
        with (
            sys.stdout.buffer if target == "-" else Path(target, name).open("wb") as output,
            tarfile.open(fileobj=output, mode="w|gz", format=tarfile.GNU_FORMAT) as archive,
        ):
            paths = [snapshot, *(layout.data / name for name in FOLDERS), Path(status["config"])]
            for path in filter(Path.exists, paths):
                archive.add(path, path.name)


def restore(flags: Flags) -> None:
    if len(flags.positional) != 1:
        raise Fatal("accepts 1 arg(s), received 0")
    layout, [path] = Layout(flags), flags.positional
    if running():
        raise Fatal("k0s seems to be running! k0s must be down during the restore operation.")
    if path == "-":
        raise not_modeled("an archive on standard input")
    if not Path(path).exists():
        raise Fatal(f"given file {path} does not exist")
    layout.data.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as name:
        folder = Path(name)
        try:
            with tarfile.open(path, "r:gz") as archive:
                archive.extractall(folder, filter="tar")
        except (tarfile.TarError, EOFError) as error:
            raise Fatal(f"failed to unpack backup archive `{path}`: {error}") from error
        if not (config := folder / "k0s.yaml").exists():
            raise Fatal("failed to parse backed-up configuration file, check the backup archive")
        restore_storage(folder, layout, Config(yaml.safe_load(config.read_text()), single=False))
        for part in filter(Path.exists, (folder / part for part in FOLDERS)):
            shutil.copytree(part, layout.data / part.name, dirs_exist_ok=True)
        shutil.copy(config, flags.text("config-out", "k0s_restored.yaml"))


def restore_storage(folder: Path, layout: Layout, spec: Config) -> None:
    """The member gets the archived config's address, and this machine's host name."""
    kind, name = ("etcd", ETCD_FILE) if spec.storage == "etcd" else ("sqlite", SQLITE_FILE)
    if not (snapshot := folder / name).exists():
        raise Fatal(f"{kind} snapshot not found at {snapshot}")
    if kind == "etcd":
        address = spec.peer_address or network.first_address()
        etcd.restore(snapshot, layout.etcd_data, socket.gethostname(), address)
    else:
        layout.sqlite.parent.mkdir(exist_ok=True)
        shutil.copy(snapshot, layout.sqlite)
