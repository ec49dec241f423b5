"""How releases up to 98c4dcb drew splits: a share of each class, by the rows' places in the data.

That one first linked rows, by any likeness short of a tenth of the rows, and by columns that it guessed at.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairattn.data.config import DataConfig
from fairattn.data.splits.assemble import cut_splits
from fairattn.data.splits.drawing import drawn_rows, left_out, missing_shares
from fairattn.data.splits.linking import apart
from fairattn.data.splits.parts import SPLITS, Part, Rows, Splits
from fairattn.data.units.columns import unit_codes
from fairattn.data.units.copies import exact_keys, joined, sketches_of
from fairattn.data.values import unify
from fairattn.data.vocabulary import words_of

_ID_WORDS = {"id", "uid", "uuid", "guid", "key", "number", "no", "nr", "hash", "name"}
_UNIT_WORDS = {"unit", "patient", "subject", "person", "participant", "speaker", "author", "user", "username", "lesion"}
_UNIT_WORDS |= {"document", "doc", "customer", "client", "account", "student", "employee", "applicant", "reviewer"}
_UNIT_WORDS |= {"session", "thread", "conversation", "household", "mrn", "userid", "patientid"}
_CODE = re.compile(r"(?=.*[^\W\d_])(?=.*\d\d)[\w:#/-]+|\S+@\S+|@\w+")
_FEWEST_UNITS, _LARGEST_FAMILY, _LARGEST_UNIT = 20, 0.1, 0.25
_AGREEMENT, _SURE = 0.5, 4  # Cohen's kappa of the labels of two rows with one value, and its z-score


def drawn_splits(rows: Rows, config: DataConfig) -> Splits:
    splits, most = cut_splits(replace(rows, parts=_with_all_splits(rows.parts, config)), config), config.most_rows
    kept: dict[str, Any] = {}
    dropped = dict(splits.dropped)
    for name, split in splits.items():
        if (count := getattr(most, name)) is not None and count < len(split):
            kept[name] = split.select(drawn_rows(split, name, count, config.seed, most.keep_groups and name != "test"))
            dropped[left_out(name)] = len(split) - len(kept[name])
    return replace(splits, **kept, dropped=dropped)


def _with_all_splits(parts: dict[str, Part], config: DataConfig) -> dict[str, Part]:
    if not (shares := missing_shares(parts, config)):
        return dict(parts)
    whole = parts["train"]
    if whole.units is None:  # so only equal inputs and data.split_by link rows
        named = [_named_codes(whole, config.split_by)] if config.split_by and config.split_by in whole.marks else []
        units = joined(pd.factorize(exact_keys(whole.inputs))[0], *named)
    else:
        units = pd.factorize(whole.units)[0]
    codes, counts = np.unique(whole.labels.astype(str), return_inverse=True, return_counts=True)[1:]
    # A unit is drawn where its row of the rarest class is, so that such a class reaches every split.
    by_rarity = np.lexsort((codes, counts[codes]))
    leaders = by_rarity[np.unique(units[by_rarity], return_index=True)[1]]
    order = np.random.default_rng(config.seed).permutation(len(whole))
    order = order[np.isin(order, leaders)]
    order = order[np.argsort(codes[order], kind="stable")]
    sizes, destination = np.bincount(units), np.full(units.max() + 1, "train", dtype=object)
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        free = units[rows]
        total = sizes[free].sum()
        for name, share in shares.items():
            taken = _take(sizes[free], max(1, round(share * total)))
            destination[free[taken]], free = name, np.delete(free, taken)
    return parts | {name: whole.select(np.flatnonzero(destination[units] == name)) for name in ("train", *shares)}


def _take(sizes: np.ndarray, wanted: int) -> list[int]:
    """The first units that bring the count nearer to the one wanted: at least one, and never the last there is."""
    taken: list[int] = []
    for place, size in enumerate(sizes.tolist()):
        if wanted <= 0 or len(taken) == len(sizes) - 1:
            break
        if size < 2 * wanted:
            taken.append(place)
            wanted -= size
    return taken or ([int(sizes.argmin())] if len(sizes) > 1 else [])


def linked(rows: Rows, config: DataConfig) -> Rows:
    parts = rows.parts
    whole, ends = Part.join(list(parts.values())), np.cumsum([len(part) for part in parts.values()])
    is_test = np.repeat([name == "test" and len(parts) > 1 for name in parts], np.diff(ends, prepend=0))
    labels = np.where(is_test, -1, pd.factorize(whole.labels)[0])
    sketches = sketches_of(whole.inputs)
    units = pd.factorize(sketches.keys)[0]
    family = sketches.families(units, sketches.are_near)
    is_template = np.bincount(family)[family] > max(2, _LARGEST_FAMILY * len(family))
    near = np.where(is_template, len(family) + np.arange(len(family)), family)[units]
    used = [config.split_by] if config.split_by else []
    units = _with_guess(joined(units, *(_named_codes(whole, column) for column in used)), near, labels)
    for name, cells in whole.marks.items() if config.split_by is None else ():
        codes, values = unit_codes(cells)
        wider = _with_guess(units, codes, labels) if _identifies(name, codes, values, labels) else units
        if wider is not units:
            units, used = wider, [*used, name]
    pieces = zip(parts.items(), np.split(units, ends[:-1]), strict=True)
    parts = {name: replace(part, units=codes) for (name, part), codes in pieces}
    return replace(rows, parts=apart(parts, used, rows.dropped), unit_columns=tuple(used))


def _named_codes(part: Part, column: str) -> np.ndarray:
    return pd.factorize(unify(part.marks[column])[0])[0]


def _with_guess(units: np.ndarray, guess: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The units with a guessed link added, unless that changes nothing or leaves too few to split."""
    wider = joined(units, guess)
    before, after = (pd.Series(codes).groupby(labels).nunique() for codes in (units, wider))
    is_giant = np.bincount(wider).max() > max(np.bincount(units).max() * 2, _LARGEST_UNIT * len(units))
    is_thin = ((before >= 3 * len(SPLITS)) & (after < len(SPLITS))).any()
    return units if is_giant or is_thin or wider.max() == units.max() else wider


