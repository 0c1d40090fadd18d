from harness import coordinator
from harness.cluster import Cluster
from harness.coordinator import Json
from harness.waiting import wait_for

MARKER = "zzplanted"

# It prints every secret that it knows or can read, as a careless script does, and then fails.
CARELESS = f"""
PASSWORD={MARKER}-hook
ps -e -ww -o args >>/srv/processes
echo "$PASSWORD $MUSTER_VAR_API_TOKEN https://me:{MARKER}-url@example.com/"
cat /etc/app/key; grep ^ops: /etc/shadow; grep -rh ^DB_PASSWORD /etc || true
test -e /srv/go
"""


def test_hooks_run_around_a_ready_node_and_no_planted_secret_shows_anywhere(
    cluster: Cluster,
) -> None:
    host: Json = {
        "files": [{"path": "/etc/app/key", "content": f"{MARKER}-file\n", "secret": True}],
        "users": [{"name": "ops", "passwordHash": f"$6$salt${MARKER}{'x' * 20}"}],
        "environment": {"DB_PASSWORD": f"{MARKER}-environment"},
        "hooks": {
            "apply": {
                "before": ["test ! -e /etc/app; echo before >>/srv/log"],
                "after": [CARELESS, "echo after >>/srv/log"],
            },
        },
    }
    variables = {"api_token": f"{MARKER}-variable"}
    cluster.apply({"all": {"role": "single"}}, host=host, vars=variables)
    node = cluster.machine("solo", "all")
    node.boot()
    muster = cluster.muster
    wait_for("the hook to fail", lambda: muster.node("solo").get("state") == "failed", 240)

    assert muster.node("solo")["step"] == "after-apply"
    assert (
        cluster.kubectl().field("{.status.conditions[?(@.type=='Ready')].status}", "node/solo")
        == "True"
    )
    failure = muster.run("wait", cluster.name, "--timeout=1s", check=False)
    assert "[secret] [secret] https://me:[secret]@example.com/" in failure.stderr
    seen = {
        "wait": failure.stderr,
        "describe": muster.run("describe", "solo").stdout,
        "events": str(muster.get("events")),
        "coordinator": coordinator.LOG.read_text(),
        "status": node.run("muster-agent", "status", "-o", "json").stdout,
        "journal": node.run("journalctl", "--all").stdout,
        "console": node.console(),
        "processes": node.read("/srv/processes"),
        "units": node.run("systemctl", "cat", "muster-agent", cluster.distro.units[0]).stdout,
        "properties": node.run("systemctl", "show", cluster.distro.units[0]).stdout,
    }
    assert all(seen.values())
    assert [place for place, text in seen.items() if MARKER in text] == []
    # What any user can read.
    search = ("runuser", "-u", "nobody", "--", "grep", "-rlsI", "-Dskip", MARKER)
    assert not node.run(*search, "/etc", "/run", "/var/lib/muster", "/var/log", check=False).stdout

    node.run("touch", "/srv/go")
    node.power_off()
    node.boot()
    cluster.wait()
    assert node.read("/srv/log") == "before\nafter\n"
