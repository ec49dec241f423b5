"""A user's own tables of texts or image paths: one file, or a folder of train, validation and test files."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from fairattn.data.config import DataConfig
from fairattn.data.images import is_image_name
from fairattn.data.inputs import Inputs, Pictures, Texts
from fairattn.data.pictures.picture_files import PictureFiles
from fairattn.data.sources import layout
from fairattn.data.sources.layout import root_of
from fairattn.data.splits import split_column
from fairattn.data.splits.parts import Part
from fairattn.data.tables.reader import Table
from fairattn.data.units.columns import PEEKED_ROWS
from fairattn.data.values import as_text
from fairattn.errors import FairattnError, listing, suggestion, warn

FindFiles = Callable[[Path], dict[str, list[Path]]]
SPLIT_ADVICE = "A split has train, validation or test in its name."
_BLOCK = 256  # rows that are sorted into columns at once; many more would wake the garbage collector


def as_picture(cell: Any) -> Any:
    """`datasets` keeps a picture's bytes in the table."""
    return (
        cell
        if isinstance(cell, bytes) or (isinstance(cell, dict) and cell.get("bytes"))
        else as_text(cell.get("path") if isinstance(cell, dict) else cell)
    )


def pictures_of(cells: list[Any], table: Path, root: str | None = None) -> Pictures:
    paths = iter(PictureFiles(table, root).paths([cell for cell in cells if isinstance(cell, str)]))
    return Pictures([next(paths) if isinstance(cell, str) else cell for cell in cells])


def mark_columns(table: Table, config: DataConfig) -> list[str]:
    return split_column.columns_to_read(table.columns, islice(table.whole_rows(), PEEKED_ROWS), config)


def _table_part(path: Path, config: DataConfig, kind: type[Table], may_lack_labels: bool) -> Part:
    if not config.targets or bool(config.text) == bool(config.image):
        columns = Table(path, encoding=config.encoding).columns
        raise FairattnError(f"Set data.target, and either data.text or data.image. {path} has {listing(columns, 40)}.")
    contents = [config.image] if config.image else list(config.text)
    table = kind(path, [*contents, *config.targets, *config.sensitive], encoding=config.encoding)
    table.say_unread()
    groups, marks = list(filter(table.has, config.sensitive)), mark_columns(table, config)
    has_labels = not may_lack_labels or any(map(table.has, config.targets))
    kept = [*config.targets * has_labels, *groups, *marks]
    ids: list[Any] = []
    cells_of: dict[str, list[Any]] = {name: [] for name in kept}

    def rows() -> Iterator[tuple[Any, ...]]:
        remaining, name = table.rows([*contents, *cells_of, *filter(None, [config.id])]), path.name
        while columns := list(zip(*islice(remaining, _BLOCK), strict=True)):
            texts = [list(map(as_picture if config.image else as_text, column)) for column in columns[: len(contents)]]
            numbered = (f"{name}:{row + 1}" for row in range(len(ids), len(ids) + len(columns[0])))
            ids.extend(
                columns[-1] if config.id else texts[0] if config.image and type(texts[0][0]) is str else numbered
            )
            for cells, column in zip(cells_of.values(), columns[len(contents) :], strict=False):
                cells.extend(column)
            yield from zip(*texts, strict=True)

    inputs: Inputs
    if config.image:
        inputs = pictures_of([row[0] for row in rows()], path, config.image_root)
    else:
        inputs = Texts(rows(), len(contents))
        if empty_texts := inputs.count_empty():
            warn(f"{empty_texts:,} rows of {path} have an empty text. They are kept.")
    if not has_labels:
        absent = listing(config.targets)
        warn(f"{path} has no column {absent}, so its rows have no labels. It has {listing(table.columns)}.")
    cells_of = {name: table.with_class_names(name, cells) for name, cells in cells_of.items()}
    labels = config.target_cells([cells_of[name] for name in config.targets]) if has_labels else [None] * len(ids)
    return Part.of(inputs, ids, labels, *({name: cells_of[name] for name in names} for names in (groups, marks)))


def used_files(root: Path, find: FindFiles, *, has_pictures: bool = False) -> dict[str, list[Path]]:
    """Each split's tables. All else in the folder is named as left out."""
    files = find(root)
    others = layout.beside(root, [path for paths in files.values() for path in paths])
    if has_pictures:
        others = [path for path in others if not is_image_name(path.name) and not layout.holds_pictures(path)]
    layout.say_unused(root, others, SPLIT_ADVICE)
    return files


def read(config: DataConfig, find: FindFiles = layout.split_files, kind: type[Table] = Table) -> dict[str, Part]:
    files = used_files(root_of(config), find, has_pictures=bool(config.image))
    parts = {
        split: Part.join([_table_part(path, config, kind, may_lack_labels=split == "test") for path in paths])
        for split, paths in files.items()
    }
    for name in (*config.sensitive, *config.split_columns):
        if not any(name in part.sensitive or name in part.marks for part in parts.values()):
            tables = (Table(paths[0], config.targets, encoding=config.encoding) for paths in files.values())
            columns = [column for table in tables for column in table.columns]
            raise FairattnError(f"No table in {config.root} has the column {name!r}. {suggestion(name, columns)}")
    return parts
