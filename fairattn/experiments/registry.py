"""Finding a method by its name: built in, installed, or in the user's own file."""

import importlib.util
import re
import sys
from collections.abc import Callable
from importlib.metadata import entry_points
from pathlib import Path
from typing import TypeVar

from fairattn.errors import FairattnError, first_line, suggestion
from fairattn.experiments.method import Method

ENTRY_POINTS = "fairattn.methods"
M = TypeVar("M", bound=type[Method])
METHODS: dict[str, type[Method]] = {}


def register_method(name: str) -> Callable[[M], M]:
    """A class decorator that lets recipes say `method: {name: NAME}`.

    Parameters
    ----------
    name : str
        In lower case, and not yet taken by another class.

    Examples
    --------
    >>> import fairattn
    >>> @fairattn.register_method("doubled")
    ... class Doubled(fairattn.Method):
    ...     def loss(self, batch, output):
    ...         return 2 * super().loss(batch, output)
    """
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        raise FairattnError(f'A method needs a lower-case name, as in @register_method("focal"), and got {name!r}.')

    def register(method: M) -> M:
        if not (isinstance(method, type) and issubclass(method, Method)):
            raise FairattnError(f"The method {name!r} must be a subclass of fairattn.Method.")
        known = METHODS.get(name, method)
        if (known.__module__, known.__qualname__) != (method.__module__, method.__qualname__):
            raise FairattnError(
                f"There is already a method named {name!r}, from {known.__module__}. Choose another name."
            )
        METHODS[name] = method
        return method

    return register


def method_named(name: str) -> type[Method]:
    if name not in METHODS:
        for entry in entry_points(group=ENTRY_POINTS, name=name):
            entry.load()
    if name not in METHODS:
        known = [*METHODS, *entry_points(group=ENTRY_POINTS).names]
        raise FairattnError(f"Unknown method {name!r}. {suggestion(name, known)} Load your own with --plugin FILE.")
    return METHODS[name]


def load_plugin(path: Path) -> None:
    """Run a file that registers methods. Only the user's own command does this, never a recipe."""
    spec = importlib.util.spec_from_file_location(f"fairattn_plugin_{path.stem}", path)
    if spec is None or spec.loader is None or not path.is_file():
        raise FairattnError(f"The plugin {path} is not a Python file. Give the path of one that ends in .py.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except FairattnError:
        raise
    except Exception as error:
        raise FairattnError(
            f"The plugin {path} fails with {type(error).__name__}: {first_line(error)}. "
            "Run it with python to see where."
        ) from error
