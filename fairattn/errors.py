"""The error and the warning that users see, and the wording they share."""

import difflib
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

_FLAG = re.compile(
    r"(?<![\w'\"/-])--(target|input|sensitive|protect|use-groups|objective|operating-point|max-accuracy-loss|fine-tune"
    r"|time-limit|long-texts|quality|skip-broken|encoding|trust-remote-code|out|column"
    r"|id|positive)(?![\w-])(?: (?=\d))?"
)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SWITCHES = ("fine-tune", "skip-broken", "trust-remote-code")
_caller: ContextVar[str | None] = ContextVar("caller", default=None)


class FairattnError(ValueError):
    """A problem the user can mend. The message names the cause and the fix.

    Parameters
    ----------
    *args : str
        The message, as for any ValueError.

    Examples
    --------
    >>> import fairattn
    >>> try:
    ...     fairattn.infer_groups([[0.1], [0.7]], ["cat", "cat"])
    ... except fairattn.FairattnError as error:
    ...     print(error)
    The labels have only one class, 'cat'. Add rows of another.
    """

    def __str__(self) -> str:
        return printable(super().__str__())


class SharedError(FairattnError):
    """One that every process raises, and only the first need print."""


class FairattnWarning(UserWarning):
    """Something that may make a result mean less than it seems to.

    Parameters
    ----------
    *args : str
        The message, as for any UserWarning.

    Examples
    --------
    >>> import warnings, fairattn
    >>> with warnings.catch_warnings(action="error", category=fairattn.FairattnWarning):
    ...     fairattn.infer_groups([[0.1], [0.7], [0.9]], ["cat", "dog", "dog"])
    Traceback (most recent call last):
    fairattn.errors.FairattnWarning: The class 'cat' has one row, ...
    """


def printable(text: object) -> str:
    """With the characters that would steer a terminal spelled out."""
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], str(text))


def warn(message: str) -> None:
    warnings.warn(printable(worded(message)), FairattnWarning, stacklevel=3)


def listing(names: Iterable[object], most: int = 12) -> str:
    # A long name loses its middle, because the end of a path tells most.
    shown = [repr(name if len(name) <= 80 else f"{name[:30]}...{name[-47:]}") for name in map(str, names)]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def suggestion(name: str, known: Iterable[str]) -> str:
    """The nearest known name, or the choices where none is near."""
    by_folded = {choice.casefold(): choice for choice in known}
    nearest = difflib.get_close_matches(name.casefold()[:200], by_folded, n=1)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {listing(by_folded.values(), most=40)}."


def first_line(error: BaseException) -> str:
    """A library's error, cut to what fits inside one of our messages."""
    lines = str(error).strip().splitlines()
    return lines[0][:300].rstrip(". ") if lines else type(error).__name__


@contextmanager
def explained(problem: str, fix: str, *kinds: type[Exception]) -> Iterator[None]:
    """A library's error of these kinds becomes ours, with its first line for the cause."""
    try:
        yield
    except FairattnError:
        raise
    except kinds as error:
        raise FairattnError(f"{problem}: {first_line(error)}. {fix}.") from error


def worded(message: str) -> str:
    """Messages name the command's flags. For a caller in Python, the same messages name the keywords."""
    if _caller.get() != "python":
        return message
    return _FLAG.sub(lambda flag: f"{flag[1].replace('-', '_')}={'True' if flag[1] in _SWITCHES else ''}", message)


def asking_to_protect(names: list[str]) -> str:
    return f"protect={names!r}" if _caller.get() == "python" else " ".join(f"--protect {name}" for name in names)


@contextmanager
def called_from(caller: Literal["python", "command"]) -> Iterator[None]:
    """The outermost caller counts."""
    token = _caller.set(_caller.get() or caller)
    try:
        yield
    except ValueError as error:
        error.args = tuple(worded(part) if isinstance(part, str) else part for part in error.args)
        raise
    finally:
        _caller.reset(token)
