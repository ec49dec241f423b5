"""The data of a generator: pictures or rows of numbers. Classes are optional, and serve only for scoring."""

import hashlib
import json
import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logsumexp

from fairattn.data.config import PointsConfig
from fairattn.data.inputs import Items, Pictures
from fairattn.data.sources import folders, table_files
from fairattn.data.sources.layout import root_of
from fairattn.data.splits.parts import SPLITS, Part, Splits
from fairattn.data.tables.reader import Table
from fairattn.data.values import as_number, canonical
from fairattn.errors import FairattnError
from fairattn.generative.pictures import square_pixels
from fairattn.generative.scoring.features import BLOCK, checked_features
from fairattn.runs.folder import RunFolder
from fairattn.runs.splits import read_splits, splits_of
from fairattn.runs.upgrade.splits import Reading, reading_of

DEFAULT_SIZE = 28
RARE_MEAN = 2.0
WEIGHTS, MEANS = np.array([0.8, 0.2]), np.array([0.0, RARE_MEAN])  # the PLE paper's mixture, with variances of 1
_DRAWN_ROWS = {"train": 200, "validation": 2000, "test": 100_000}


@dataclass(frozen=True)
class Points:
    values: dict[str, np.ndarray]  # by split: uint8 (rows, size, size, channels), or float64 numbers
    labels: dict[str, np.ndarray] = field(default_factory=dict)
    classes: tuple[str, ...] = ()
    true_loss: float | None = None  # of the test rows under the distribution that they were drawn from
    splits: Splits | None = None  # that they were read from

    @property
    def are_pictures(self) -> bool:
        return self.values["train"].dtype == np.uint8

    def fingerprint(self) -> str:
        state = hashlib.sha256(json.dumps([self.classes, self.values["train"].shape]).encode())
        for array in (*self.values.values(), *self.labels.values()):
            for start in range(0, len(array), BLOCK):
                state.update(array[start : start + BLOCK].tobytes())
        return state.hexdigest()[:16]


def load_points(config: PointsConfig, given: Any = None, folder: RunFolder | None = None) -> Points:
    if config.sensitive:
        raise FairattnError("A generator is scored by class. Name the column of groups in data.target instead.")
    if given is None and config.is_drawn:
        return _gaussians(config)
    reading = reading_of(folder)
    if (parts := _numbers(config, given, reading) or _unlabelled_pictures(config, given, reading)) is None:
        return _from_splits(read_splits(folder, config, given), config)
    if config.target is not None and given is None:
        return _from_splits(splits_of(folder, parts, config), config)
    if config.classes or config.imbalance != 1:
        raise FairattnError("These data have no classes. Set data.classes=[] data.imbalance=1, or add labels.")
    if min(map(len, parts.values())) < 8:
        raise FairattnError("The data have fewer than 8 rows, which is too few to train and test on. Add rows.")
    return replace(_from_splits(splits_of(folder, parts, config), config), labels={}, classes=())


def _part(inputs: Any, labels: Any = None) -> Part:
    """Rows without labels get two stand-in classes, so that they are split as any others are."""
    return Part.of(inputs, range(len(inputs)), [row % 2 for row in range(len(inputs))] if labels is None else labels)


def _numbers(config: PointsConfig, given: Any, reading: Reading) -> dict[str, Part] | None:
    if given is not None:
        arrays = reading.by_split(given)
        if not all(map(_is_array, arrays.values())):
            return None
        return {split: _part(Items(_checked_array(array, split), "tensor")) for split, array in arrays.items()}
    if not config.columns:
        return None
    if config.name != "table":
        raise FairattnError("data.columns names columns of numbers in a table. Set data.name=table, or remove it.")
    files = table_files.used_files(root_of(config), reading.split_files)
    return {split: Part.join([_table_part(path, config) for path in paths]) for split, paths in files.items()}


def _is_array(given: Any) -> bool:
    while isinstance(given, list) and given:  # rows as tuples are (input, label)
        given = given[0]
    return hasattr(given, "ndim") or isinstance(given, int | float)


def _checked_array(array: Any, split: str) -> np.ndarray:
    if not hasattr(array, "reshape"):  # a list or a data frame
        array = np.asarray(array) if hasattr(array, "ndim") else checked_features(array, f"The {split} split")
    flat = checked_features(array.reshape(len(array), math.prod(array.shape[1:])), f"The {split} split")
    return flat.reshape(len(array), *array.shape[1:] or (1,))


def _table_part(path: Path, config: PointsConfig) -> Part:
    names, rows, labels = [*config.columns, *filter(None, [config.target])], [], []
    for number, cells in enumerate(Table(path, names, encoding=config.encoding).rows(names), start=1):
        place = f"{path}, row {number},"
        rows.append([_number(cell, place, name) for name, cell in zip(config.columns, cells, strict=False)])
        labels.append(cells[-1])
    return _part(Items(np.array(rows), "tensor"), labels if config.target else None)


def _number(cell: Any, place: str, column: str) -> float:
    with suppress(ValueError):
        if abs(value := float(str(as_number(canonical(cell))))) < 1e18:  # its square must fit float32
            return value
    raise FairattnError(
        f"{place} has {str(cell)[:40]!r} in {column!r}, which is no usable number. Write it as in 1234.5."
    )


def _unlabelled_pictures(config: PointsConfig, given: Any, reading: Reading) -> dict[str, Part] | None:
    if given is not None or config.name != "folder" or config.target is not None or not root_of(config).is_dir():
        return None
    tops = reading.split_folders(root_of(config))
    top, pictures = tops["train"], {split: folders.pictures_in(folder) for split, folder in tops.items()}
    if len({path.relative_to(top).parts[0] for path in pictures["train"] if path.parent != top}) > 1:
        return None
    return {split: _part(Pictures([str(path) for path in paths])) for split, paths in pictures.items()}


def _from_splits(splits: Splits, config: PointsConfig) -> Points:
    kind, values = splits.train.inputs.kind, {}
    for name, split in splits.items():
        if kind == "image":
            values[name] = square_pixels(split.inputs, config.image_size or DEFAULT_SIZE)
        elif kind == "tensor":
            rows = np.stack([np.asarray(split.inputs.get(row), dtype=np.float64) for row in range(len(split))])
            values[name] = _checked_array(rows, name)
        else:
            raise FairattnError("The generators make pictures or numbers, not texts. Set data.image or data.columns.")
    if kind == "image" and all((picture == picture[..., :1]).all() for picture in values["train"]):
        values = {name: pixels[..., :1] for name, pixels in values.items()}
    return Points(values, {name: split.labels for name, split in splits.items()}, splits.classes, splits=splits)


def _gaussians(config: PointsConfig) -> Points:
    values = {}
    for number, split in enumerate(SPLITS):
        random = np.random.default_rng([config.seed, number])
        count = config.limit if split == "train" and config.limit else _DRAWN_ROWS[split]
        count = min(count, getattr(config.most_rows, split) or count)
        values[split] = random.normal(random.choice(MEANS, count, p=WEIGHTS))[:, None]
    log_densities = np.log(WEIGHTS) - np.square(values["test"] - MEANS) / 2 - math.log(2 * math.pi) / 2
    return Points(values, true_loss=float(-logsumexp(log_densities, axis=1).mean()))
