"""Finding a method by its name: built in, installed, or in the user's own file."""

import importlib.util
import sys
from importlib.metadata import entry_points
from pathlib import Path

import fairattn.methods  # noqa: F401  (registers them)
from fairattn.errors import FairattnError, first_line, suggestion
from fairattn.training.method import METHODS, Method

ENTRY_POINTS = "fairattn.methods"


def method_named(name: str) -> type[Method]:
    installed = entry_points(group=ENTRY_POINTS) if name not in METHODS else []
    for entry in installed:
        if entry.name == name:
            entry.load()
    if name not in METHODS:
        known = [*METHODS, *(entry.name for entry in installed)]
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
