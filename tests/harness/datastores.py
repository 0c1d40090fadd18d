"""Databases inside the lab, for clusters whose datastore is external."""

import secrets
from pathlib import Path

from harness import paths
from harness.commands import Arg
from harness.sandbox import GATEWAY, SUBNET, Sandbox
from harness.waiting import wait_for

# PostgreSQL refuses to run as root.
AS_POSTGRES = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]


def start_postgres(sandbox: Sandbox, database: str = "cluster") -> tuple[str, str]:
    """Returns its URL, and the password in that. Only the database `postgres` exists so far."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    # On the lab's own /run, since only root may enter the lab's folder.
    folder, password = "/run/postgres", secrets.token_hex(12)
    sandbox.shell(f"install -d -o postgres {folder}; echo {password} >{folder}/password")
    start: list[Arg] = ["env", f"--chdir={folder}", *AS_POSTGRES]
    account = ["--username=kine", "--auth=scram-sha-256", "--pwfile=password"]
    plain = ["--no-sync", "--no-locale", "--encoding=UTF8"]
    sandbox.run(*start, programs / "initdb", "-D", "data", *account, *plain)
    sandbox.shell(f"echo host all all {SUBNET} scram-sha-256 >{folder}/data/pg_hba.conf")
    log = paths.RUN / "postgres.log"
    sandbox.spawn([*start, programs / "postgres", "-D", "data", "-F", "-h", GATEWAY, "-k", ""], log)
    wait_for("PostgreSQL to start", lambda: "ready to accept" in log.read_text())
    return f"postgres://kine:{password}@{GATEWAY}:5432/{database}?sslmode=disable", password


def start_etcd(sandbox: Sandbox) -> str:
    """Returns its URL."""
    url, log = f"http://{GATEWAY}:2379", paths.RUN / "etcd.log"
    options = [f"--listen-client-urls={url}", f"--advertise-client-urls={url}"]
    sandbox.spawn([paths.COMPONENTS / "etcd", f"--data-dir={paths.RUN / 'etcd'}", *options], log)
    wait_for("etcd to start", lambda: "ready to serve client requests" in log.read_text())
    return url
