"""CelebA (Liu et al. 2015), in the publisher's layout, Kaggle's or the hub's."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from fairattn.data.config import DataConfig
from fairattn.data.inputs import Inputs, Pictures, ZippedImages
from fairattn.data.sources import frames, hub
from fairattn.data.sources.layout import find, root_of
from fairattn.data.splits.parts import SPLITS, Part
from fairattn.data.values import column_key, places_of
from fairattn.errors import FairattnError
from fairattn.support import text_files

HUB_NAME, HUB_SUBSET = "flwrlabs/celeba", "img_align+identity+attr"
_ATTRIBUTE_FILES = ["list_attr_celeba.txt", "list_attr_celeba.csv"]
_PARTITION_FILES = ["list_eval_partition.txt", "list_eval_partition.csv"]
_PRESENT = {"1": "1", "-1": "0", "0": "0"}


def read(config: DataConfig) -> dict[str, Part]:
    if config.target is None:
        raise FairattnError("Set data.target to one of CelebA's attributes, such as Blond_Hair.")
    if copy := hub.published(config, _ATTRIBUTE_FILES, HUB_NAME, HUB_SUBSET):
        with_images = config.model_copy(update={"image": "image", "text": ()})
        return {split: frames.frame_part(rows, split, with_images) for split, rows in hub.by_split(copy).items()}
    root = root_of(config)
    attributes, partition = find(root, *_ATTRIBUTE_FILES), find(root, *_PARTITION_FILES)
    if attributes is None or partition is None:
        missing = "list_attr_celeba" if attributes is None else "list_eval_partition"
        raise FairattnError(f"{root} has no {missing}.txt or .csv. Point data.root at the folder that holds CelebA.")

    names, labels, *sensitive = zip(*_attributes(attributes, [config.target, *config.sensitive]), strict=True)
    whole = Part.of(_images(root, names), names, labels, dict(zip(config.sensitive, sensitive, strict=True)))
    number_of = {row[0]: row[-1] for _, row in _rows(partition)}
    if unplaced := [name for name in names if number_of.get(name) not in ("0", "1", "2")]:
        raise FairattnError(f"{partition} does not put {unplaced[0]} in part 0, 1 or 2. Download it again.")
    return {split: whole.where([number_of[name] == str(n) for name in names]) for n, split in enumerate(SPLITS)}


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(text_files.read_lines(path), start=1):
        if line.lstrip().startswith("<"):
            raise FairattnError(f"{path} is a web page, perhaps an error page saved by a download. Download it again.")
        if fields := line.replace(",", " ").replace(";", " ").replace('"', " ").split():
            yield number, fields


def _attributes(path: Path, wanted: list[str]) -> list[list[str]]:
    """For each picture, its name and the wanted values."""
    rows, table = _rows(path), []
    header = next((row for _, row in rows if len(row) > 1), [])  # the publisher's first line is the number of images
    header = [name for name in header if column_key(name) != "image_id"]
    places = [1 + places_of(name, header, path)[0] for name in wanted if header]
    for number, row in rows:
        if len(row) != len(header) + 1 or any(row[place] not in _PRESENT for place in places):
            raise FairattnError(
                f"{path}, line {number}, is not a file name and {len(header)} values of 1 or -1. Download it again."
            )
        table.append([row[0], *(_PRESENT[row[place]] for place in places)])
    if not table:
        raise FairattnError(f"{path} lists no attributes. Download it again.")
    return table


def _images(root: Path, names: Sequence[str]) -> Inputs:
    folder = find(root, "img_align_celeba/img_align_celeba", "img_align_celeba")
    archive = find(root, "img_align_celeba.zip")
    # A folder that lacks the last picture was only partly unpacked.
    if folder is not None and (archive is None or (folder / names[-1]).is_file()):
        return Pictures([str(folder / Path(name).name) for name in names])
    if archive is None:
        raise FairattnError(f"{root} has neither img_align_celeba.zip nor an img_align_celeba folder. Add one of them.")
    return ZippedImages(archive, names)
