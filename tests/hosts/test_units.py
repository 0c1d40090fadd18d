import json

import pytest

from harness.coordinator import Json
from harness.host import AGENT, Host
from harness.waiting import wait_for

INSTALL = "[Install]\nWantedBy=multi-user.target\n"
SLEEPER = "[Service]\nExecStart=/bin/sleep 600\n"
OPENRC_SLEEPER = """\
#!/usr/sbin/openrc-run
command=/bin/sleep
command_args=600
command_background=yes
pidfile=/run/$RC_SVCNAME.pid
"""
# One entry for both init systems.
DAEMON = {
    "name": "daemon",
    "enabled": True,
    "content": SLEEPER + INSTALL,
    "initScript": OPENRC_SLEEPER,
    "dropIns": {"nice": "[Service]\nNice=1\n"},
}
ELSEWHERE = {"name": "fstrim-elsewhere.timer", "enabled": True, "optional": True}


def units(*entries: Json) -> Json:
    return {"units": entries}


def refusal(host: Host, *entries: Json) -> str:
    result = host.apply(units(*entries), check=False)
    assert result.returncode == 1, result.stdout
    return result.stderr


def show(host: Host, unit: str, field: str) -> str:
    return host.node.run("systemctl", "show", "--value", "-p", field, unit).stdout.strip()


@pytest.mark.ci
def test_systemd_from_user_data_on(host: Host) -> None:
    """User-data starts a unit that is ordered after the user-data's own end."""
    node = host.node
    late = {"name": "late", "enabled": True}
    late_unit = {
        "content": f"[Unit]\nAfter=cloud-final.service multi-user.target\n{SLEEPER}{INSTALL}"
    }
    node.disk.write("/srv/late.json", json.dumps(units(late | late_unit)))
    node.disk.seed("host", f"#!/bin/sh\n{AGENT} apply -f /srv/late.json >/srv/first 2>&1\n")
    node.disk.write(
        "/usr/lib/systemd/system/vendor.service", f"{SLEEPER}{INSTALL}Alias=other.service\n"
    )
    host.boot()
    assert "unit late.service: to start later in this boot\n" in node.read("/srv/first")
    wait_for("the late unit", lambda: show(host, "late", "ActiveState") == "active")

    once = {
        "name": "once",
        "enabled": True,
        "content": "[Service]\nType=oneshot\nExecStart=/bin/sh -c 'echo ran >>/srv/once'\n",
    }
    timer = {"name": "once.timer", "enabled": True, "content": "[Timer]\nOnActiveSec=1d\n"}
    template = {"name": "many@", "content": SLEEPER + INSTALL}
    instances = [{"name": f"many@{name}", "enabled": True} for name in ("a", "b")]
    distro = {"name": "k3s", "dropIns": {"limits": "[Service]\nNice=1\n"}}
    vendor = {"name": "vendor", "enabled": True}
    host.converge(units(DAEMON, once, timer, template, *instances, distro, vendor, ELSEWHERE))
    for unit in ("daemon", "once.timer", "many@a", "many@b", "vendor"):
        assert show(host, unit, "ActiveState") == "active"
        assert "multi-user.target" in show(host, unit, "WantedBy")
    assert node.read("/srv/once") == "ran\n"

    before = show(host, "daemon", "MainPID")
    assert host.converge(units(DAEMON | {"dropIns": {}})) == [
        "unit /etc/systemd/system/daemon.service.d/nice.conf: removed",
        "unit daemon.service: restarted",
    ]
    assert show(host, "daemon", "MainPID") != before
    assert show(host, "daemon", "Nice") == "0"

    # A file takes the place of the vendor's, for a unit that is named by its alias.
    file = {"path": "/etc/systemd/system/vendor.service", "content": f"{SLEEPER}Nice=2\n{INSTALL}"}
    host.converge(units({"name": "other", "enabled": True}) | {"files": [file]})
    assert show(host, "vendor", "Nice") == "2"

    host.converge(units({"name": "daemon", "enabled": False}, {"name": "many@a", "masked": True}))
    assert [show(host, "daemon", field) for field in ("ActiveState", "WantedBy")] == [
        "inactive",
        "",
    ]
    assert show(host, "many@a", "ActiveState") == "inactive"
    assert "many@a.service is masked" in refusal(host, instances[0])
    host.converge(units(instances[0] | {"masked": False}))
    assert show(host, "many@a", "ActiveState") == "active"

    assert "has no unit nope.service" in refusal(host, {"name": "nope", "enabled": True})
    crash = "[Service]\nExecStart=/bin/sh -c 'echo no such luck; exit 3'\n"
    for text in (crash + "Type=oneshot\n", crash + "Restart=always\n"):
        assert "no such luck" in refusal(host, late | {"name": "crash", "content": text})
    host.converge(units(late | {"name": "crash", "content": SLEEPER}))
    assert show(host, "crash", "ActiveState") == "active"


