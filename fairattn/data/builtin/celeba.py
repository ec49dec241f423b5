"""CelebA (Liu et al. 2015), in the publisher's layout, Kaggle's or the hub's."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fairattn.data.config import DataConfig
from fairattn.data.inputs import Inputs, Pictures, ZippedImages
from fairattn.data.sources import frames, hub
from fairattn.data.sources.layout import find, root_of
from fairattn.data.splits.parts import SPLITS, Part
from fairattn.data.values import column_key
from fairattn.errors import FairattnError, suggestion
from fairattn.support import text_files

HUB_NAME, HUB_SUBSET = "flwrlabs/celeba", "img_align+identity+attr"
_PRESENT = {"1": "1", "-1": "0", "0": "0"}


def read(config: DataConfig) -> dict[str, Part]:
    if config.target is None:
        raise FairattnError("Set data.target to one of CelebA's attributes, such as Blond_Hair.")
    if config.root is None:
        return _from_hub(hub.download(HUB_NAME, HUB_SUBSET), config)
    root = root_of(config)
    attributes = find(root, "list_attr_celeba.txt", "list_attr_celeba.csv")
    if attributes is None and (copy := hub.local_copy(root)):
        return _from_hub(copy, config)
    partition = find(root, "list_eval_partition.txt", "list_eval_partition.csv")
    if attributes is None or partition is None:
        missing = "list_attr_celeba" if attributes is None else "list_eval_partition"
        raise FairattnError(f"{root} has no {missing}.txt or .csv. Point data.root at the folder that holds CelebA.")

    names, (labels, *sensitive) = _attributes(attributes, [config.target, *config.sensitive])
    whole = Part.of(_images(root, names), names, labels, dict(zip(config.sensitive, sensitive, strict=True)))
    number_of = {row[0]: row[-1] for _, row in _rows(partition)}
    numbers = np.array([number_of.get(name, "") for name in names])
    if len(unplaced := np.flatnonzero(~np.isin(numbers, ["0", "1", "2"]))):
        raise FairattnError(f"{partition} does not put {names[unplaced[0]]} in part 0, 1 or 2. Download it again.")
    return {split: whole.select(np.flatnonzero(numbers == str(number))) for number, split in enumerate(SPLITS)}


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(text_files.read_lines(path), start=1):
        if line.lstrip().startswith("<"):
            raise FairattnError(f"{path} is a web page, perhaps an error page saved by a download. Download it again.")
        if fields := line.replace(",", " ").replace(";", " ").replace('"', " ").split():
            yield number, fields


def _attributes(path: Path, wanted: list[str]) -> tuple[list[str], list[list[str]]]:
    rows = _rows(path)
    header = next((row for _, row in rows if len(row) > 1), [])  # the publisher's first line is the number of images
    header = [name for name in header if column_key(name) != "image_id"]
    if not header:
        raise FairattnError(f"{path} lists no attributes. Download it again.")
    keys = [column_key(name) for name in header]
    for name in wanted:
        if column_key(name) not in keys:
            raise FairattnError(f"CelebA has no attribute {name!r}. {suggestion(name, header)}")
    places = [1 + keys.index(column_key(name)) for name in wanted]
    names: list[str] = []
    columns: list[list[str]] = [[] for _ in wanted]
    for number, row in rows:
        if len(row) != len(header) + 1 or any(row[place] not in _PRESENT for place in places):
            raise FairattnError(
                f"{path}, line {number}, is not a file name and {len(header)} values of 1 or -1. Download it again."
            )
        names.append(row[0])
        for column, place in zip(columns, places, strict=True):
            column.append(_PRESENT[row[place]])
    return names, columns


def _images(root: Path, names: list[str]) -> Inputs:
    folder = find(root, "img_align_celeba/img_align_celeba", "img_align_celeba")
    archive = find(root, "img_align_celeba.zip")
    # A folder that lacks the last picture was only partly unpacked.
    if folder is not None and (archive is None or (folder / names[-1]).is_file()):
        return Pictures([str(folder / Path(name).name) for name in names])
    if archive is None:
        raise FairattnError(f"{root} has neither img_align_celeba.zip nor an img_align_celeba folder. Add one of them.")
    return ZippedImages(archive, names)


def _from_hub(datasets: Mapping[str, Any], config: DataConfig) -> dict[str, Part]:
    with_images = config.model_copy(update={"image": "image", "text": ()})
    for name in config.sensitive:
        frames.column_named(next(iter(datasets.values())), name)
    return {split: frames.frame_part(dataset, split, with_images) for split, dataset in hub.by_split(datasets).items()}
