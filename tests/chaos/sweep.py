"""Many bootstraps, each with one kill, at points that a seed spreads over all their changes."""

import random
import threading
import time
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import groupby

from chaos import comparison
from chaos.bootstrap import Bench, Bootstrap
from chaos.comparison import State
from chaos.files import Files
from chaos.specs import SHAPES
from chaos.tracer import NEVER
from harness import paths

MOST_FAILURES = 10


@dataclass(frozen=True)
class Point:
    distro: str
    program: str
    change: int

    def __str__(self) -> str:
        return f"{self.distro}:{self.program}:{self.change}"

    @staticmethod
    def parse(text: str) -> "Point":
        distro, program, change = text.split(":")
        return Point(distro, program, int(change))


@dataclass
class Reference:
    """What an undisturbed bootstrap comes to."""

    state: State
    changes: dict[str, list[str]]
    files: dict[str, Files]

    @staticmethod
    def take(bench: Bench, distro: str, programs: Sequence[str] = ()) -> "Reference":
        run = Bootstrap(bench, SHAPES[distro], dict.fromkeys(programs, NEVER))
        try:
            run.run()
            run.settle()
        except Exception as error:
            error.add_note(bench.logs())
            raise
        return Reference(run.state(), run.changes, {it: bench.files_of(it) for it in programs})

    def flaws(self) -> list[str]:
        changes = [change for each in self.changes.values() for change in each]
        return comparison.written_in_place(changes) + comparison.unfinished(self.state)


def telling(changes: Sequence[str]) -> Iterator[int]:
    """Their numbers. Of a series of writes to one file, only the first, the middle and the last."""
    for _, series in groupby(enumerate(changes, 1), key=lambda numbered: numbered[1]):
        numbers = [number for number, _ in series]
        yield from sorted({numbers[0], numbers[len(numbers) // 2], numbers[-1]})


def draw(points: Sequence[Point], count: int, chance: random.Random) -> list[Point]:
    """One from each of `count` equal stretches, so that no step is passed over by luck."""
    stretch = len(points) / count
    drawn = [points[int((number + chance.random()) * stretch)] for number in range(count)]
    chance.shuffle(drawn)
    return drawn


@dataclass
class Sweep:
    benches: Sequence[Bench]
    programs: Sequence[str]
    references: dict[str, Reference] = field(default_factory=dict)
    steps: Counter[str] = field(default_factory=Counter)
    # Runs that had fewer changes than the reference, and ended before their kill.
    missed: int = 0
    failures: list[str] = field(default_factory=list)
    _began: float = field(default_factory=time.monotonic)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def take_references(self) -> None:
        with ThreadPoolExecutor() as threads:
            taken = threads.map(Reference.take, self.benches, SHAPES, [self.programs] * len(SHAPES))
            self.references = dict(zip(SHAPES, taken, strict=True))

    def points(self) -> list[Point]:
        return [
            Point(distro, program, change)
            for distro, reference in self.references.items()
            for program in self.programs
            for change in telling(reference.changes[program])
        ]

    def kill_at_random(self, count: int, seed: int) -> None:
        chance, unused = random.Random(seed), self.points()
        while (lacking := min(count - self.steps.total(), len(unused))) > 0 and not self.failures:
            drawn = set(drawn_in_order := draw(unused, lacking, chance))
            unused = [point for point in unused if point not in drawn]
            self.kill_at(list(dict.fromkeys(drawn_in_order)))

    def kill_at(self, points: Sequence[Point]) -> None:
        waiting = iter(points)

        def work(bench: Bench) -> None:
            while len(self.failures) < MOST_FAILURES and (point := next(waiting, None)):
                self._try(bench, point)

        with ThreadPoolExecutor(len(self.benches)) as threads:
            list(threads.map(work, self.benches))

    def _try(self, bench: Bench, point: Point) -> None:
        run = Bootstrap(bench, SHAPES[point.distro], {point.program: point.change})
        try:
            run.run()
            problems = self._judge(run, point)
        except Exception as error:
            problems = traceback.format_exception_only(error)
        if problems:
            self._note_failure(run, point, problems)
        with self._lock:
            self.steps.update([run.kill.step] if run.kill else [])
            self.missed += not run.kill

    def _judge(self, run: Bootstrap, point: Point) -> list[str]:
        if not run.kill:
            return []
        run.settle()
        reference = self.references[point.distro]
        problems = comparison.half_written(run.kill.files, reference.files[point.program])
        return problems + run.losses() + comparison.differences(reference.state, run.state())

    def _note_failure(self, run: Bootstrap, point: Point, problems: list[str]) -> None:
        log = paths.CACHE / "failures" / f"kill-{point}.log"
        log.parent.mkdir(exist_ok=True)
        log.write_text("\n".join([*problems, run.bench.logs()]))
        when = f"killed in {run.kill.step}, after `{run.kill.change}`" if run.kill else "not killed"
        head = f"{when}; logs in {log}\nreplay it with: tests/faults -k kills --replay={point}"
        self.failures.append("\n".join([head, *problems[:8]]))

    def summary(self) -> str:
        steps = ", ".join(f"{step} {count}" for step, count in self.steps.most_common())
        return (
            f"{self.steps.total()} kills at {len(self.points())} possible points, "
            f"{len(self.failures)} failed, {self.missed} more came too late to count, "
            f"{time.monotonic() - self._began:.0f} s. By step: {steps}"
        )
