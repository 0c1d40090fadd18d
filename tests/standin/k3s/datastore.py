"""Which datastore a server uses, and its life as an etcd member."""

import itertools
import os
import secrets
import signal
import time
from pathlib import Path
from typing import Literal

from standin import etcd, kine
from standin.flags import Flags, component_args
from standin.k3s import config
from standin.k3s.bootstrap import Bootstrap
from standin.k3s.tokens import Token
from standin.runtime import log, not_modeled, repeat, retry, write

Mode = Literal["resume", "join", "found", "sqlite", "external"]

JOIN_PATH = "/v1-k3s/standin/members"


def folder(flags: Flags) -> Path:
    return config.data_dir(flags) / "server/db"


def choose(flags: Flags) -> Mode:
    """Also sets the data of a removed member aside, which may make it found anew."""
    member = folder(flags) / "etcd"
    was_removed = (member / "tombstone").exists()
    if was_removed:
        member.rename(f"{member}-old-{int(time.time())}")
    if (member / "member/wal").exists():
        return "resume"
    if flags.text("datastore-endpoint"):
        return "external"
    if flags.text("server") and config.secret(flags, "token"):
        return "join"
    if flags.is_on("cluster-init") or was_removed:
        if (folder(flags) / "state.db").exists():
            raise not_modeled("moving from SQLite to etcd")
        return "found"
    return "sqlite"


def member_name(flags: Flags, node: str) -> str:
    file = folder(flags) / "etcd/name"
    if not file.exists():
        write(file, f"{node}-{secrets.token_hex(4)}")
    return file.read_text()


def start(flags: Flags, mode: Mode, bootstrap: Bootstrap, node: str, client: etcd.Etcd) -> None:
    client_ca = bootstrap.authority("etcd/server-ca")
    if mode == "sqlite":
        kine.start(folder(flags) / "state.db", client_ca, client)
        return
    name, address = member_name(flags, node), config.node_ips(flags)[0]
    joining = ""
    if mode == "join":
        peer = Token.parse(bootstrap.token).connect(flags.text("server"), "server")
        request = {"name": name, "url": etcd.peer_url(address)}
        joining = retry(
            "join the etcd cluster",
            lambda: peer.text(JOIN_PATH, "POST", request),
            itertools.repeat(1),
        )
    data = folder(flags) / "etcd"
    etcd_log = data / "etcd.log"
    write(etcd_log, "")
    etcd.start(
        name=name,
        address=address,
        data=data,
        client_ca=client_ca,
        peer_ca=bootstrap.authority("etcd/peer-ca"),
        joining=joining,
        extra_args={"log-outputs": f"stderr,{etcd_log}", **component_args(flags.items("etcd-arg"))},
    )

    def exit_once_removed() -> None:
        if "permanently removed from the cluster" in etcd_log.read_text():
            log("info", "This node has been removed from the cluster; writing the tombstone")
            write(data / "tombstone", "")
            os.kill(os.getpid(), signal.SIGTERM)

    repeat(exit_once_removed, every=1)
