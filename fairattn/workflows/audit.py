"""Auditing the predictions in a table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fairattn.data.table_reader import Table
from fairattn.data.values import as_number, canonical, unify
from fairattn.errors import FairattnError
from fairattn.metrics.audit import Audit, audit


def _as_numbers(column: np.ndarray) -> np.ndarray:
    numbers = {text: as_number(text) for text in set(column)}
    return np.array([numbers[text] for text in column], dtype=object)


def audit_file(path: Path, label: str, prediction: str, sensitive: Sequence[str], positive: str | None = None) -> Audit:
    table = Table(path, [label, prediction, *sensitive, *(part for name in sensitive for part in name.split(","))])
    names = [part.strip() for name in sensitive for part in ([name] if table.has(name) else name.split(","))]
    columns = list(zip(*table.rows([label, prediction, *names]), strict=True))
    if not columns:
        raise FairattnError(f"{path} has a header and no rows, so there is nothing to audit. Check the file.")
    labels, predictions = unify(columns[0], columns[1])
    chosen: Any = canonical(positive)
    if chosen is not None:
        spellings = {text.casefold(): text for text in {*labels, *predictions} if text is not None}
        chosen = as_number(spellings.get(chosen.casefold(), chosen))
    groups = {name: _as_numbers(unify(column)[0]) for name, column in zip(names, columns[2:], strict=True)}
    return audit(_as_numbers(labels), _as_numbers(predictions), sensitive=groups, positive=chosen)
