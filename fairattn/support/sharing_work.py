"""Work that the processes of `accelerate launch` or `torchrun` share. One process alone imports nothing for it."""

import os
import sys
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, Self, TypeVar

from fairattn.errors import FairattnError, SharedError, first_line

T = TypeVar("T")
ROWS_IN_A_ROUND = 2048
# The others wait while one searches. Whatever starts the process group sets this for all that follows.
LONGEST_WAIT = timedelta(days=1)


def count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def rank() -> int:
    return int(os.environ.get("RANK", 0))


def _is_connected() -> bool:
    import torch.distributed

    return torch.distributed.is_initialized()


@contextmanager
def connecting() -> Iterator[None]:
    """In torch 2.9, gloo greets on the standard output, which is for results."""
    if count() == 1 or _is_connected():
        yield
        return
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


@connecting()
def join() -> None:
    """It also gives this process its own GPU."""
    if count() > 1:
        from accelerate import PartialState
        from accelerate.utils import parse_flag_from_env

        if PartialState(cpu=parse_flag_from_env("ACCELERATE_USE_CPU"), timeout=LONGEST_WAIT).num_processes != count():
            raise FairattnError(
                f"{count()} processes were started and each believes it is alone. For several processes on CPUs, set "
                "ACCELERATE_USE_CPU=true."
            )


def from_all(work: Callable[[], T]) -> list[T]:
    """Each process's result. One's refusal or disk error is everyone's, so that none is left waiting."""
    if count() == 1:
        return [work()]
    from accelerate.utils import gather_object

    join()
    try:
        outcome: Any = work()
    except FairattnError as error:
        outcome = SharedError(str(error))
    except OSError as error:
        outcome = SharedError(
            f"Cannot read or write a file: {first_line(error)}. If the disk is full, make room. The same command then "
            "takes up what was saved."
        )
    outcomes = gather_object([outcome])
    for outcome in outcomes:
        if isinstance(outcome, SharedError):
            raise outcome
    return outcomes


def own_share(items: Iterable[T]) -> Iterator[tuple[int, T]]:
    """Every so-manyth item, with its number."""
    return islice(enumerate(items), rank(), None, count())


def check_alike(inputs: Sequence[Any]) -> None:
    """Processes with inputs of their own would each get a mixture of all. A sample tells."""
    if count() == 1:
        return
    sample = [inputs[place] for place in range(0, len(inputs), len(inputs) // 64 + 1)]
    marks = [item.tobytes() if hasattr(item, "getpixel") else str(item).encode(errors="replace") for item in sample]
    if len(set(from_all(lambda: (len(inputs), zlib.crc32(b"".join(marks)))))) > 1:
        raise SharedError("The processes were given different inputs. Give all the same, or pass shared=False.")


def in_order(numbered: Iterable[tuple[int, T]]) -> Iterator[T]:
    """All processes' results for their shares, on every process. Only a round of them is held."""
    if count() == 1:
        yield from map(itemgetter(1), numbered)
        return
    remaining = iter(numbered)
    waiting: list[tuple[int, T]] = []
    while rounds := [part for part in from_all(lambda: list(islice(remaining, ROWS_IN_A_ROUND))) if part]:
        reached = min(part[-1][0] for part in rounds)
        waiting = sorted(sum(rounds, waiting), key=itemgetter(0))
        yield from (item for number, item in waiting if number <= reached)
        waiting = [pair for pair in waiting if pair[0] > reached]
    yield from map(itemgetter(1), waiting)


@dataclass(frozen=True)
class Team:
    """The processes that see one folder. Its methods are called by all processes alike, whatever their team."""

    ranks: tuple[int, ...] | None = None  # None: this process, whatever others there are

    @classmethod
    def seeing(cls, folder: Path) -> Self:
        """Each leaves a mark there, and looks for the others'."""
        if count() == 1:
            return cls()
        name = from_all(lambda: uuid.uuid4().hex)[0]
        marks = [folder / f".mark-{name}-{number}" for number in range(count())]

        def leave_a_mark() -> None:
            with suppress(OSError):  # it is then alone, and learns why when it writes
                folder.mkdir(parents=True, exist_ok=True)
                marks[rank()].touch()

        from_all(leave_a_mark)
        seen = from_all(lambda: tuple(n for n, mark in enumerate(marks) if n == rank() or os.path.exists(mark)))  # noqa: PTH110
        with suppress(OSError):
            marks[rank()].unlink()
        return cls(tuple(number for number, theirs in enumerate(seen) if theirs == seen[rank()]))

    @property
    def size(self) -> int:
        return len(self.ranks or [0])

    @property
    def place(self) -> int:
        return self.ranks.index(rank()) if self.ranks else 0

    def of_each(self, work: Callable[[], T]) -> list[T]:
        return [result for n, result in enumerate(from_all(work)) if n in self.ranks] if self.ranks else [work()]

    def from_leader(self, work: Callable[[], T]) -> T:
        """Only the team's first process works."""
        return from_all(lambda: None if self.place else work())[self.ranks[0]] if self.ranks else work()  # type: ignore[return-value]
