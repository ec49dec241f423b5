"""Counting this package's floating-point operations by formula, since torch's counter does not see numpy."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_charges: ContextVar[list[int] | None] = ContextVar("charges", default=None)


def charge_product(*sizes: int) -> None:
    """The three sizes of a matrix product, and how often it was computed."""
    if (charges := _charges.get()) is not None:
        charges.append(2 * math.prod(map(int, sizes)))


@contextmanager
def counting_operations() -> Iterator[list[int]]:
    """The operations of the block's matrix products, to be summed. One multiply-add is two."""
    charges: list[int] = []
    token = _charges.set(charges)
    try:
        yield charges
    finally:
        _charges.reset(token)
