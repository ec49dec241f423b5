"""splits.safetensors: which row went to which split, and its unit. A run draws them once, and then reads this."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import NonNegativeInt
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fairattn.data.config import DataConfig
from fairattn.data.images import BrokenImageError
from fairattn.data.splits.assemble import as_splits, classes_of
from fairattn.data.splits.parts import SPLITS, Part, Rows, Splits, inputs_fingerprint
from fairattn.errors import FairattnError, first_line
from fairattn.runs.folder import RunFolder
from fairattn.runs.result import Result
from fairattn.runs.upgrade.splits import reading_of
from fairattn.settings.sections import Settings, checked
from fairattn.support.files import check_format, replacing

FORMAT = 1
_METADATA = "fairattn_splits"
_WHERE_DATA_ARE = ("root", "image_root", "encoding")


class _Description(Settings):
    format: int
    source_sizes: dict[str, NonNegativeInt]
    drawing: dict[str, Any]
    inputs: dict[str, str]  # each split's fingerprint
    dropped: dict[str, int]
    unit_columns: tuple[str, ...]


@dataclass(frozen=True)
class _Placement:
    """What the file holds."""

    description: _Description
    arrays: dict[str, np.ndarray]  # SPLIT.places, and SPLIT.units where it has any

    @classmethod
    def of(cls, splits: Splits) -> "_Placement":
        description = _Description(
            format=FORMAT,
            source_sizes=splits.source_sizes,
            drawing=splits.drawing,
            inputs={name: split.inputs_fingerprint for name, split in splits.items()},
            dropped=splits.dropped,
            unit_columns=splits.unit_columns,
        )
        arrays = {f"{name}.{key}": getattr(split, key) for name, split in splits.items() for key in ("places", "units")}
        return cls(description, {name: array.astype(np.int32) for name, array in arrays.items() if array is not None})

    def part(self, rows: Rows, split: str) -> Part | None:
        """None where the rows no longer have that split's inputs in their places."""
        places, pieces, start = self.arrays[f"{split}.places"], [], 0
        for name, size in self.description.source_sizes.items():
            within = places[(start <= places) & (places < start + size)] - start
            start += size
            source = rows.parts.get(name)
            if source is not None and len(within) and within.max() < len(source):
                pieces.append(source if len(within) == len(source) else source.select(within))
        if sum(map(len, pieces)) < len(places):
            return None
        part = replace(Part.join(pieces), units=self.arrays.get(f"{split}.units"))
        with suppress(BrokenImageError):
            return part if inputs_fingerprint(part.inputs.digests()) == self.description.inputs.get(split) else None
        return None

    def splits(self, rows: Rows, config: DataConfig, grounds: dict[str, str]) -> Splits | None:
        """None where the rows have changed, or the settings or `grounds` that drew them."""
        is_drawn_alike = config.drawing | grounds == grounds | self.description.drawing
        if rows.source_sizes != self.description.source_sizes or not is_drawn_alike:
            return None
        parts = {}
        for name in SPLITS:
            if (part := self.part(rows, name)) is None:
                return None
            parts[name] = part
        dropped, linking = Counter(self.description.dropped), self.description.unit_columns
        given = () if config.split == "random" else tuple(rows.parts)
        rows = replace(rows, parts=parts, dropped=dropped, given=given, unit_columns=linking)
        return as_splits(rows, classes_of(parts, config), config)


def store_splits(folder: RunFolder, splits: Splits) -> None:
    """Call it once the run is known to be on these rows. The order of the classes plays no part."""
    placement = _Placement.of(splits)
    content = save(placement.arrays, {_METADATA: placement.description.model_dump_json()})
    if not folder.splits.is_file() or folder.splits.read_bytes() != content:
        with replacing(folder.splits) as temporary:
            temporary.write_bytes(content)


def _stored(folder: RunFolder | None) -> _Placement | None:
    if folder is None or not folder.splits.is_file():
        return None
    try:
        with safe_open(folder.splits, "numpy") as file:
            description, arrays = dict(json.loads(file.metadata()[_METADATA])), file.get_tensors()
        check_format(description, FORMAT, folder.splits)
        for split in SPLITS:
            places = arrays[f"{split}.places"]
            kinds = {(array.dtype.name, array.shape) for array in (places, arrays.get(f"{split}.units", places))}
            if not places.size or kinds != {("int32", (places.size,))}:
                raise ValueError(f"its {split} split is no list of rows")
        return _Placement(_Description.model_validate(description), arrays)
    except FairattnError:
        raise
    except (OSError, SafetensorError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise FairattnError(
            f"Cannot read {folder.splits}: {first_line(error)}. Delete it, so that the splits are drawn again."
        ) from error


def read_splits(
    folder: RunFolder | None, config: DataConfig, data: Any = None, without: np.ndarray | None = None
) -> Splits:
    """The folder's stored splits. Where it has none, or the rows have changed, they are drawn.

    The caller then holds them to the run's fingerprints. `data` and `without` are as for `load_splits`.
    """
    return splits_of(folder, reading_of(folder).parts(config, data), config, without)


def splits_of(
    folder: RunFolder | None, parts: dict[str, Part], config: DataConfig, without: np.ndarray | None = None
) -> Splits:
    """The same, for parts that the caller has read."""
    reading, placement = reading_of(folder), _stored(folder)
    rows = reading.rows(parts, config)
    grounds = {"grounds": _digest_of_grounds(rows, without)}
    splits = (placement and placement.splits(rows, config, grounds)) or reading.splits(rows, config, without)
    return replace(splits, drawing=splits.drawing | grounds)


def _digest_of_grounds(rows: Rows, without: np.ndarray | None) -> str:
    """What decides a row's split beside its input: columns such as a person's ID, and the rows to leave out."""
    marks = [cells.tolist() for part in rows.parts.values() for _, cells in sorted(part.marks.items())]
    left_out = b"" if without is None else without.tobytes()
    return hashlib.sha256(json.dumps(marks, default=str).encode() + left_out).hexdigest()[:16]


def rows_of_run(
    result: Result,
    splits: Sequence[str],
    changes: Mapping[str, Any],
    without: np.ndarray | None = None,
    may_store: bool = True,
) -> Rows:
    """These splits of a finished run, read with the `changes` to its `data`. Its other rows may have changed."""
    folder, section = RunFolder(result.path), result.local_recipe["data"]
    if (placement := _stored(folder)) is None:
        moved = {key: value for key, value in changes.items() if key in _WHERE_DATA_ARE}
        drawn = read_splits(folder, checked(DataConfig, section | moved, "data"), without=without)
        if drawn.fingerprint() != result.record["data"]["fingerprint"]:
            raise _no_longer(folder, "rows")
        if may_store:
            with suppress(OSError):  # a folder that cannot be written to is drawn again each time
                store_splits(folder, drawn)
        placement = _Placement.of(drawn)
    reading, config = reading_of(folder), checked(DataConfig, section | dict(changes), "data")
    rows, parts = reading.rows(reading.parts(config, None), config), {}
    for name in splits:
        if (part := placement.part(rows, name)) is None:
            raise _no_longer(folder, f"{name} rows")
        parts[name] = part
    return replace(rows, parts=parts)


def _no_longer(folder: RunFolder, rows: str) -> FairattnError:
    return FairattnError(f"The {rows} are no longer those of {folder.path}. Point data.root at the run's own data.")
