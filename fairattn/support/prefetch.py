"""Decoding pictures in threads, ahead of the model that waits for them. Pillow leaves the other threads free."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

MOST_WORKERS = 8
ITEMS_AHEAD = 64

T = TypeVar("T")
Result = TypeVar("Result")


def workers_for(device_type: str) -> int:
    """A model on the CPU needs the cores itself."""
    return 1 if device_type == "cpu" else min(MOST_WORKERS, os.cpu_count() or 1)


def prefetched(function: Callable[[T], Result], items: Iterable[T], workers: int, ahead: int = 0) -> Iterator[Result]:
    """Like `map`. Only `function` runs in other threads; with one worker, only to be so many items `ahead`."""
    if workers < 2 and not ahead:
        yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > (ahead or ITEMS_AHEAD):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
