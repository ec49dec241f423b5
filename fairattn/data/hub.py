"""Data sets from the Hugging Face hub, from its Parquet files on disk, or from a `datasets` object."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from fairattn.data import split_column
from fairattn.data.config import RULES, DataConfig
from fairattn.data.inputs import EncodedImages, Inputs, Texts
from fairattn.data.split_names import assign
from fairattn.data.splits import Part
from fairattn.data.values import column_key, is_empty
from fairattn.errors import FairattnError, first_line, listing, suggestion, warn


def download(name: str, subset: str | None = None) -> Mapping[str, Any]:
    import datasets

    try:
        return datasets.load_dataset(name, subset)
    except Exception as error:  # the hub client raises its own errors and its HTTP library's
        raise FairattnError(
            f"Cannot get the data set {name!r} from the Hugging Face hub: {first_line(error)}. "
            "Check the name and the connection, or point data.root at a local copy."
        ) from error


def local_copy(root: Path) -> Mapping[str, Any]:
    """The hub's files, named SPLIT-00000-of-00001.parquet, or a folder from `save_to_disk`. Empty if neither."""
    files: dict[str, list[str]] = {}
    for path in sorted([*root.glob("*.parquet"), *root.glob("*/*.parquet")]):
        files.setdefault(re.sub(r"-\d{5}-of-\d{5}.*", "", path.stem), []).append(str(path))
    if not files and not (root / "dataset_dict.json").is_file():
        return {}
    import datasets

    try:
        if not files:
            return datasets.load_from_disk(str(root))
        return {split: datasets.Dataset.from_parquet(paths) for split, paths in files.items()}
    except Exception as error:
        raise FairattnError(f"Cannot read the data set in {root}: {first_line(error)}. Download it again.") from error


def column_named(dataset: Any, name: str, *, required: bool = True) -> str | None:
    for column in sorted(dataset.column_names, key=lambda column: column != name):
        if column_key(column) == column_key(name):
            return str(column)
    if required:
        raise FairattnError(f"The data set has no column {name!r}. {suggestion(name, dataset.column_names)}")
    return None


def named_values(dataset: Any, name: str) -> list[Any]:
    """A column with class numbers turned into their names, because sources number the same classes differently."""
    column = column_named(dataset, name)
    values = dataset.with_format("arrow")[column][:].to_pylist()
    names = getattr(dataset.features[column], "names", None)
    if names is None:
        return list(values)
    return [None if value is None or value < 0 else names[value] for value in values]


def text_rows(dataset: Any, names: Iterable[str]) -> Iterable[list[str]]:
    columns = [column_named(dataset, name) for name in names]
    for batch in dataset.with_format(None).select_columns(columns).iter(4096):
        for row in zip(*(batch[column] for column in columns), strict=True):
            yield ["" if is_empty(cell) else str(cell).strip() for cell in row]


def image_column(dataset: Any, name: str) -> Inputs:
    import datasets

    column = str(column_named(dataset, name))
    images = dataset.with_format(None).select_columns([column])
    if isinstance(images.features[column], datasets.Image):
        images = images.cast_column(column, datasets.Image(decode=False))
    return EncodedImages(images, column)


def dataset_part(dataset: Any, split: str, config: DataConfig) -> Part:
    if config.target is None or bool(config.text) == bool(config.image):
        raise FairattnError(
            f"Set data.target, and either data.text or data.image. The columns are {listing(dataset.column_names, 40)}."
        )
    inputs = (
        image_column(dataset, config.image)
        if config.image
        else Texts(text_rows(dataset, config.text), len(config.text))
    )
    ids = named_values(dataset, config.id) if config.id else (f"{split}-{row + 1}" for row in range(len(dataset)))
    present = [name for name in config.sensitive if column_named(dataset, name, required=False)]
    is_withheld = split == "test" and not column_named(dataset, config.target, required=False)
    labels = [None] * len(dataset) if is_withheld else named_values(dataset, config.target)
    plain = [name for name, kind in dataset.features.items() if type(kind).__name__ in ("Value", "ClassLabel")]
    first = dataset.select_columns(plain).select(range(min(len(dataset), split_column.PEEKED_ROWS)))
    marks = split_column.columns_to_read(plain, zip(*(named_values(first, n) for n in plain), strict=True), config)
    return Part.of(inputs, ids, labels, *({n: named_values(dataset, n) for n in names} for names in (present, marks)))


def by_split(datasets: Any, rules: int = RULES) -> dict[str, Any]:
    """Data that are no mapping of splits are the training split."""
    if not isinstance(datasets, Mapping):
        return {"train": datasets}
    named = {str(name): dataset for name, dataset in datasets.items()}
    found = assign(named, rules=rules)
    chosen = {names[-1]: split for split, names in found.items() if len(names) == 1 or rules == 1}
    if "train" not in chosen.values():
        raise FairattnError(f"The data have the splits {listing(datasets)} and none named train. Name one so.")
    if unused := [name for name in named if name not in chosen]:
        warn(f"The split {listing(unused)} is left out, unused. One each of train, validation and test is read.")
    return {chosen[name]: dataset for name, dataset in named.items() if name in chosen}


def read(config: DataConfig) -> dict[str, Part]:
    found = by_split(download(config.name, config.subset), config.rules)
    return {split: dataset_part(dataset, split, config) for split, dataset in found.items()}
