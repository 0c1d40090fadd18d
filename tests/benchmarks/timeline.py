"""Spans of time, in seconds since the epoch. The nodes and the coordinator share one clock."""

from collections.abc import Iterable
from datetime import datetime

from harness.coordinator import Json

Span = tuple[float, float]


def instant(rfc3339: str) -> float:
    return datetime.fromisoformat(rfc3339).timestamp()


def steps(node: Json, *names: str) -> list[Span]:
    """When the node was at the named steps."""
    found = [
        (instant(s["startedAt"]), s["durationMs"]) for s in node["steps"] if s["name"] in names
    ]
    return [(start, start + milliseconds / 1000) for start, milliseconds in found]


def clip(spans: Iterable[Span], window: Span) -> list[Span]:
    clipped = ((max(start, window[0]), min(end, window[1])) for start, end in spans)
    return [(start, end) for start, end in clipped if start < end]


def uncovered(window: Span, spans: Iterable[Span]) -> float:
    """How many seconds of the window lie in none of the spans, which may overlap."""
    total, reached = 0.0, window[0]
    for start, end in sorted(clip(spans, window)):
        total += max(0, start - reached)
        reached = max(reached, end)
    return total + window[1] - reached
