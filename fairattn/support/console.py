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
    if (sys.stderr.isatty() or "ipykernel" in sys.modules) and rank() == 0:
        from tqdm import tqdm

        with tqdm(desc=printable(title), total=total, initial=done, leave=False, mininterval=0.5, unit="") as bar:
            yield lambda amount: bar.update(amount - bar.n)
        return
    began = last_line = time.monotonic()

    def log(amount: int) -> None:
        nonlocal last_line
        if (now := time.monotonic()) - last_line >= _SECONDS_BETWEEN_LOG_LINES and amount > done:
            last_line, left = now, timedelta(seconds=round((now - began) * ((total or 0) - amount) / (amount - done)))
            note(f"{title}: {amount:,}" + ("" if total is None else f"/{total:,}, {left} left"))

    yield log
