"""Checking the arrays that users bring."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fairattn.columns import as_column, encode, encode_groups, sensitive_columns
from fairattn.errors import FairattnError, first_line, listing


def as_features(values: Any, width: int | None = None) -> np.ndarray:
    if issparse(values):
        raise FairattnError("The features are a sparse matrix. Pass a dense one, such as features.toarray().")
    try:
        features = np.asarray(values.detach().cpu().float() if hasattr(values, "detach") else values)
        features = features if features.dtype == np.float32 else features.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise FairattnError(
            f"The features must be numbers ({first_line(error)}). fairattn.embed makes them from texts or pictures."
        ) from error
    if features.ndim != 2 or not features.size:
        raise FairattnError(f"The features have shape {features.shape}. Pass a row of numbers for each example.")
    if width not in (None, features.shape[1]):
        raise FairattnError(
            f"The features have {features.shape[1]} columns, and training's had {width}. Use the same encoder."
        )
    if len(broken := np.flatnonzero(~np.isfinite(features).all(1))):
        raise FairattnError(
            f"The features have NaN or infinite values in {len(broken):,} rows, first in row {broken[0]}. "
            "Fill them in, or leave those rows out."
        )
    return features


def as_labels(values: Any, rows: int, classes: Sequence[Any] | None = None) -> tuple[np.ndarray, tuple[Any, ...]]:
    """Each row's place among the classes, which are the sorted values unless they are given."""
    (codes,), found = encode(as_column(values, "labels"))
    if len(codes) != rows:
        raise FairattnError(f"There are {rows:,} rows of features and {len(codes):,} labels. Pass one for each row.")
    if len(missing := np.flatnonzero(codes < 0)):
        raise FairattnError(f"{len(missing):,} rows have no label, first row {missing[0]}. Leave them out.")
    if classes is not None:
        if unknown := [value for value in found if value not in classes]:
            raise FairattnError(
                f"The labels {listing(unknown)} are none of the classes {listing(classes)}. Rename them."
            )
        return np.array([classes.index(value) for value in found])[codes], tuple(classes)
    if len(found) < 2:
        raise FairattnError(f"The labels have only one class, {listing(found)}. Add rows of another.")
    if any(isinstance(value, float) for value in found) or (len(found) > 20 and len(found) > rows / 2):
        raise FairattnError(
            f"The labels have {len(found):,} different values in {rows:,} rows, so they look like an ID or a "
            "continuous measurement. Pass classes."
        )
    return codes, tuple(found)


@dataclass(frozen=True, eq=False)
class Attribute:
    name: str
    codes: np.ndarray  # each row's place among the values, or -1 where it is not known
    values: tuple[Any, ...]


def as_attributes(sensitive: Any, rows: int) -> list[Attribute]:
    found = []
    for name, column in ({} if sensitive is None else sensitive_columns(sensitive)).items():
        encode_groups({name: column}, rows)  # refuses a wrong length, and an ID
        (codes,), values = encode(column)
        found.append(Attribute(name, codes, tuple(values)))
    return found
