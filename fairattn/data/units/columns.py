"""Whether a column names the person or thing that each row is of."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairattn.data import vocabulary
from fairattn.data.inputs import digest
from fairattn.data.values import column_key, is_empty, unify
from fairattn.data.vocabulary import ATTRIBUTE_WORDS, ID_WORDS, SENSITIVE_WORDS, UNIT_WORDS, words_of
from fairattn.support.columns import is_blank_mark

PEEKED_ROWS = 1000
_FEWEST_UNITS, _MOST_ROWS = 10, 10  # fewer values are categories; so may be an ID with more rows to a value
_MOST_CANDIDATES, _LONGEST = 24, 80
_MEASURE = re.compile(  # a fraction, a date or a time
    r"[+-]?\d*[.,]\d*[1-9]\d*|\d\d?:\d\d.*|\d{4}-?[QW]\d\d?|(19|20)\d\d[01]\d[0-3]\d"
    r"|\d{4}[-/.]\d\d?([-/.T ].*)?|\d\d?[-/. ]\w{1,9}[-/. ]\d{2,4}\b.*|\w{3,9}\.? \d\d?,? \d{4}.*"
)
_NOBODY = ("[deleted]", "anonymous")
_ADDRESS, _CODE = re.compile(r"\S+@\S+\.\w+|@\w+"), re.compile(r"[\w:#/-]*\d[\w:#/-]*")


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


def value_keys(codes: np.ndarray, values: list[str]) -> np.ndarray:
    """For each row, a number that follows from its value alone. It is 0 where that is not known, and else negative."""
    return np.array([*(-1 - digest(value.casefold().encode(errors="replace")) // 2 for value in values), 0])[codes]


def _noun(name: str) -> str:
    """What a column is of: `user` for anon_user_id, and `agent` for user_agent."""
    return next((word for word in reversed(words_of(name)) if word not in ID_WORDS), "")


def _mostly(form: re.Pattern[str], values: list[str]) -> bool:
    return sum(map(bool, map(form.fullmatch, values))) > 0.9 * len(values)


def names_people(name: str, values: list[str]) -> bool:
    words = set(words_of(name))
    is_called_so = _noun(name) in vocabulary.PERSON_WORDS and bool(words & ID_WORDS or words <= UNIT_WORDS)
    return len(values) >= _FEWEST_UNITS and (is_called_so or _mostly(_ADDRESS, values))


def identifies(name: str, codes: np.ndarray, values: list[str]) -> bool:
    """Whether it plainly does. The labels have no say, since a sub-category foretells them as well as a patient."""
    words, noun = set(words_of(name)), _noun(name)
    if noun in vocabulary.THING_WORDS:  # a bare `subject` may be a mail's, and a `client` a program
        is_id = bool(words & (ID_WORDS - {"name"})) or (words <= UNIT_WORDS and _mostly(_CODE, values))
    else:
        is_called_id = bool(words & {"id", "uid", "uuid", "guid"}) and noun not in vocabulary.KIND_WORDS
        is_id = is_called_id and (codes >= 0).sum() < _MOST_ROWS * len(values)
    return names_people(name, values) or (is_id and len(values) >= _FEWEST_UNITS)


def may_identify(name: str, codes: np.ndarray, values: list[str], labels: np.ndarray) -> bool:
    """By its name, or by many values that are codes or foretell the label. `labels` are -1 where they are not read."""
    if len(values) < max(2 * _FEWEST_UNITS, len(codes) ** 0.5):  # categories stay few, however many rows there are
        return _noun(name) in UNIT_WORDS and len(values) > 2
    if (ID_WORDS | UNIT_WORDS) & set(words_of(name)) or (_mostly(_CODE, values) and not all(map(str.isdigit, values))):
        return True
    rows = pd.DataFrame({"value": codes, "label": labels})[(codes >= 0) & (labels >= 0)]
    earlier, chance = rows.groupby("value").label.shift().dropna(), (rows.label.value_counts(normalize=True) ** 2).sum()
    return len(earlier) >= 2 * _FEWEST_UNITS and (earlier == rows.label[earlier.index]).mean() > (1 + chance) / 2
