"""Checking the arrays that users bring."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from fairattn.errors import FairattnError, first_line, listing
from fairattn.support.columns import as_column, encode, encode_groups, is_blank_mark, sensitive_columns

FEW_ROWS_OF_A_VALUE = 5


def as_features(values: Any, width: int | None = None) -> np.ndarray:
    if issparse(values):
        raise FairattnError("The features are a sparse matrix. Pass a dense one, such as features.toarray().")
    try:
        features = np.asarray(values.detach().cpu().float() if hasattr(values, "detach") else values)
        if features.dtype.kind == "c":
            raise TypeError("they are complex")
        features = np.where(pd.isna(features), np.nan, features) if features.dtype == object else features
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
    (codes,), present = encode(as_column(values, "labels"))
    if len(codes) != rows:
        raise FairattnError(f"There are {rows:,} rows of features and {len(codes):,} labels. Pass one for each row.")
    if len(missing := np.flatnonzero(codes < 0)):
        raise FairattnError(
            f"{len(missing):,} rows have no label (None, NaN or empty), first row {missing[0]}. Leave them out."
        )
    if classes is not None:
        if unknown := [value for value in present if value not in classes]:
            raise FairattnError(
                f"The labels {listing(unknown)} are none of the classes {listing(classes)}. Rename them."
            )
        return np.array([classes.index(value) for value in present])[codes], tuple(classes)
    if len(present) < 2:
        raise FairattnError(f"The labels have only one class, {listing(present)}. Add rows of another.")
    if any(isinstance(value, float) for value in present) or (len(present) > 20 and len(present) > rows / 2):
        raise FairattnError(
            f"The labels have {len(present):,} different values in {rows:,} rows, so they look like an ID or a "
            "continuous measurement. Pass classes."
        )
    return codes, tuple(present)


@dataclass(frozen=True, eq=False)
class Attribute:
    name: str
    codes: np.ndarray  # each row's place among the values, or -1 where it is not known
    values: tuple[Any, ...]

    @property
    def title(self) -> str:
        return f"The sensitive column {self.name!r}" if self.name else "`sensitive`"


def doubt(attribute: Attribute, labels: np.ndarray) -> str | None:
    """What may make this column's groups mean less than they seem to."""
    name, values, known = attribute.title, attribute.values, attribute.codes >= 0
    counts = np.bincount(attribute.codes[known])
    if len(values) < 2:
        seen = f"only the value {listing(values)}" if values else "no values"
        return f"{name} has {seen}, so it is left out. Label rows of at least two groups."
    if len(values) > 10 and (np.median(counts) < FEW_ROWS_OF_A_VALUE or any(type(v) is float for v in values)):
        return (
            f"{name} has {len(values):,} values on {known.sum():,} rows, so it looks like an ID or a measurement, and "
            "its small groups count for little. Put its values into bands, or label more rows."
        )
    if len(values) > 2 and (blank := [value for value in values if is_blank_mark(value)]):
        return f"{name} has {listing(blank)}, which counts as a group. If it stands for no label, write None instead."
    if not known.all() and counts.min() < FEW_ROWS_OF_A_VALUE:
        rare = listing(value for value, n in zip(values, counts, strict=True) if n < FEW_ROWS_OF_A_VALUE)
        return (
            f"{name} has {rare} on fewer than {FEW_ROWS_OF_A_VALUE} rows, too few to find that group's other rows. "
            "Label more."
        )
    if len(np.unique(labels[known] * len(values) + attribute.codes[known])) == len(np.unique(labels[known])):
        return (
            f"{name} has one value in each class, so the labelled rows cannot tell group from class. "
            "Label some rows that break the pattern."
        )
    return None


def as_attributes(sensitive: Any, rows: int, *, refuse_ids: bool = True) -> list[Attribute]:
    if isinstance(sensitive, str):
        raise FairattnError(f"`sensitive` is the text {listing([sensitive])}. Pass the column itself, not its name.")
    if isinstance(sensitive, pd.DataFrame) and not sensitive.columns.is_unique:
        twice = sensitive.columns[sensitive.columns.duplicated()]
        raise FairattnError(f"`sensitive` has two columns named {listing(twice)}. Rename one.")
    attributes = []
    for name, column in ({} if sensitive is None else sensitive_columns(sensitive)).items():
        if refuse_ids or len(column) != rows:
            encode_groups({name: column}, rows)  # refuses a wrong length, and an ID
        (codes,), values = encode(column)
        attributes.append(Attribute(name, codes, tuple(values)))
    return attributes
