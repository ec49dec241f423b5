"""A user's own tables of texts or image paths: one file, or a folder of train, validation and test files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fairattn.data.config import DataConfig
from fairattn.data.hub import split_named
from fairattn.data.inputs import ImageFiles, Inputs, Texts
from fairattn.data.locate import root_of
from fairattn.data.splits import SPLITS, Part
from fairattn.data.table_reader import Table, is_table
from fairattn.data.values import is_empty
from fairattn.errors import FairattnError, listing, suggestion, warn


def split_files(root: Path) -> dict[str, list[Path]]:
    """The tables of each split, known by a word in their names: train.csv, reviews_val.tsv, test-00000-of-00002."""
    if root.is_file():
        return {"train": [root]}
    tables = sorted(path for path in root.iterdir() if path.is_file() and is_table(path))
    found: dict[str, list[Path]] = {}
    for path in tables:
        named = {split_named(word) for word in re.split(r"[^A-Za-z]+", path.name)} - {None}
        if len(named) == 1:
            found.setdefault(str(named.pop()), []).append(path)
    if not found and len(tables) == 1:
        return {"train": tables}
    if "train" not in found:
        holds = f"It holds {listing(path.name for path in tables)}" if tables else "It holds no table"
        raise FairattnError(f"{root} has no training table such as train.csv. {holds}. Point data.root at one file.")
    for split, paths in found.items():
        if len(paths) > 1 and not all(re.search(r"\d-of-\d", path.name) for path in paths):
            raise FairattnError(
                f"{root} is ambiguous: {listing(path.name for path in paths)} could each be the {split} split. "
                "Keep one."
            )
    return {split: found[split] for split in SPLITS if split in found}


def image_path(cell: Any, table: Path) -> str:
    """A table's image paths count from the table's own folder."""
    written = "" if is_empty(cell) else str(cell).strip()
    return str(table.parent / written.replace("\\", "/"))


def table_part(path: Path, config: DataConfig) -> Part:
    if config.target is None or bool(config.text) == bool(config.image):
        raise FairattnError(
            f"Set data.target, and either data.text or data.image. {path} has {listing(Table(path).columns, 40)}."
        )
    contents = [config.image] if config.image else list(config.text)
    table = Table(path, [*contents, config.target, *config.sensitive])
    kept = [config.target, *(name for name in config.sensitive if table.has(name))]
    ids: list[Any] = []
    columns: list[list[Any]] = [[] for _ in kept]
    empty_texts = 0

    def rows() -> Iterator[list[str]]:
        nonlocal empty_texts
        for row in table.rows([*contents, *kept, *filter(None, [config.id])]):
            cells = ["" if is_empty(cell) else str(cell).strip() for cell in row[: len(contents)]]
            empty_texts += not any(cells)
            ids.append(row[-1] if config.id else cells[0] if config.image else f"{path.name}:{len(ids) + 1}")
            for column, cell in zip(columns, row[len(contents) :], strict=False):
                column.append(cell)
            yield cells

    inputs: Inputs
    if config.image:
        inputs = ImageFiles([image_path(row[0], path) for row in rows()])
    else:
        inputs = Texts(rows(), len(contents))
        if empty_texts:
            warn(f"{empty_texts:,} rows of {path} have an empty text. They are kept.")
    return Part.of(inputs, ids, columns[0], dict(zip(kept[1:], columns[1:], strict=True)))


def read(config: DataConfig) -> dict[str, Part]:
    files = split_files(root_of(config))
    parts = {split: Part.join([table_part(path, config) for path in paths]) for split, paths in files.items()}
    for name in config.sensitive:
        if not any(name in part.sensitive for part in parts.values()):
            columns = [column for paths in files.values() for column in Table(paths[0], [config.target or ""]).columns]
            raise FairattnError(f"No table in {config.root} has the column {name!r}. {suggestion(name, columns)}")
    return parts
