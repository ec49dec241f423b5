"""Data that Python code hands over: `datasets` objects, torch data sets, or a dict of them by split."""

from typing import Any

from PIL import Image

from fairattn.data import hub
from fairattn.data.config import DataConfig
from fairattn.data.inputs import Items, Kind
from fairattn.data.splits import Part
from fairattn.errors import FairattnError


def read(data: Any, config: DataConfig) -> dict[str, Part]:
    splits = hub.by_split(data, config.rules)
    return {split: part_of(dataset, split, config) for split, dataset in splits.items()}


def part_of(dataset: Any, split: str, config: DataConfig) -> Part:
    if hasattr(dataset, "column_names"):
        return hub.dataset_part(dataset, split, config)
    if not hasattr(dataset, "__len__") or not hasattr(dataset, "__getitem__") or not len(dataset):
        raise FairattnError(f"The {split} data have no rows to look up by number. Pass a map-style data set.")
    rows = []
    for row in range(len(dataset)):
        item = dataset[row]
        if not isinstance(item, tuple | list) or len(item) < 2:
            raise FairattnError(
                f"Item {row} of the {split} data is no tuple. Each must be (input, label) or (input, label, group)."
            )
        rows.append([cell.item() if hasattr(cell, "item") else cell for cell in item[1:]])
    labels, *groups = zip(*rows, strict=False)
    names = config.sensitive or [f"sensitive{number or ''}" for number in range(len(groups))]
    inputs = Items(_FirstOfEach(dataset), _kind(dataset[0][0]))
    return Part.of(
        inputs, (f"{split}-{row + 1}" for row in range(len(rows))), labels, dict(zip(names, groups, strict=False))
    )


def _kind(item: Any) -> Kind:
    if isinstance(item, Image.Image):
        return "image"
    return (
        "text" if isinstance(item, str) or (isinstance(item, tuple | list) and isinstance(item[0], str)) else "tensor"
    )


class _FirstOfEach:
    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, row: int) -> Any:
        return self._dataset[row][0]
