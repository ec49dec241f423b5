"""A user's own tables of texts or image paths: one file, or a folder of train, validation and test files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from fairattn.data.config import DataConfig
from fairattn.data.images import is_image_name
from fairattn.data.inputs import Inputs, Pictures, Texts
from fairattn.data.picture_files import PictureFiles
from fairattn.data.sources import layout
from fairattn.data.splits.names import columns_to_read
from fairattn.data.splits.parts import Part, as_cells
from fairattn.data.tables.reader import Table
from fairattn.data.units.columns import PEEKED_ROWS
from fairattn.data.values import as_text, is_among
from fairattn.errors import FairattnError, listing, warn

FindFiles = Callable[[Path], dict[str, list[Path]]]


class Roles:
    """What is read of a table with this header. Only test rows may lack the target's column."""

    def __init__(self, header: Sequence[str], marks: list[str], config: DataConfig, is_test: bool) -> None:
        is_withheld = is_test and not any(is_among(name, header) for name in config.targets)
        self._header, self._marks, self._config = header, marks, config
        self._groups = [name for name in config.sensitive if is_among(name, header)]
        self.targets = () if is_withheld else config.targets
        self.names = [*self.targets, *self._groups, *marks]

    def part(self, inputs: Inputs, ids: Any, cells: Mapping[str, Sequence[Any]], labels: Any = None) -> Part:
        """`cells` has the column of each of `names`. `labels` stand in where there is no target."""
        if self.targets:
            labels = self._config.target_cells([cells[name] for name in self.targets])
        part = Part.of(inputs, ids, labels or [None] * len(inputs), {name: cells[name] for name in self._groups})
        return replace(part, marks={name: as_cells(cells[name]) for name in self._marks}, header=self._header)


def check_are_named(config: DataConfig, header: Sequence[str]) -> None:
    if not config.targets or bool(config.text) == bool(config.image):
        raise FairattnError(
            f"Set data.target, and either data.text or data.image. The columns are {listing(header, 40)}."
        )


def mark_columns(table: Table, config: DataConfig) -> list[str]:
    return columns_to_read(table.columns, list(islice(table.whole_rows(), PEEKED_ROWS)), config)


def _as_picture(cell: Any) -> Any:
    """`datasets` keeps a picture's bytes in the table."""
    if isinstance(cell, dict):
        return cell if cell.get("bytes") else as_text(cell.get("path"))
    return cell if isinstance(cell, bytes) else as_text(cell)


def table_part(table: Table, config: DataConfig, is_test: bool = False) -> Part:
    check_are_named(config, table.columns)
    table.say_unread()
    roles, width = Roles(table.columns, mark_columns(table, config), config, is_test), len(config.inputs)
    names = [*roles.names, *filter(None, [config.id])]
    others: list[Any] = []  # row after row, while the inputs go to disk

    def rows() -> Iterator[list[Any]]:
        for row in table.rows([*config.inputs, *names]):
            others.extend(row[width:])
            yield list(map(_as_picture if config.image else as_text, row[:width]))

    ids: Any = f"{table.path.name}:"
    if config.image:
        pictures = [cell for (cell,) in rows()]
        paths = iter(PictureFiles(table.path, config.image_root).paths([c for c in pictures if isinstance(c, str)]))
        inputs: Inputs = Pictures([next(paths) if isinstance(cell, str) else cell for cell in pictures])
        ids = [cell if isinstance(cell, str) else f"{ids}{row + 1}" for row, cell in enumerate(pictures)]
    else:
        inputs = Texts(rows(), width)
    if not roles.targets:
        absent = listing(config.targets)
        warn(f"{table.path} has no column {absent}, so its rows have no labels. It has {listing(table.columns)}.")
    cells = {name: table.with_class_names(name, others[place :: len(names)]) for place, name in enumerate(names)}
    return roles.part(inputs, cells[config.id] if config.id else ids, cells)


def used_files(root: Path, find: FindFiles, *, has_pictures: bool = False) -> dict[str, list[Path]]:
    """Each split's tables. All else in the folder is named as left out."""
    files = find(root)
    others = layout.beside(root, [path for paths in files.values() for path in paths])
    if has_pictures:
        others = [path for path in others if not is_image_name(path.name) and not layout.holds_pictures(path)]
    layout.say_unused(root, others)
    return files


def read(config: DataConfig, find: FindFiles = layout.split_files, kind: type[Table] = Table) -> dict[str, Part]:
    expected, parts = [*config.inputs, *config.targets, *config.sensitive], {}
    for split, paths in used_files(layout.root_of(config), find, has_pictures=bool(config.image)).items():
        tables = (kind(path, expected, encoding=config.encoding) for path in paths)
        parts[split] = Part.join([table_part(table, config, split == "test") for table in tables])
    return parts
