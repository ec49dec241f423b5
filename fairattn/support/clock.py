"""How long the user has waited, and spans of time as people write them."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_SECONDS_IN = {"h": 3600, "m": 60, "s": 1}
_PART = r"(\d+(?:\.\d+)?)\s*(h(?:ours?)?|m(?:in(?:utes?)?)?|s(?:ec(?:onds?)?)?)\s*"
_began: ContextVar[float | None] = ContextVar("began", default=None)


@contextmanager
def waiting() -> Iterator[None]:
    """Around a command or call. The outermost counts."""
    token = _began.set(began())
    try:
        yield
    finally:
        _began.reset(token)


def began() -> float:
    """By `time.monotonic`."""
    return _began.get() or time.monotonic()


def seconds_in(text: str) -> float:
    if not re.fullmatch(f"(?:{_PART})+", text := text.strip().lower()):
        raise ValueError("it should be a time with its unit, such as 90s, 10m or 1h30m")
    return sum(float(number) * _SECONDS_IN[unit[0]] for number, unit in re.findall(_PART, text))


def written(seconds: float) -> str:
    """As `seconds_in` reads it, and no finer than an estimate deserves."""
    if seconds < 300:
        return f"{seconds:.0f}s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return "".join(f"{amount}{unit}" for amount, unit in ((hours, "h"), (minutes, "m")) if amount)
