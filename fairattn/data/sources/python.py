"""Data that Python code hands over: frames, torch data sets, or a dict of them or of tables' paths by split."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from fairattn.data.config import DataConfig
from fairattn.data.inputs import Items, Kind
from fairattn.data.sources import frames, hub
from fairattn.data.splits.parts import Part
from fairattn.data.tables.reader import Table
from fairattn.errors import FairattnError


def by_split(data: Any, encoding: str | None = None) -> dict[str, Any]:
    """Each split as a frame, or as a data set of tuples."""
    splits = hub.by_split(data)
    for split, rows in splits.items():
        if isinstance(rows, str | PathLike):
            table = Table(Path(rows).expanduser(), encoding=encoding)
            table.say_unread()
            rows = splits[split] = pd.DataFrame(table.whole_rows(), columns=table.columns, dtype=object)
            for name in table.class_names:
                rows[name] = table.with_class_names(name, rows[name].tolist())
            rows.attrs[frames.FOLDER] = str(table.path.parent)
        if isinstance(rows, pd.Series | np.ndarray) or not (hasattr(rows, "__len__") and hasattr(rows, "__getitem__")):
            raise FairattnError(
                f"The {split} data are a {type(rows).__name__}. Pass a DataFrame with a column of inputs and one of "
                "classes, which --input and --target name, or a map-style data set."
            )
        if not len(rows):
            raise FairattnError(f"The {split} data have no rows. Pass some, or leave that split out.")
    return splits


def read(config: DataConfig, data: Any = None) -> dict[str, Part]:
    """Without `data`, those that the hub has under the config's name."""
    data = hub.download(config.name, config.subset) if data is None else data
    return {split: _part(rows, split, config) for split, rows in by_split(data, config.encoding).items()}


def _part(dataset: Any, split: str, config: DataConfig) -> Part:
    if frames.is_frame(dataset):
        return frames.frame_part(dataset, split, config)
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
    return Part.of(inputs, f"{split}-", labels, dict(zip(names, groups, strict=False)))


def _kind(item: Any) -> Kind:
    is_text = isinstance(item[0] if isinstance(item, tuple | list) else item, str)
    return "image" if isinstance(item, Image.Image) else "text" if is_text else "tensor"


@dataclass
class _FirstOfEach:
    dataset: Any

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, row: int) -> Any:
        return self.dataset[row][0]