def test_a_slow_start_is_awaited_and_a_killed_agent_still_restarts(host: Host) -> None:
    node = host.node
    host.boot()
    gate = (
        "[Service]\nType=oneshot\nExecStart=/bin/sh -c 'until [ -e /run/go ]; do sleep .1; done'\n"
    )
    section = json.dumps(units({"name": "gate", "enabled": True, "content": gate}))
    node.run("sh", "-c", f'printf %s "$0" | {AGENT} apply -f - >/run/progress 2>&1 &', section)
    waiting = "units: waiting: gate.service is starting"
    wait_for("the wait to show", lambda: node.succeeds("grep", waiting, "/run/progress"))
    node.run("touch", "/run/go")
    wait_for("its end", lambda: node.succeeds("grep", "changes made", "/run/progress"))

    host.apply(units(DAEMON))
    changed = units(DAEMON | {"dropIns": {"nice": "[Service]\nNice=5\n"}})
    # The agent dies at its first call, when the drop-in is written and has not been read.
    killer = "/usr/local/sbin/systemctl"
    node.run("sh", "-c", f"printf '#!/bin/sh\\nkill -9 $PPID' >{killer}; chmod +x {killer}")
    assert host.apply(changed, check=False).returncode != 0
    node.run("rm", killer)
    assert host.converge(changed) == ["unit daemon.service: restarted"]
    assert node.run("ps", "-o", "ni=", show(host, "daemon", "MainPID")).stdout.strip() == "5"


@pytest.mark.ci
def test_openrc_from_user_data_on(host: Host) -> None:
    """A service of the boot starts one that is ordered after it."""
    node = host.node
    node.disk.replace_systemd_with_openrc()
    late = {
        "name": "late",
        "enabled": True,
        "content": OPENRC_SLEEPER + "depend() { after first; }",
    }
    node.disk.write("/srv/late.json", json.dumps(units(late)))
    first = (
        f"#!/usr/sbin/openrc-run\nstart() {{ {AGENT} apply -f /srv/late.json >/srv/first 2>&1; }}\n"
    )
    node.disk.write("/etc/init.d/first", first, 0o755)
    node.disk.link("/etc/runlevels/default/first", "/etc/init.d/first")
    host.boot()
    assert "unit late.service: to start later in this boot\n" in node.read("/srv/first")
    wait_for("the late service", lambda: node.succeeds("rc-service", "late", "status"))

    assert host.converge(units(DAEMON, ELSEWHERE)) == [
        "unit /etc/init.d/daemon: written",
        "unit daemon.service: enabled",
        "unit daemon.service: started",
    ]
    assert "daemon" in node.run("rc-update", "show", "default").stdout
    changed = DAEMON | {"initScript": OPENRC_SLEEPER.replace("600", "700")}
    assert host.converge(units(changed))[-1] == "unit daemon.service: restarted"
    assert node.succeeds("pgrep", "-xf", "/bin/sleep 700")

    host.converge(units({"name": "daemon", "masked": True}))
    assert not node.succeeds("pgrep", "-xf", "/bin/sleep 700")
    assert "daemon" not in node.run("rc-update", "show", "default").stdout

    crash = "#!/usr/sbin/openrc-run\nstart() { echo no such luck; return 1; }\n"
    assert "no such luck" in refusal(host, {"name": "crash", "enabled": True, "content": crash})
    assert "not written for OpenRC" in refusal(host, {"name": "a", "content": SLEEPER})
