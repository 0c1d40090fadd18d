"""Kinds of options that benchmarks share."""

from argparse import ArgumentTypeError
from collections.abc import Callable


def at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise ArgumentTypeError(f"takes a whole number of at least {least}, not {text!r}")
        return int(text)

    return number
