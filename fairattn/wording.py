"""Messages name the command's flags. For a caller in Python, the same messages name the keywords."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

_FLAG = re.compile(
    r"(?<![\w'\"/-])--(target|input|sensitive|protect|use-groups|objective|operating-point|max-accuracy-loss|fine-tune"
    r"|time-limit|skip-broken|encoding|trust-remote-code|out|column|id)(?![\w-])(?: (?=\d))?"
)
_SWITCHES = ("fine-tune", "skip-broken", "trust-remote-code")
_caller: ContextVar[str | None] = ContextVar("caller", default=None)


def worded(message: str) -> str:
    if _caller.get() != "python":
        return message
    return _FLAG.sub(lambda flag: f"{flag[1].replace('-', '_')}={'True' * (flag[1] in _SWITCHES)}", message)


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
