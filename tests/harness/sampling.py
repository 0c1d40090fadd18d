"""Looking at something over and over while a scenario goes on."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def sampled(look: Callable[[], T], interval: float = 0.5) -> Iterator[list[T]]:
    samples: list[T] = []
    done = threading.Event()

    def keep_looking() -> None:
        while not done.wait(interval):
            samples.append(look())

    with ThreadPoolExecutor() as pool:
        looking = pool.submit(keep_looking)
        try:
            yield samples
        finally:
            done.set()
        looking.result()
