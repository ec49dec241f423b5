"""From a recipe's `data` section to splits."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from fairattn.data.config import DataConfig
from fairattn.data.sources import python
from fairattn.data.splits.assemble import assemble, labelled_rows
from fairattn.data.splits.parts import Part, Splits
from fairattn.data.values import column_key
from fairattn.errors import FairattnError, suggestion

Reader = Callable[[DataConfig], dict[str, Part]]

SOURCES = {  # by name, so that only the one in use is imported
    **{name: f"builtin.{name}:read" for name in ("celeba", "multinli", "waterbirds", "mnist", "digits")},
    "colored_mnist": "builtin.mnist:read_colored",
    "table": "sources.table_files:read",
    "folder": "sources.folders:read",
}


def _check_columns(config: DataConfig) -> None:
    inputs = {column_key(name) for name in (*config.text, config.image) if name}
    for name in config.sensitive:
        if column_key(name) in map(column_key, config.targets) or column_key(name) in inputs:
            raise FairattnError(f"{name!r} is in data.sensitive and is also the target or an input. Choose another.")
    if both := [name for name in config.targets if column_key(name) in inputs]:
        raise FairattnError(f"{both[0]!r} is both the target and an input. Choose another column for one.")
    for key in ("split_column", "split_by"):
        if (name := getattr(config, key)) and column_key(name) in map(column_key, (*config.targets, *config.sensitive)):
            raise FairattnError(
                f"data.{key} is {name!r}, which is the target or a sensitive column. Those must not decide which rows "
                "are trained on. Choose another column."
            )
    for name in config.bins:
        if column_key(name) not in map(column_key, (*config.targets, *config.sensitive)):
            raise FairattnError(f"data.bins cuts {name!r}, which is not the target or in data.sensitive. Add it there.")
    if config.split == "random" and config.split_column:
        raise FairattnError("data.split=random draws all splits anew, so data.split_column has no effect. Remove one.")


def reader_for(config: DataConfig) -> Reader:
    """Checks what can be checked without reading anything."""
    _check_columns(config)
    if config.encoding and config.name not in ("table", "folder"):
        raise FairattnError(f"data.encoding is for your own tables, and data.name is {config.name}. Remove it.")
    if config.name != "colored_mnist" and (config.correlation, config.second_correlation) != (None, None):
        raise FairattnError("Only colored_mnist has a correlation to set. Remove it, or set data.name=colored_mnist.")
    if config.labels and config.name in SOURCES and config.name not in ("table", "folder"):
        raise FairattnError(f"data.labels is for your own data, and data.name is {config.name}. Remove it.")
    if config.name in SOURCES:
        return resolve_name(f"fairattn.data.{SOURCES[config.name]}")
    if "/" in config.name:
        return python.read_hub
    raise FairattnError(
        f"Unknown data source {config.name!r}. {suggestion(config.name, SOURCES)} A hub data set is named OWNER/NAME."
    )


def read_parts(config: DataConfig, data: Any = None) -> dict[str, Part]:
    """`data` are those that Python code brings."""
    if data is None:
        return reader_for(config)(config)
    _check_columns(config)
    return python.read(data, config)


def load_splits(config: DataConfig, data: Any = None) -> Splits:
    """Drawn anew; `runs.splits` gives those of a run."""
    return assemble(labelled_rows(read_parts(config, data), config), config)
