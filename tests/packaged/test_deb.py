"""The .deb, through its whole life on a machine."""

from harness.waiting import wait_for
from packaged.machine import DATA, SETTINGS, Machine, blank_machine
from packaged.release import Release


def test_it_makes_a_node_and_keeps_its_data_through_upgrade_and_purge(
    release: Release, upgrade: Release
) -> None:
    with blank_machine() as machine:
        said = install(machine, release)
        assert "systemctl enable --now muster" in said
        assert machine.service("ActiveState") == "inactive"
        assert "??5" not in machine.run("dpkg", "--verify", "muster")
        assert machine.run("stat", "--format=%U %a", SETTINGS) == "root 600\n"
        machine.run("tee", "--append", SETTINGS, stdin="MUSTER_MAX_CONNECTIONS=500\n")
        start(machine)
        assert_confined(machine)
        node = machine.bring_up_a_node()
        assert machine.served_agents() == release.agents
        key = machine.node.read(f"{DATA}/master.key")

        earlier = machine.service("MainPID")
        assert "systemctl enable" not in install(machine, upgrade)
        machine.wait_for_coordinator()
        assert machine.service("MainPID") != earlier
        assert machine.served_agents() == upgrade.agents
        variables = machine.node.read(f"/proc/{machine.service('MainPID')}/environ")
        assert "MUSTER_MAX_CONNECTIONS=500" in variables.split("\0")

        machine.run("systemctl", "stop", "muster")
        install(machine, release)
        assert machine.service("ActiveState") == "inactive"
        start(machine)

        machine.run("dpkg", "--remove", "muster")
        assert not machine.node.succeeds("pgrep", "--uid=muster")
        assert machine.node.succeeds("test", "-e", SETTINGS)
        assert f"{DATA} holds the master key" in machine.run("dpkg", "--purge", "muster")
        assert machine.run("find", "/etc", "/usr", "-name", "*muster*") == "/etc/muster\n"
        assert machine.node.read(f"{DATA}/master.key") == key

        install(machine, release)
        start(machine)
        machine.apply_spec(host={"files": [{"path": "/etc/obeys", "content": "still"}]})
        wait_for("the node to obey", lambda: node.succeeds("test", "-e", "/etc/obeys"), 120)


def test_the_service_can_read_what_root_has_restored(release: Release) -> None:
    with blank_machine() as machine:
        install(machine, release)
        start(machine)
        machine.apply_spec()
        muster = ["env", "MUSTER_PASSPHRASE=a long passphrase", "muster", "coordinator"]
        machine.run(*muster, "backup", "/root/backup")
        machine.run("systemctl", "stop", "muster")
        machine.run("find", DATA, "-mindepth", "1", "-delete")

        machine.run(*muster, "restore", "/root/backup")
        start(machine)
        assert "lab" in machine.run("muster", "get", "clusters")


def install(machine: Machine, release: Release) -> str:
    return machine.run("dpkg", "--install", machine.receive(release.file("*.deb")))


def start(machine: Machine) -> None:
    machine.run("systemctl", "enable", "--now", "muster")
    machine.wait_for_coordinator()


def assert_confined(machine: Machine) -> None:
    pid = machine.service("MainPID")
    assert machine.run("stat", "--format=%U %a", DATA) == "muster 700\n"
    assert machine.run("ps", "-o", "user=", pid) == "muster\n"
    status = machine.node.read(f"/proc/{pid}/status").splitlines()
    assert {"CapBnd:\t0000000000000000", "NoNewPrivs:\t1"} <= set(status)
    options = machine.run("findmnt", f"--task={pid}", "--noheadings", "--output=VFS-OPTIONS", "/")
    assert options.startswith("ro")
    # The sandbox lets it raise this limit, which caps the fleet.
    soft, hard = machine.run("grep", "open files", f"/proc/{pid}/limits").split()[3:5]
    assert soft == hard

    verdict = machine.node.run("systemd-analyze", "verify", "--man=no", "muster.service")
    assert verdict.stdout + verdict.stderr == ""
    # An exposure of at most 1.5 out of 10.
    assert machine.node.succeeds("systemd-analyze", "security", "--threshold=15", "muster.service")
