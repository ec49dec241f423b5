"""A user's own pictures in a folder for each class, with an optional table of metadata."""

from pathlib import Path
from typing import Any

from fairattn.data.config import DataConfig
from fairattn.data.hub import split_named
from fairattn.data.images import is_image_name
from fairattn.data.inputs import ImageFiles
from fairattn.data.locate import root_of
from fairattn.data.splits import SPLITS, Part
from fairattn.data.table_reader import Table, is_table
from fairattn.data.values import column_key, tidy
from fairattn.errors import FairattnError, listing, suggestion, warn

FILE_COLUMNS = ("file_name", "filename", "file", "path", "image")
_OTHER_PICTURES = (".heic", ".heif", ".svg", ".eps", ".psd", ".raw", ".dng", ".cr2", ".nef", ".dcm", ".jxl")


def pictures_in(folder: Path) -> list[Path]:
    """Every picture below the folder, in a fixed order. Links to folders are followed at the top level."""
    entries = [path for top in folder.iterdir() for path in (top.rglob("*") if top.is_dir() else [top])]
    if others := [path.name for path in entries if path.suffix.casefold() in _OTHER_PICTURES]:
        warn(f"{len(others):,} pictures in {folder} are in formats that are not read: {listing(others, 3)}.")
    found = [path for path in entries if is_image_name(path.relative_to(folder).as_posix()) and not path.is_dir()]
    return sorted(found, key=lambda path: path.as_posix().casefold())


def split_folders(root: Path) -> dict[str, Path]:
    found = {split: path for path in sorted(root.iterdir()) if path.is_dir() and (split := split_named(path.name))}
    return {split: found[split] for split in SPLITS if split in found} if "train" in found else {"train": root}


def metadata_file(*folders: Path) -> Path | None:
    tables = (path for folder in folders for path in sorted(folder.iterdir()) if is_table(path))
    return next((path for path in tables if path.name.casefold().startswith("metadata.")), None)


def _metadata(path: Path, pictures: list[Path], config: DataConfig) -> dict[str, list[Any]]:
    wanted = [*filter(None, [config.target]), *config.sensitive]
    table = Table(path, [*wanted, *FILE_COLUMNS])
    file_column = config.image or next((name for name in FILE_COLUMNS if table.has(name)), "file_name")
    names = [name for name in wanted if table.has(name)]
    rows: dict[str, list[Any]] = {}
    for file, *cells in table.rows([file_column, *names]):
        key = tidy(str(file)).replace("\\", "/").removeprefix("./")
        if rows.setdefault(key, cells) != cells:
            raise FairattnError(f"{path} lists {key!r} twice with different values, which is ambiguous. Keep one row.")
    matched = []
    owners: dict[str, Path] = {}
    for picture in pictures:
        parts = tidy(picture.relative_to(path.parent).as_posix()).split("/")
        key = next((key for start in range(len(parts)) if (key := "/".join(parts[start:])) in rows), "")
        if key and owners.setdefault(key, picture) != picture:
            raise FairattnError(
                f"{path} is ambiguous: {key!r} could be {owners[key]} or {picture}. Write paths from {path.parent}."
            )
        matched.append(rows.get(key, [None] * len(names)))
    return {name: [cells[place] for cells in matched] for place, name in enumerate(names)}


def folder_part(folder: Path, root: Path, config: DataConfig) -> Part:
    pictures = pictures_in(folder)
    if not pictures:
        raise FairattnError(f"{folder} holds no pictures. Put them in a folder for each class.")
    table = metadata_file(folder, root)
    columns = _metadata(table, pictures, config) if table else {}
    if config.target is None:  # a picture outside the class folders has no label, and is counted as such
        labels = [parts[0] if len(parts := path.relative_to(folder).parts) > 1 else None for path in pictures]
    elif config.target in columns:
        labels = columns[config.target]
    elif table:
        known = Table(table).columns
        raise FairattnError(f"{table} has no column {config.target!r}. {suggestion(config.target, known)}")
    else:
        raise FairattnError(
            f"{folder} has no metadata table with the column {config.target!r}. Add metadata.csv, or go by the "
            "folders' names: data.target=null in a recipe, --by folder in `score`."
        )
    ids = [path.relative_to(root).as_posix() for path in pictures]
    sensitive = {name: columns[name] for name in config.sensitive if name in columns}
    return Part.of(ImageFiles([str(path) for path in pictures]), ids, labels, sensitive)


def read(config: DataConfig) -> dict[str, Part]:
    root = root_of(config)
    if not root.is_dir():
        raise FairattnError(f"data.root is the file {root}. For a table, use data.name=table.")
    folders = split_folders(root)
    parts = {split: folder_part(folder, root, config) for split, folder in folders.items()}
    tables = {table for folder in folders.values() if (table := metadata_file(folder, root))}
    for name in config.sensitive:
        columns = [column for table in tables for column in Table(table, FILE_COLUMNS).columns]
        if column_key(name) not in map(column_key, columns):
            hint = suggestion(name, columns) if columns else "Add metadata.csv with it and a file_name column."
            raise FairattnError(f"No metadata table in {root} has the column {name!r}. {hint}")
    return parts
