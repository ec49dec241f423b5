"""Data sets from the Hugging Face hub, or from its Parquet files on disk."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairattn.data.splits.names import assign
from fairattn.errors import FairattnError, first_line, listing, warn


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


def by_split(datasets: Any) -> dict[str, Any]:
    """Data that are no mapping of splits are the training split."""
    if not isinstance(datasets, Mapping):
        return {"train": datasets}
    named = {str(name): dataset for name, dataset in datasets.items()}
    chosen = {names[0]: split for split, names in assign(named).items() if len(names) == 1}
    if "train" not in chosen.values():
        raise FairattnError(
            f"The data have the splits {listing(datasets)} and none named train. "
            "Name one so; of columns, make a DataFrame."
        )
    if unused := [name for name in named if name not in chosen]:
        warn(f"The split {listing(unused)} is left out, unused. One each of train, validation and test is read.")
    return {chosen[name]: dataset for name, dataset in named.items() if name in chosen}
