"""Running a model on a stream of pictures or texts, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, tee
from typing import Any, TypeVar

import numpy as np

from fairattn.errors import warn
from fairattn.groups.windows import Pooling, Windows
from fairattn.models.preprocessing import ImagePreprocessing, TextPreprocessing
from fairattn.models.text.long_texts import Texts, in_blocks, lengths_and_one, windows_of

BATCH_SIZE = 32
T = TypeVar("T")
Run = Callable[[Sequence[Any]], np.ndarray]  # gives logits


def blocks(items: Iterable[T], size: int = BATCH_SIZE) -> Iterator[list[T]]:
    remaining = iter(items)
    while block := list(islice(remaining, size)):
        yield block


def logits_of(run: Run, items: Iterable[Any], steps: ImagePreprocessing | TextPreprocessing) -> Iterator[np.ndarray]:
    """A row for each item, in order. Only a block of items is held at a time."""
    if isinstance(steps, ImagePreprocessing):
        return (row for block in blocks(items) for row in run(block))
    return (own.as_logits()[0] for own in window_logits(run, items, steps))


def window_logits(run: Run, items: Iterable[Texts], steps: TextPreprocessing) -> Iterator[Windows]:
    """For each item."""
    counted, windows = tee(windows_of(steps, items))
    found = _by_length(run, chain.from_iterable(windows), steps)
    for own in counted:
        yield Windows(np.array(list(islice(found, len(own)))), np.array([len(own)]), steps.pooling or Pooling("mean"))
    next(found, None)  # its end says what was cut


def _by_length(run: Run, rows: Iterable[Texts], steps: TextPreprocessing) -> Iterator[np.ndarray]:
    count = cut = 0
    for block in in_blocks(rows):
        order = np.argsort(lengths := lengths_and_one(steps, block), kind="stable")
        found = np.concatenate([run([block[n] for n in places]) for places in blocks(order)])
        count, cut = count + len(block), cut + int((lengths > steps.max_length).sum())
        yield from found[np.argsort(order)]
    if cut and steps.pooling is None:
        warn(f"{cut:,} of {count:,} texts were cut to the {steps.max_length:,} tokens that this model reads.")


def as_probabilities(logits: np.ndarray, is_multi_label: bool) -> np.ndarray:
    if is_multi_label:
        return np.exp(-np.logaddexp(0, -logits))
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)
