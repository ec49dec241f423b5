"""Running a model on a stream of pictures or texts, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from fairattn.models.preprocessing import ImagePreprocessing, TextPreprocessing

BATCH_SIZE = 32
T = TypeVar("T")


def blocks(items: Iterable[T], size: int = BATCH_SIZE) -> Iterator[list[T]]:
    remaining = iter(items)
    while block := list(islice(remaining, size)):
        yield block


def in_batches(
    run: Callable[[Sequence[Any]], np.ndarray], items: Iterable[Any], steps: ImagePreprocessing | TextPreprocessing
) -> Iterator[np.ndarray]:
    """A row for each item, in order. Only a block of items is held at a time, and texts go by length within it."""
    for block in blocks(items, BATCH_SIZE if isinstance(steps, ImagePreprocessing) else 32 * BATCH_SIZE):
        order = list(range(len(block)))
        if isinstance(steps, TextPreprocessing):
            order.sort(key=steps.lengths(block).__getitem__)
        found = np.concatenate([run([block[n] for n in places]) for places in blocks(order)])
        yield from found[np.argsort(order)]
