"""A first look at unknown data: which source reads them, and what each column seems to hold."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from fairattn.data import folders, hub, table_source
from fairattn.data.images import is_image_name
from fairattn.data.table_reader import Table, is_table
from fairattn.data.values import column_key, in_order, unify
from fairattn.errors import FairattnError

SAMPLED_ROWS = 20_000
MOST_CATEGORIES = 200


@dataclass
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
        return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name).casefold()))

    @property
    def mean_length(self) -> float:
        return sum(map(len, self.values)) / max(1, len(self.values))

    @property
    def is_image(self) -> bool:
        return self.holds_pictures or sum(map(is_image_name, map(_file_name, self.values))) > 0.8 * len(self.values)

    @property
    def is_category(self) -> bool:
        return not self.is_image and 2 <= len(self.distinct) <= min(MOST_CATEGORIES, len(self.values) / 3)

    @property
    def is_text(self) -> bool:
        # Chinese and Japanese have no spaces, and an ID has none either but is ASCII.
        wordy = sum(bool(re.search(r"[^\W\d]\S*\s+\S|[^\x00-\x7f]{4}", value)) for value in self.values)
        return not self.is_image and not self.is_category and wordy > len(self.values) / 3


def _file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


@dataclass(frozen=True)
class Survey:
    source: str
    root: Path | None
    columns: list[Column]

    def column(self, name: str) -> Column | None:
        return next((column for column in self.columns if column_key(column.name) == column_key(name)), None)


def _add(columns: dict[str, Column], split: str, names: list[str], rows: Iterable[Any]) -> None:
    cells = list(zip(*islice(rows, SAMPLED_ROWS), strict=True)) or [()] * len(names)
    for name, values in zip(names, cells, strict=True):
        column = columns.setdefault(column_key(name), Column(name))
        filled = [value for value in unify(values)[0] if value is not None]
        column.values += filled
        column.splits |= {split} if filled else set()


def _add_table(columns: dict[str, Column], split: str, path: Path) -> None:
    table = Table(path)
    _add(columns, split, table.columns, table.whole_rows())
    columns.pop("", None)


def holds_tables(root: Path) -> bool:
    """A README or licence as .txt, or a folder's metadata, does not make a folder of pictures one of tables."""
    if root.is_file():
        return True
    found = [path.name.casefold() for path in root.iterdir() if path.is_file() and is_table(path)]
    return any(not name.startswith(("metadata.", "readme", "licen")) for name in found)


def survey(data: str) -> Survey:
    root = Path(data).expanduser()
    columns: dict[str, Column] = {}
    if not root.exists():
        if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", data) or is_table(root) or root.parent.is_dir():
            raise FairattnError(f"{root} does not exist. Name a table, a folder, or a hub data set as OWNER/NAME.")
        return _hub_survey(data)
    if holds_tables(root):
        for split, paths in table_source.split_files(root).items():
            _add_table(columns, split, paths[0])
        return Survey("table", root, list(columns.values()))
    for split, folder in folders.split_folders(root).items():
        if path := folders.metadata_file(folder, root):
            _add_table(columns, split, path)
    return Survey("folder", root, list(columns.values()))


def _hub_survey(name: str) -> Survey:
    columns: dict[str, Column] = {}
    for split, dataset in hub.by_split(hub.download(name)).items():
        pictures = [key for key, feature in dataset.features.items() if type(feature).__name__ == "Image"]
        sample = dataset.remove_columns(pictures)
        sample = sample.select(range(0, len(sample), 1 + len(sample) // SAMPLED_ROWS))
        names = sample.column_names
        _add(columns, split, names, zip(*(hub.named_values(sample, key) for key in names), strict=True))
        for key in pictures:
            columns.setdefault(column_key(key), Column(key, holds_pictures=True)).splits.add(split)
    return Survey(name, None, list(columns.values()))
