"""A first look at unknown data: which source reads them, and what each column seems to hold."""

import random
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from fairattn.data.config import FROM_PYTHON
from fairattn.data.images import is_image_name
from fairattn.data.pictures.picture_files import PictureFiles
from fairattn.data.sources import frames, hub, layout
from fairattn.data.tables.header import heads, names_a_target
from fairattn.data.tables.reader import Table, is_table
from fairattn.data.values import as_text, column_key, in_order, unify, unwrapped
from fairattn.data.vocabulary import words_of
from fairattn.errors import FairattnError, listing

SAMPLED_ROWS = 20_000
MOST_CATEGORIES = 200


@dataclass(eq=False)
class Column:
    name: str
    splits: set[str] = field(default_factory=set)  # those in which it has a value
    values: list[str] = field(default_factory=list)
    holds_pictures: bool = False

    @cached_property
    def distinct(self) -> list[str]:
        return in_order(unify(self.values)[0])

    @property
    def words(self) -> set[str]:
        return set(words_of(self.name))

    @property
    def mean_length(self) -> float:
        return sum(map(len, self.values)) / max(1, len(self.values))

    @property
    def is_image(self) -> bool:
        return self.holds_pictures or self._names_pictures

    @cached_property
    def _names_pictures(self) -> bool:
        names = (path.replace("\\", "/").rpartition("/")[2] for path in self.values)
        return sum(map(is_image_name, names)) > 0.8 * len(self.values)

    @property
    def is_category(self) -> bool:
        return not self.is_image and 2 <= len(self.distinct) <= min(MOST_CATEGORIES, len(self.values) / 3)

    @property
    def is_wordy(self) -> bool:
        # Chinese and Japanese have no spaces, and an ID has none either but is ASCII.
        wordy = sum(bool(re.search(r"[^\W\d]\S*\s+\S|[^\x00-\x7f]{4}", value)) for value in self.values)
        return wordy > len(self.values) / 3

    @property
    def is_text(self) -> bool:
        return not self.is_image and not self.is_category and self.is_wordy


@dataclass(frozen=True)
class Survey:
    source: str
    root: Path | None
    columns: list[Column]

    def column(self, name: str) -> Column | None:
        return next((column for column in self.columns if column_key(column.name) == column_key(name)), None)


def _sample(rows: Iterable[Any]) -> list[Any]:
    """Drawn evenly from all rows, since a file may be sorted by any column."""
    kept: list[Any] = []
    draw = random.Random(0).random
    for seen, row in enumerate(rows, start=1):
        if seen <= SAMPLED_ROWS:
            kept.append(row)
        elif (place := int(draw() * seen)) < SAMPLED_ROWS:
            kept[place] = row
    return kept


def _add(columns: dict[str, Column], split: str, names: list[str], rows: Sequence[Any]) -> None:
    cells = list(zip(*rows, strict=True)) or [()] * len(names)
    for name, values in zip(names, cells, strict=True):
        if name:
            column = columns.setdefault(column_key(name), Column(name))
            if any(isinstance(cell, bytes) or (isinstance(cell, dict) and "bytes" in cell) for cell in values[:100]):
                column.holds_pictures = True
                column.splits.add(split)
                continue
            filled = [value for value in unify(unwrapped(values))[0] if value is not None]
            column.values += filled
            column.splits |= {split} if filled else set()


def _columns_of(files: dict[str, list[Path]], expected: Sequence[str], encoding: str | None) -> list[Column]:
    columns: dict[str, Column] = {}
    for split, paths in files.items():
        for path in dict.fromkeys([paths[0], paths[-1]]):
            table = Table(path, expected, encoding=encoding)
            if not (rows := _sample(table.whole_rows())) and files == {"train": [path]}:
                raise FairattnError(f"{path} has a header and no rows. Export it again.")
            _check_header(table, expected)
            _add(columns, split, table.columns, rows)
    return list(columns.values())


def _check_header(table: Table, expected: Sequence[str]) -> None:
    is_found = names_a_target(table.columns) or any(map(table.has, expected))
    rows = [] if is_found else list(islice(table.whole_rows(), 1000))
    if heads(rows) and all(re.fullmatch(r"[\w ()#%?-]{0,30}", column_key(cell)) for cell in rows[0]):
        raise FairattnError(
            f"{table.path} is ambiguous: both {listing(table.columns, 4)} and {listing(map(as_text, rows[0]), 4)} "
            "could be its header. Delete the one that is not, or name the columns with --input and --target."
        )


def _find_pictures(columns: list[Column], table: Path, root: str | None) -> None:
    """Mark the columns of IDs that name picture files."""
    files = PictureFiles(table, root)
    for column in columns if not any(column.is_image for column in columns) else ():
        if not column.is_wordy and len(column.distinct) > len(column.values) / 2:
            column.holds_pictures = files.are_listed_in(column.values)


def survey(
    data: Any,
    *,
    expected: Sequence[str] = (),
    encoding: str | None = None,
    subset: str | None = None,
    source: str | None = None,
    image_root: str | None = None,
) -> Survey:
    """`data` is a name, or frames by split. `expected` columns and the `source` are those that the user named."""
    if not isinstance(data, str):
        return Survey(FROM_PYTHON, None, _frame_columns(data))
    root = Path(data).expanduser()
    if not root.exists():
        if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", data) or is_table(root) or root.parent.is_dir():
            raise FairattnError(f"{root} does not exist. Name a table, a folder, or a hub data set as OWNER/NAME.")
        return Survey(data, None, _frame_columns(hub.by_split(hub.download(data, subset))))
    if root.is_file() or source == "table" or not layout.holds_pictures(root):
        columns = _columns_of(files := layout.split_files(root), expected, encoding)
        # Beside an input, a search of the folder is worth its time only for a column that the user named.
        has_input = any(column.is_text or column.is_image for column in columns) and not image_root
        named = [column for column in columns if column_key(column.name) in map(column_key, expected)]
        _find_pictures(named if has_input else columns, files["train"][0], image_root or None)
        return Survey("table", root, columns)
    folders = layout.split_folders(root)
    if source != "folder" and not all(map(_is_metadata, filter(is_table, layout.files_below(root, 2)))):
        # Beside folders of classes, a table is the data only if it lists pictures.
        has_classes = len(layout.picture_folders(folders["train"])) > 1
        has_labels = has_classes or layout.metadata_file(folders["train"], root) is not None
        try:
            files = layout.split_files(root)
            columns = _columns_of(files, expected, encoding)
            _find_pictures(columns, files["train"][0], image_root)
        except FairattnError:
            if not has_labels:
                raise
        else:
            lists_pictures = len(columns) > 1 and any(column.is_image for column in columns)
            if not _is_metadata(files["train"][0]) and (lists_pictures or not has_labels):
                return Survey("table", root, columns)
    files = {split: [path] for split, folder in folders.items() if (path := layout.metadata_file(folder, root))}
    return Survey("folder", root, _columns_of(files, expected, encoding))


def _is_metadata(table: Path) -> bool:
    return table.name.casefold().startswith("metadata.")


def _frame_columns(splits: dict[str, Any]) -> list[Column]:
    columns: dict[str, Column] = {}
    for split, frame in splits.items():
        sample, names = frames.some_rows(frame, sorted(_sample(range(len(frame))))), frames.plain_columns(frame)
        _add(columns, split, names, list(zip(*(frames.named_values(sample, key) for key in names), strict=True)))
        for key in frames.column_names(frame):
            if key not in names and frames.holds_pictures(frame, key):
                columns.setdefault(column_key(key), Column(key, holds_pictures=True)).splits.add(split)
    return list(columns.values())
