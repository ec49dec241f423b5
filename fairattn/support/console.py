"""Progress and notes on stderr. Users' text is never read as markup or as terminal codes."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from fairattn.errors import printable as printable
from fairattn.errors import worded
from fairattn.support.sharing_work import rank

_SECONDS_BETWEEN_LOG_LINES = 30


def note(message: str) -> None:
    if rank() == 0:
        print(printable(worded(message)), file=sys.stderr, flush=True)


@contextmanager
def progress(title: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the amount done: a bar in a terminal or a notebook, an occasional line in a log."""
    if not ((sys.stderr.isatty() or "ipykernel" in sys.modules) and rank() == 0):
        yield _log_lines(title, total, done)
        return
    from tqdm import tqdm

    with tqdm(desc=printable(title), total=total, initial=done, leave=False, mininterval=0.5, unit="") as bar:
        yield lambda amount: bar.update(amount - bar.n)


def _log_lines(title: str, total: int | None, start: int) -> Callable[[int], None]:
    began = last_line = time.monotonic()

    def update(amount: int) -> None:
        nonlocal last_line
        now = time.monotonic()
        if now - last_line >= _SECONDS_BETWEEN_LOG_LINES and amount > start:
            last_line = now
            if total is None:
                return note(f"{title}: {amount:,}")
            left = (now - began) * (total - amount) / (amount - start)
            note(f"{title}: {amount:,}/{total:,}, {timedelta(seconds=round(left))} left")

    return update
