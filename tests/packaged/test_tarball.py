"""The tarball, unpacked into /usr/local."""

from packaged.machine import Machine, blank_machine
from packaged.release import Release


def test_it_makes_a_node_and_finds_the_other_agents(release: Release, upgrade: Release) -> None:
    with blank_machine() as machine:
        unpack(machine, release)
        machine.run("systemd-sysusers")
        machine.run("systemctl", "enable", "--now", "muster")
        machine.wait_for_coordinator()
        machine.bring_up_a_node()
        assert machine.served_agents() == release.agents

        unpack(machine, upgrade)
        assert agents_after_a_restart(machine) == upgrade.agents

        machine.run("sh", "-c", "chown nobody /usr/local/lib/muster/*/muster-agent-arm")
        assert agents_after_a_restart(machine).keys() == {"amd64", "arm64"}
        assert "have different owners" in machine.run("journalctl", "--unit=muster")


def unpack(machine: Machine, release: Release) -> None:
    tarball = machine.receive(release.file("*.tar.gz"))
    machine.run("tar", "-xf", tarball, "-C", "/usr/local", "--strip-components=1")


def agents_after_a_restart(machine: Machine) -> dict[str, bytes]:
    machine.run("systemctl", "restart", "muster")
    machine.wait_for_coordinator()
    return machine.served_agents()
