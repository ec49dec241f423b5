"""Data sets from the Hugging Face hub, or from its Parquet files on disk."""

import re
from collections.abc import Mapping
from typing import Any

from fairattn.data.config import DataConfig
from fairattn.data.sources.layout import find, root_of
from fairattn.data.splits.names import assign
from fairattn.errors import FairattnError, explained, listing, warn


def download(name: str, subset: str | None = None) -> Mapping[str, Any]:
    import datasets

    fix = "Check the name and the connection, or point data.root at a local copy"
    # The hub's client raises its own errors and its HTTP library's.
    with explained(f"Cannot get the data set {name!r} from the Hugging Face hub", fix, Exception):
        return datasets.load_dataset(name, subset)


def published(config: DataConfig, own_files: list[str], name: str, subset: str | None = None) -> Mapping[str, Any]:
    """The hub's splits: downloaded, as Parquet, or from `save_to_disk`. Empty beside the publisher's files."""
    if config.root is None:
        return download(name, subset)
    root, files = root_of(config), dict[str, list[str]]()
    for path in sorted([*root.glob("*.parquet"), *root.glob("*/*.parquet")]):
        files.setdefault(re.sub(r"-\d{5}-of-\d{5}.*", "", path.stem), []).append(str(path))
    if not (files or (root / "dataset_dict.json").is_file()) or find(root, *own_files):
        return {}
    import datasets

    with explained(f"Cannot read the data set in {root}", "Download it again", Exception):
        splits = {split: datasets.Dataset.from_parquet(paths) for split, paths in files.items()}
        return splits or datasets.load_from_disk(str(root))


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
