"""From all that links rows to their units, and keeping a unit out of two of the splits that the data come with."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from fairattn.data.config import DataConfig
from fairattn.data.pictures.picture_files import check_are_texts
from fairattn.data.splits.parts import SPLITS, Part, Rows
from fairattn.data.units import columns
from fairattn.data.units.copies import copies, exact_keys, joined
from fairattn.data.values import unify
from fairattn.errors import FairattnError, listing, warn
from fairattn.support.console import note

_LARGEST_UNIT = 0.25  # of the rows; a guess that makes a larger one is wrong
_PUBLISHED = ("celeba", "multinli", "waterbirds", "mnist", "colored_mnist", "digits")  # their splits are the field's


def finds_units(config: DataConfig) -> bool:
    return config.name not in _PUBLISHED


def linked(rows: Rows, config: DataConfig) -> Rows:
    """With units, none of which is in two splits."""
    check_are_texts(rows.parts["train"].inputs, config.text)
    parts, linking = with_units(rows.parts, config)
    return replace(rows, parts=_apart(parts, linking, rows.dropped), unit_columns=tuple(linking))


def plain_units(part: Part, config: DataConfig) -> np.ndarray:
    """Linked only by equal inputs and by data.split_by."""
    links = [pd.factorize(exact_keys(part.inputs))[0]]
    if config.split_by and config.split_by in part.marks:
        links.append(_named(part, config.split_by))
    return joined(*links)


def _named(part: Part, column: str) -> np.ndarray:
    codes = pd.factorize(unify(part.marks[column])[0])[0]
    if unknown := (codes < 0).sum():
        warn(f"{unknown:,} rows have no {column!r}, and are split as if each had one of its own.")
    return codes


def with_units(parts: dict[str, Part], config: DataConfig) -> tuple[dict[str, Part], list[str]]:
    """The parts with units that are numbered across all of them, and the columns that link rows."""
    whole, ends = Part.join(list(parts.values())), np.cumsum([len(part) for part in parts.values()])
    is_test = np.repeat([name == "test" and len(parts) > 1 for name in parts], np.diff(ends, prepend=0))
    labels = np.where(is_test, -1, pd.factorize(whole.labels)[0])
    units, near = copies(whole.inputs)
    used = [config.split_by] if config.split_by else []
    units = joined(units, *(_named(whole, column) for column in used))
    units = _with_guess(units, near, labels)
    for name, cells in whole.marks.items() if config.split_by is None else ():
        codes, values = columns.unit_codes(cells)
        wider = _with_guess(units, codes, labels) if columns.identifies(name, codes, values, labels) else units
        if wider is not units:
            units, used = wider, [*used, name]
    if (count := units.max(initial=-1) + 1) < len(units):
        links = f"share a value of {listing(used)} or " * bool(used)
        escape = " data.split_by names another column, or with false none." * (bool(used) and not config.split_by)
        note(
            f"Rows that {links}are copies or near copies count as one: {len(units):,} rows are {count:,} units.{escape}"
        )
    pieces = np.split(units, ends[:-1])
    return {name: replace(part, units=codes) for (name, part), codes in zip(parts.items(), pieces, strict=True)}, used


def _with_guess(units: np.ndarray, guess: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The units with a guessed link added, unless that changes nothing or leaves too few to split."""
    wider = joined(units, guess)
    before, after = (pd.Series(codes).groupby(labels).nunique() for codes in (units, wider))
    is_giant = np.bincount(wider).max() > max(np.bincount(units).max() * 2, _LARGEST_UNIT * len(units))
    is_thin = ((before >= 3 * len(SPLITS)) & (after < len(SPLITS))).any()
    return units if is_giant or is_thin or wider.max() == units.max() else wider


def _apart(parts: dict[str, Part], linking: list[str], dropped: Counter[str]) -> dict[str, Part]:
    """A unit stays in the last split that has it, so that the test rows remain the ones that were given."""
    parts, later = dict(parts), np.zeros(0, int)
    for name in (name for name in reversed(SPLITS) if name in parts):
        part = parts[name]
        assert part.units is not None
        is_shared, later = np.isin(part.units, later), np.r_[later, part.units]
        if not (count := int(is_shared.sum())):
            continue
        parts[name] = part.select(np.flatnonzero(~is_shared))
        links = f"share a value of {listing(linking)} with, or " * bool(linking) + "are copies or near copies of"
        what = f"{count:,} of the {len(part):,} {name} rows {links} {'validation or ' * (name == 'train')}test rows"
        is_spoilt = count > len(part) / 2 or (part.label_sets is None and set(parts[name].labels) != set(part.labels))
        if is_spoilt and name == "validation":
            dropped["validation rows, of which many recur in the test split"] = len(part)
            warn(f"{what}, so that split is left out, and a new one is drawn from the training rows.")
            del parts[name]
            continue
        if is_spoilt:
            raise FairattnError(
                f"{what}, so a test on these splits would flatter the model. Draw new ones with data.split=random"
                f"{', or if the column links nothing set data.split_by=false' * bool(linking)}."
            )
        dropped[f"{name} rows that recur in a later split"] = count
        warn(f"{what}, and are left out.")
    return parts
