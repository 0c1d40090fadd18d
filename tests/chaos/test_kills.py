from collections.abc import Callable

import pytest

from chaos.bootstrap import COORDINATOR, Bench
from chaos.sweep import Point, Sweep

PROGRAMS = {
    "agent": ["first.install", "first.run", "second.run"],
    "coordinator": [COORDINATOR],
}


@pytest.mark.parametrize("victim", PROGRAMS)
def test_a_killed_bootstrap_ends_as_an_undisturbed_one(
    victim: str, request: pytest.FixtureRequest, record_property: Callable[[str, object], None]
) -> None:
    options = request.config.option
    replayed = [
        it for it in map(Point.parse, options.replay or []) if it.program in PROGRAMS[victim]
    ]
    if options.replay and not replayed:
        pytest.skip(f"no kill of the {victim} is to be replayed")
    benches: list[Bench] = request.getfixturevalue("benches")
    sweep = Sweep(benches, PROGRAMS[victim])
    sweep.take_references()
    for reference in sweep.references.values():
        assert reference.flaws() == []
        assert "founding-granted: 1\nfounded: 1\n" in reference.state["events"]
        starts = [reference.state[f"{name} /srv/distro-journal"] for name in ("first", "second")]
        assert [text.splitlines()[1:] for text in starts] == [["founded"], ["joined"]]

    if replayed:
        sweep.kill_at(replayed)
    else:
        sweep.kill_at_random(options.kills, options.seed)

    record_property(f"{victim}, seed {options.seed}", sweep.summary())
    if sweep.failures:
        pytest.fail("\n\n".join(sweep.failures), pytrace=False)
    assert sweep.steps.total() == (
        len(replayed) or min(options.kills, len(sweep.points()) - sweep.missed)
    )
