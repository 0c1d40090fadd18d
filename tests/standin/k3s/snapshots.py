"""`k3s etcd-snapshot save` and `k3s server --cluster-reset`."""

import socket
import time
from pathlib import Path

from standin import etcd, pki
from standin.flags import Flags
from standin.k3s import config, datastore
from standin.k3s.bootstrap import Bootstrap
from standin.runtime import Fatal, log, not_modeled

START_SECONDS = 60


def save(flags: Flags) -> None:
    """Unlike k3s, it asks etcd itself and not the server."""
    db, tls = datastore.folder(flags), config.data_dir(flags) / "server/tls/etcd"
    for name in filter(flags.is_on, ("etcd-s3", "etcd-snapshot-compress")):
        raise not_modeled(f"--{name}")
    if not (db / "etcd/member").exists():
        raise Fatal("etcd datastore disabled")
    folder = Path(flags.text("etcd-snapshot-dir") or flags.text("dir") or db / "snapshots")
    folder.mkdir(mode=0o700, exist_ok=True)
    name = f"{flags.text('name', 'on-demand')}-{socket.gethostname()}-{int(time.time())}"
    etcd.Etcd(tls / "server-ca.crt", pki.Pair.at(tls / "client")).save_snapshot(folder / name)
    log("info", f"Snapshot {name} saved.")


def reset(flags: Flags) -> None:
    snapshot, data = flags.text("cluster-reset-restore-path"), datastore.folder(flags) / "etcd"
    bootstrap = Bootstrap(flags)
    if not flags.is_on("cluster-reset"):
        raise Fatal("invalid flag use; --cluster-reset required with --cluster-reset-restore-path")
    if flags.text("server"):
        raise Fatal("cannot perform cluster-reset while server URL is set")
    if not snapshot:
        raise not_modeled("--cluster-reset without a snapshot")
    if not config.secret(flags, "token") and not (token := bootstrap.folder / "token").exists():
        raise Fatal(f"{token} does not exist, please pass --token to complete the restoration")
    if not Path(snapshot).is_file():
        raise Fatal(f"etcd: snapshot path does not exist: {snapshot}")
    if data.exists():
        data.rename(f"{data}-old-{time.time_ns()}")
    node = flags.text("node-name", socket.gethostname())
    etcd.restore(Path(snapshot), data, node, config.node_ips(flags)[0])

    ca = bootstrap.authority("etcd/server-ca")
    identity = ca.issue(bootstrap.folder / "tls/etcd/client", pki.subject("client"))
    client = etcd.Etcd(ca.files.cert, identity)
    datastore.start(flags, "resume", bootstrap, node, client)
    client.await_quorum(START_SECONDS)
    bootstrap.reset_from(client)
    log("info", "Managed etcd cluster membership has been reset, restart without --cluster-reset")
