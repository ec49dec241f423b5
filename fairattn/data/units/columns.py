"""Whether a column names the person or thing that each row is of. Its name, its form and the labels can each tell."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairattn.data.values import column_key, is_empty, unify
from fairattn.data.vocabulary import ATTRIBUTE_WORDS, ID_WORDS, SENSITIVE_WORDS, UNIT_WORDS, words_of
from fairattn.support.columns import is_blank_mark

PEEKED_ROWS = 1000
FEWEST_UNITS = 20  # fewer values are categories, unless the column's name says otherwise
_MOST_CANDIDATES, _LONGEST = 24, 80
_AGREEMENT, _SURE = 0.5, 4  # Cohen's kappa of the labels of two rows with one value, and its z-score
_MEASURE = re.compile(  # a fraction, a date or a time
    r"[+-]?\d*[.,]\d*[1-9]\d*|\d\d?:\d\d.*|\d{4}-?[QW]\d\d?|(19|20)\d\d[01]\d[0-3]\d"
    r"|\d{4}[-/.]\d\d?([-/.T ].*)?|\d\d?[-/. ]\w{1,9}[-/. ]\d{2,4}\b.*|\w{3,9}\.? \d\d?,? \d{4}.*"
)
_NOBODY = ("[deleted]", "anonymous")
_CODE = re.compile(r"(?=.*[^\W\d_])(?=.*\d\d)[\w:#/-]+|\S+@\S+|@\w+")


def candidates(columns: Sequence[str], first_rows: Sequence[Sequence[Any]], used: Iterable[str | None]) -> list[str]:
    """Those of a table's columns that are worth reading whole: no measurement, date, attribute or long text."""
    taken, keys, worthwhile = {"", *map(column_key, used)}, Counter(map(column_key, columns)), []
    for name, cells in zip(columns, zip(*first_rows, strict=True), strict=False):
        words, values = set(words_of(name)), {str(cell).strip() for cell in cells if not is_empty(cell)}
        if column_key(name) in taken or keys[column_key(name)] > 1 or words & (ATTRIBUTE_WORDS | SENSITIVE_WORDS):
            continue
        if any(isinstance(cell, dict | list | bytes) for cell in cells) or max(map(len, values), default=0) > _LONGEST:
            continue
        if words & (ID_WORDS | UNIT_WORDS) or (
            len(values) > 5 and sum(map(bool, map(_MEASURE.fullmatch, values))) < len(values) / 3
        ):
            worthwhile.append(name)
    return sorted(worthwhile, key=lambda name: (ID_WORDS | UNIT_WORDS).isdisjoint(words_of(name)))[:_MOST_CANDIDATES]


def unit_codes(cells: Collection[Any]) -> tuple[np.ndarray, list[str]]:
    """-1 where a cell is empty, or says that the unit is not known."""
    codes, values = pd.factorize(unify(cells)[0])
    is_known = np.array([*(not is_blank_mark(value) and value.casefold() not in _NOBODY for value in values), False])
    return np.where(is_known[codes], codes, -1), list(values)


def identifies(name: str, codes: np.ndarray, values: list[str], labels: np.ndarray) -> bool:
    """`labels` are codes, and -1 on rows whose labels must not be read."""
    rows, count, words = int((codes >= 0).sum()), len(np.unique(codes[codes >= 0])), set(words_of(name))
    if rows == count:
        return False
    if words & UNIT_WORDS and words <= UNIT_WORDS | ID_WORDS and count >= FEWEST_UNITS / 2:
        return True
    if count < max(FEWEST_UNITS, rows**0.5):  # categories stay few, however many rows there are
        return False
    if words_of(name)[-1:] and words_of(name)[-1] in ID_WORDS:
        return True
    if np.mean([bool(_CODE.fullmatch(value)) for value in values[:1000]]) > 0.9:
        return True
    known = (codes >= 0) & (labels >= 0)
    codes, labels = codes[known], labels[known]
    order = np.argsort(codes, kind="stable")
    is_pair = codes[order][1:] == codes[order][:-1]
    numbers = pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(float)
    if len(labels) < FEWEST_UNITS or not _agree(labels[order][1:][is_pair], labels[order][:-1][is_pair], labels):
        return False
    if np.isnan(numbers).any():
        return True
    # A count or a rating can foretell the label too, and then so does the value next to it.
    _, firsts = np.unique(numbers[codes], return_index=True)
    return not _agree(labels[firsts][1:], labels[firsts][:-1], labels, sure=0)


def _agree(first: np.ndarray, second: np.ndarray, labels: np.ndarray, sure: float = _SURE) -> bool:
    chance = float(np.square(np.bincount(labels) / len(labels)).sum())
    excess = (first == second).sum() - chance * len(first)
    return bool(
        excess > max(_AGREEMENT * (1 - chance) * len(first), sure * (len(first) * chance * (1 - chance)) ** 0.5)
    )