def _identifies(name: str, codes: np.ndarray, values: list[str], labels: np.ndarray) -> bool:
    """`labels` are codes, and -1 on rows whose labels must not be read."""
    rows, count, words = int((codes >= 0).sum()), len(np.unique(codes[codes >= 0])), set(words_of(name))
    if rows == count:
        return False
    if words & _UNIT_WORDS and words <= _UNIT_WORDS | _ID_WORDS and count >= _FEWEST_UNITS / 2:
        return True
    if count < max(_FEWEST_UNITS, rows**0.5):  # categories stay few, however many rows there are
        return False
    if words_of(name)[-1:] and words_of(name)[-1] in _ID_WORDS:
        return True
    if np.mean([bool(_CODE.fullmatch(value)) for value in values[:1000]]) > 0.9:
        return True
    known = (codes >= 0) & (labels >= 0)
    codes, labels = codes[known], labels[known]
    order = np.argsort(codes, kind="stable")
    is_pair = codes[order][1:] == codes[order][:-1]
    numbers = pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(float)
    if len(labels) < _FEWEST_UNITS or not _agree(labels[order][1:][is_pair], labels[order][:-1][is_pair], labels):
        return False
    if np.isnan(numbers).any():
        return True
    # A count or a rating can foretell the label too, and then so does the value next to it.
    _, firsts = np.unique(numbers[codes], return_index=True)
    return not _agree(labels[firsts][1:], labels[firsts][:-1], labels, sure=0)


def _agree(first: np.ndarray, second: np.ndarray, labels: np.ndarray, sure: float = _SURE) -> bool:
    chance = float(np.square(np.bincount(labels) / len(labels)).sum())
    excess = (first == second).sum() - chance * len(first)
    noise = (len(first) * chance * (1 - chance)) ** 0.5
    return bool(excess > max(_AGREEMENT * (1 - chance) * len(first), sure * noise))
